"""What patients and directors are told at simulated clinics that change in one stage, or for one group.

python -m benchmarks.changes_in_part [--seeds 1 2 3 4 5] [--clinics ...] [--whole] [--save FILE]

Each clinic has 6,000 patients from 2018, and changes on 1 January 2024. Its journey is fitted and its alerts are
carried on from export to export, with no gate: `benchmarks.staying_current --clinics ...` runs the retrainings. Each
export's journey is asked about the next quarter's patients at a far larger clinic with the same change, whose true
chances are known. `--whole` takes the clinics of `staying_current`, and their own patients, instead.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.staying_current import ALL_KNOWN, CHANGE, CHANGING, FAR, IN_PART, QUARTERS, history, true_chances
from ivfml.data.cycles import Cycles
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import DATE
from ivfml.journey.learning import Learner
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question, stages_for
from ivfml.level.births import births_by_month
from ivfml.models.options import Options
from ivfml.monitoring.clinic import watch_fit
from ivfml.promotion.alerts import Alert
from ivfml.simulate.clinic import History, simulate

ASKED = {"transfer": Question.TRANSFER, "pre_treatment": Question.RETRIEVAL}
EXPORTS = [day for day in QUARTERS[:-1] if day >= date(2024, 6, 30)][:6]
THAWED = ("implantation", "thawed")
RIGHT = {
    "thawed": {THAWED},
    "older": {("implantation", "older")},
    "losses": {("loss", "")},
    "fertilization": {("fertilization", "")},
    "two_at_once": {THAWED, ("eggs", "")},
    "drift": {("fertilization", "")},
    "recovery": {THAWED},
}
A_YEAR_ON = date(2024, 12, 31)


def patients(clinic: History) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    export, truth = prepare(clinic.export(ALL_KNOWN)), clinic.truth(ALL_KNOWN)
    cohorts = {family: build_cohort(catalogue.family(family), export, Options()) for family in ASKED}
    return {family: (cohort.rows, true_chances(cohort, truth)) for family, cohort in cohorts.items()}


@lru_cache(maxsize=1)
def many_patients(clinic: str) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    return patients(simulate(replace(IN_PART[clinic], patients=16_000, first=date(2022, 7, 1)), 999))


def groups(rows: pd.DataFrame, family: str) -> dict[str, pd.Series]:
    older, thawed = rows["oocyte_age"] >= 38, rows["cycle_type"] == "frozen"
    found = {"all": older | True, "younger": ~older, "older": older}
    return found | ({"fresh": ~thawed, "thawed": thawed} if family == "transfer" else {})


def quarters(clinic: str, seed: int, *, whole: bool) -> Iterator[dict[str, object]]:
    own, standing = history(clinic, seed), list[Alert]()
    asked = patients(own) if whole else many_patients(clinic)
    for day in QUARTERS[:-1] if whole else EXPORTS:
        learner, line = Learner(prepare(own.export(day))), {"clinic": clinic, "seed": seed, "day": day}
        if not whole:
            standing = watch_fit(learner, 0.01, standing).raised
            waits = births_by_month(learner).doubtful_fall(learner.export) is not None
            yield line | {"alerts": {each.key: (str(each.subject), each.group) for each in standing}, "waits": waits}
        for family, question in ASKED.items():
            (rows, true), journey = asked[family], learner.fit(stages_for(question, learner.records.stages))
            rows = rows[rows[DATE].between(pd.Timestamp(day), day + pd.offsets.QuarterEnd(), inclusive="right")]
            told = 1 - JourneyAnswer(journey=journey, question=question, levels=2).chances(Cycles.of(rows))[:, 0]
            for group, among in groups(rows, family).items():
                error = np.log(true[rows.index[among]].sum() / told[among].sum())
                yield line | {"family": family, "group": group, "error": error}


def errors(lines: pd.DataFrame) -> pd.Series:
    size = lines["error"].abs()
    found = size.groupby(lines["family"]).mean().add_prefix("Error, ")
    return pd.concat([found, (size > FAR).groupby(lines["family"]).mean().add_prefix("Far off, ")])


def alerts(run: pd.DataFrame) -> pd.Series:
    right, named = RIGHT.get(run.name[0], set()), [set(each.values()) for each in run["alerts"]]
    in_time = any(right <= each for each, day in zip(named, run["day"], strict=True) if day <= A_YEAR_ON)
    found = {"Named within a year": in_time if right else np.nan, "Due": len(right), "Open at the end": len(named[-1])}
    return pd.Series(
        found | {"Alerts": len({key for each in run["alerts"] for key in each}), "Waits": run["waits"].mean()}
    )


def report(lines: pd.DataFrame, *, whole: bool) -> None:
    show = {"float_format": "{:.3f}".format, "na_rep": ""}
    told = lines[lines["error"].notna() & ((lines["group"] == "all") == whole)]
    print(told.groupby("clinic", sort=False).apply(errors).to_string(**show), end="\n\n")
    changed = told if whole else told[told["clinic"].isin(RIGHT)]
    print(f"All that change on {CHANGE}\n{errors(changed).to_string(**show)}\n")
    if not whole:
        runs = lines[lines["alerts"].notna()].groupby(["clinic", "seed"], sort=False).apply(alerts).astype(float)
        print(runs.groupby("clinic", sort=False).mean().to_string(**show))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--clinics", nargs="+")
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--save", help="a CSV file for every group and quarter")
    given = parser.parse_args()
    runs = [
        (clinic, seed) for clinic in given.clinics or (CHANGING if given.whole else IN_PART) for seed in given.seeds
    ]
    with threadpool_limits(1):
        lines = pd.DataFrame(line for run in runs for line in quarters(*run, whole=given.whole))
    if given.save:
        lines.to_csv(given.save, index=False)
    report(lines, whole=given.whole)


if __name__ == "__main__":
    main()
