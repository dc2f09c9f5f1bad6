"""A birth from a given number of a patient's own frozen eggs. See docs/methods/families.md."""

from ivfml.families.entry import Entry, Topic

ENTRY = Entry(
    title="Frozen eggs",
    order=18,
    on_request=True,
    topic=Topic(
        path="frozen-eggs",
        title="Frozen eggs",
        question="What is the chance of a baby from so many eggs, frozen at a given age?",
        event="a baby",
        outcome="have a baby after thawing these eggs",
        labels={
            "cycle_type": "Embryos from the thawed eggs",
            "age": "Age when she uses the eggs",
            "oocyte_age": "Age when the eggs are frozen",
            "eggs_thawed": "Mature eggs frozen, and all thawed",
        },
        supposes=("age", "oocyte_age", "frozen_eggs", "eggs_thawed"),
        needs="cycles that thawed a patient's own eggs, each with their number and her age when they were frozen",
    ),
)
