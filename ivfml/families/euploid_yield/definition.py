"""The number of euploid embryos from a retrieval with genetic testing. See docs/methods/families.md."""

from dataclasses import replace

from ivfml.data.export import Export
from ivfml.data.linkage import usable_embryos
from ivfml.data.outcome import Event, Outcome
from ivfml.data.schema import Moment
from ivfml.families import yields
from ivfml.families.family import Family, Observed
from ivfml.families.journey import Question, journey
from ivfml.families.scopes import OWN_RETRIEVAL
from ivfml.models.scope import Exclusion, where

_MOST = 20
_LAST = ("previous_oocytes",)
_EVENTS = (
    Event(name="any_euploid", label="at least one euploid embryo", levels=tuple(range(1, _MOST + 1))),
    Event(name="several_euploid", label="two or more euploid embryos", levels=tuple(range(2, _MOST + 1))),
)
_UNTESTED = Exclusion("No genetic testing is planned", ~where("pgt", "==", 1), reads=("pgt",))
# Far more retrievals than this give nothing to test, at any clinic.
_FEWEST_WITHOUT_EMBRYOS = 0.01


def _observe(export: Export) -> Observed:
    """The number of euploid embryos. A retrieval with nothing to test counts as 0, even if the count is blank."""
    cycles = export.cycles
    tested, usable = cycles["embryos_tested"], usable_embryos(cycles)
    had_none = ~(tested > 0) & ~(cycles["embryos_euploid"] > 0) & (usable == 0)
    counts = cycles["embryos_euploid"].mask(cycles["embryos_euploid"].isna() & had_none, 0)
    observed = replace(
        yields.observed_yield(export, counts, _MOST, ["embryos_euploid"]),
        excluded={"Testing was planned, but the embryos were used untested": (tested == 0) & (usable > 0)},
    )
    planned = (cycles["pgt"] == 1) & (cycles["cycle_type"] == "fresh")
    if (had_none | (tested == 0))[planned].mean() >= _FEWEST_WITHOUT_EMBRYOS:
        return observed
    return replace(
        observed,
        question="How many euploid embryos, if there is an embryo to test?",
        caveat="The figures hold only if the retrieval gives an embryo to test, since the clinic records no others",
    )


FAMILY = Family(
    name="euploid_yield",
    question="How many euploid embryos from a retrieval with testing?",
    intended_use="Counselling a patient before a retrieval of her own eggs whose embryos will be tested.",
    moment=Moment.BEFORE_TREATMENT,
    outcome=Outcome.counting("euploid", "euploid embryos", _MOST, _EVENTS),
    maturity_months=yields.YIELD_MONTHS + 1,
    requires=("pgt", "embryos_euploid"),
    inputs=None,
    scope=lambda options: (*OWN_RETRIEVAL, _UNTESTED),
    observe=_observe,
    control=yields.YIELD_CONTROL,
    candidates=(journey(Question.EUPLOID), *yields.yield_candidates(_LAST)),
    subgroups=yields.subgroups,
    limits=("Testing chooses among embryos and makes none better. These figures do not show that it adds births.",),
)
