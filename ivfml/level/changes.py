"""Whether a clinic's level has moved, by how much and since when."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivfml.arrays import Floats
from ivfml.data.belief import DUE_DAYS
from ivfml.data.habits import Habit
from ivfml.exhibits import Chart, Series
from ivfml.level.random_walk import GRID
from ivfml.level.track import Track, week_of
from ivfml.models.predictors.levelled import shifted_chance
from ivfml.promotion.level_findings import DoubtfulFall, Move

_SHORTEST, _LONGEST, _BEFORE = 4, 156, 104
"""Weeks: a move may have begun 4 to 156 weeks ago, and is measured against the two years before it."""
_LEAST_MOVE = math.log(1.1)
_FOLLOWED_MOVE = math.log(1.2)
_BELIEVED, _BELIEVED_IN_DOUBT = 0.3, 0.9
"""The lowest ratios of births that are followed unaided: with sound records, and with records in doubt."""
_CHART_WEEKS = 6 * 52


def move_of(track: Track, alpha: float) -> Move | None:
    """The likeliest change of level, if it is significant among all the dates tried or has moved the numbers."""
    total = np.vstack([np.zeros(len(GRID)), track.evidence.cumsum(axis=0)])
    last = int(week_of(track.outcomes_until)) - track.first_week + 1
    starts = np.arange(max(last - _LONGEST, 1), last - _SHORTEST + 1)
    starts = starts[np.isin(starts, track.weeks)] if len(np.unique(track.weeks)) > 1 else starts[:0]
    if not len(starts):
        return None
    before, after = total[starts] - total[np.maximum(starts - _BEFORE, 0)], total[-1] - total[starts]
    gain = before.max(axis=1) + after.max(axis=1) - (before + after).max(axis=1)
    best = int(gain.argmax())
    was, since, now = _rates(track, np.array([_mean(before[best]), _mean(after[best]), track.now @ GRID]))
    earlier = _rates(track, track.hindsight[max(starts[best] - _BEFORE, 0) : starts[best]] @ GRID).mean()
    significant = _chance_of(2 * gain[best]) < alpha and abs(math.log(since / was)) >= _LEAST_MOVE
    if not significant and abs(math.log(now / earlier)) < _FOLLOWED_MOVE:
        return None
    first = track.dates[track.weeks >= starts[best]].min()
    return Move(since=first.date().replace(day=1), ratio=since / was if significant else now / earlier)


def doubtful_fall(track: Track, habits: Sequence[Habit]) -> DoubtfulFall | None:
    """A fall that is too large to believe, or that comes with records which may only be a habit."""
    levels = track.hindsight @ GRID

    def since(before: float) -> float:
        now, then = _rates(track, np.array([levels[-1], before]))
        return float(now / then)

    for habit in habits:
        if not habit.blanked and habit.column in DUE_DAYS:
            earlier = levels[: max(int(week_of(pd.Timestamp(habit.first))) - track.first_week, 0)][-_BEFORE:]
            ratio = since(earlier.mean()) if len(earlier) >= _SHORTEST else 0.0
            if ratio < _BELIEVED_IN_DOUBT:
                finding = f"The records that lower the chances of a birth are in doubt. {habit.finding}"
                return DoubtfulFall(ratio=ratio, limit=_BELIEVED_IN_DOUBT, finding=finding)
    if (ratio := since(np.quantile(levels[-_LONGEST:], 0.8))) >= _BELIEVED:
        return None
    finding = f"By the records, births per transfer have fallen by {1 - ratio:.0%}, too far to believe unchecked."
    return DoubtfulFall(ratio=ratio, limit=_BELIEVED, finding=finding)


def level_chart(track: Track) -> Chart:
    weeks = np.arange(len(track.hindsight))[::-4][: _CHART_WEEKS // 4][::-1]
    levels = track.hindsight[weeks]
    low, high = (_rates(track, quantiles(levels, share)).tolist() for share in (0.025, 0.975))
    days = pd.to_datetime((weeks + track.first_week).astype("datetime64[W]"))
    years = (days.year + days.day_of_year / 365).tolist()
    signs = ", then ".join(f"{stage.label} to {min(stage.until, track.dates.max()):%B %Y}" for stage in track.stages)
    return Chart(
        name="level",
        title="The clinic's level",
        note=f"Births per transfer that today's patients would have had at each date, with a 95% band. From {signs}.",
        x_label="Year",
        y_label="Rate",
        series=[Series(label="Level", x=years, y=_rates(track, levels @ GRID).tolist(), low=low, high=high)],
    )


def quantiles(distributions: Floats, share: float) -> Floats:
    """Of each distribution over the grid."""
    upper_ends = GRID + (GRID[1] - GRID[0]) / 2
    return np.array([np.interp(share, each.cumsum(), upper_ends) for each in distributions])


def _rates(track: Track, levels: Floats) -> Floats:
    return np.asarray(shifted_chance(track.chance[-500:, None], levels).mean(axis=0))


def _mean(log_likelihood: Floats) -> float:
    return float(np.average(GRID, weights=np.exp(log_likelihood - log_likelihood.max())))


def _chance_of(statistic: float) -> float:
    """That the largest likelihood ratio statistic over the dates tried is this large (Miller and Siegmund)."""
    z = math.sqrt(max(statistic, 1))
    return z * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) * math.log(_LONGEST / _SHORTEST)
