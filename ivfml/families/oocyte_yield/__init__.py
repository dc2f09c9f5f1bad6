"""The number of eggs from a retrieval, before treatment. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="Eggs",
    order=12,
    topic=Topic(path="eggs", title="Eggs", question="How many eggs is her next retrieval likely to give?"),
)
