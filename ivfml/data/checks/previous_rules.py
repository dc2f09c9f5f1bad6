"""Rules that compare an export with the clinic's previous accepted one."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from ivfml.arrays import Integers
from ivfml.data.checks.export_rules import ENOUGH, STATE_UNIT, Gauge, fold_change, gauge, share
from ivfml.data.export import Export
from ivfml.data.layouts.draft import Draft
from ivfml.data.linkage import transfer_dates
from ivfml.data.quality import Handling
from ivfml.data.read.cells import TEXT, known, positions_in
from ivfml.data.schema import Kind, Moment
from ivfml.data.settings import Checks


def cycles_kept(draft: Draft, previous: Export, settings: Checks) -> list[Gauge]:
    """Whether the previous cycles were sent again. The draft still has the rows that rules set aside."""
    before, dates, limit = previous.cycles, draft["cycle_date"], settings.max_history_lost
    # By month and not by id, since some clinics draw new pseudonyms for each export.
    had, has = (
        pd.Series(days.astype("M8[M]").astype(np.int64)).value_counts()
        for days in (before["cycle_date"].to_numpy(), dates)
    )
    undated = int((~known(dates)).sum())
    lost = share(max(had.sub(has, fill_value=0).clip(lower=0).sum() - undated, 0), len(before))
    gone = 1 - share((_earlier_rows(draft, before) >= 0).sum() + undated, before["cycle_id"].notna().sum())
    return [
        gauge(
            "history_kept",
            "",
            lost,
            f"{lost:.1%} of the previous export's cycles are gone",
            "Export the whole history, or add a file of only new and changed cycles with --update.",
            high=limit,
        ),
        gauge(
            "ids_kept",
            "cycle_id",
            gone,
            f"{gone:.1%} of the previous export's cycle ids are gone, so their outcomes cannot be compared",
            "Keep each cycle's id from one export to the next.",
            high=limit,
            action=Handling.WARN,
        ),
    ]


def values_kept(draft: Draft, previous: Export, settings: Checks, refused: Collection[str]) -> Iterator[Gauge]:
    """Whether columns, units and outcomes are as they were. Columns that are already `refused` are not compared."""
    before, dates = previous.cycles, draft["cycle_date"]
    earlier_dates = before["cycle_date"].to_numpy()
    old = (dates >= earlier_dates.min()) & (dates <= earlier_dates.max())
    new = dates > earlier_dates.max()
    for name, column in previous.columns.items():
        if name not in draft.schema or name in refused:
            continue
        filled, was = known(draft[name]), before[name].notna()
        for rule, rows, action, when in (
            ("kept", old, Handling.REFUSE, "cycles that had it in the previous export"),
            ("continued", new, Handling.WARN, "new cycles"),
        ):
            if rule == "kept" or column.moment.known_by(Moment.TRANSFER):
                # Measured against the values to be expected, so that a rare column is not judged on a few.
                full = share(filled[rows].sum(), was.mean() * rows.sum(), ENOUGH)
                remedy = "Put the column back into the export."
                yield gauge(f"{name}.{rule}", name, full, f"has gone blank in {when}", remedy, low=0.2, action=action)
        if column.kind in (Kind.NUMBER, Kind.ASSAY):
            yield _same_unit(draft, before, name, old, new)
    yield _outcomes_kept(draft, before, settings)


def _same_unit(draft: Draft, before: pd.DataFrame, name: str, old: np.ndarray, new: np.ndarray) -> Gauge:
    column, was, now = draft.schema[name], before[name].to_numpy(), draft[name]
    if column.kind is Kind.ASSAY:
        # Negative tests are most of the results, and would decide the median.
        was, now = np.where(was > 25, was, np.nan), np.where(now > 25, now, np.nan)
    fold, least = np.fmax(fold_change(was, now[old]), fold_change(was, now[new]))
    what = f"the median differs {fold:.1f}-fold from the previous export's, as if the unit changed"
    return gauge(f"{name}.same_unit", name, least, what, STATE_UNIT, high=2)


def _earlier_rows(draft: Draft, before: pd.DataFrame) -> Integers:
    """Each cycle's position in the previous export, by its id and year, or -1."""
    earlier = positions_in(draft["cycle_id"], pa.array(before["cycle_id"], TEXT))
    same_year = before["cycle_date"].to_numpy().astype("M8[Y]")[earlier] == draft["cycle_date"].astype("M8[Y]")
    return np.where(same_year, earlier, -1)


def _outcomes_kept(draft: Draft, before: pd.DataFrame, settings: Checks) -> Gauge:
    # A 0 in the previous export's last year may have stood for a pending outcome, so changing it is no rewrite.
    recent = transfer_dates(before) > before["cycle_date"].max() - pd.DateOffset(years=1)
    settled = before["live_births"].mask(recent & (before["live_births"] == 0)).to_numpy()
    earlier = _earlier_rows(draft, before)
    was = np.where(earlier >= 0, settled[earlier], np.nan)
    rewritten = np.flatnonzero(known(was) & (was != draft["live_births"]))
    changed = share(len(rewritten), known(was).sum())
    what = f"{changed:.1%} of the outcomes known in the previous export have changed"
    remedy = "Ask the clinic whether these are corrections."
    action = Handling.WARN if changed <= settings.max_rewritten_outcomes else Handling.REFUSE
    return gauge("outcomes_kept", "live_births", changed, what, remedy, high=0, action=action, rows=rewritten)
