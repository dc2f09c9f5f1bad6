"""Intrauterine, ectopic or biochemical, from hCG on days 14 and 21. See docs/methods/ectopic.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ivfml.data.export import Export
from ivfml.data.linkage import transfer_dates
from ivfml.data.notices import Code, Severity
from ivfml.data.schema import COLUMNS, Moment
from ivfml.exhibits import Exhibit, Table
from ivfml.families.control import age_control
from ivfml.families.ectopic.advice import NEGATIVE, POSITIVE_ABOVE, advise
from ivfml.families.ectopic.fit import fit_log_scale, fit_paper
from ivfml.families.ectopic.follow_up import FOLLOW_UP
from ivfml.families.ectopic.groups import (
    ECTOPIC,
    LOW_RISK,
    PREGNANCY,
    risk_groups,
    share_in_words,
)
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.families.family import Candidate, Family, Fitted, Observed, RateLimit
from ivfml.families.scopes import FROZEN, NO_TRANSFER
from ivfml.models.options import Options
from ivfml.models.scope import Exclusion, among, blank, where

if TYPE_CHECKING:
    from ivfml.validation.predictions import Predictions

_FROZEN = replace(FROZEN, reason="A frozen transfer, which the settings leave out")


def _unusable(day: int) -> Iterator[Exclusion]:
    name = f"hcg{day}"
    censoring, taken = COLUMNS[name].censoring, f"{name}_day"
    yield Exclusion(f"{name} is blank", blank(name), (name,), Code.NEEDED)
    low = where(name, "<=", POSITIVE_ABOVE) & ~where(censoring, "==", 1)
    yield Exclusion(f"{name} is not above {POSITIVE_ABOVE} IU/L", low, (name,), NEGATIVE)
    yield Exclusion(f"{name} is censored: its exact value is needed", among(censoring, -1, 1), (name,), "hcg_censored")
    other_day = where(taken, "<", day) | where(taken, ">", day)
    yield Exclusion(f"{name} was not taken on day {day}", other_day, (taken,), "hcg_wrong_day", (name, taken))


# Clinics see too few of these to learn from, and a model would extrapolate them to biochemical pregnancies.
_PLATEAU = Exclusion(
    "hCG is above 2,000 IU/L and has not doubled in a week: scan at once",
    where("hcg21", ">", 2000)
    & where("hcg14", ">", 0)
    & where("hcg_ratio", "<", 2)
    & ~where("hcg21_censoring", "==", 1),
    code="hcg_plateau",
    columns=("hcg14", "hcg21"),
    severity=Severity.URGENT,
)
# Only the first reason is shown, so the urgent one comes before those about a wrong day.
_SCOPE = (NO_TRANSFER, _PLATEAU, *_unusable(14), *_unusable(21))


def _observe(export: Export) -> Observed:
    pregnancy = export.cycles["pregnancy"]
    return Observed(
        level=pregnancy.map({name: level for level, name in enumerate(PREGNANCY.levels)}).astype(float),
        date=transfer_dates(export.cycles),
        excluded={"Recorded as no pregnancy, though hCG was positive twice": pregnancy == "none"},
    )


def _low_risk_limit(predictions: "Predictions", options: Options) -> Sequence[RateLimit]:
    low = risk_groups(predictions.model, options.of(EctopicOptions)) == LOW_RISK
    ectopic = predictions.observed == ECTOPIC
    missed = int(ectopic[low].sum())
    label = (
        f"Ectopic rate in the low-risk group (which misses {share_in_words(missed, int(ectopic.sum()))} of ectopics)"
    )
    return [RateLimit("low_risk_ectopic", label, missed, int(low.sum()), options.of(EctopicOptions).low_risk_limit)]


def _exhibits(fitted: Fitted) -> Sequence[Exhibit]:
    from ivfml.families.ectopic.tables import exhibits

    return exhibits(fitted)


_ADVICE = Table(
    name="follow-up",
    title="The least follow-up in each group",
    note="In any group, a plateau of hCG, a slow rise or fall, or an ectopic chance of 5% gets at least the grey "
    "zone's follow-up.",
    columns=["Group", "Follow-up"],
    rows=[[name, follow_up] for name, follow_up in FOLLOW_UP.items()],
)

FAMILY = Family(
    name="ectopic",
    question="Intrauterine, ectopic or biochemical?",
    intended_use=(
        "Planning the scans of a patient without symptoms whose hCG was above 5 IU/L exactly 14 and 21 days after a "
        "transfer. It does not diagnose or rule out an ectopic pregnancy: pain or bleeding needs assessment at once."
    ),
    moment=Moment.EARLY_PREGNANCY,
    outcome=PREGNANCY,
    maturity_months=2,
    requires=("hcg14", "hcg21", "pregnancy"),
    inputs=("hcg14", "hcg21", "diagnosis"),
    scope=lambda options: _SCOPE if options.of(EctopicOptions).include_frozen else (_FROZEN, *_SCOPE),
    observe=_observe,
    control=age_control(),
    candidates=(
        Candidate("paper", "Multinomial in hCG21, its rise, their squares and the cause", fit_paper, from_paper=True),
        Candidate("log_scale", "The same on the log scale", fit_log_scale),
        Candidate("log_splines", "Splines on the log scale", partial(fit_log_scale, bends=6)),
    ),
    rate_limits=_low_risk_limit,
    advise=advise,
    exhibits=_exhibits,
    tables=lambda model, stored: [_ADVICE],
    limits=(
        "It holds for the hCG assay that the clinic used in training.",
        "An ectopic pregnancy beside an intrauterine one (heterotopic) can have a normal hCG, and is not detected.",
    ),
)
