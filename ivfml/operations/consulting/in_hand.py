"""The chance from what she already has: embryos, or eggs that are collected or frozen."""

from dataclasses import dataclass, field

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.linkage import LAST_GROWTH, LAST_YIELD
from ivfml.data.schema import Moment
from ivfml.journey.chain import Retrieval
from ivfml.journey.plans import Effort
from ivfml.models.ranges import around
from ivfml.operations.consulting.outlook import Plan, Stage, Turn, Why
from ivfml.operations.consulting.panel import Hearing, with_range

_USUALLY_FERTILIZED = 0.5


@dataclass(frozen=True)
class InHand:
    baby: Floats
    """(3, waits): the chance and its range. NaN where there is no figure."""
    next_retrieval: Cycles
    """One row, for when all this has failed, at the age of her latest row."""
    months: float = 0.0
    """Until it has."""
    effort: Effort | None = None
    turns: list[Turn] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    plans: dict[str, Plan] = field(default_factory=dict)
    why: Why | None = None


def from_eggs(hearing: Hearing, waits: Floats) -> InHand:
    """Eggs that are collected or thawed do not wait, so the figure is the same for every wait."""
    record, panel = hearing.record, hearing.panel
    thawed = record.stage is Stage.EGGS_FROZEN
    family, after = "egg_freezing" if thawed else "pre_treatment", record.next_rows
    after = after.assign(previous_retrievals=after["previous_retrievals"] + 1)

    def without(reason: str) -> InHand:
        hearing.missing["p_from_embryos"] = reason
        return InHand(np.full((3, len(waits)), np.nan), after)

    if family not in panel.champions:
        return without(hearing.unserved(family))
    answers, journey = hearing.ask(family, record.latest_row), panel.journey(family)
    if not answers.answered[0]:
        return without(hearing.reason(answers))
    if record.latest("fertilized") < _USUALLY_FERTILIZED * record.latest("oocytes"):
        return without(
            "Fewer eggs fertilized than usual, which the figures cannot allow for. Enter the embryos once known."
        )
    if not thawed and not (journey and "embryos" in journey.stages):
        return without(hearing.without_journey(family, "the chance once the eggs are counted"))
    hearing.heed(answers)
    baby, each_wait = with_range(answers), [0] * len(waits)
    if journey is None:
        return InHand(baby[:, each_wait], after)
    retrieval = Retrieval(
        journey, journey.facts(answers.cycles, Moment.BEFORE_TREATMENT if thawed else Moment.LABORATORY)
    )
    course, failed = retrieval.course, retrieval.after_failing(0).facts.rows
    if not thawed:
        baby = np.array([course.birth, *around(course.birth, np.sqrt(course.variance()))])
    shown = ("previous_failed_transfers", *(() if thawed else (*LAST_YIELD, *LAST_GROWTH)))
    effort = Effort.of_retrieval(course, journey.habits.months_between_transfers, 0.0, done=not thawed)
    after = after.assign(**{name: failed[name] for name in shown})
    return InHand(baby[:, each_wait], after, effort=effort.take(each_wait))
