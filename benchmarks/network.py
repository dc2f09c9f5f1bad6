"""What the network does for clinics of every size, for a new one, and for two odd ones. All are simulated.

    python -m benchmarks.network [--seeds 3] [--runs 15]

Needs a clone with its history, from which it unpacks the release that lent rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.journey import RELEASE, best_knowable
from benchmarks.peers.served import told
from benchmarks.timing import print_table, unpacked
from ivfml.errors import IvfmlError
from ivfml.families.cohort import prepare
from ivfml.models.options import Options
from ivfml.network.pooling import Pool
from ivfml.promotion.policy import policy_for
from ivfml.replay.rounds import rounds
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.network import random_network
from ivfml.training.by_network import no_history
from ivfml.training.external import pool_of
from ivfml.training.job import Job, train

SIZES = (120, 250, 400, 700, 1200, 2000, 3200, 5000)
PER_TRANSFER, BEFORE = COMPARED = ("embryo_uterus", "pre_treatment")
FAMILIES = (*COMPARED, "live_birth", "next_cycle", "oocyte_yield", "embryo_yield")
FURTHER_PATIENTS, ASKED = 30_000, 800
AS_OF = Clinic().last
POOR = Clinic("poor", 1000, first=date(2024, 1, 1), effect=-0.95)
TRANSFERS = (0, 100, 200, 300, 600)


def job(family, export, network):
    return Job("own", family, export, Options(), policy_for(family), network=network, for_readers=False)


def champion(family, export, network):
    with suppress(IvfmlError):
        trained = train(job(family, export, network))
        return trained.model if trained.report.succession.promote else None
    return None


def ordinary(seed: int, folder: Path, release: Path) -> tuple[Pool, pd.DataFrame, pd.DataFrame]:
    histories = random_network(SIZES, seed, unlike=True)
    exports = {name: prepare(each.export()) for name, each in histories.items()}
    pool, served, found, best = pool_of(exports, FAMILIES, Options()), [], [], {}
    for name, history in histories.items():
        size, network = history.clinic.patients, pool.network(name)
        further, asked = (simulate(replace(history.clinic, patients=n), n + seed) for n in (FURTHER_PATIENTS, ASKED))
        pair = [prepare(each.export()) for each in (further, asked)]
        best |= {(name, family): best_knowable(family, further, pair) for family in COMPARED}
        history.export().cycles.to_parquet(folder / f"{name}.own")
        asked.export().cycles.to_parquet(folder / f"{name}.asked")
        ways = {"network": (exports[name], network), "no history": (no_history(AS_OF), network)}
        ways |= {"alone": (exports[name], None)} if size >= SIZES[-2] else {}
        for way, given in ways.items():
            for family in COMPARED if way == "alone" else FAMILIES:
                model = champion(family, *given)
                served.append({"way": way, "size": size, "family": family, "basis": model and str(model.basis)})
                if model and family in COMPARED:
                    found.append(told(model, pair[1]).assign(clinic=name, way=way))
    lent = [sys.executable, Path(__file__).parent / "peers" / "lent.py", folder, *COMPARED]
    subprocess.run(lent, check=True, env=os.environ | {"PYTHONPATH": str(release)})
    figures = pd.concat([*found, pd.read_parquet(folder / "told").assign(way="release")])
    figures = figures.join(pd.concat(best).rename("best"), on=["clinic", "family", "row"])
    sizes = figures["clinic"].map({name: each.clinic.patients for name, each in histories.items()})
    return pool, pd.DataFrame(served), figures.assign(size=sizes, seed=seed)


def poor(pool: Pool, seeds: range) -> Iterator[dict]:
    """A new clinic with about 0.6 of the births, retrained as its transfers reach each number."""
    asked = simulate(replace(POOR, patients=600, first=Clinic().first), 1)
    patients, truth, network = prepare(asked.export()), asked.truth()["p_live_birth"], pool.network("poor")
    for seed in seeds:
        history = simulate(POOR, seed)
        dates = history.export().cycles["transfer_date"].dropna().sort_values()
        # The simulator knows a heartbeat within seven weeks.
        later = (history.export(dates.iloc[n - 1].date() + timedelta(weeks=7)) for n in TRANSFERS[1:])
        exports = [no_history(POOR.first), *map(prepare, later)]
        for transfers, done in zip(
            TRANSFERS, rounds(job(PER_TRANSFER, each, network) for each in exports), strict=True
        ):
            figures = told(done.served, patients).dropna(subset="figure") if done.served else None
            ratio = np.nan if figures is None else figures["figure"].sum() / truth[figures["row"]].sum()
            yield {"transfers": transfers, "ratio": ratio, "own": bool(done.served and not done.served.on_network)}


def nothing_predicts(pool: Pool, seeds: range) -> Iterator[dict]:
    for patients in (120, 400, 2000):
        for seed in seeds:
            export = prepare(simulate(Clinic(patients=patients, signal=False), seed).export())
            report = train(job("embryo_uterus", export, pool.network("odd"))).report
            yield {"patients": patients, "cycles": report.flow.validation, "serves": report.succession.promote}


def report(served: pd.DataFrame, figures: pd.DataFrame, low: pd.DataFrame, odd: pd.DataFrame) -> None:
    def numbers(some: pd.DataFrame) -> list[str]:
        return [f"{some['basis'].notna().sum()} of {len(some)}", f"{(some['basis'] == 'network').sum()}"]

    def held(some: pd.DataFrame) -> list[str]:
        parts = [some[some["family"] == family].dropna(subset="figure") for family in COMPARED]
        return [
            f"{100 * each['distance'].mean():.1f}; {each['best'].between(each['low'], each['high']).mean():.0%}"
            for each in parts
        ]

    figures = figures.assign(distance=(figures["figure"] - figures["best"]).abs())
    ours, counted = (each[each["way"] == "network"] for each in (figures, served))
    rows = [
        ["No history", *numbers(served[served["way"] == "no history"]), *held(figures[figures["way"] == "no history"])]
    ]
    rows += [[f"{n:,}", *numbers(counted[counted["size"] == n]), *held(ours[ours["size"] == n])] for n in SIZES]
    rows += [["All with a history", *numbers(counted), *held(ours)]]
    print_table(["Patients", "Questions with a number", "As `network`", "Per transfer", "Before treatment"], rows)

    rows = []
    for way in ("release", "alone"):
        both = ours.merge(
            figures[figures["way"] == way], on=["seed", "clinic", "family", "row"], suffixes=("", "_then")
        )
        each = both.dropna(subset=["distance", "distance_then"]).groupby(["family", "seed", "clinic"])
        for family, clinics in each[["distance", "distance_then"]].mean().groupby("family"):
            now, then = 100 * clinics.mean()
            rows.append([way, family, f"{len(clinics)}", f"{now:.2f}", f"{then:.2f}", f"{now / then:.2f}"])
    print_table(["Against", "Family", "Clinics", "Distance", "Theirs", "Ratio"], rows)

    rows = []
    for transfers, each in low.groupby("transfers"):
        high = each["ratio"] > 1.25
        counts = each["ratio"].notna().sum(), high.sum(), (high & each["own"]).sum()
        rows.append([f"{transfers}", f"{len(each)}", f"{each['ratio'].median():.2f}", *map(str, counts)])
    print_table(["Transfers", "Runs", "Told / true", "With a number", "A quarter too high", "And as `clinic`"], rows)
    rows = [
        [f"{n:,}", f"{each['cycles'].median():,.0f}", f"{each['serves'].sum()} of {len(each)}"]
        for n, each in odd.groupby("patients")
    ]
    print_table(["Patients where nothing predicts", "Validation cycles", "With a champion"], rows)


def pooling_seconds(pool: Pool) -> None:
    rows, summaries = [], list(pool.summaries.values())
    for clinics in (8, 50, 200):
        many, began = Pool({str(at): summaries[at % 8] for at in range(clinics)}), time.process_time()
        for name in many.summaries:
            many.network(name)
        rows.append([f"{clinics}", f"{time.process_time() - began:.2f}"])
    print_table(["Clinics", "CPU seconds for every clinic's prior"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3, help="How many networks.")
    parser.add_argument(
        "--runs", type=int, default=15, help="Poor clinics in each, and a third as many of each odd kind."
    )
    asked_for, parts = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        source = unpacked(RELEASE, Path(temporary) / "release")
        for number in range(asked_for.seeds):
            pooled, *tables = ordinary(number, Path(temporary), source)
            runs = range(1000 * (number + 1), 1000 * (number + 1) + asked_for.runs)
            parts.append([*tables, pd.DataFrame(poor(pooled, runs)), pd.DataFrame(nothing_predicts(pooled, runs[::3]))])
            print(f"\nAfter {number + 1} network(s):", flush=True)
            report(*map(pd.concat, zip(*parts, strict=True)))
        pooling_seconds(pooled)
