"""What the clinic's level shows: a change at the clinic, and a gap between it and the champion's numbers."""

import math
from datetime import date, timedelta

from ivfml.frozen import Frozen
from ivfml.promotion.policy import Policy

_CATCHING_UP = timedelta(weeks=26)
_NO_FURTHER, _NOISE = 0.87, 0.03


class Gap(Frozen):
    ratio: float
    """The births that today's patients can expect, as a multiple of those that the champion tells them."""
    log_se: float
    anchor_se: float
    """The part of `log_se` that is not the level's. The level's own noise is already discounted in `ratio`."""

    def contradicts(self, policy: Policy) -> bool:
        """Whether the champion must not go on serving as it is."""
        return self._outside(policy.material_ratio, self.anchor_se, policy)

    def shows(self, policy: Policy) -> bool:
        """Whether to alert: the level contradicts the champion, or the gap is more than trivial and beyond chance."""
        return self.contradicts(policy) or self._outside(policy.trivial_ratio, self.log_se, policy)

    def _outside(self, margin: tuple[float, float], se: float, policy: Policy) -> bool:
        from ivfml.validation.evidence import critical_value

        sure = abs(math.log(self.ratio)) > critical_value(policy.monitoring.alpha / 2) * se
        return sure and not margin[0] < self.ratio < margin[1]

    @property
    def finding(self) -> str:
        way = "high" if self.ratio < 1 else "low"
        return (
            f"The clinic's later outcomes show its chances of a birth to be too {way}: today's "
            f"patients can expect about {self.ratio:.2f} times as many births as it says."
        )


class DoubtfulFall(Frozen):
    """A fall in the level that a fault in the records explains at least as well as biology does."""

    ratio: float
    """Births per transfer now, as a multiple of those before. 0 where there is no before."""
    limit: float
    """The least ratio that would have been believed."""
    finding: str

    def is_told(self, gap: Gap | None) -> bool:
        """Whether a champion with this gap already tells patients of it, as only a person could have allowed."""
        return gap is None or (gap.ratio > _NO_FURTHER and self.ratio / gap.ratio < self.limit + _NOISE)


class Move(Frozen):
    since: date
    ratio: float
    """Births per transfer since then, as a multiple of those of like patients before."""

    def outdates(self, learnt_until: date | None, seen: "Move | None") -> bool:
        """Whether a model has missed it. `seen` is the move that its own export showed, if any."""
        saw = seen is not None and (seen.ratio < 1) == (self.ratio < 1)
        return learnt_until is not None and learnt_until < self.since + _CATCHING_UP * (not saw)

    @property
    def in_words(self) -> str:
        way, size = ("fallen", 1 - self.ratio) if self.ratio < 1 else ("risen", self.ratio - 1)
        return f"{way} by about {size:.0%} since {self.since:%B %Y}"

    @property
    def alert(self) -> str:
        return f"The clinic's results have {self.in_words}, for like patients and embryos. Ask the clinic what changed."
