"""A birth from this retrieval, frozen transfers included. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="This retrieval",
    order=20,
    topic=Topic(
        path="this-retrieval",
        title="This retrieval",
        question="Now that the embryos are known, what is the chance of a baby from them?",
        event="a baby",
        outcome="have a baby from this egg retrieval, frozen transfers included",
        narrowed_outcome="have a baby from the fresh transfer",
    ),
)
