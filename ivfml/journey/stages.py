"""The journey's stages: their terms, and what is expected of each before any clinic's rows are seen.

A belief is a mean and an SD. Age curves start from national registers' steep ones, so that a clinic with few older
patients is drawn towards a fall and not towards a flat line. Other effects start near nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ivfml.data.schema import DIAGNOSES
from ivfml.journey import likelihoods
from ivfml.journey.distributions import SMALL_COUNTS
from ivfml.journey.likelihoods import Likelihood


class Belief(NamedTuple):
    mean: float
    sd: float


_TELLS_OF_BLANKS = Belief(0, 1e-3)
"""A term with no effect of its own, which says what a blank is likely to be."""


@dataclass(frozen=True)
class Regression:
    intercept: Belief
    terms: Mapping[str, Belief] = field(default_factory=dict)
    own_columns: float = 0.0
    """The SD of the effect of one SD of a clinic's extra column. 0 leaves them out."""
    by_thawing: bool = False
    """Blanks are averaged over fresh and thawed embryos apart."""
    at_most_zero: bool = False
    unless: Mapping[str, str] = field(default_factory=dict)
    """Terms that only stand in for a column, and are left out where the clinic records it."""


@dataclass(frozen=True)
class Design:
    label: str
    counts: str
    """What its calibration counts."""
    likelihood: Likelihood
    scores: Mapping[str, Regression]
    jump: float = 0.0
    """The SD of a sudden change in its first score. 0 for a stage that is seen too late to follow."""
    splits: tuple[str, ...] = ()
    misfit: float = 0.0
    only_watched: bool = False
    """No answer needs it, but it shows where a change lies."""


def _beliefs(**beliefs: tuple[float, float]) -> dict[str, Belief]:
    return {name: Belief(*belief) for name, belief in beliefs.items()}


def _curve(fact: str, sd: float, *slopes: float) -> dict[str, Belief]:
    """Less is known of a steeper slope."""
    return {f"{fact}_{age}": Belief(slope, sd + abs(slope) / 5) for age, slope in zip(_BENDS, slopes, strict=True)}


def _diagnoses(sd: float) -> dict[str, Belief]:
    return {code: Belief(0, sd) for code in DIAGNOSES if code != "unexplained"}


_BENDS = (22, 32, 35, 38, 41)

_UNLESS_LINKED = {"earlier_cycles": "previous_failed_transfers"}

_OF_A_YIELD = {
    **_beliefs(earlier_cycles=(0, 0.08), any_birth=(0, 0.03)),
    **_curve("egg_age", 0.012, -0.005, -0.01, -0.015, -0.02, -0.03),
    **_beliefs(amh_1=(0.25, 0.12), amh_2=(0.25, 0.12), amh_3=(0.2, 0.12)),
    **_beliefs(afc_1=(0.2, 0.15), afc_2=(0.25, 0.15), afc_3=(0.2, 0.15), fsh_1=(-0.08, 0.1), fsh_2=(-0.15, 0.15)),
    **_diagnoses(0.05),
    **_beliefs(bmi_high=(0, 0.005), donor=(0.1, 0.3), returning=(0, 0.1), last_eggs=(0.25, 0.15)),
}
_OF_A_STEP = {
    **_curve("egg_age", 0.02, 0, -0.01, -0.01, -0.02, -0.02),
    **_beliefs(donor=(0, 0.25), frozen_eggs=(-0.3, 0.4), icsi=(0, 0.3), tested=(0, 0.3)),
}
_EGG_SHAPE = {
    "size": Regression(Belief(2, 1), _beliefs(egg_age=(-0.03, 0.04), anovulatory=(0, 0.3)), unless={"egg_age": "amh"}),
    "responds": Regression(Belief(4.5, 1), _beliefs(amh=(0.3, 0.4), afc=(0.3, 0.4), anovulatory=(0, 0.5))),
    "few": Regression(Belief(-0.5, 1), at_most_zero=True),
}

_VIABILITY = {
    **_curve("untested_age", 0.025, -0.015, -0.06, -0.14, -0.24, -0.3),
    **_beliefs(euploid=(0.4, 0.5), euploid_age_32=(-0.02, 0.025)),
    **_beliefs(screened=(0.3, 0.5), screened_age_32=(-0.05, 0.06), screened_age_36=(-0.12, 0.1)),
    **_beliefs(thawed=(-0.1, 0.25), donor=(0, 0.25), frozen_eggs=(-0.2, 0.25), donor_sperm=(0, 0.1)),
    **_beliefs(blastocyst=(0.5, 0.35), day_3=(0.2, 0.25), day_4=(0.2, 0.2), day_6=(-0.15, 0.2)),
    **_beliefs(inner=(0.25, 0.13), outer=(0.3, 0.13), morula=(-0.4, 0.3), few_cells=(-0.5, 0.3)),
    **_beliefs(expansion_2=(0.25, 0.2), expansion_3=(0.25, 0.2), expansion_4=(0.2, 0.2)),
    **_beliefs(expansion_5=(0.05, 0.15), expansion_6=(-0.1, 0.2)),
    **_beliefs(cohort_1=(0.1, 0.12), cohort_2=(0.1, 0.12), spare=(0.05, 0.1), earlier_embryos=(0.02, 0.05)),
    **_beliefs(last_usable_share=(0.1, 0.25), last_eight_cell_share=(0.15, 0.25), last_grade=(0.04, 0.06)),
    **_beliefs(usable_share=(0.4, 0.5), eight_cell_share=(0.5, 0.5), fertilized_share=(0.3, 0.5)),
    **_beliefs(turn=(-0.05, 0.08), failures=(-0.1, 0.1), successes=(0.15, 0.2), earlier_cycles=(-0.1, 0.15)),
    **_beliefs(icsi=(0, 0.06), dose=(0, 0.04), partner_age_40=(-0.005, 0.008), diminished_reserve=(0, 0.1)),
    **_beliefs(amh=(0, 0.03), afc=(0, 0.03), fertilized=(0, 0.06), any_blastocyst=(0, 0.1)),
    **dict.fromkeys(("fresh_blastocyst", "fresh_grade"), _TELLS_OF_BLANKS),
}
_RECEPTIVITY = {
    **_beliefs(age_38=(-0.02, 0.03), bmi_high=(-0.03, 0.025), bmi_low=(0, 0.015), infertility_years=(-0.03, 0.035)),
    **_beliefs(thin_endometrium=(0.25, 0.15), endometrium=(0.08, 0.08), any_birth=(0.2, 0.2)),
    **_beliefs(any_pregnancy=(0, 0.08)),
    **_beliefs(failures=(-0.2, 0.15), successes=(0.2, 0.25), earlier_cycles=(-0.1, 0.15)),
    **_diagnoses(0.15),
    **_beliefs(uterine=(-0.3, 0.3), tubal=(-0.1, 0.2)),
}
_HOW_MANY = _beliefs(egg_age=(0.08, 0.08), attempts=(0.4, 0.4), thawed=(0, 0.6), tested=(-1, 2), donor=(0, 0.6))

LOSS_FOLLOWS = 0.5
"""Embryos that implant less often are also lost more often. Losses show months later, so their level is taken to move
by this share of implantation's, in SDs of a step, until they show otherwise."""

STAGES: dict[str, Design] = {
    "eggs": Design(
        "Eggs",
        "eggs",
        likelihoods.Eggs(),
        {"mean": Regression(Belief(2.2, 0.5), _OF_A_YIELD, 0.04, unless=_UNLESS_LINKED), **_EGG_SHAPE},
        jump=0.25,
        splits=("older",),
        misfit=0.025,
    ),
    "embryos": Design(
        "Embryos from eggs",
        "embryos",
        likelihoods.Thinned(),
        {
            "share": Regression(
                Belief(-0.8, 0.8),
                {
                    **_curve("egg_age", 0.02, -0.005, -0.02, -0.03, -0.04, -0.05),
                    **_beliefs(tested=(0, 0.5), tested_age_32=(0, 0.04), tested_age_36=(0, 0.08)),
                    **_beliefs(donor=(0, 0.25), frozen_eggs=(-0.3, 0.4), donor_sperm=(0, 0.08)),
                    **_beliefs(returning=(-0.1, 0.2), last_embryos=(0.1, 0.15), partner_age_40=(0, 0.005)),
                    **_beliefs(last_usable_share=(0.4, 0.5), last_eight_cell_share=(0.4, 0.5), last_grade=(0.1, 0.1)),
                    **_diagnoses(0.06),
                    **_beliefs(earlier_cycles=(0, 0.1), any_birth=(0, 0.05)),
                },
                0.06,
                unless=_UNLESS_LINKED,
            ),
            "by_eggs": Regression(_TELLS_OF_BLANKS, {f"eggs_{at}": Belief(-0.25, 0.25) for at in range(1, 5)}),
            "size": Regression(Belief(2.7, 1)),
            **{name: Regression(Belief(0, 0.4)) for name in SMALL_COUNTS},
        },
        jump=0.5,
        splits=("older",),
        misfit=0.05,
    ),
    # Two steps on the way from eggs to embryos.
    **{
        name: Design(
            label,
            counts,
            likelihoods.Thinned(),
            {"share": Regression(Belief(0, 1), _OF_A_STEP), "size": Regression(Belief(2.7, 1))},
            jump=0.5,
            splits=("older",),
            only_watched=True,
        )
        for name, label, counts in (
            ("fertilization", "Fertilized eggs", "fertilized eggs"),
            ("blastocysts", "Blastocysts from fertilized eggs", "blastocysts"),
        )
    },
    # For a clinic that records embryos but no eggs.
    "embryos_alone": Design(
        "Embryos",
        "embryos",
        likelihoods.Eggs(),
        {
            "mean": Regression(
                Belief(1, 0.7),
                {
                    **_OF_A_YIELD,
                    **_curve("egg_age", 0.015, -0.01, -0.025, -0.035, -0.045, -0.06),
                    **_beliefs(last_embryos=(0.25, 0.15), tested=(0, 0.4), tested_age_36=(0, 0.06)),
                },
                0.04,
                unless=_UNLESS_LINKED,
            ),
            **_EGG_SHAPE,
        },
        jump=0.35,
        splits=("older",),
        misfit=0.04,
    ),
    "euploid": Design(
        "Euploid embryos",
        "euploid embryos",
        likelihoods.Thinned(),
        {
            "share": Regression(Belief(0.5, 0.8), _curve("egg_age", 0.03, -0.02, -0.08, -0.15, -0.25, -0.3)),
            "size": Regression(Belief(3, 1)),
        },
        jump=0.5,
        misfit=0.05,
    ),
    # The implantation stage counts mature births as heartbeats that were not lost, so this comes before it.
    "loss": Design(
        "Births from heartbeats",
        "births",
        likelihoods.YesOrNo(),
        {
            "kept": Regression(
                Belief(2.3, 0.6),
                {
                    **_curve("untested_age", 0.025, -0.01, -0.05, -0.1, -0.15, -0.18),
                    **_beliefs(euploid=(0.1, 0.3), screened=(0, 0.3), screened_age_36=(-0.08, 0.07)),
                    **_beliefs(thawed=(-0.1, 0.15)),
                },
            )
        },
        jump=1.0,
        splits=("thawed", "older"),
    ),
    "implantation": Design(
        "Heartbeats from embryos",
        "pregnancies",
        likelihoods.Implanted(),
        {
            "embryo": Regression(Belief(-0.1, 0.8), _VIABILITY, 0.08, by_thawing=True, unless=_UNLESS_LINKED),
            "uterus": Regression(Belief(1.2, 0.5), _RECEPTIVITY, 0.08, unless=_UNLESS_LINKED),
            "further": Regression(Belief(-0.1, 0.2), at_most_zero=True),
            "splitting": Regression(Belief(-4.2, 0.4)),
        },
        jump=0.9,
        splits=("thawed", "older"),
        misfit=0.07,
    ),
    "fresh": Design(
        "Fresh transfer or freezing all",
        "fresh transfers",
        likelihoods.YesOrNo(),
        {"fresh": Regression(Belief(1, 2), _beliefs(tested=(-3, 3), donor=(0, 1), frozen_eggs=(0, 1)))},
        jump=1.5,
    ),
    "number": Design(
        "Number of embryos transferred",
        "multiple transfers",
        likelihoods.HowMany(),
        {"two": Regression(Belief(-0.5, 2), _HOW_MANY), "three": Regression(Belief(-3.5, 2), _HOW_MANY)},
        jump=1.5,
    ),
    "going_on": Design(
        "Going on to the next embryo",
        "further transfers",
        likelihoods.YesOrNo(),
        {
            "goes_on": Regression(
                Belief(2.5, 1.2),
                {
                    **_beliefs(any_turn=(-1.5, 1.5), later_turn=(-1, 1), last_turns=(-4, 4), left=(0.1, 0.25)),
                    **_beliefs(tested=(0, 0.5), tested_age_36=(0, 0.05), egg_age_38=(0, 0.04), egg_age_41=(0, 0.05)),
                },
            )
        },
    ),
}
