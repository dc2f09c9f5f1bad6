"""What arrives gives the true history or a refusal, and nothing known is lost without a word."""

from collections import Counter
from datetime import date
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from ivfml.data.accepted import read_export
from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.deliveries import Delivery, merge, read_delivery
from ivfml.data.intake import Arrival, Known
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import Source
from ivfml.data.settings import DEFAULT_CHECKS
from ivfml.errors import ExportRefusedError
from tests.data.samples import csv, table

RUNS = 15
MONTHS = [day.date() for day in pd.date_range("2025-06-30", periods=4, freq="ME")]
COLUMNS = ["patient_id", "cycle_id", "source_cycle_id", "cycle_date", "cycle_type", "age", "bmi", "amh"]
COLUMNS += ["embryos_transferred", "pregnancy", "heartbeats", "live_births"]


@cache
def exports(patients=1500):
    """The clinic at each month's end. Each month it corrects one cycle's BMI again, and deletes a recent cycle."""
    found, deleted = [], []
    for number, day in enumerate(MONTHS):
        now = table(patients, day)[COLUMNS]
        now.loc[now["cycle_id"] == (found[0] if found else now)["cycle_id"].iloc[0], "bmi"] = str(20 + number)
        if found:
            deleted.append(found[-1].sort_values("cycle_date")["cycle_id"].iloc[-1])
        found.append(now[~now["cycle_id"].isin(deleted)])
    return found


@cache
def deliveries(patients=1500):
    def between(old, new):
        changed = new.merge(old, how="left", indicator=True).query("_merge == 'left_only'").drop(columns="_merge")
        gone = old[~old["cycle_id"].isin(new["cycle_id"])]
        return pd.concat([changed.assign(deleted=""), gone.assign(deleted="yes")], ignore_index=True)

    return [between(old, new) for old, new in pairwise(exports(patients))]


def read(*frames):
    sources = [Source(*csv(frame, f"{number}.csv")) for number, frame in enumerate(frames)]
    return read_delivery(Delivery(sources, load_layout()), (), DEFAULT_CHECKS.limits)


class Clinic:
    def __init__(self, whole):
        self.drafts, self.as_of = [read(whole)], MONTHS[0]

    def rows(self):
        return screen(merge(self.drafts), judge_plainly, DEFAULT_CHECKS, self.as_of).accepted()

    def add(self, *frames, as_of=None, update=True):
        onto, draft = self.drafts * update, read(*frames)
        taken = Arrival(draft, as_of, onto, self.as_of).take_in(DEFAULT_CHECKS, Known(self.rows()))
        self.drafts, self.as_of = [*onto, draft], taken.as_of
        return " ".join(taken.warnings)

    def holds(self, whole):
        held, true = (each.cycles.set_index("cycle_id").sort_index() for each in (self.rows(), Clinic.of(whole)))
        return held.equals(true)

    @staticmethod
    def of(whole):
        return read_export([csv(whole)], as_of=MONTHS[-1])


@pytest.fixture
def clinic():
    return Clinic(exports()[0])


@pytest.mark.parametrize("patients", [150, 1500])
@pytest.mark.parametrize("dated", [True, False])
def test_deliveries_in_order_give_the_true_history_without_a_warning(patients, dated):
    clinic = Clinic(exports(patients)[0])
    for sent, day in zip(deliveries(patients), MONTHS[1:], strict=True):
        assert clinic.add(sent, as_of=day if dated else None) == ""
    assert clinic.holds(exports(patients)[-1])


@pytest.mark.parametrize("patients", [150, 1500])
def test_any_order_repetition_or_grouping_gives_the_true_history_or_a_refusal(patients):
    """After each step, the history is what the deliveries that were taken give in their true order."""
    rng, sent, whole, steps = np.random.default_rng(patients), deliveries(patients), exports(patients)[0], Counter()
    for _ in range(RUNS):
        order = rng.permutation([*range(len(sent)), *rng.integers(len(sent), size=rng.integers(3))])
        clinic, taken = Clinic(whole), set()
        for group in np.split(order, np.flatnonzero(rng.random(len(order) - 1) < 0.7) + 1):
            files = [sent[each] for each in group]
            files = [pd.concat(files)] if rng.random() < 0.3 else files
            try:
                clinic.add(*files, as_of=MONTHS[max(group) + 1] if rng.random() < 0.5 else None)
            except ExportRefusedError:
                steps["refused"] += 1
                continue
            steps["taken"] += 1
            taken |= set(group)
            true = pd.concat([whole, *(sent[each] for each in sorted(taken))]).drop_duplicates("cycle_id", keep="last")
            assert clinic.holds(true[true["deleted"] != "yes"][COLUMNS]), (order, group)
    assert min(steps["taken"], steps["refused"]) >= RUNS / 2


def spoilt(frame, rows, **cells):
    frame = frame.copy()
    frame.loc[rows, list(cells)] = list(cells.values())
    return frame


def repeated():
    """The positions of the first delivery's rows that replace a cycle."""
    sent = deliveries()[0]
    return sent.index[sent["cycle_id"].isin(exports()[0]["cycle_id"]) & (sent["deleted"] == "")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sent: sent.assign(cycle_type="STIM"), "rows are impossible"),
        (lambda sent: spoilt(sent, sent.index[:8], age="135"), "8 of .* rows are impossible"),
        (lambda sent: sent.head(2).assign(age="135"), "2 of 2 rows are impossible"),
        (lambda sent: sent.assign(live_births="", age="135").query("cycle_date > '2025-07'"), "rows are impossible"),
        (lambda sent: sent.assign(bmi="slim"), "bmi.sound"),
        (lambda sent: sent.assign(amh=(pd.to_numeric(sent["amh"]) * 7.14).round(1)), "pmol/L"),
        (lambda sent: sent.assign(amh=""), "amh.kept"),
        (lambda sent: sent.assign(cycle_id=sent["cycle_id"].str.lower()), "leading zeros or capitals"),
        (lambda sent: sent.assign(cycle_id="0" + sent["cycle_id"]), "leading zeros or capitals"),
        (lambda sent: sent.assign(cycle_id="new-" + sent["cycle_id"]), "have a new id"),
        (lambda sent: sent.assign(deleted="maybe"), "yes, no or blank"),
        (lambda sent: pd.concat([sent, deliveries()[1]]), "several deliveries"),
    ],
)
def test_a_delivery_is_judged_by_itself(clinic, change, cause):
    with pytest.raises(ExportRefusedError, match=cause):
        clinic.add(change(deliveries()[0]), as_of=MONTHS[2])


@pytest.mark.parametrize("update", [True, False])
@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ({"age": "135"}, ["1 row(s) are set aside", "lost: whole cycles (1)."]),
        ({"bmi": "slim"}, ["1 value(s) are blanked", "lost: bmi (1)."]),
        ({"bmi": ""}, ["lost: bmi (1)."]),
    ],
)
def test_a_bad_row_costs_a_row_and_the_loss_is_told(clinic, update, cells, said):
    sent = deliveries()[0] if update else exports()[0]
    rows = sent.index[sent["cycle_id"] == exports()[0]["cycle_id"].iloc[0]]
    warnings = clinic.add(spoilt(sent, rows, **cells), as_of=MONTHS[1], update=update)
    assert all(each in warnings for each in said), warnings


def test_an_older_whole_export_tells_what_it_takes_away(clinic):
    clinic.add(deliveries()[0], as_of=MONTHS[1])
    new = len(set(exports()[1]["cycle_id"]) - set(exports()[0]["cycle_id"]))
    assert f"whole cycles ({new})" in clinic.add(exports()[0], update=False)


def test_a_correction_needs_its_date_and_a_late_birth_does_not(clinic):
    clinic.add(deliveries()[0].loc[repeated()[1:]].query("live_births == '1'"))
    correction = exports()[0].head(1).assign(bmi="31")
    with pytest.raises(ExportRefusedError, match="--as-of"):
        clinic.add(correction)
    assert clinic.add(correction, as_of=MONTHS[0]) == ""
    assert clinic.rows().cycles["bmi"].iloc[0] == 31


def test_default_zeros_in_an_older_file_do_not_take_births_away(clinic):
    stale = exports()[0].query("live_births == '1'").tail(6).assign(live_births="0")
    with pytest.raises(ExportRefusedError, match="would undo what is known of 6"):
        clinic.add(stale, as_of=MONTHS[1])
    clinic.add(stale.head(1), as_of=MONTHS[1])
    assert clinic.rows().cycles.set_index("cycle_id")["live_births"][stale["cycle_id"]].tolist() == [0, 1, 1, 1, 1, 1]


def test_a_skipped_month_and_a_lacking_column_are_told(clinic):
    assert "delivery is missing" in clinic.add(exports()[2].query("not '2025-06-30' < cycle_date < '2025-08-01'"))
    assert "lacks amh" in Clinic(exports()[0]).add(deliveries()[0].rename(columns={"amh": "Muellerian"}))


def test_deleted_means_the_same_in_a_whole_export_and_in_a_list_of_ids(clinic):
    whole = exports()[0]
    marked = whole.assign(deleted=np.where(np.arange(len(whole)) % 50, "no", "yes"))
    assert Clinic(marked).holds(whole[marked["deleted"] == "no"])
    assert clinic.add(marked.query("deleted == 'yes'")[["cycle_id", "deleted"]]) == ""
    assert clinic.holds(whole[marked["deleted"] == "no"])
    assert len(read_export([csv(marked)], as_of=date(2025, 6, 30)).cycles) == (marked["deleted"] == "no").sum()
