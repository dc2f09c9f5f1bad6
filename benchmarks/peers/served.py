"""Trains families on one export and saves what each would tell another export's patients. It runs on any release.

Usage: python served.py TRAINING.parquet PATIENTS.parquet OUT.parquet FAMILY...
"""

import sys
import time
from datetime import date

import pandas as pd
from threadpoolctl import threadpool_limits

from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.outcome import count_mean
from ivfml.data.schema import COLUMNS
from ivfml.errors import IvfmlError
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.training.job import Job, train

AS_OF = date(2026, 6, 30)


def export_in(path):
    cycles = pd.read_parquet(path)
    return prepare(Export(cycles, {name: each for name, each in COLUMNS.items() if cycles[name].notna().any()}, AS_OF))


def told(model, patients):
    """The chance of a birth, or the mean count, with the range that the model gives by itself."""
    rows = build_cohort(catalogue.family(model.family), patients, Options()).rows
    answers, event = model.answers(Cycles.of(rows)), model.outcome.events[0]
    chance = event.chance(answers.probabilities)
    low, high = answers.range_of(event.name, chance)
    figure = count_mean(answers.probabilities) if model.outcome.count else chance
    columns = {"figure": figure, "chance": chance, "low": low, "high": high}
    return pd.DataFrame({"row": rows.index, "family": model.family, "candidate": model.candidate, **columns})


def main(training, patients, out, *families):
    export, patients, found = export_in(training), export_in(patients), []
    for family in families:
        began = time.process_time()
        try:
            trained = train(Job("own", family, export, Options(), policy_for(family), for_readers=False))
        except IvfmlError:
            continue
        if trained.report.succession.promote:
            found.append(told(trained.model, patients).assign(seconds=time.process_time() - began))
    pd.concat(found).to_parquet(out)


if __name__ == "__main__":
    import lightgbm  # noqa: F401
    import scipy.optimize  # noqa: F401

    # The limit reaches only the libraries that are already loaded.
    with threadpool_limits(1):
        main(*sys.argv[1:])
