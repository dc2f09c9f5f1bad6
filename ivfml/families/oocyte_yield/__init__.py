"""The number of eggs from a retrieval, before treatment. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="Eggs", order=12)
