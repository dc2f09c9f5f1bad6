"""After a failed retrieval, a birth from the next. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="Next cycle", order=30)
