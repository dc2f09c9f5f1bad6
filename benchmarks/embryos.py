"""Grades, one embryo after another, testing and egg freezing: on simulated patients whose truth is known.

python -m benchmarks.embryos [--register REGISTER]

Models are trained on one simulated clinic and scored on other patients of the same clinic. With REGISTER, the HFEA
register of 2017-2018, it prints instead the odds ratios of two embryos against one that the models give there.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers
from ivfml.data.accepted import read_export
from ivfml.data.export import Export
from ivfml.data.grades import parts
from ivfml.data.layouts.layout import load_layout
from ivfml.data.linkage import link_patients
from ivfml.data.patients import Patients
from ivfml.data.read.source import read_sources
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import CATEGORY
from ivfml.families.one_at_a_time import one_at_a_time
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, History, simulate
from ivfml.simulate.design import take
from ivfml.simulate.transfers import GRADE_NAMES, chances
from ivfml.training.job import Job, Trained, train

CLINIC = Clinic(patients=8000, thaw_survival=0.92, expansion_effects=(0, -1.0, -0.5, 0, 0.1, -0.8))
TESTING = Clinic(patients=6000, tested_share=0.5, aneuploidy=True, egg_freezers=5000)
AGES = [0, 35, 38, 41, 60]
Line = dict[str, object]


def trained_on(export: Export, family: str) -> Trained:
    return train(Job("clinic", family, export, Options(folds=3), policy_for(family)))


def as_patients(rows: pd.DataFrame) -> Patients:
    cycles = rows.assign(patient_id=rows["patient_id"].where(rows["age"] < 0))
    return Patients(link_patients(cycles), (), (), (), ())


def true_chance_in_turn(history: History, cycles: Integers) -> Floats:
    """Of a birth from the first embryo or else the second, thawed, in a cycle with a new endometrium."""
    latent = take(history.arrays, cycles)
    first, frozen = np.zeros(len(cycles)), latent["cycle_type"] == 1
    for kind in (False, True):
        receptive, viable = chances(latent, history.clinic, latent["_merit"], latent["endometrium_mm"], frozen=kind)
        first = np.where(frozen == kind, receptive * viable[:, 0], first)
    endometrium = np.random.default_rng(0).permutation(latent["endometrium_mm"])
    receptive, viable = chances(latent, history.clinic, latent["_merit"], endometrium, frozen=True)
    return first + (1 - first) * history.clinic.thaw_survival * receptive * viable[:, 1]


def in_turn(model: Model, history: History, export: Export) -> Iterator[Line]:
    """For every transfer at which the patient had two embryos or more."""
    order = np.argsort(history.arrays["cycle_date"], kind="stable")[: len(export.cycles)]
    had_two = (history.arrays["_embryos_left"][order] >= 2) & (history.arrays["embryos_transferred"][order] > 0)
    second = pd.array(np.take(GRADE_NAMES, history.arrays["_grades"][order[had_two], 1]), dtype="str")
    rows = export.cycles[had_two].assign(embryo2_grade=second)
    found = rows[["cycle_type"]].assign(
        band=pd.cut(rows["oocyte_age"], AGES, right=False),
        told=100 * one_at_a_time(model, as_patients(rows), 2).birth[:, 1],
        truth=100 * true_chance_in_turn(history, order[had_two]),
    )
    for (kind, band), each in found.dropna().groupby(["cycle_type", "band"], observed=True):
        told, truth = each["told"].mean(), each["truth"].mean()
        figures = {"Transfers": len(each), "Told": told, "Truth": truth, "Error": told - truth}
        yield {"Family": model.family, "First": kind, "Egg age": band, **figures}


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
    models = {name: trained_on(own, name) for name in ("transfer", "embryo_uterus", "multi_cycle", "live_birth")}
    yield [line for name in ("transfer", "embryo_uterus") for line in in_turn(models[name].model, others, later)]
    yield [line for each in list(models.values())[1:] for line in calibration(each, later, "Expansion")]
    own, later = (prepare(simulate(TESTING, seed).export()) for seed in (1, 2))
    families = ("euploid_yield", "euploid_transfer", "egg_freezing")
    yield [line for name in families for line in calibration(trained_on(own, name), later, "Egg age")]


def on_register(file: Path) -> Iterator[Line]:
    """Over the fresh transfers of own eggs, under 38, in which the patient had two embryos or more."""
    export = prepare(read_export(read_sources([file]), load_layout("hfea")))
    had_two = "embryos_transferred == 2 or embryos_transferred == 1 and embryos_frozen > 0"
    rows = export.cycles.query(f"cycle_type == 'fresh' and donor_eggs == 0 and age < 38 and ({had_two})")
    for family in ("transfer", "embryo_uterus"):
        model = trained_on(export, family).model
        course, two = one_at_a_time(model, as_patients(rows), 2), model.what_if(rows, 2)["p_live_birth"]
        found = pd.DataFrame({"One": course.birth[:, 0], "Two": two, "In turn": course.birth[:, 1]})
        for usual, each in found.groupby(rows["embryos_transferred"]):
            odds = each.mean() / (1 - each.mean())
            ratios = {"Two/one": odds["Two"] / odds["One"], "Two/in turn": odds["Two"] / odds["In turn"]}
            yield {"Family": family, "Given": usual, **each.count().add_prefix("n "), **each.mean(), **ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--register", type=Path)
    register = parser.parse_args().register
    for lines in [list(on_register(register))] if register else simulated():
        print(pd.DataFrame(lines).to_string(index=False, float_format="{:.2f}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
