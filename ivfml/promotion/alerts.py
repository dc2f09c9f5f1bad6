"""An alert as data, so that it is recognised again when its sentence has changed."""

import math
from datetime import date
from enum import StrEnum

from ivfml.frozen import Frozen

_SAME_START_DAYS = 185
_MUCH_WORSE = math.log(1.2)


class AlertCode(StrEnum):
    LEVEL_MOVED = "level_moved"
    STAGE_CHANGED = "stage_changed"
    MORE_LOST = "more_lost"
    OVERDUE = "overdue"
    RECORDS_DOUBTED = "records_doubted"
    CHAMPION_FAILS = "champion_fails"
    OUT_OF_DATE = "out_of_date"
    INPUT_SHIFT = "input_shift"
    STALE_EXPORT = "stale_export"
    PLUGIN_MISSING = "plugin_missing"
    UNCODED = "uncoded"
    """Record format 1 stores only the sentence."""


ABOUT_THE_CLINIC = (
    AlertCode.LEVEL_MOVED,
    AlertCode.STAGE_CHANGED,
    AlertCode.MORE_LOST,
    AlertCode.OVERDUE,
    AlertCode.RECORDS_DOUBTED,
)


class Alert(Frozen):
    code: AlertCode
    subject: str = ""
    """Tells apart alerts with one code: a stage, an outcome or an input."""
    text: str
    since: date | None = None
    ratio: float | None = None
    """The size of a change, as a multiple."""

    def continues(self, earlier: "Alert") -> bool:
        """Whether this repeats an earlier alert: its estimates may have moved, but the change is the same one."""
        if (self.code, self.subject) != (earlier.code, earlier.subject):
            return False
        if self.since and earlier.since and abs((self.since - earlier.since).days) > _SAME_START_DAYS:
            return False
        if self.ratio is None or earlier.ratio is None:
            return True
        now, then = (math.log(max(each, 0.01)) for each in (self.ratio, earlier.ratio))
        return now * then > 0 and abs(now) < abs(then) + _MUCH_WORSE
