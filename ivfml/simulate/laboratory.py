"""One retrieval: stimulation, fertilization and culture."""

import numpy as np

from ivfml.data.schema import DIAGNOSES, PROTOCOLS
from ivfml.simulate.design import Arrays, draw
from ivfml.stats.chances import expit

RESULTS = ("protocol", "gonadotropin_iu", "icsi", "oocytes", "fertilized", "eight_cell_embryos", "blastocysts")


def retrieve(patients: Arrays, random: np.random.Generator) -> Arrays:
    count = len(patients["age"])
    donor = patients["donor_eggs"]
    oocyte_age = np.where(donor, patients["_donor_age"], patients["age"])
    reserve = np.where(donor, 0.6, patients["_reserve"])
    quality = patients["_embryo_effect"] + random.normal(0, 0.35, count)

    protocol = random.choice(len(PROTOCOLS), count, p=(0.36, 0.02, 0.58, 0.04))
    protocol[draw(expit(-3.2 - 1.3 * reserve), random)] = PROTOCOLS.index("flare")
    oocytes = random.poisson(np.exp(2.35 + 0.38 * reserve) * random.gamma(9, 1 / 9, count)).clip(0, 70)
    fertilized = random.binomial(oocytes, expit(0.6 + 0.4 * quality))
    development = 0.9 * quality - 0.04 * (oocyte_age - 34)
    eight_cell = random.binomial(fertilized, expit(development - 0.1))
    extended = draw(expit(0.6 * (fertilized - 7.0)), random)
    blastocysts = np.where(extended, random.binomial(fertilized, expit(development - 0.5)), 0)
    usable = np.where(extended, blastocysts, eight_cell + random.binomial(fertilized - eight_cell, 0.25))
    freeze_all = patients["pgt"] | draw(expit(-2.6 + 0.22 * (oocytes - 14).clip(0)), random)
    return {
        "oocyte_age": oocyte_age,
        "protocol": protocol,
        "gonadotropin_iu": 25 * np.round(np.exp(7.75 - 0.22 * reserve + random.normal(0, 0.2, count)) / 25),
        "icsi": draw(np.where(patients["diagnosis"] == DIAGNOSES.index("male"), 0.9, 0.35), random),
        "oocytes": oocytes,
        "fertilized": fertilized,
        "eight_cell_embryos": eight_cell,
        "blastocysts": blastocysts,
        "_day": np.where(extended, 5 + (random.random(count) < 0.1), 3),
        "_quality": quality,
        "_embryos_left": usable,
        "_freeze_all": freeze_all,
    }
