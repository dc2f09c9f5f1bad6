"""The questions that counselling pages answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    title: str
    question: str
    families: tuple[str, ...]
    """The first with a champion answers."""
    outcome: str = ""
    """Ends the sentence "About 35 in 100 patients like this ..."."""
    compares_embryos: bool = False
    legend: str = "Patient and treatment"
    narrowed_outcome: str = ""
    """The outcome where the model has a caveat, and so answers a narrower question."""


TOPICS = {
    "before-treatment": Topic(
        "Before treatment",
        "What is the chance of a baby within one, two or three egg retrievals?",
        ("pre_treatment",),
        "have a baby from their next egg retrieval",
    ),
    "this-retrieval": Topic(
        "This retrieval",
        "Now that the embryos are known, what is the chance of a baby from them?",
        ("live_birth",),
        "have a baby from this egg retrieval, frozen transfers included",
        narrowed_outcome="have a baby from the fresh transfer",
    ),
    "one-or-two": Topic(
        "One embryo or two",
        "What does a second embryo add to the chance of a baby, and to the risk of twins?",
        ("transfer", "embryo_uterus"),
        compares_embryos=True,
    ),
    "this-transfer": Topic(
        "This transfer",
        "What is the chance of a baby from this transfer, given earlier attempts?",
        ("multi_cycle",),
        "have a baby from this transfer",
    ),
    "ectopic": Topic(
        "Ectopic risk",
        "From the hCG results on days 14 and 21, how likely is an ectopic pregnancy?",
        ("ectopic",),
        "have an ectopic pregnancy",
    ),
    "next-cycle": Topic(
        "Next cycle",
        "After a retrieval without a birth, what is the chance of a baby from the next?",
        ("next_cycle",),
        "have a baby from their next egg retrieval",
        legend="At the retrieval that gave no birth",
    ),
}
