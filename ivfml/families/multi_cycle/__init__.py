"""A birth from this transfer, given earlier attempts. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="This transfer", order=40)
