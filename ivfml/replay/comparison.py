"""Compares each replayed model's predictions for the next period with that period's outcomes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.exhibits import Cell, Chart, Exhibit, Series, Table
from ivfml.families.cohort import Cohort
from ivfml.families.family import CATEGORY, DATE, PATIENT
from ivfml.models.predictors.levelled import members
from ivfml.promotion.alerts import GROUPS
from ivfml.public import too_few
from ivfml.replay.rounds import Round
from ivfml.validation.calibration import agreement
from ivfml.validation.charts import rate_points
from ivfml.validation.evidence import MIN_PATIENTS
from ivfml.validation.log_loss import row_log_loss

WAYS = {"served": "Served", "never_updated": "Never updated", "refitted": "Refitted on everything"}
PERIOD_COLUMNS = {
    "first": "From",
    "last": "To",
    "verdict": "Challenger",
    "change": "Champion",
    "cycles": "Cycles",
    "observed": "Observed",
    "observed_rate": "Observed rate",
    **WAYS,
}
SUMMARY_COLUMNS = {
    "way": "Way",
    "with_number": "Periods with a number",
    "error": "Error",
    "far_off": "Far off",
    "log_loss": "Log loss",
}
GROUP_COLUMNS = {
    "group": "Patients",
    "first": "From",
    "last": "To",
    "cycles": "Cycles",
    "observed": "Observed",
    "observed_rate": "Observed rate",
    **WAYS,
}
_YEAR = timedelta(days=360)
_FAR = np.log(1.25)


@dataclass(frozen=True)
class Replayed:
    """One period. Where a model served, its rows are those that the model gave a number for."""

    first: date
    last: date
    verdict: str
    change: str
    happened: Mask | None
    """None until every outcome of the period is due."""
    patients: Integers
    chances: dict[str, Floats]
    groups: dict[str, Mask]

    def among(self, group: str) -> "Replayed":
        rows = self.groups[group]
        chances = {way: each[rows] for way, each in self.chances.items()}
        happened = None if self.happened is None else self.happened[rows]
        return replace(self, happened=happened, patients=self.patients[rows], chances=chances, groups={})

    @property
    def middle(self) -> float:
        day = self.first + (self.last - self.first) / 2
        return day.year + day.timetuple().tm_yday / 365

    @property
    def large_enough(self) -> bool:
        return len(np.unique(self.patients)) >= MIN_PATIENTS

    @property
    def judged(self) -> Mask | None:
        """What happened, unless it would give away a small count."""
        if self.happened is None or not self.large_enough:
            return None
        return None if too_few(self.happened.sum(), len(self.happened)) else self.happened


def compare(cohort: Cohort, rounds: Iterable[Round], ends: Sequence[date]) -> list[Replayed]:
    event, found = cohort.family.outcome.events[0], []
    for each, end in zip(rounds, ends, strict=True):
        mature = pd.Timestamp(end) <= cohort.mature_until
        rows = cohort.rows if mature else cohort.eligible
        rows = rows[rows[DATE].between(pd.Timestamp(each.day), pd.Timestamp(end), inclusive="right")]
        chances = {}
        if each.served and len(rows):
            served = event.chance(each.served.probabilities(rows))
            rows, chances["served"] = rows[~np.isnan(served)], served[~np.isnan(served)]
        for way, predictor in (("never_updated", each.never_updated), ("refitted", each.refitted)):
            if predictor and len(rows):
                chances[way] = predictor.probabilities(rows)[:, 1]
        happened = event.happened(rows[CATEGORY].to_numpy()) if mature else None
        first, judgement = each.day + timedelta(days=1), each.done.judgement
        verdict = judgement.verdict.replace("_", " ") if judgement else "not due"
        patients = rows[PATIENT].to_numpy()
        found.append(Replayed(first, end, verdict, _change(each), happened, patients, chances, members(rows)))
    return found


def exhibits(cohort: Cohort, periods: Sequence[Replayed]) -> list[Exhibit]:
    """The summary, the table of groups, the chart and the table of periods, in that order."""
    slug = cohort.family.name.replace("_", "-")
    return [
        _summary(slug, periods),
        _by_group(slug, periods),
        _chart(slug, cohort.family.outcome.events[0].label, periods),
        _table(slug, periods),
    ]


def _change(each: Round) -> str:
    if each.served is None:
        return "suspended" if each.done.succession and each.done.succession.suspend else "none"
    return "new level" if each.done.update else "new model" if each.done.successor else "unchanged"


def _summary(slug: str, periods: Sequence[Replayed]) -> Table:
    judged = [(each.judged, each.chances) for each in periods if each.judged is not None]
    shared = [(happened, chances) for happened, chances in judged if chances.keys() == WAYS.keys()]

    def line(way: str) -> list[Cell]:
        with_number = float(np.mean([way in each.chances for each in periods]))
        if not shared:
            return [WAYS[way], with_number, None, None, None]
        errors = np.abs([np.log(happened.sum() / chances[way].sum()) for happened, chances in shared])
        happened, chance = (np.concatenate(side) for side in zip(*((y, p[way]) for y, p in shared), strict=True))
        loss = row_log_loss(happened.astype(np.int64), np.column_stack([1 - chance, chance])).mean()
        return [WAYS[way], with_number, float(errors.mean()), float((errors > _FAR).mean()), float(loss)]

    method = (
        f"Over the {len(shared)} periods whose outcomes are known and in which all three gave a number. Error is "
        "the mean of |log(observed / predicted)|, and far off a ratio outside 0.8 to 1.25. Both include the chance "
        "variation of a period's outcomes, so compare the rows. The last two ways are a ridge regression with no gate."
    )
    nothing = "There is nothing to compare: no period has both known outcomes and a number from all three ways."
    return Table(
        name=f"{slug}-summary",
        title="How near each way came",
        note=method if shared else nothing,
        columns=list(SUMMARY_COLUMNS.values()),
        rows=[line(way) for way in WAYS],
        percents=[SUMMARY_COLUMNS["with_number"], SUMMARY_COLUMNS["far_off"]],
    )


def _chart(slug: str, event: str, periods: Sequence[Replayed]) -> Chart:
    series = []
    for way, label in WAYS.items():
        if shown := [each for each in periods if way in each.chances and each.large_enough]:
            x, y = [each.middle for each in shown], [float(each.chances[way].mean()) for each in shown]
            series.append(Series(label=label, style="line" if way == "served" else "dashed", x=x, y=y))
    if judged := [(each, each.judged) for each in periods if each.judged is not None]:
        rates = [agreement(y, np.full(len(y), y.mean()), each.patients) for each, y in judged]
        series.append(rate_points("What happened", [each.middle for each, _ in judged], rates))
    return Chart(
        name=f"{slug}-replay",
        title=f"The chance of {event}, as told and as it turned out",
        note="The mean over each period's patients, with 95% intervals for what happened.",
        x_label="Year",
        y_label="Rate",
        series=series,
    )


def _figures(each: Replayed) -> list[Cell]:
    observed: list[Cell] = [None, None] if each.judged is None else [int(each.judged.sum()), each.judged.mean()]
    means = [float(each.chances[way].mean()) if way in each.chances and each.large_enough else None for way in WAYS]
    return [len(each.patients), *observed, *means]


def _by_group(slug: str, periods: Sequence[Replayed]) -> Table:
    years: list[list[Replayed]] = []
    for each in periods:
        if each.happened is not None and "served" in each.chances:
            if not years or years[-1][-1].last - years[-1][0].first >= _YEAR:
                years.append([])
            years[-1].append(each)
    lines: list[list[Cell]] = []
    for pair in (("fresh", "thawed"), ("younger", "older")):
        sides = {group: [_joined([each.among(group) for each in year]) for year in years] for group in pair}
        # With the periods' totals, one side's births would give away the other's.
        hidden = [any(each.judged is None for each in both) for both in zip(*sides.values(), strict=True)]
        if all(any(len(each.patients) for each in side) for side in sides.values()):
            for group, side in sides.items():
                for each, hide in zip(side, hidden, strict=True):
                    figures = _figures(replace(each, happened=None) if hide else each)
                    lines.append([GROUPS[group].capitalize(), str(each.first), str(each.last), *figures])
    return Table(
        name=f"{slug}-groups",
        title="Each group, year by year",
        note="Over the periods in which a model served and whose outcomes are known. An average can be right while "
        "its groups are wrong. Outcomes are blank where they are few.",
        columns=list(GROUP_COLUMNS.values()),
        rows=lines,
        counts=["Cycles", "Observed"],
        percents=["Observed rate", *WAYS.values()],
    )


def _joined(periods: Sequence[Replayed]) -> Replayed:
    ways = [way for way in WAYS if all(way in each.chances for each in periods)]
    return replace(
        periods[0],
        last=periods[-1].last,
        happened=np.concatenate([each.happened for each in periods if each.happened is not None]),
        patients=np.concatenate([each.patients for each in periods]),
        chances={way: np.concatenate([each.chances[way] for each in periods]) for way in ways},
    )


def _table(slug: str, periods: Sequence[Replayed]) -> Table:
    return Table(
        name=f"{slug}-periods",
        title="Each period",
        note="The retraining is on the day before the period. Outcomes are blank where they are not yet due, or few.",
        columns=list(PERIOD_COLUMNS.values()),
        rows=[[str(each.first), str(each.last), each.verdict, each.change, *_figures(each)] for each in periods],
        counts=["Cycles", "Observed"],
        percents=["Observed rate", *WAYS.values()],
    )
