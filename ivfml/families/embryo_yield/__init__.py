"""The number of usable embryos from a retrieval. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="Embryos",
    order=14,
    topic=Topic(
        path="embryos",
        title="Embryos",
        question="How many embryos are likely to be good enough to transfer or freeze?",
    ),
)
