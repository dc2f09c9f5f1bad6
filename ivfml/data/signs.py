"""Three stages at which a transfer shows success: a pregnancy test, a heartbeat and a birth."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from ivfml.arrays import Floats
from ivfml.data.belief import DUE_DAYS, success
from ivfml.data.export import Export
from ivfml.data.linkage import transfer_dates
from ivfml.data.maturity import TRANSFER_MONTHS, maturity

_LATEST_PREGNANCIES, _MOSTLY = 40, 0.75


class Sign(StrEnum):
    """The surest first."""

    BIRTHS = "births"
    HEARTBEATS = "heartbeats"
    TESTS = "positive pregnancy tests"


@dataclass(frozen=True)
class Stage:
    label: Sign
    seen: Floats
    """For each transfer: 1, 0, or NaN where it is blank or later than `until`."""
    until: pd.Timestamp
    """The date of the latest transfers that count."""
    wait: pd.Timedelta
    """How long after a transfer this clinic has entered it."""
    overdue: int


def stages_of(export: Export, transfers: pd.DataFrame) -> list[Stage]:
    """Births, then each earlier sign that the export records, the surest first. `transfers` are in order of date."""
    dates = transfer_dates(transfers)
    scans = [name for name in ("heartbeats", "pregnancy") if name in export.columns]
    # Pregnancies outnumber heartbeats, so where only they are now recorded, earlier years are read by them too.
    if len(scans) > 1 and _heartbeats_stopped(transfers):
        scans, transfers = scans[1:], transfers.assign(heartbeats=np.nan)
    heartbeat = _heartbeat(transfers)

    def stage(
        label: Sign, column: str, seen: pd.Series, wait: pd.DateOffset, stand_in: pd.Series | float = np.nan
    ) -> Stage:
        entered = maturity(export, dates, seen.isna().to_numpy(), wait, [column])
        latest = dates.max()
        counts = (dates <= entered.until) & export.believed([column], dates)
        counted = seen.fillna(stand_in).where(counts).to_numpy(dtype=float)
        return Stage(label, counted, entered.until, latest - min(entered.until, latest - wait), entered.overdue)

    # A birth that nobody has entered must not read as bad news, so its heartbeat stands in.
    born = transfers["live_births"].clip(upper=1)
    found = [stage(Sign.BIRTHS, "live_births", born, pd.DateOffset(months=TRANSFER_MONTHS), heartbeat)]
    if scans:
        found.append(stage(Sign.HEARTBEATS, scans[0], heartbeat, pd.DateOffset(days=DUE_DAYS[scans[0]])))
    if tests := [name for name in ("hcg14", "pregnancy") if name in export.columns]:
        wait = pd.DateOffset(days=DUE_DAYS[tests[0]])
        found.append(stage(Sign.TESTS, tests[0], _positive_test(transfers), wait))
    return found


def _heartbeats_stopped(transfers: pd.DataFrame) -> bool:
    latest = transfer_dates(transfers)[transfers["pregnancy"] == "intrauterine"].nlargest(_LATEST_PREGNANCIES, "all")
    return bool(transfers["heartbeats"][latest.index].isna().mean() > _MOSTLY)


def _heartbeat(transfers: pd.DataFrame) -> pd.Series:
    seen = transfers["heartbeats"].clip(upper=1)
    # Most intrauterine pregnancies have a heartbeat, and no scan is recorded once a cycle is known to have failed.
    going = (transfers["pregnancy"] == "intrauterine") | (transfers["live_births"] > 0)
    failed = transfers["pregnancy"].notna() | (transfers["live_births"] == 0)
    return seen.fillna(pd.Series(np.select([going, failed], [1.0, 0.0], np.nan), index=transfers.index))


def _positive_test(transfers: pd.DataFrame) -> pd.Series:
    """By hCG where it was measured, so that recent and older transfers are read alike."""
    hcg, pregnancy = (pd.Series(success(transfers, name), transfers.index) for name in ("hcg14", "pregnancy"))
    return hcg.fillna(pregnancy)
