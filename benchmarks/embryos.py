"""Grades, testing and egg freezing: on simulated patients whose truth is known.

python -m benchmarks.embryos

Models are trained on one simulated clinic and scored on other patients of the same clinic.
"""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from ivfml.data.export import Export
from ivfml.data.grades import parts
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import CATEGORY
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, Trained, train

CLINIC = Clinic(patients=8000, thaw_survival=0.92, expansion_effects=(0, -1.0, -0.5, 0, 0.1, -0.8))
TESTING = Clinic(patients=6000, tested_share=0.5, aneuploidy=True, egg_freezers=5000)
AGES = [0, 35, 38, 41, 60]
Line = dict[str, object]


def trained_on(export: Export, family: str) -> Trained:
    return train(Job("clinic", family, export, Options(folds=3), policy_for(family)))


def calibration(trained: Trained, export: Export, by: str) -> Iterator[Line]:
    model, event = trained.model, trained.model.outcome.events[0]
    rows = build_cohort(catalogue.family(model.family), export, Options()).rows
    if by == "Expansion":
        rows = rows[(rows["embryos_transferred"] == 1) & (rows["embryo_day"] >= 5)]
    found = pd.DataFrame(
        {
            "group": rows["embryo1_grade"].map(lambda grade: parts(grade).stage)
            if by == "Expansion"
            else pd.cut(rows["oocyte_age"], AGES, right=False),
            "observed": event.happened(rows[CATEGORY].to_numpy()),
            "expected": event.chance(model.probabilities(rows)),
        }
    )
    line = {"Family": model.family, "Model": model.candidate, "Gate": trained.report.judgement.verdict}
    for group, each in found.dropna().groupby("group", observed=True):
        observed, expected = each["observed"].mean(), each["expected"].mean()
        yield line | {by: group, "Cycles": len(each), "Observed": observed, "O/E": observed / expected}


def simulated() -> Iterator[list[Line]]:
    own, others = prepare(simulate(CLINIC, 1).export()), simulate(replace(CLINIC, patients=25_000), 2)
    later = prepare(others.export())
    models = {name: trained_on(own, name) for name in ("embryo_uterus", "multi_cycle", "live_birth")}
    yield [line for each in models.values() for line in calibration(each, later, "Expansion")]
    own, later = (prepare(simulate(TESTING, seed).export()) for seed in (1, 2))
    families = ("euploid_yield", "euploid_transfer", "egg_freezing")
    yield [line for name in families for line in calibration(trained_on(own, name), later, "Egg age")]


def main() -> None:
    for lines in simulated():
        print(pd.DataFrame(lines).to_string(index=False, float_format="{:.2f}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
