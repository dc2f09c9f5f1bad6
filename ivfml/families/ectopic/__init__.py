"""Intrauterine, ectopic or biochemical, from hCG on days 14 and 21. See docs/methods/ectopic.md."""

from ivfml.families.ectopic.follow_up import NO_MODEL
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="Ectopic risk",
    order=70,
    options=EctopicOptions,
    # Forty ectopics fix observed/expected only to within about a third. Safety rests on the low-risk group's rate.
    # A change of one point in its risk can alter a patient's follow-up, so no update is small.
    gate={"ratio_margin": (0.5, 2.0), "small_change": None},
    topic=Topic(
        path="ectopic",
        title="Ectopic risk",
        question="From the hCG results on days 14 and 21, how likely is an ectopic pregnancy?",
        outcome="have an ectopic pregnancy",
        precaution=NO_MODEL,
    ),
)
