"""The indicators that an export can give, with their consensus values, and the outcomes on which clinics compare."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Indicator:
    name: str
    label: str
    competence: float | None = None
    benchmark: float | None = None
    lower_is_better: bool = False
    share: bool = True
    """False for a mean count."""


# The values for mature eggs and multiple pregnancy are the Maribor consensus's, and the rest the Vienna consensus's.
# docs/methods/clinics.md says where they were read. The benchmark for mature eggs is the foot of a range, 75 to 90%.
# Maribor leaves the value for clinical pregnancy to be set locally.
INDICATORS = (
    Indicator("eggs", "Eggs per retrieval", share=False),
    Indicator("no_eggs", "Cycles with no egg", lower_is_better=True),
    Indicator("mature_eggs", "Mature eggs at ICSI", 0.74, 0.75),
    Indicator("egg_survival", "Eggs that survive thawing"),
    Indicator("icsi_fertilization", "ICSI fertilization", 0.65, 0.80),
    Indicator("ivf_fertilization", "IVF fertilization", 0.60, 0.75),
    Indicator("fertilization", "Fertilization, of all eggs"),
    Indicator("failed_fertilization", "Failed IVF fertilization", 0.05, lower_is_better=True),
    Indicator("day_3", "Eight cells on day 3", 0.45, 0.70),
    Indicator("blastocysts", "Blastocyst development", 0.40, 0.60),
    Indicator("euploid", "Tested embryos euploid"),
    Indicator("blastocyst_survival", "Blastocyst survival", 0.90, 0.99),
    Indicator("cleavage_implantation", "Implantation, cleavage", 0.25, 0.35),
    Indicator("blastocyst_implantation", "Implantation, blastocyst", 0.35, 0.60),
    Indicator("clinical_pregnancy", "Clinical pregnancy"),
    Indicator("heartbeat", "Transfers with a heartbeat"),
    Indicator("multiple_pregnancy", "Multiple pregnancy", 0.13, 0.075, lower_is_better=True),
    Indicator("loss", "Loss after a heartbeat", lower_is_better=True),
)


@dataclass(frozen=True)
class Compared:
    name: str
    title: str
    of: str
    """What it is a share of."""
    adjusted_for: str
    ordinary: float
    """The standard deviation of ordinary clinics' true observed/expected."""
    more_is_worse: bool = True


BIRTHS = Compared("births", "Births", "transfers", "the age of the eggs, donor eggs and earlier births", 0.10, False)
MULTIPLES = Compared("multiples", "Multiple births", "births", "the age of the eggs and donor eggs", 0.30)
COMPARED = (
    BIRTHS,
    MULTIPLES,
    Compared("ectopics", "Ectopic pregnancies", "clinical pregnancies", "tubal infertility", 0.30),
)
