"""The consultation against a simulated clinic's truth: chances, waiting, transfers, months and cost.

python -m benchmarks.consultation [--patients N] [--seed S]

The journey is fitted to one clinic. Other patients of that clinic are then consulted, and each is treated many times in
the simulator as the consultation assumes: she goes on until a birth, for up to three retrievals.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers
from ivfml.candidates.settings import Lineup
from ivfml.data.patients import patients_from
from ivfml.data.schema import DIAGNOSES
from ivfml.families.cohort import prepare
from ivfml.models.options import Options
from ivfml.operations.champions.serving import Champion
from ivfml.operations.consulting.consult import consult
from ivfml.operations.consulting.panel import Panel
from ivfml.operations.consulting.record import read_stored
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, History, simulate, use_embryos
from ivfml.simulate.design import Arrays, take
from ivfml.simulate.laboratory import retrieve
from ivfml.simulate.patients import ages, arrive
from ivfml.simulate.transfers import GRADE_NAMES, chances
from ivfml.training.job import Job, train
from ivfml.workspace.params import Prices

CLINIC = Clinic(patients=6000, thaw_survival=0.92)
FAMILIES = ("pre_treatment", "next_cycle", "oocyte_yield", "embryo_yield", "embryo_uterus")
PRICES = Prices(currency="EUR", retrieval=6500, frozen_transfer=1400)
BANDS = ((25, 35), (35, 38), (38, 41), (41, 43))
RESERVE_A_YEAR = -0.09
"""As the simulator's arrivals differ by age. It does not age a patient's reserve itself."""
REPEATS = 40
TOLD = ("amh", "afc", "fsh", "bmi", "previous_births", "previous_pregnancies")
Line = dict[str, object]


def panel_of(clinic: Clinic, families: tuple[str, ...], seed: int) -> Panel:
    """With the journey serving each family, whatever the gate says."""
    export, champions = prepare(simulate(clinic, seed).export()), {}
    for family in families:
        job = Job("clinic", family, export, Options(folds=2), policy_for(family), lineup=Lineup(compete=("journey",)))
        champions[family] = Champion("clinic", family, 1, train(job).model, {}, "")
    return Panel("clinic", champions, PRICES)


def newcomers(band: tuple[int, int], count: int, random: np.random.Generator) -> Arrays:
    found = arrive(replace(CLINIC, patients=40 * count, donor_share=0, tested_share=0), random)
    age = ages(found)["age"]
    usual = (band[0] <= age) & (age < band[1]) & ~found["carrier"] & ~found["frozen_eggs"]
    return take(found, np.flatnonzero(usual)[:count])


def rows_of(patients: Arrays) -> pd.DataFrame:
    told = {name: patients[name] for name in TOLD} | ages(patients)
    return pd.DataFrame(told).assign(diagnosis=np.take(DIAGNOSES, patients["diagnosis"]))


def treated(newcomers: Arrays, wait: float, random: np.random.Generator) -> dict[str, float]:
    """What truly follows, with what no test shows of each patient drawn afresh for every repeat."""
    patients = take(newcomers, np.arange(len(newcomers["_born"])).repeat(REPEATS))
    count, days = len(patients["_born"]), round(wait * 365.25 / 12)
    today = patients["cycle_date"]
    patients |= {
        "_patient": np.arange(count),
        "_embryo_effect": random.normal(0, 0.5, count),
        "_uterus_effect": random.normal(0, 0.6, count),
        "_reserve": patients["_reserve"] + RESERVE_A_YEAR * wait / 12,
        "cycle_date": today + days,
    }
    record: list[Arrays] = []
    for _ in range(3):
        cycles = patients | ages(patients)
        cycles |= retrieve(cycles, CLINIC, random) | {"_source": cycles["previous_cycles"]}
        ended = use_embryos(cycles, CLINIC, random, record)
        patients = take({name: ended[name] for name in patients}, ended["live_births"] == 0)
        patients["cycle_date"] = patients["cycle_date"] + random.gamma(2, 35, len(patients["_born"])).astype(int)
    names = ("_patient", "cycle_type", "embryos_transferred", "live_births", "transfer_date")
    rows = pd.DataFrame({name: np.concatenate([each[name] for each in record]) for name in names})
    born, tried, thawed = rows[rows["live_births"] > 0], rows["embryos_transferred"] > 0, rows["cycle_type"] == 1
    return {
        "Baby": 100 * len(born) / count,
        "Transfers": tried.sum() / count,
        "Months": (born["transfer_date"] + 261 - today[born["_patient"]]).mean() * 12 / 365.25,
        "Cost": (PRICES.retrieval * (~thawed).sum() + PRICES.frozen_transfer * (thawed & tried).sum()) / count,
    }


def from_the_start(panel: Panel, count: int, random: np.random.Generator) -> Iterator[Line]:
    for band in BANDS:
        patients = newcomers(band, count, random)
        outlooks = consult(panel, patients_from(rows_of(patients)))
        whole = [bool(each.waiting) and all(len(wait.steps) == 3 for wait in each.waiting) for each in outlooks]
        for at, wait in ((0, 0), (2, 12), (3, 24)):
            steps = [each.waiting[at].steps[2] for each, kept in zip(outlooks, whole, strict=True) if kept]
            told = pd.DataFrame([dict(step) | {"baby": step.baby.p} for step in steps]).astype(float)
            means = {
                "Baby": 100 * told["baby"].mean(),
                "Transfers": told["transfers"].mean(),
                "Months": np.average(told["months"], weights=told["baby"]),
                "Cost": told["cost"].mean(),
            }
            truth = treated(take(patients, np.array(whole)), wait, random)
            pairs = {f"{name}{part}": of[name] for name in means for part, of in (("", means), (", true", truth))}
            yield {"Age": band, "Wait": wait, "Patients": len(steps), **pairs}


def true_chance_in_turn(history: History, cycles: Integers) -> Floats:
    """Of a birth from the first of two frozen embryos or else the second, each with an endometrium not yet known."""
    latent, random = take(history.arrays, cycles), np.random.default_rng(0)
    failing = np.ones(len(cycles))
    for embryo in range(2):
        lining = random.permutation(latent["endometrium_mm"])
        receptive, viable = chances(latent, history.clinic, latent["_merit"], lining, frozen=True)
        failing *= 1 - history.clinic.thaw_survival * receptive * viable[:, embryo]
    return 1 - failing


def from_two_embryos(panel: Panel, count: int, seed: int) -> Iterator[Line]:
    """At frozen transfers for which two embryos or more were in storage."""
    history = simulate(replace(CLINIC, patients=20_000), seed)
    table = history.table()
    order = np.argsort(history.arrays["cycle_date"], kind="stable")[: len(table)]
    cycles = take(history.arrays, order)
    had_two = (cycles["cycle_type"] == 1) & (cycles["_embryos_left"] >= 2) & (cycles["embryos_transferred"] > 0)
    by_patient = table.groupby("patient_id").indices
    for band in BANDS:
        chosen = np.flatnonzero(had_two & (band[0] <= cycles["oocyte_age"]) & (cycles["oocyte_age"] < band[1]))[:count]
        told = []
        for at in chosen:
            hers = by_patient[table["patient_id"][at]]
            now = table.loc[[at], ["patient_id", "cycle_date", "cycle_type", "age", "embryo_day", *TOLD]]
            rows = pd.concat([table.iloc[hers[hers < at]], now.join(table[["diagnosis", "infertility_years"]])])
            stored = read_stored(",".join(np.take(GRADE_NAMES, cycles["_grades"][at, :2])))
            told.append(consult(panel, patients_from(rows), stored)[0].p_from_embryos)
        found = pd.DataFrame({"Told": told, "True": true_chance_in_turn(history, order[chosen])}, dtype=float).dropna()
        yield {"Egg age": band, "Patients": len(found), **(100 * found.mean())}


def milliseconds(panel: Panel) -> Iterator[Line]:
    her = {"age": 36, "amh": 2.1, "afc": 12, "bmi": 24, "diagnosis": "tubal"}
    for name, row, embryos in (
        ("Not started", her, ""),
        ("Four embryos", her | {"oocyte_age": 35, "cycle_type": "frozen"}, "4AA,4BB,4BB,3BC"),
    ):
        times = []
        for _ in range(15):
            began = time.process_time()
            consult(panel, patients_from([row]), read_stored(embryos))
            times.append(1000 * (time.process_time() - began))
        yield {"Patient": name, "CPU ms": np.median(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--patients", type=int, default=150, help="in each band of age")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    panel, random = panel_of(CLINIC, FAMILIES, given.seed), np.random.default_rng([given.seed, 1])
    for lines in (
        from_the_start(panel, given.patients, random),
        from_two_embryos(panel, given.patients, given.seed + 1),
        milliseconds(panel),
    ):
        print(pd.DataFrame(lines).to_string(index=False, float_format="{:.1f}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
