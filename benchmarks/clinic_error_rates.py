"""False alarms and power of the alerts of a changed stage and of the funnel, at simulated clinics.

Run `python -m benchmarks.clinic_error_rates [CLINICS]`.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from ivfml.data.export import Export
from ivfml.families.cohort import prepare
from ivfml.journey.learning import Learner
from ivfml.monitoring.clinic import watch_clinic
from ivfml.monitoring.performance.counting import MeasuredCycles
from ivfml.monitoring.performance.findings import Tallies, month_of
from ivfml.monitoring.performance.funnel import Funnel
from ivfml.monitoring.performance.measures import COMPARED
from ivfml.monitoring.stages import CHARTED, WatchedStage
from ivfml.promotion.alerts import Alert
from ivfml.simulate.clinic import Clinic, simulate

STEADY = Clinic(patients=3050, first=date(2021, 7, 1))
"""About 1,000 retrievals a year."""
OTHERS = {
    "Case mix only: mean age 39": replace(STEADY, mean_age=39),
    "Case mix only: mean age 31, 25% donor eggs": replace(STEADY, mean_age=31, donor_share=0.25),
    "Case mix only: mean age 39, a tenth of the size": replace(STEADY, mean_age=39, patients=305),
    "Embryo viability halved": replace(STEADY, collapse=STEADY.first),
}
LAST = month_of(STEADY.last)
ALPHA, STEPS = 0.01, {"fertilized": "fertilization", "blastocysts": "blastocysts"}
FALLS = ((0.15, 1), (0.15, 2), (0.05, 2))
"""Each by how much, and the months allowed."""


def signalled(fall: float, months: int, part: str, whole: str, export: Export, random: np.random.Generator) -> bool:
    """Whether an export shows a fall after this many months' cycles. Each success is lost alike."""
    start = pd.Timestamp(STEADY.last).replace(day=1) - pd.DateOffset(months=3)
    end = start + pd.DateOffset(months=months)
    cycles = export.cycles[export.cycles["cycle_date"] < end].copy()
    counted = cycles[cycles[part] > 0] if part == "blastocysts" else cycles
    fallen = (cycles["cycle_date"] >= start) & cycles[part].notna()
    kept = 1 - fall * counted[whole].sum() / counted[part].sum()
    cycles.loc[fallen, part] = random.binomial(cycles.loc[fallen, part].astype(int), kept)
    learner = Learner(prepare(replace(export, cycles=cycles, as_of=(end + pd.DateOffset(weeks=3)).date())))
    name = STEPS[part]
    return any(
        signal.worse and news for signal, news in WatchedStage(learner.stage(name), CHARTED[name]).signals(ALPHA)
    )


def flagged(clinic: Tallies, network: list[Tallies], last: int) -> list[bool]:
    """For each outcome, whether it lies outside the funnel in the twelve months to `last`."""
    found = []
    for outcome in COMPARED:
        tallies = [each.outcomes[outcome.name] for each in (clinic, *network)]
        known = tallies[0].totals(last - 11, last)[0]
        found.append(bool(known and Funnel.of(tallies, last - 11, last, outcome.ordinary).sides[0]))
    return found


def main(clinics: int = 100) -> None:
    random, steady, transfers = np.random.default_rng(0), [], []
    found: dict[str, list[float]] = defaultdict(list)
    for seed in range(clinics):
        history = simulate(STEADY, seed)
        export = history.export()
        steady.append(MeasuredCycles(prepare(export)).tallies())
        transfers.append(sum(steady[-1].outcomes["births"].cycles[-12:]))
        standing, keys = list[Alert](), list[set[str]]()
        for day in pd.date_range(end=STEADY.last, periods=9, freq="QE"):
            standing = watch_clinic(history.export(day.date()), ALPHA, standing).raised
            keys.append({alert.key for alert in standing})
        found["New alerts a year at a steady clinic, with quarterly exports"].append(
            len(set().union(*keys) - keys[0]) / 2
        )
        for part, whole in (("fertilized", "oocytes"), ("blastocysts", "fertilized")):
            for fall, months in FALLS:
                seen = signalled(fall, months, part, whole, export, random)
                found[f"A fall of {100 * fall:.0f} points in {STEPS[part]}, signalled by month {months}"].append(seen)
    for number, (label, clinic) in enumerate(OTHERS.items(), 1):
        for seed in range(max(clinics // 4, 1)):
            own = MeasuredCycles(prepare(simulate(clinic, number * clinics + seed).export())).tallies()
            for last in range(LAST - 11, LAST - 48, -12):
                outside = flagged(own, [steady[at] for at in random.choice(clinics, 4, replace=False)], last)
                found[f"{label}: outside for births"].append(outside[0])
                found[f"{label}: outside any funnel"].append(any(outside))
    print(f"{np.mean(transfers):.0f} transfers a year\n\n| Measure | Mean | Runs |\n|---|---|---|")
    for label, values in found.items():
        print(f"| {label} | {np.mean(values):.2f} | {len(values)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
