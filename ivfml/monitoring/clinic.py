"""What a clinic's recent cycles show, whichever model serves: changed stages, and records that are late or in doubt."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from ivfml.data.belief import DUE_DAYS
from ivfml.data.export import Export
from ivfml.data.habits import Habit
from ivfml.data.signs import Stage, stages_of
from ivfml.errors import FitError
from ivfml.exhibits import Exhibit
from ivfml.families.cohort import prepare
from ivfml.journey.learning import Learner
from ivfml.level.births import Births, births_by_month, day_of
from ivfml.monitoring.signals import ChartedStage, Signal
from ivfml.monitoring.stages import CHARTED, WatchedStage
from ivfml.promotion.alerts import Alert, AlertCode, carried_on
from ivfml.promotion.level_findings import Move
from ivfml.public import in_fives, too_few

_GRACE = timedelta(weeks=4)
_PRACTICE = {"number": "Transfers of more than one embryo", "fresh": "Fresh transfers, in place of freezing all,"}
_OF_EMBRYOS = {ChartedStage.FERTILIZATION, ChartedStage.BLASTOCYSTS}
_LEAST_MOVE, _LEAST_PRACTICE = math.log(1.1), 0.1


@dataclass(frozen=True)
class ClinicWatch:
    stages: list[WatchedStage]
    signals: list[Signal]
    """In the order of treatment."""
    echoes: list[Signal]
    """Changes that follow from those, and raise no alert of their own."""
    move: Move | None
    """What they come to, in births per transfer."""
    raised: list[Alert]
    notes: list[str]
    exhibits: list[Exhibit]

    @property
    def alerts(self) -> list[str]:
        return [alert.text for alert in self.raised]


def watch_clinic(export: Export, alpha: float, standing: Sequence[Alert] = ()) -> ClinicWatch:
    """A change is told as a fact once the chance that there is none is under `alpha`.

    One of the `standing` alerts goes on, as the same episode, for as long as its change is likelier than not.
    """
    return watch_fit(Learner(prepare(export)), alpha, standing)


def watch_fit(learner: Learner, alpha: float, standing: Sequence[Alert] = ()) -> ClinicWatch:
    watched = dict[str, WatchedStage]()
    for name in (each for each in (*CHARTED, *_PRACTICE) if each in learner.records.stages):
        with suppress(FitError):
            if (stage := WatchedStage(learner.stage(name), CHARTED.get(name))).enough:
                watched[name] = stage
    charted = [each for each in watched.values() if each.stage]
    found = [pair for each in charted for pair in each.signals(alpha)]
    known = carried_on([signal.alert for signal, _ in found], standing)
    told = [each for (each, news), alert in zip(found, known, strict=True) if news or alert.episode]
    export, births = learner.export, births_by_month(learner) if "implantation" in watched else None
    signals = _once(told, births)
    doubted = [_doubted(habit) for habit in export.habits if _hides_news(habit, export.as_of)]
    transfers = export.cycles[export.cycles["embryos_transferred"] > 0]
    overdue = [_overdue(stage) for stage in (stages_of(export, transfers) if len(transfers) else ()) if stage.overdue]
    raised = carried_on([*doubted, *(signal.alert for signal in signals), *overdue], standing)
    notes = list(_practice(watched, alpha))
    echoes = [each for each in told if each not in signals]
    return ClinicWatch(
        charted, signals, echoes, _move(signals, births), raised, notes, [births.chart] if births else []
    )


def _once(signals: list[Signal], births: Births | None) -> list[Signal]:
    """Without those that only echo a change at another stage."""

    def echoes(signal: Signal, earlier: list[Signal]) -> bool:
        alike = {each.stage for each in earlier if each.worse == signal.worse}
        if signal.stage is ChartedStage.EMBRYOS and alike & _OF_EMBRYOS:
            return True
        if signal.stage is ChartedStage.LOSS and ChartedStage.IMPLANTATION in alike and births:
            return births.only_seems_more_lost(signal.since)
        # Later stages read earlier results as signs of quality, so they beat expectations when a laboratory fails.
        return not signal.worse and any(each.worse for each in earlier)

    return [each for at, each in enumerate(signals) if not echoes(each, signals[:at])]


def _move(signals: list[Signal], births: Births | None) -> Move | None:
    since = min((each.since for each in signals if each.stage.is_of_a_transfer), default=None)
    ratio = births.ratio_since(since) if since and births else 0.0
    return Move(since=since, ratio=ratio) if since and ratio and abs(math.log(ratio)) >= _LEAST_MOVE else None


def _practice(watched: dict[str, WatchedStage], alpha: float) -> Iterator[str]:
    for name in sorted(_PRACTICE.keys() & watched.keys()):
        for change in watched[name].changes:
            before, now, *_ = watched[name].rates(change)
            if change.probability > 1 - alpha and abs(now - before) >= _LEAST_PRACTICE:
                yield (
                    f"{_PRACTICE[name]} have gone from {before:.0%} to {now:.0%} since {day_of(change.month):%B %Y}, "
                    "where there was a choice. That is a change of practice, and not of results."
                )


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


def _overdue(stage: Stage) -> Alert:
    count = "Some" if too_few(stage.overdue) else f"About {in_fives(stage.overdue):,}"
    text = (
        f"Outcomes are overdue. {count} transfers after {stage.until:%Y-%m-%d} are old enough for their {stage.label} "
        "to be known, but have none entered. They count neither way. Ask the clinic to enter them, and check the "
        "export's date."
    )
    return Alert(code=AlertCode.OVERDUE, subject=stage.label, text=text, since=stage.until.date())
