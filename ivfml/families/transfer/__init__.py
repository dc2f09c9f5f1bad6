"""Singleton, twins or more, by egg age, stage and number of embryos. See docs/methods/transfer.md."""

from ivfml.families.entry import Entry, Topic
from ivfml.families.transfer.options import TransferOptions

ENTRY = Entry(
    title="Transfer planning",
    order=50,
    options=TransferOptions,
    tables=Topic(
        path="transfer-table",
        title="Transfer table",
        question="The chance of a baby and of twins, by egg age, stage and number of embryos, to print.",
    ),
)
