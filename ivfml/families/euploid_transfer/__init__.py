"""A birth from the transfer of one euploid embryo. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="A euploid embryo", order=62, on_request=True)
