"""The minutes of one day's review: who decided what and why, and what it changed for patients."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from itertools import groupby
from pathlib import Path

from ivfml.errors import UsageError
from ivfml.families import catalogue
from ivfml.operations.champions import impacts
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.oversight.timeline import timeline
from ivfml.operations.visibility import EVERY_CLINIC, Visible
from ivfml.promotion.impact import Impact
from ivfml.registry.entries import GATE, Action, Decision, Standing, now
from ivfml.reports.page import environment

_OF_A_REVIEW = (Action.APPROVED, Action.REJECTED, Action.ROLLED_BACK)


@dataclass(frozen=True)
class Minute:
    decision: Decision
    impact: Impact | None
    """As it was shown for the review."""


def file_name(day: date) -> str:
    return f"minutes-{day}.html"


def page(workspace: OpenWorkspace, day: date, visible: Visible = EVERY_CLINIC) -> str:
    if day > now().date():
        raise UsageError(f"{day} has not begun yet in UTC, the record's time zone. Choose an earlier day.")
    end = datetime.combine(day, time.max, UTC)
    standings = [each.until(end) for each in visible.only(workspace.record.standings())]
    standings.sort(key=lambda each: (each.clinic, catalogue.order(each.family)))
    minutes = [minute for each in standings for minute in _minutes(workspace, each, day)]
    noted = [each for each in visible.only(timeline(workspace)) if each.alert and each.at.date() == day]
    waiting = groupby((each for each in standings if each.challenger), lambda each: each.clinic)
    deciders = {each.decision.actor for each in minutes} | {each.actor for each in noted}
    return (
        environment()
        .get_template("minutes.html")
        .render(
            on=day,
            made=now(),
            deciders=sorted(deciders - {GATE}),
            decided=_together(minutes),
            noted=noted,
            waiting={clinic: list(own) for clinic, own in waiting},
            title=catalogue.title,
        )
    )


def save(workspace: OpenWorkspace, day: date | None = None) -> Path:
    """Write the minutes of this day (UTC), by default today, under the workspace's `reports/`. Returns their path."""
    day = day or now().date()
    text, path = page(workspace, day), workspace.reports / "_network" / file_name(day)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _minutes(workspace: OpenWorkspace, standing: Standing, day: date) -> Iterator[Minute]:
    for made in standing.decisions:
        if made.at.date() == day and (made.action in _OF_A_REVIEW or made.unaided):
            before = standing.model_copy(update={"decisions": standing.decisions[: made.number - 1]})
            yield Minute(made, impacts.stored(workspace, made.clinic, made.family, made.version, before.watched))


def _together(minutes: list[Minute]) -> list[list[Minute]]:
    """In the order of the meeting, with what one person decided at a clinic for one reason as one item."""
    ordered = sorted(minutes, key=lambda each: each.decision.at)
    alike = {"clinic", "actor", "action", "reason"}
    runs = groupby(ordered, lambda each: (each.decision.model_dump(include=alike), each.decision.withdraws))
    return [list(run) for _, run in runs]
