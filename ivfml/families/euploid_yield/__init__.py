"""The number of euploid embryos from a retrieval with genetic testing. See docs/methods/families.md."""

from ivfml.families.entry import Entry

ENTRY = Entry(title="Euploid embryos", order=16, on_request=True)
