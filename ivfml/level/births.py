"""Births per transfer over the months, by the journey's stages, and a fall in them that is too large to believe."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.belief import DUE_DAYS, losses_are_real
from ivfml.data.export import Export
from ivfml.errors import FitError, NotApplicableError
from ivfml.exhibits import Chart, Series
from ivfml.journey.learning import Learner
from ivfml.promotion.level_findings import DoubtfulFall
from ivfml.stats.chances import expit

_BEFORE, _LONGEST, _RECENT_ROWS = 24, 36, 200
_BELIEVED, _BELIEVED_UNSEEN, _BELIEVED_IN_DOUBT = 0.3, 0.5, 0.9
"""The lowest ratios of births that are followed unaided: with sound records, a sign blanked, and records in doubt."""
_MORE_LOST = 1.6


def day_of(month: int) -> date:
    return date(1970 + month // 12, month % 12 + 1, 1)


def month_of(day: date) -> int:
    return int(np.datetime64(day, "M").astype(int))


@dataclass(frozen=True)
class Births:
    """What recent patients would have had in each month."""

    first_month: int
    rates: Floats
    heartbeats: Floats

    def ratio_since(self, day: date, *, of_losses: bool = False) -> float:
        """Per transfer now, as a multiple of the two years before this day. 0 where there is no before."""
        rates = self.heartbeats - self.rates if of_losses else self.rates
        earlier = rates[: max(month_of(day) - self.first_month, 0)][-_BEFORE:]
        return float(rates[-1] / earlier.mean()) if len(earlier) else 0.0

    @property
    def chart(self) -> Chart:
        months = np.arange(len(self.rates))[::-3][::-1]
        years = (1970 + (self.first_month + months + 0.5) / 12).tolist()
        return Chart(
            name="level",
            title="The clinic's level",
            note="What today's patients would have had from a transfer at each date.",
            x_label="Year",
            y_label="Rate",
            series=[
                Series(label=label, x=years, y=rates[months].round(3).tolist())
                for label, rates in (("Births", self.rates), ("Heartbeats", self.heartbeats))
            ],
        )

    def only_seems_more_lost(self, since: date) -> bool:
        """With fewer good embryos, as many losses as ever are a larger share of the pregnancies."""
        return 1 / _MORE_LOST < self.ratio_since(since, of_losses=True) < _MORE_LOST

    def doubtful_fall(self, export: Export) -> DoubtfulFall | None:
        """A fall that is too large to believe, or that comes with records which may only be a habit."""
        for habit in (each for each in export.habits if each.column in DUE_DAYS):
            ratio, limit = self.ratio_since(habit.first), _BELIEVED_UNSEEN if habit.blanked else _BELIEVED_IN_DOUBT
            if ratio < limit and (ratio or not habit.blanked):
                finding = f"The records that lower the chances of a birth are in doubt. {habit.finding}"
                return DoubtfulFall(ratio=ratio, limit=limit, finding=finding)
        kept = (self.rates / self.heartbeats)[-_LONGEST:]
        if (ratio := float(kept[-1] / np.quantile(kept, 0.8))) < _BELIEVED_IN_DOUBT:
            since = day_of(self.first_month + len(self.rates) - len(kept) + 1 + int(np.diff(kept).argmin()))
            if not (self.only_seems_more_lost(since) or losses_are_real(export, since)):
                finding = (
                    f"Since about {since:%B %Y}, more pregnancies have 0 in `live_births`. The records do not show "
                    "whether those are losses, or a default for births that were not entered."
                )
                return DoubtfulFall(ratio=ratio, limit=_BELIEVED_IN_DOUBT, finding=finding)
        if (ratio := float(self.rates[-1] / np.quantile(self.rates[-_LONGEST:], 0.8))) >= _BELIEVED:
            return None
        finding = f"By the records, births per transfer have fallen by {1 - ratio:.0%}, too far to believe unchecked."
        return DoubtfulFall(ratio=ratio, limit=_BELIEVED, finding=finding)


def births_by_month(learner: Learner) -> Births | None:
    """None where the export does not show them."""
    try:
        loss, implantation = (learner.stage(name) for name in ("loss", "implantation"))
    except (FitError, NotApplicableError):
        return None
    if not (history := implantation.history):
        return None
    rows, kept = implantation.rows.latest(_RECENT_ROWS).heartbeats(), loss.hindsight
    usual, rates = kept.scores["kept"].of(rows.observed.facts), []
    for month in history.first_month + np.arange(len(history.path))[:, None]:
        shift = rows.design.jump * history.at(month, rows.splits)
        heartbeats = rows.expectation(rows.values(implantation.params, shift)).mean
        born = heartbeats * expit(usual.shifted(kept.level.of(rows.observed.facts, month)).log_odds)
        rates.append((born.mean(), heartbeats.mean()))
    return Births(history.first_month, *np.transpose(rates))
