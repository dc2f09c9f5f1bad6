"""How near the journey comes to the best knowable chance, side by side with the separate models of a release.

    python -m benchmarks.journey [--seeds 3]

Needs a clone with its history, from which it unpacks the release. No clinic borrows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_table, unpacked
from ivfml.data.cycles import Cycles
from ivfml.data.schema import Kind, Moment
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import CATEGORY, PATIENT
from ivfml.models.options import Options
from ivfml.models.predictors.encoding import design, flexible
from ivfml.simulate.clinic import Clinic, History, simulate
from ivfml.stats.counts import fit_log_mean
from ivfml.stats.logistic import fit_logistic

RELEASE = "2b50fb2"
PER_TRANSFER = ("multi_cycle", "embryo_uterus", "transfer")
USUAL = (*PER_TRANSFER, "live_birth", "pre_treatment", "next_cycle", "oocyte_yield", "embryo_yield")
KINDS = {
    "ordinary": (Clinic(), USUAL),
    "testing": (
        Clinic(tested_share=0.4, aneuploidy=True, expansion_effects=(-1, -0.7, -0.4, 0, 0.2, 0.1), effect=0.2),
        (*USUAL, "euploid_transfer", "euploid_yield", "egg_freezing"),
    ),
}
SIZES, FURTHER_PATIENTS, ASKED = (1500, 3500, 7000), 90_000, 4000
SERVED = Path(__file__).parent / "peers" / "served.py"


def sized(clinic: Clinic, patients: int) -> Clinic:
    return replace(clinic, patients=patients, egg_freezers=patients // 3 * clinic.aneuploidy)


def best_knowable(family_name: str, further: History, exports) -> pd.Series:
    """For the rows of the second export: a spline regression and then boosted trees, fitted to the first.

    They read everything that is known at the family's moment, and share no code with the journey. One transfer is
    fitted to its true chance, and the rest to what happened.
    """
    family = replace(catalogue.family(family_name), inputs=None, never=())
    many, asked = (build_cohort(family, export, Options()) for export in exports)
    inputs = {
        name: each
        for name, each in many.export.columns.items()
        if each.moment.known_by(family.moment) and each.kind not in (Kind.TEXT, Kind.DATE)
    }
    if family.moment is Moment.BEFORE_TREATMENT:
        inputs.pop("cycle_type")
    rows, counts = many.rows, bool(family.outcome.count)
    seen = rows[CATEGORY].to_numpy() if counts else 1.0 * family.outcome.events[0].happened(rows[CATEGORY].to_numpy())
    if family.maturity_months == 10:
        seen = further.truth()["p_live_birth"].to_numpy()[rows.index]
    encoded = flexible(Cycles.of(rows), inputs)
    terms, new = (design(encoded, Cycles.of(each)) for each in (rows, asked.rows))
    ridge = np.r_[0, np.full(terms.shape[1] - 1, 1.0 if family.maturity_months == 10 else 100.0)]
    line = fit_log_mean(terms, seen, ridge) if counts else fit_logistic(terms, seen, ridge=ridge).params
    values, new_values = (
        np.column_stack([*(each.values(part) for each in encoded), matrix @ line])
        for part, matrix in ((Cycles.of(rows), terms), (Cycles.of(asked.rows), new))
    )
    check = rows[PATIENT].to_numpy() % 5 == 0
    learn, stop = (lightgbm.Dataset(values[part], seen[part], init_score=values[part, -1]) for part in (~check, check))
    settings = {
        "objective": "poisson" if counts else "cross_entropy",
        "num_leaves": 8,
        "min_data_in_leaf": 300,
        "max_bin": 63,
    }
    trees = lightgbm.train(
        settings | {"verbose": -1, "num_threads": 1},
        learn,
        150,
        [stop],
        callbacks=[lightgbm.early_stopping(15, verbose=False)],
    )
    score = new_values[:, -1] + trees.predict(new_values, raw_score=True)
    return pd.Series(np.exp(score) if counts else 1 / (1 + np.exp(-score)), asked.rows.index)


def served(source: Path, folder: Path, families) -> pd.DataFrame:
    files = [folder / f"{name}.parquet" for name in ("training", "asked", "told")]
    subprocess.run(
        [sys.executable, SERVED, *files, *families], check=True, env=os.environ | {"PYTHONPATH": str(source)}
    )
    return pd.read_parquet(files[-1])


def measure(seeds: int, folder: Path, only=None) -> pd.DataFrame:
    sources = {"now": Path(__file__).parents[1], "then": unpacked(RELEASE, folder / "release")}
    found = []
    for kind, (clinic, families) in KINDS.items():
        families = [name for name in families if not only or name in only]
        further, asked = simulate(sized(clinic, FURTHER_PATIENTS), 1000), simulate(sized(clinic, ASKED), 1001)
        exports = [prepare(each.export()) for each in (further, asked)]
        best = pd.concat({name: best_knowable(name, further, exports) for name in families}, names=["family", "row"])
        facts = exports[1].cycles[["oocyte_age", "pgt"]].assign(truth=asked.truth()["p_live_birth"])
        asked.export().cycles.to_parquet(folder / "asked.parquet")
        for size in SIZES:
            for seed in range(seeds):
                simulate(sized(clinic, size), size + seed).export().cycles.to_parquet(folder / "training.parquet")
                for version, source in sources.items():
                    told = (
                        served(source, folder, families)
                        .join(best.rename("best"), on=["family", "row"])
                        .join(facts, on="row")
                    )
                    found.append(told.assign(kind=kind, size=size, seed=seed, version=version))
    return pd.concat(found)


def report(found: pd.DataFrame) -> None:
    run = ["kind", "size", "seed", "family"]
    found = found.assign(distance=(found["figure"] - found["best"]).abs())
    now, then = (found[found["version"] == version] for version in ("now", "then"))
    both = now.merge(then, on=[*run, "row"], suffixes=("", "_then")).dropna(subset=["distance", "distance_then"])
    rows = []
    for family, ours in now.groupby("family", sort=False):
        pairs, theirs = both[both["family"] == family], then[then["family"] == family]
        distances = pairs.groupby(run)[["distance", "distance_then"]].mean().mean()
        champions, counts = ours.drop_duplicates(run), bool(catalogue.family(family).outcome.count)
        ranged, scale = ours.dropna(subset="low"), 1 if counts else 100
        rows.append(
            [
                f"`{family}`",
                f"{len(champions)}; {len(theirs.drop_duplicates(run))}",
                f"{(champions['candidate'] == 'journey').sum()}",
                f"{ours['figure'].notna().mean():.1%}",
                *(f"{scale * each:.2f}" for each in distances),
                f"{distances.iloc[0] / distances.iloc[1]:.2f}",
                "" if counts else f"{ranged['best'].between(ranged['low'], ranged['high']).mean():.0%}",
                "" if counts else f"{100 * (ranged['high'] - ranged['low']).median():.0f}",
            ]
        )
    columns = ["Champions, now and then", "Journeys", "Patients with a number", "Distance", "Then", "Ratio"]
    print_table(["Family", *columns, "Ranges that hold it", "Median width"], rows)

    older = found[
        (found["kind"] == "testing") & (found["family"] == "embryo_uterus") & (found["oocyte_age"] >= 40)
    ].dropna(subset="figure")
    totals = older.groupby(["version", "pgt", "size", "seed"])[["truth", "figure"]].sum()
    ratios = (totals["truth"] / totals["figure"]).groupby(["version", "pgt"]).agg(["mean", "min", "max", "size"])
    rows = [
        [version, "Euploid" if pgt else "Untested", *(f"{each:.2f}" for each in values[:3]), f"{values[3]:.0f}"]
        for (version, pgt), *values in ratios.itertuples()
    ]
    print_table(["Version", "Embryos at 40 and over", "True / told", "Least", "Most", "Clinics"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--family", action="append", help="Only these.")
    parser.add_argument("--save", type=Path, help="A Parquet file for every patient's figures.")
    asked_for = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        results = measure(asked_for.seeds, Path(temporary), asked_for.family)
    if asked_for.save:
        results.to_parquet(asked_for.save)
    report(results)
