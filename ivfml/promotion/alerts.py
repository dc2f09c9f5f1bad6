"""An alert as data, so that it is recognised again when its sentence has changed."""

import math
from collections.abc import Sequence
from datetime import date
from enum import StrEnum

from ivfml.frozen import Frozen

GROUPS = {
    "fresh": "fresh embryos",
    "thawed": "thawed embryos",
    "younger": "eggs under 38",
    "older": "eggs of 38 and over",
}
_MUCH_WORSE = math.log(1.2)


class AlertCode(StrEnum):
    STAGE_CHANGED = "stage_changed"
    OVERDUE = "overdue"
    RECORDS_DOUBTED = "records_doubted"
    CHAMPION_FAILS = "champion_fails"
    OUT_OF_DATE = "out_of_date"
    INPUT_SHIFT = "input_shift"
    STALE_EXPORT = "stale_export"
    PLUGIN_MISSING = "plugin_missing"
    UNCODED = "uncoded"
    """Record format 1 stores only the sentence."""
    LEVEL_MOVED = "level_moved"
    MORE_LOST = "more_lost"
    """These two are in stored records. Such a change is now that of a stage."""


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
    group: str = ""
    """The patients whose stage has changed. Empty for everyone."""
    episode: str = ""
    """The `key` with which it was first raised, if it has stood since an earlier export."""

    @property
    def key(self) -> str:
        """The same for as long as the alert stands, however its date and figures are revised."""
        return self.episode or " ".join(map(str, filter(None, (self.code, self.subject, self.group, self.since))))

    def is_like(self, other: "Alert") -> bool:
        """Whether it is about the same thing, and goes the same way."""
        return (self.code, self.subject) == (other.code, other.subject) and self._size * other._size >= 0

    def continues(self, earlier: "Alert") -> bool:
        """Whether this is the same episode, and not much worse."""
        return self.key == earlier.key and self.is_like(earlier) and abs(self._size) < abs(earlier._size) + _MUCH_WORSE

    @property
    def _size(self) -> float:
        return 0.0 if self.ratio is None else math.log(max(self.ratio, 0.01))


def carried_on(alerts: Sequence[Alert], standing: Sequence[Alert]) -> list[Alert]:
    """Each alert as the episode that it carries on, if one stands. An episode's group too may be revised."""
    found, free = list(alerts), list(standing)
    for regrouped in (False, True):
        for at, alert in enumerate(found):
            alike = [each for each in free if alert.is_like(each) and (regrouped or each.group == alert.group)]
            if alike and not alert.episode:
                earlier = next((each for each in alike if each.since == alert.since), alike[0])
                found[at] = alert.model_copy(update={"episode": earlier.key})
                free.remove(earlier)
    return found
