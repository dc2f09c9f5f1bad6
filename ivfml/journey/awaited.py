"""A clinic in its first year. A stage that its export does not show yet is the network's, with no rows of its own."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from ivfml.data.schema import Moment
from ivfml.journey.model import Habits
from ivfml.journey.records import Observed, Records

_SEEN = ("count", "out_of", "yes", "babies", "counted", "heartbeat", "positive", "false_start")


@dataclass(frozen=True)
class AwaitedRecords(Records):
    taught: tuple[str, ...]
    """The stages that other clinics show."""
    usual: Habits

    @cached_property
    def stages(self) -> dict[str, Observed]:
        none = np.zeros(len(self.export.cycles))
        empty = self._observed(none > 0, Moment.TRANSFER, 2, {}, **dict.fromkeys(_SEEN, none))
        return dict.fromkeys(self.taught, empty) | (Records(self.export).stages if len(none) else {})

    @cached_property
    def habits(self) -> Habits:
        return self.usual

    def latest(self, stages: Iterable[str]) -> date:
        shown = [name for name in stages if len(self.stages[name])]
        return super().latest(shown) if shown else self.export.as_of

    @cached_property
    def _records_results(self) -> bool:
        return self.usual.records_results
