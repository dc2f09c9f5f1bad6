"""A simulated clinic: each patient's course of retrievals and transfers, until a birth or until she stops."""

from dataclasses import replace

import numpy as np

from ivfml.simulate.design import Arrays, Clinic, draw, take
from ivfml.simulate.history import History
from ivfml.simulate.laboratory import RESULTS, retrieve, thaw_eggs
from ivfml.simulate.patients import ages, arrive
from ivfml.simulate.transfers import ECTOPIC, transfer
from ivfml.stats.chances import expit

__all__ = ["Clinic", "History", "simulate"]

_MOST_RETRIEVALS = 5
_MOST_FROZEN_TRANSFERS = 4


def simulate(clinic: Clinic, seed: int = 0) -> History:
    random = np.random.default_rng(seed)
    patients = arrive(clinic, random)
    carried = list(patients)
    record: list[Arrays] = []
    for _ in range(_MOST_RETRIEVALS):
        cycles = patients | ages(patients)
        cycles |= retrieve(cycles, clinic, random) | {"_source": cycles["previous_cycles"]}
        finished = use_embryos(cycles, clinic, random, record)
        patients = _return_for_more(finished, carried, random)
    if clinic.egg_freezers:
        _freeze_eggs(clinic, random, record)
    return History(clinic, seed, _stack(record, list(record[0])))


def _freeze_eggs(clinic: Clinic, random: np.random.Generator, record: list[Arrays]) -> None:
    """Record the retrievals that only freeze eggs, and the treatment of those who come back for them."""
    count = clinic.egg_freezers
    no, none = np.zeros(count, bool), np.zeros(count, int)
    cycles = arrive(replace(clinic, patients=count, donor_share=0, tested_share=0), random)
    cycles |= ages(cycles) | {"_patient": clinic.patients + cycles["_patient"], "frozen_eggs": no, "_source": none}
    cycles |= retrieve(cycles, clinic, random)
    cycles |= dict.fromkeys(("fertilized", "eight_cell_embryos", "blastocysts", "_embryos_left"), none)
    cycles = take(cycles | {"eggs_frozen": cycles["mature_oocytes"]}, cycles["mature_oocytes"] > 0)
    use_embryos(cycles, clinic, random, record)

    back = take(cycles, random.random(len(cycles["age"])) < 0.5)
    once = np.ones(len(back["age"]), int)
    back |= thaw_eggs(back, random) | dict.fromkeys(("previous_cycles", "previous_retrievals", "_source"), once)
    later = back["cycle_date"] + random.integers(365, 5 * 365, len(once))
    use_embryos(back | {"cycle_date": later, "frozen_eggs": once > 0, "_freeze_all": once < 0}, clinic, random, record)


def use_embryos(cycles: Arrays, clinic: Clinic, random: np.random.Generator, record: list[Arrays]) -> Arrays:
    """Record a retrieval's fresh and frozen cycles. Returns each patient as she stands after the last of them."""
    finished = []
    for turn in range(1 + _MOST_FROZEN_TRANSFERS):
        frozen, count = turn > 0, len(cycles["age"])
        cycles = cycles | ages(cycles)
        cycles |= transfer(cycles, clinic, random, frozen=frozen)
        left = cycles["_embryos_left"] - cycles["_embryos_used"]
        laboratory = {name: np.full(count, np.nan) for name in (*RESULTS, "embryos_frozen")} if frozen else {}
        record.append(cycles | {"cycle_type": np.full(count, int(frozen)), "embryos_frozen": left} | laboratory)

        born, tried = cycles["live_births"] > 0, cycles["embryos_transferred"] > 0
        wait = 45 + random.gamma(2, 18, count) + 60 * (cycles["pregnancy"] >= ECTOPIC)
        cycles |= {
            "_embryos_left": left,
            "cycle_date": cycles["cycle_date"] + wait.astype(int),
            "previous_cycles": cycles["previous_cycles"] + 1,
            "previous_retrievals": cycles["previous_retrievals"] + (not frozen),
            "previous_failed_transfers": cycles["previous_failed_transfers"] + (tried & ~born),
            "previous_successful_transfers": cycles["previous_successful_transfers"] + born,
            "previous_pregnancies": cycles["previous_pregnancies"] + (cycles["pregnancy"] >= ECTOPIC),
            "previous_births": cycles["previous_births"] + born,
        }
        goes_on = ~born & (left > 0) & draw(np.where(tried, 0.85, 0.98), random) & (turn < _MOST_FROZEN_TRANSFERS)
        finished.append(take(cycles, ~goes_on))
        cycles = take(cycles, goes_on)
    return _stack(finished, list(cycles))


def _return_for_more(finished: Arrays, carried: list[str], random: np.random.Generator) -> Arrays:
    """Choose the patients who return. Older ones drop out more, and a few come back much later for a second child."""
    born, age = finished["live_births"] > 0, finished["age"]
    returns = draw(np.where(born, 0.08, expit(0.5 - 0.05 * (age - 35))), random) & (age < 47)
    wait = random.gamma(2, 35, len(born)) + 600 * born
    patients = {name: finished[name] for name in carried} | {"cycle_date": finished["cycle_date"] + wait.astype(int)}
    return take(patients, returns)


def _stack(parts: list[Arrays], names: list[str]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in names}
