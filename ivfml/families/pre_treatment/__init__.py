"""A birth within one, two or three retrievals, before treatment. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic
from ivfml.families.pre_treatment.options import PreTreatmentOptions

ENTRY = Entry(
    title="Before treatment",
    order=10,
    options=PreTreatmentOptions,
    topic=Topic(
        path="before-treatment",
        title="Before treatment",
        question="What is the chance of a baby within one, two or three egg retrievals?",
        event="a baby",
        outcome="have a baby from their next egg retrieval",
    ),
)
