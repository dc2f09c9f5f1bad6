"""How each clinic's last pull went, for the network page and the summary. It is kept in the record."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from ivfml.frozen import Frozen
from ivfml.operations import events
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import now
from ivfml.registry.record import Note, PromotionRecord
from ivfml.sources.stops import Stop

PULL = "pull"
_TROUBLES = {
    Stop.WAITING: ("A file in its folder is not yet whole.", "Nothing, unless this lasts."),
    Stop.DOWN: ("Its source cannot be reached.", "Check the source and its credentials."),
    Stop.EMPTY: ("Its source is empty.", "Ask the clinic to export its tables again."),
    Stop.CHANGED: ("Its source has changed, and no longer fits the query.", "Correct the query or the tables."),
    Stop.REFUSED: ("What its source now gives is refused.", "Correct the records or the query."),
}


class LastPull(Frozen):
    clinic: str
    at: datetime = Field(default_factory=now)
    day: date
    """The as-of date that was given, or else the day of `at`."""
    stop: Stop | None = None
    stopped_on: date | None = None
    """Since when every pull has stopped."""
    reason: str = ""
    news_on: date | None = None
    """The date of the latest export that a pull brought."""
    quiet_after_days: int
    taken: list[str] = []
    """Hashes of what has been taken in or superseded, under the query and layout of the time."""
    export: str = ""
    """A hash of the export that they gave."""

    @property
    def note(self) -> Note:
        return Note(PULL, self.clinic, "", self.stop or "pulled", self)

    @property
    def quiet(self) -> bool:
        today = self.day + (now().date() - self.at.date())
        return self.news_on is not None and (today - self.news_on).days > self.quiet_after_days


class Trouble(Frozen):
    clinic: str
    state: Stop | Literal["quiet"]
    what: str
    """It quotes nothing from the source, and so is safe to post to a chat channel."""
    next_step: str
    reason: str
    """It may name files and headers."""


def last(record: PromotionRecord, clinic: str) -> LastPull | None:
    return next(map(LastPull.model_validate_json, record.current(PULL, clinic)), None)


def troubles(workspace: OpenWorkspace) -> list[Trouble]:
    pulls = [LastPull.model_validate_json(body) for body in workspace.record.current(PULL)]
    gone = events.retired(workspace.record).keys() | workspace.record.former_names() if pulls else set()
    return [trouble for each in pulls if each.clinic not in gone and (trouble := trouble_of(each))]


def trouble_of(pull: LastPull) -> Trouble | None:
    if pull.stop:
        what, step = _TROUBLES[pull.stop]
        what = f"{what} Pulls have stopped there since {pull.stopped_on}, and nothing is lost."
        step = f"{step} `ivfml source {pull.clinic}` gives the cause."
        return Trouble(clinic=pull.clinic, state=pull.stop, what=what, next_step=step, reason=pull.reason)
    if pull.quiet:
        what = f"It has gone quiet: its latest records are of {pull.news_on}."
        step = "Check that the schedule runs, and ask the clinic whether it still sends its records."
        return Trouble(clinic=pull.clinic, state="quiet", what=what, next_step=step, reason=what)
    return None
