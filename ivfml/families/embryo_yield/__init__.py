"""The number of usable embryos from a retrieval. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="Embryos", order=14)
