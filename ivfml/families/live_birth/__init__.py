"""A birth from this retrieval, frozen transfers included. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="This retrieval", order=20)
