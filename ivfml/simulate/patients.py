"""Patients as they arrive. Names that start with an underscore are latent: no export shows them."""

import numpy as np

from ivfml.data.schema import DIAGNOSES
from ivfml.simulate.design import Arrays, Clinic, day_number, draw
from ivfml.stats.chances import expit

_DIAGNOSIS_SHARES = (0.28, 0.17, 0.15, 0.07, 0.0, 0.03, 0.24, 0.06)
_UNRECORDED = {"bmi": 0.08, "amh": 0.12, "fsh": 0.05, "afc": 0.10}


def arrive(clinic: Clinic, random: np.random.Generator) -> Arrays:
    count = clinic.patients
    days = day_number(clinic.first), day_number(clinic.last) + 1
    # Drawn early only where ages depend on it, so that other clinics keep their patients for a seed.
    dated = random.integers(*days, count) if any(each.part == "age" for each in clinic.shifts) else None
    older = 0 if dated is None else clinic.shift("age", {"cycle_date": dated})
    age = random.normal(clinic.mean_age + older, 4.4, count).clip(21, 46)
    reserve = random.normal(size=count) - 0.09 * (age - 34)
    diagnosis = random.choice(len(DIAGNOSES), count, p=_DIAGNOSIS_SHARES)
    diagnosis[draw(expit(-4 - 1.8 * reserve), random)] = DIAGNOSES.index("diminished_reserve")
    reserve += 0.6 * (diagnosis == DIAGNOSES.index("anovulatory"))
    need = np.exp(0.25 * (age - age.max()))
    donor_eggs = draw(clinic.donor_share * need / need.mean(), random)
    bmi = random.lognormal(np.log(24.4), 0.17, count).clip(16.5, 48)
    pregnancies = random.poisson(0.7, count)
    measured = {
        "bmi": bmi.round(1),
        "amh": np.exp(0.9 + 0.7 * reserve + random.normal(0, 0.3, count)).clip(0.05, 40).round(2),
        "fsh": np.exp(1.85 - 0.2 * reserve + random.normal(0, 0.22, count)).round(1),
        "afc": random.poisson(np.exp(2.65 + 0.35 * reserve)).clip(0, 90).astype(float),
    }
    for name, share in _UNRECORDED.items():
        measured[name][random.random(count) < share] = np.nan
    start = random.integers(*days, count) if dated is None else dated
    return {
        **measured,
        "_patient": np.arange(count),
        "_born": start - 365.25 * age,
        "_partner_older_by": random.normal(2, 3.5, count).clip(-2, 25),
        "_infertile_since": start - 365.25 * random.gamma(3, 1.1, count).clip(0.5, age - 18),
        "_donor_age": random.normal(26, 3, count).clip(20, 34).round(1),
        "_bmi": bmi,
        "_reserve": reserve,
        "_embryo_effect": random.normal(0, 0.5, count),
        "_uterus_effect": random.normal(0, 0.6, count),
        "cycle_date": start,
        "diagnosis": diagnosis,
        "donor_eggs": donor_eggs,
        "donor_sperm": random.random(count) < 0.05,
        "carrier": random.random(count) < 0.004,
        "pgt": random.random(count) < clinic.tested_share,
        "frozen_eggs": draw(np.where(donor_eggs, 0.3, 0.005), random),
        "previous_pregnancies": pregnancies,
        "previous_births": random.binomial(pregnancies, 0.35),
        **{
            name: np.zeros(count, dtype=int)
            for name in (
                "previous_cycles",
                "previous_retrievals",
                "previous_failed_transfers",
                "previous_successful_transfers",
            )
        },
    }


def ages(patients: Arrays) -> Arrays:
    """What changes with the date of the cycle."""
    age = (patients["cycle_date"] - patients["_born"]) / 365.25
    return {
        "age": age.round(1),
        "partner_age": (age + patients["_partner_older_by"]).round(1),
        "infertility_years": ((patients["cycle_date"] - patients["_infertile_since"]) / 365.25).round(1),
    }
