"""What quarterly retraining serves at simulated clinics that change, against the true chances.

python -m benchmarks.staying_current [--seeds 1 2 3 4 5] [--families ...] [--no-refit] [--jobs 2] [--save FILE]

Each seed is a network of seven clinics from 2018: five of 5,000 patients, one for each kind of change on 1 January
2024; a steady one of 700; and a steady one that enters half of its births late. They are retrained fourteen times, at
the product's cadences: a selection each year, and a refit in the other quarters. Only the journey competes, which
saves most of the time. `--clinics` also takes those of `benchmarks.changes_in_part`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from ivfml.candidates.settings import Lineup
from ivfml.data.linkage import FOLLOW_UP_MONTHS, RETRIEVAL, transfer_dates
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort, build_cohort, prepare
from ivfml.families.family import CATEGORY, DATE, PATIENT
from ivfml.families.scopes import TRANSFER_MONTHS
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.replay.rounds import rounds
from ivfml.simulate.changes import changes_in_part, kinds_of_change
from ivfml.simulate.clinic import Clinic, History, simulate
from ivfml.training.external import pool_of
from ivfml.training.job import Job

BASE = Clinic(patients=5000, first=date(2018, 1, 1))
CHANGE, ALL_KNOWN = date(2024, 1, 1), date(2029, 1, 1)
CHANGING = kinds_of_change(BASE, CHANGE)
CLINICS = CHANGING | {"small": replace(BASE, patients=700), "late_entry": replace(BASE, late_births=0.5)}
LARGER = replace(BASE, patients=6000)
IN_PART = changes_in_part(LARGER, CHANGE) | {"unchanged": LARGER}
SIMULATED = CLINICS | {"medium": replace(BASE, patients=1800)} | IN_PART
QUARTERS = [day.date() for day in pd.date_range("2022-12-31", periods=15, freq="QE")]
FAMILIES = ("embryo_uterus", "multi_cycle", "transfer", "pre_treatment", "live_birth", "next_cycle")
LINEUP = Lineup(compete=("journey",))
FAR = np.log(1.25)


def history(clinic: str, seed: int) -> History:
    position = list(SIMULATED).index(clinic)
    return simulate(replace(SIMULATED[clinic], name=f"c{position}"), 100 * seed + position)


def true_chances(cohort: Cohort, truth: pd.DataFrame) -> pd.Series:
    """For a retrieval, the sum over the transfers that it led to, whose mean is its true chance."""
    cycles, chance = cohort.export.cycles, truth["p_live_birth"].to_numpy()
    if cohort.family.maturity_months <= TRANSFER_MONTHS:
        return pd.Series(chance)
    source = cycles[RETRIEVAL].to_numpy()
    deadline = (cycles["cycle_date"] + pd.DateOffset(months=FOLLOW_UP_MONTHS)).to_numpy()[source]
    total = np.bincount(source, chance * (transfer_dates(cycles) <= deadline), len(cycles))
    # The retrieval that a row asks about began on the row's date: for `next_cycle` it is a later one.
    by_start = pd.Series(total, pd.MultiIndex.from_frame(cycles[[PATIENT, "cycle_date"]]))
    return pd.Series(by_start.reindex(pd.MultiIndex.from_frame(cycles[[PATIENT, DATE]])).to_numpy())


def quarterly_jobs(clinic: str, seed: int, family: str, options: Options, lenders: int) -> Iterator[Job]:
    """The small clinic borrows from all five large ones, whatever `lenders` is."""
    own, lending = history(clinic, seed), [name for name in CHANGING if name != clinic]
    others = {name: history(name, seed) for name in (lending if clinic == "small" else lending[:lenders])}
    for day in QUARTERS[:-1]:
        lent = {name: prepare(other.export(day)) for name, other in others.items()}
        network = pool_of(lent, [family], options).network(clinic)
        yield Job(clinic, family, prepare(own.export(day)), options, policy_for(family), network=network, lineup=LINEUP)


def quarters(clinic: str, seed: int, family: str, options: Options, lenders: int) -> Iterator[dict[str, object]]:
    own, jobs = history(clinic, seed), quarterly_jobs(clinic, seed, family, options, lenders)
    cohort, truth = build_cohort(catalogue.family(family), own.export(ALL_KNOWN), options), own.truth(ALL_KNOWN)
    true = true_chances(cohort, truth)
    for each, (start, end) in zip(rounds(jobs), pairwise(map(pd.Timestamp, QUARTERS)), strict=True):
        rows = cohort.rows[cohort.rows[DATE].between(start, end, inclusive="right")]
        line = {"clinic": clinic, "seed": seed, "family": family, "day": start, "step": each.done.due.step}
        line |= {"suspended": bool(each.done.succession and each.done.succession.suspend)}
        line |= {"why": each.done.succession and each.done.succession.reason}
        line |= each.done.judgement.model_dump(include={"verdict", "reasons"}) if each.done.judgement else {}
        chances = {}
        if each.served:
            probabilities = each.served.probabilities(rows)
            scored = ~np.isnan(probabilities[:, 0])
            line |= {"scored": scored.mean(), "candidate": each.served.candidate}
            rows, chances["served"] = rows[scored], 1 - probabilities[scored, 0]
            if probabilities.shape[1] > 2:
                line |= {"twins": probabilities[scored, 2:].sum(), "true_twins": truth["p_multiple"][rows.index].sum()}
        if each.refitted:
            chances["baseline"] = each.refitted.probabilities(rows)[:, 1]
        for name, chance in chances.items():
            line[name] = abs(np.log(true[rows.index].sum() / chance.sum()))
            line[f"{name}_loss"] = -np.log(np.where(rows[CATEGORY] > 0, chance, 1 - chance)).sum()
        yield line | {"rows": len(rows)}


def run(clinic: str, seed: int, family: str, options: Options, lenders: int) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.DataFrame(quarters(clinic, seed, family, options, lenders))


def summary(lines: pd.DataFrame) -> pd.Series:
    """Errors and losses are over the quarters that have a number."""
    both = lines.dropna(subset="served")
    found = {
        "With a number": len(both) / len(lines),
        "Error": both["served"].mean(),
        "Baseline's": both["baseline"].mean(),
        "Ratio": both["served"].mean() / both["baseline"].mean(),
        "Far off": (both["served"] > FAR).mean(),
        "Baseline far off": (both["baseline"] > FAR).mean(),
        "Log loss saved": (both["baseline_loss"] - both["served_loss"]).sum() / max(both["rows"].sum(), 1),
        "Twins, true/served": both["true_twins"].sum() / (both["twins"].sum() or np.nan),
        "Suspensions": lines["suspended"].sum(),
        "Selections": (lines["step"] == "select").mean(),
    }
    return pd.Series(found)


def report(lines: pd.DataFrame) -> None:
    lines = lines.reindex(columns=list({*lines, "served", "served_loss", "twins", "true_twins"}))
    show = {"float_format": "{:.3f}".format, "na_rep": ""}
    changing = lines[lines["clinic"].isin(CHANGING)]
    changing = changing if len(changing) else lines
    print(f"The changing clinics\n{changing.groupby('family').apply(summary).to_string(**show)}\n")
    print(f"By clinic\n{lines.groupby(['family', 'clinic']).apply(summary).to_string(**show)}\n")
    after = lines[(lines["clinic"] == "lasting_fall") & (lines["day"] >= pd.Timestamp("2024-09-30"))]
    clean = ~(after["served"] > FAR).groupby([after["family"], after["seed"]]).any()
    print(f"Runs with nothing far off from nine months after the lasting fall\n{clean.groupby('family').mean()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--families", nargs="+", default=FAMILIES)
    parser.add_argument("--clinics", nargs="+", default=list(CLINICS))
    parser.add_argument("--lenders", type=int, default=0, help="how many clinics lend to the large ones")
    parser.add_argument("--no-refit", action="store_true")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--save", help="a CSV file for every clinic-quarter")
    given = parser.parse_args()
    options = Options(refit=not given.no_refit)
    runs = (
        delayed(run)(clinic, seed, family, options, given.lenders)
        for seed in given.seeds
        for clinic in given.clinics
        for family in given.families
    )
    lines = pd.concat(Parallel(given.jobs, verbose=10)(runs), ignore_index=True)
    if given.save:
        lines.to_csv(given.save, index=False)
    report(lines)


if __name__ == "__main__":
    main()
