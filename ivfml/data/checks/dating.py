"""The date of an export, and the rules that depend on it. That date decides which outcomes count as known."""

from datetime import date

import numpy as np

from ivfml.arrays import Mask
from ivfml.data.checks.export_rules import Gauge, gauge, share
from ivfml.data.checks.row_rules import among
from ivfml.data.layouts.draft import Draft
from ivfml.data.read.cells import known

# Nine months is long enough for a late export, and short of the year that a mistyped date adds. An export with
# nothing pending may hold only closed cycles, and so be a year later still.
_LATEST_DAYS, _LATEST_DAYS_IF_CLOSED = 274, 274 + 365
_RECENT_DAYS = 20  # How many days with cycles tell the clinic's usual spacing.
_LONG_GAP, _SHORT_GAP, _SPACINGS = 180, 21, 10
_FEW_DATES = 4
_TOO_SOON_FOR_A_BIRTH = np.timedelta64(180, "D")
_PREGNANCIES, _EXPECTED_BIRTHS = 6, 10


def latest_date(draft: Draft) -> date:
    """The latest date in the files that is neither in the future nor a stray after all the others."""
    today = date.today()
    dates = np.concatenate([draft["cycle_date"], draft["transfer_date"]])
    if draft.layout.years_only:
        dates = dates.astype("M8[Y]").astype("M8[D]")
    days, counts = np.unique(dates[dates <= np.datetime64(today)], return_counts=True)
    if not len(days):
        return today
    gaps = np.diff(days).astype(int)
    later = counts.sum() - np.cumsum(counts)[:-1]
    strays = (gaps > _LONG_GAP) & (later < 0.01 * counts.sum())
    if len(gaps) > _RECENT_DAYS:
        # A swapped day and month moves a date by less than half a year, but still far beyond the usual spacing.
        spacing = (days[_RECENT_DAYS:-1] - days[: -_RECENT_DAYS - 1]).astype(int) / _RECENT_DAYS
        unusual = gaps[_RECENT_DAYS:] > np.maximum(_SHORT_GAP, _SPACINGS * spacing)
        strays[_RECENT_DAYS:] |= unusual & (later[_RECENT_DAYS:] <= _FEW_DATES)
    latest: date = days[np.argmax(strays) if strays.any() else -1].item()
    return min(date(latest.year, 12, 31), today) if draft.layout.years_only else latest


def as_of_near_last_cycle(draft: Draft, as_of: date, latest: date) -> Gauge:
    """The rule that the as-of date is not long after the last cycle.

    A date that is too late makes pending outcomes look lost, and every correct export look out of date.
    """
    # A register that closes its outcomes is published years after its last cycle.
    silence = np.nan if draft.layout.outcomes_complete else (as_of - latest).days
    what = f"The export is dated {as_of}, {silence / 30.44:.0f} months after its last cycle in {latest:%B %Y}"
    remedy = "Give the day on which the export was taken with --as-of, or leave it out to use the last cycle's date."
    recent = _recent_transfers(draft, latest)
    closed = (recent & ~known(draft["live_births"])).sum() <= 0.05 * recent.sum()
    limit = _LATEST_DAYS_IF_CLOSED if closed else _LATEST_DAYS
    return gauge("as_of_near_last_cycle", "", silence, what, remedy, high=limit)


def outcomes_closed(draft: Draft) -> Gauge:
    """For a source that closes its outcomes: how much more often its last year's are blank than earlier ones."""
    excess = np.nan
    if draft.layout.outcomes_complete:
        years, transferred = draft["cycle_date"].astype("M8[Y]"), draft["embryos_transferred"] > 0
        last, earlier = (
            ~known(draft["live_births"][transferred & each]) for each in (years == years.max(), years < years.max())
        )
        excess = last.mean() - earlier.sum() / max(len(earlier), 1) if last.sum() >= _EXPECTED_BIRTHS else 0
    what = "the layout takes every outcome as closed, but many of the last year's are blank, so births would be missed"
    return gauge("outcomes_closed", "live_births", excess, what, "Send closed years only.", high=0.05)


def _recent_transfers(draft: Draft, latest: date) -> Mask:
    """The transfers that cannot have led to a birth by the latest date. None, if cycles have only a year."""
    dates = np.where(known(draft["transfer_date"]), draft["transfer_date"], draft["cycle_date"])
    recent: Mask = (draft["embryos_transferred"] > 0) & (dates > np.datetime64(latest) - _TOO_SOON_FOR_A_BIRTH)
    return recent & (not draft.layout.years_only)


def pending_left_blank(draft: Draft, latest: date) -> Gauge:
    """The share of the last six months' pregnancies that are written as no birth. Most must be blank or born.

    Where pregnancies are not recorded, their number is estimated from the birth rate of earlier transfers.
    """
    births, recent = draft["live_births"], _recent_transfers(draft, latest)
    pregnant = recent & np.where(
        known(draft["heartbeats"]), draft["heartbeats"] > 0, among(draft, "pregnancy", "intrauterine")
    )
    if pregnant.sum() >= _PREGNANCIES:
        zeros = pregnant & (births == 0)
        written_off = zeros.sum() / pregnant.sum()
    else:
        zeros, earlier = recent & (births == 0), (draft["embryos_transferred"] > 0) & ~recent
        expected = recent.sum() * share((earlier & (births > 0)).sum(), earlier.sum(), _EXPECTED_BIRTHS)
        written_off = 1 - share((recent & ~zeros).sum(), expected, _EXPECTED_BIRTHS)
    return gauge(
        "pending_left_blank",
        "live_births",
        written_off,
        "pending outcomes are written as 0: nearly every transfer of the last six months is given as no birth",
        "Leave live_births blank until a pregnancy has ended, and export again.",
        high=0.8,
        rows=np.flatnonzero(zeros),
    )
