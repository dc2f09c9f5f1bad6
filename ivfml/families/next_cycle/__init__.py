"""After a failed retrieval, a birth from the next. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="Next cycle",
    order=30,
    topic=Topic(
        path="next-cycle",
        title="Next cycle",
        question="After a retrieval without a birth, what is the chance of a baby from the next?",
        event="a baby",
        outcome="have a baby from their next egg retrieval",
        legend="At the retrieval that gave no birth",
    ),
)
