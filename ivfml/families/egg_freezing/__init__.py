"""A birth from a given number of a patient's own frozen eggs. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="Frozen eggs", order=18, on_request=True)
