"""The journey's stages in a dossier: how well each foresaw the validation period, and where each stands now."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from ivfml.arrays import Mask
from ivfml.errors import NotApplicableError
from ivfml.exhibits import Cell, Chart, Exhibit, Series, Table, Text
from ivfml.families.family import PATIENT
from ivfml.journey.followed import Followed
from ivfml.journey.questions import ASKS, stages_for
from ivfml.level.by_stage import Course
from ivfml.models.predictors.levelled import OLDER
from ivfml.public import figure, in_fives, too_few
from ivfml.training.split import Split

_GROUPS = {"older": (f"Eggs under {OLDER:g}", f"Eggs of {OLDER:g} and over"), "thawed": ("Fresh", "Thawed")}
_CHART_MONTHS, _RECENT_ROWS = 72, 500


def stage_checks(course: Course, split: Split) -> list[Exhibit]:
    cycles = course.cohort.clinic.cycles
    unseen = ~cycles[PATIENT].isin(split.training.export.cycles[PATIENT])
    period = (unseen & (cycles["cycle_date"] > split.until) & (cycles["cycle_date"] <= split.last)).to_numpy()
    known = course.as_known.journey.stages
    rows = []
    for name, followed in course.stages.items():
        observed, mean, variance = followed.expectation(known[name])
        for group, among in _groups(followed, period[followed.rows.observed.cycles]):
            total, expected = observed[among].sum(), mean[among].sum()
            figures: list[Cell] = [None] * 3
            if not too_few(total, among.sum() if observed.max() <= 1 else np.inf):
                reach = 1.96 * np.sqrt(variance[among].sum()) * np.array([0, -1, 1])
                figures = [figure(max(each, 0)) for each in (in_fives(total) + reach) / expected]
            rows.append([followed.rows.design.label, group, int(among.sum()), followed.rows.design.counts, *figures])
    table = Table(
        name="journey-stages",
        title="The journey, stage by stage",
        note="Each stage on the validation period's new patients, given what was known before it. Where an answer is "
        "wrong, the stage whose interval misses 1 is the likely cause.",
        columns=["Stage", "Patients", "Cycles", "Counting", "Observed/expected", "Low", "High"],
        rows=rows,
        counts=["Cycles"],
    )
    return [table, *_unanswered(course)]


def stage_levels(course: Course, learnt_until: date) -> list[Exhibit]:
    note = f"The model has learnt from outcomes up to {learnt_until}."
    implantation = course.stages.get("implantation")
    if implantation and implantation.rows.observed.wait >= 12:
        note += " No pregnancy tests or heartbeats can be used, so a change shows only once births mature."
    if (np.concatenate([each.rows.observed.months for each in course.stages.values()]) % 12 == 6).all():
        note += " The export gives only years, so the levels move once a year."
    lines = [line for each in course.stages.values() for line in _line(each)]
    chart = Chart(
        name="level",
        title="Each stage's level",
        note="What today's patients would have had at each date, as a multiple of what they can expect now.",
        x_label="Year",
        y_label="Multiple",
        series=lines,
    )
    return [Text(name="level-used", title="How current it is", note=note), *[chart] * bool(lines)]


def _groups(followed: Followed, period: Mask) -> Iterator[tuple[str, Mask]]:
    facts = followed.rows.observed.facts
    sides = [
        (label, period & (facts[split] == side))
        for split in followed.rows.design.splits
        for side, label in enumerate(_GROUPS[split])
    ]
    return (each for each in [("All", period), *sides] if each[1].any())


def _line(followed: Followed) -> Iterator[Series]:
    """Practice is left out, since more or fewer embryos at a time is no better or worse a result."""
    history, design = followed.history, followed.rows.design
    if history and (design.misfit or design.splits):
        months = np.arange(history.first_month, history.first_month + len(history.path))[::-3][: _CHART_MONTHS // 3][
            ::-1
        ]
        recent = followed.latest(_RECENT_ROWS)
        means = [recent.expectation(followed.hindsight, np.array([month])).mean.sum() for month in months]
        yield Series(label=design.label, x=(1970 + months / 12).tolist(), y=[each / means[-1] for each in means])


def _unanswered(course: Course) -> list[Exhibit]:
    missing = []
    for question, asks in ASKS.items():
        try:
            stages_for(question, course.learner.records.stages)
        except NotApplicableError as error:
            missing.append(f"It cannot give {asks}. {error}")
    return [Text(name="journey-limits", title="What the journey cannot tell here", note=" ".join(missing))] * bool(
        missing
    )
