"""What a clinic's recent transfers show, whichever model serves: a moved level, and outcomes that are overdue."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd

from ivfml.data.belief import DUE_DAYS
from ivfml.data.export import Export
from ivfml.data.habits import Habit
from ivfml.data.signs import Stage
from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.families.cohort import prepare
from ivfml.level.changes import level_chart, move_of
from ivfml.level.track import Track, track_of
from ivfml.models.predictors.levelled import shifted_chance
from ivfml.promotion.alerts import Alert, AlertCode
from ivfml.promotion.level_findings import Move
from ivfml.public import in_fives, too_few
from ivfml.validation.calibration import agreement
from ivfml.validation.evidence import MIN_PATIENTS
from ivfml.validation.sections import AGREEMENT_COLUMNS, AGREEMENT_COUNTS, agreement_cells

_QUARTERS = 4
_GRACE = timedelta(weeks=4)
_SAME_CHANGE = timedelta(days=62)


@dataclass(frozen=True)
class ClinicWatch:
    move: Move | None
    raised: list[Alert]
    exhibits: list[Exhibit]

    @property
    def alerts(self) -> list[str]:
        return [alert.text for alert in self.raised]


def watch_clinic(export: Export, alpha: float, began: Sequence[date] = ()) -> ClinicWatch:
    """`alpha` is the chance of a false alert.

    `began` is when control charts say that stages changed. A move near one of these takes its date.
    """
    export = prepare(export)
    track = track_of(export, {})
    doubted = [_doubted(habit) for habit in export.habits if _hides_news(habit, export.as_of)]
    if track is None:
        return ClinicWatch(None, doubted, [])
    move = move_of(track, alpha)
    if move and (near := [day for day in began if abs(move.since - day) <= _SAME_CHANGE]):
        move = move.model_copy(update={"since": near[0]})
    overdue = [_overdue(stage) for stage in track.stages if stage.overdue]
    moved = [Alert(code=AlertCode.LEVEL_MOVED, text=move.alert, since=move.since, ratio=move.ratio)] if move else []
    lost = [_more_lost(stage) for stage in track.set_aside[:1]]
    return ClinicWatch(move, [*doubted, *moved, *lost, *overdue], [level_chart(track), _early_signs(track)])


def _hides_news(habit: Habit, today: date) -> bool:
    """A default of 0 in outcomes that are not yet due costs nothing."""
    return habit.first + timedelta(days=DUE_DAYS.get(habit.column, 0)) + _GRACE <= today or not habit.blanked


def _doubted(habit: Habit) -> Alert:
    then = (
        "That column's values of those dates count neither way."
        if habit.blanked
        else "The records cannot show whether that is real, so a fall in the chances of a birth waits for a reviewer."
    )
    text = (
        f"The records are in doubt. {habit.finding} {then} Ask the clinic whether these are results or its record "
        "system's defaults. A result that is not known must be left blank."
    )
    return Alert(code=AlertCode.RECORDS_DOUBTED, subject=habit.column, text=text, since=habit.first)


def _more_lost(stage: Stage) -> Alert:
    text = (
        f"More {stage.label} than usual have lately ended without a birth, so they no longer count towards the "
        "clinic's level, which now lags. Ask the clinic what changed."
    )
    return Alert(code=AlertCode.MORE_LOST, subject=stage.label, text=text, since=stage.until.date())


def _overdue(stage: Stage) -> Alert:
    count = "Some" if too_few(stage.overdue) else f"About {in_fives(stage.overdue):,}"
    text = (
        f"Outcomes are overdue. {count} transfers after {stage.until:%Y-%m-%d} are old enough for their {stage.label} "
        "to be known, but have none entered. They count neither way. Ask the clinic to enter them, and check the "
        "export's date."
    )
    return Alert(code=AlertCode.OVERDUE, subject=stage.label, text=text, since=stage.until.date())


def _early_signs(track: Track) -> Table:
    births, lines = track.stages[0], list[list[Cell]]()
    mature = track.dates[track.dates <= births.until]
    usual = track.level_from(mature[mature > births.until - pd.DateOffset(years=2)])
    chance = shifted_chance(track.chance, float(usual.mean()) if len(usual) else 0.0)
    for at, stage in enumerate(track.stages[1:], 1):
        end = min(stage.until, track.dates.max())
        for _ in range(_QUARTERS):
            start = end - pd.DateOffset(months=3)
            rows = track.dates.between(start, end, inclusive="right").to_numpy() & ~np.isnan(stage.seen)
            if end > births.until and len(np.unique(track.patients[rows])) >= MIN_PATIENTS:
                found = agreement(stage.seen[rows] == 1, track.expected(at, chance[rows]), track.patients[rows])
                lines.append([stage.label.capitalize(), f"{start:%b %Y} to {end:%b %Y}", *agreement_cells(found)])
            end = start
    return Table(
        name="early-warning",
        title="Early outcomes of transfers whose births are not yet known",
        note="Expected is for the same patients, at the clinic's level in the latest two years of mature births."
        if len(track.stages) > 1
        else "Pregnancy tests and heartbeats are not recorded, so a change shows only once births mature.",
        columns=["Outcome", "Period", *AGREEMENT_COLUMNS],
        rows=lines,
        counts=AGREEMENT_COUNTS,
    )
