"""A birth from this transfer, given earlier attempts. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="This transfer",
    order=40,
    topic=Topic(
        path="this-transfer",
        title="This transfer",
        question="What is the chance of a baby from this transfer, given earlier attempts?",
        event="a baby",
        outcome="have a baby from this transfer",
    ),
)
