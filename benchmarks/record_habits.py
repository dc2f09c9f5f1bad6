"""What patients are told at a steady simulated clinic with each habit of record-keeping, against its clean export.

A champion is trained before the habit begins, and retrained on the later export. See docs/methods/records.md.
"""

import sys
from dataclasses import replace
from datetime import date

import numpy as np

from ivfml.families.cohort import prepare
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, History, simulate
from ivfml.simulate.habits import habits_of_record_keeping
from ivfml.training.job import Job, Trained, train
from ivfml.training.retraining import retrain

TRAINED, BEGINNINGS = date(2024, 5, 31), (date(2024, 6, 1), date(2025, 12, 1))


def served(job: Job, champion: Trained, history: History) -> Model | None:
    done = retrain(replace(job, export=history.export(), champion=(1, champion.model)), champion.report)
    assert done.succession
    if done.successor and not done.succession.wait:
        return done.successor.model
    return None if done.succession.suspend else champion.model


def main(family: str = "multi_cycle", patients: str = "2500", seed: str = "0") -> None:
    clean = simulate(Clinic(patients=int(patients)), int(seed))
    job = Job("own", family, clean.export(TRAINED), Options(), policy_for(family), for_readers=False)
    champion, rows = train(job), prepare(clean.export()).cycles.tail(1000)

    def chances(history: History) -> np.ndarray | None:
        model = served(job, champion, history)
        return 1 - model.probabilities(rows)[:, 0] if model else None

    right = chances(clean)
    print(f"Mean chance over the clean export's, for habits that begin on {' and '.join(map(str, BEGINNINGS))}")
    for name in habits_of_record_keeping(TRAINED):
        clinics = (replace(clean.clinic, habits=(habits_of_record_keeping(day)[name],)) for day in BEGINNINGS)
        told = [chances(replace(clean, clinic=clinic)) for clinic in clinics]
        cells = ["withheld" if each is None else f"{np.nanmean(each) / np.nanmean(right):8.2f}" for each in told]
        print(f"{name:32}", *cells, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
