"""One retrieval or thaw of eggs: stimulation, fertilization, culture and testing."""

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.schema import DIAGNOSES, PROTOCOLS
from ivfml.simulate.design import Arrays, Clinic, draw
from ivfml.stats.chances import expit

RESULTS = (
    *("protocol", "gonadotropin_iu", "icsi", "oocytes", "mature_oocytes", "eggs_frozen", "eggs_thawed"),
    *("eggs_survived", "fertilized", "eight_cell_embryos", "blastocysts", "embryos_tested", "embryos_euploid"),
)
EGG_SURVIVAL = 0.85


def retrieve(patients: Arrays, clinic: Clinic, random: np.random.Generator) -> Arrays:
    count = len(patients["age"])
    donor = patients["donor_eggs"]
    oocyte_age = np.where(donor, patients["_donor_age"], patients["age"])
    reserve = np.where(donor, 0.6, patients["_reserve"])
    quality = patients["_embryo_effect"] + random.normal(0, 0.35, count)

    protocol = random.choice(len(PROTOCOLS), count, p=(0.36, 0.02, 0.58, 0.04))
    protocol[draw(expit(-3.2 - 1.3 * reserve), random)] = PROTOCOLS.index("flare")
    cycles = patients | {"oocyte_age": oocyte_age}
    usual = np.exp(2.35 + 0.38 * reserve + clinic.shift("eggs", cycles))
    oocytes = random.poisson(usual * random.gamma(9, 1 / 9, count)).clip(0, 70)
    fertilized = random.binomial(oocytes, expit(0.6 + 0.4 * quality + clinic.shift("fertilization", cycles)))
    extended, embryos = _culture(fertilized, quality, oocyte_age, random)
    freeze_all = patients["pgt"] | draw(expit(-2.6 + 0.22 * (oocytes - 14).clip(0)), random)
    # A stream of its own, so that a seed's other columns do not depend on these.
    aside = random.spawn(1)[0]
    mature = fertilized + aside.binomial(oocytes - fertilized, 0.45)
    thawed, blank = patients["frozen_eggs"], np.full(count, np.nan)
    results = embryos | {
        "oocyte_age": oocyte_age,
        "protocol": protocol,
        "gonadotropin_iu": 25 * np.round(np.exp(7.75 - 0.22 * reserve + random.normal(0, 0.2, count)) / 25),
        "icsi": draw(np.where(patients["diagnosis"] == DIAGNOSES.index("male"), 0.9, 0.35), random),
        "oocytes": oocytes,
        "mature_oocytes": np.where(thawed, np.nan, mature),
        "eggs_frozen": blank,
        "eggs_thawed": np.where(thawed, oocytes, np.nan),
        "eggs_survived": np.where(thawed, mature, np.nan),
        "_day": np.where(extended, 5 + (random.random(count) < 0.1), 3),
        "_quality": quality,
        "_freeze_all": freeze_all,
    }
    return results | _test(results, patients["pgt"] & clinic.aneuploidy, aside)


def thaw_eggs(stored: Arrays, random: np.random.Generator) -> Arrays:
    """From the cycles that froze the eggs: the results of thawing them all."""
    eggs, quality = stored["eggs_frozen"].astype(int), stored["_quality"]
    survived = random.binomial(eggs, EGG_SURVIVAL)
    fertilized = random.binomial(survived, expit(1.0 + 0.4 * quality))
    extended, embryos = _culture(fertilized, quality, stored["oocyte_age"], random)
    counts = {"oocytes": eggs, "eggs_thawed": eggs, "eggs_survived": survived, "_day": np.where(extended, 5, 3)}
    return {name: np.full(len(eggs), np.nan) for name in RESULTS} | embryos | counts


def euploid_chance(oocyte_age: Floats, quality: Floats) -> Floats:
    return expit(0.5 - 0.04 * (oocyte_age - 30) - 0.2 * (oocyte_age - 35).clip(0) + 0.3 * quality)


def _culture(
    fertilized: Integers, quality: Floats, oocyte_age: Floats, random: np.random.Generator
) -> tuple[Mask, Arrays]:
    """Which cycles culture to blastocysts, and their counts of embryos."""
    development = 0.9 * quality - 0.04 * (oocyte_age - 34)
    eight_cell = random.binomial(fertilized, expit(development - 0.1))
    extended = draw(expit(0.6 * (fertilized - 7.0)), random)
    blastocysts = np.where(extended, random.binomial(fertilized, expit(development - 0.5)), 0)
    usable = np.where(extended, blastocysts, eight_cell + random.binomial(fertilized - eight_cell, 0.25))
    counts = {"fertilized": fertilized, "eight_cell_embryos": eight_cell, "blastocysts": blastocysts}
    return extended, counts | {"_embryos_left": usable}


def _test(results: Arrays, tested: Mask, random: np.random.Generator) -> Arrays:
    """Every usable embryo of these cycles is tested, and only the euploid ones are kept."""
    usable = results["_embryos_left"]
    euploid = random.binomial(usable, euploid_chance(results["oocyte_age"], results["_quality"]))
    return {
        "embryos_tested": np.where(tested, usable, np.nan),
        "embryos_euploid": np.where(tested, euploid, np.nan),
        "_embryos_left": np.where(tested, euploid, usable),
    }
