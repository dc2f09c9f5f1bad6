"""False alarms and power of the control charts and of the funnel, at simulated clinics.

Run `python -m benchmarks.clinic_error_rates [CLINICS]`.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from datetime import date

import numpy as np

from ivfml.data.export import Export
from ivfml.families.cohort import prepare
from ivfml.monitoring.performance.clinic_figures import control_charts
from ivfml.monitoring.performance.control import ControlChart
from ivfml.monitoring.performance.counting import Counted, MeasuredCycles
from ivfml.monitoring.performance.findings import ChartedStage, Tallies, month_of
from ivfml.monitoring.performance.funnel import Funnel
from ivfml.monitoring.performance.measures import COMPARED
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
FALLS = ((0.15, 1), (0.15, 2), (0.05, 2))
"""Each by how much, and the months allowed."""


def signalled(
    fall: float, months: int, stage: ChartedStage, counted: Counted, export: Export, random: np.random.Generator
) -> bool:
    """Whether the export shows a fall that began this many months before its end. Each success is lost alike."""
    start = LAST - 3
    kept = counted.months < start + months
    chance = np.where(counted.months >= start, 1 - fall * counted.trials.sum() / counted.events.sum(), 1)
    events = random.binomial(counted.events.astype(int), chance).astype(float)
    fallen = Counted(counted.rows[kept], counted.months[kept], events[kept], counted.trials[kept])
    chart = ControlChart.of(stage, fallen, export)
    signal = chart.signal(stage) if chart else None
    return bool(signal and signal.worse)


def flagged(clinic: Tallies, network: list[Tallies], last: int) -> list[bool]:
    """For each outcome, whether it lies outside the funnel in the twelve months to `last`."""
    found = []
    for outcome in COMPARED:
        tallies = [each.outcomes[outcome.name] for each in (clinic, *network)]
        known = tallies[0].totals(last - 11, last)[0]
        found.append(bool(known and Funnel.of(tallies, last - 11, last, outcome.ordinary).sides[0]))
    return found


def main(clinics: int = 100) -> None:
    random, steady, retrievals = np.random.default_rng(0), [], []
    found: dict[str, list[float]] = defaultdict(list)
    for seed in range(clinics):
        cycles = MeasuredCycles(prepare(simulate(STEADY, seed).export()))
        steady.append(cycles.tallies())
        charts, counted = control_charts(cycles), cycles.stages()
        retrievals.append(charts[ChartedStage.EGGS].cycles[-25:-1].sum() / 2)
        alarms = [
            change.rise == (stage is ChartedStage.LOSS)
            for stage, chart in charts.items()
            for change in chart.changes
            if change.signalled >= len(chart.events) - 24
        ]
        found["Signals a clinic in two years, all five charts, either way"].append(len(alarms))
        found["Of those, for the worse"].append(sum(alarms))
        for stage in (ChartedStage.FERTILIZATION, ChartedStage.BLASTOCYSTS):
            for fall, months in FALLS:
                seen = signalled(fall, months, stage, counted[stage], cycles.export, random)
                found[f"A fall of {100 * fall:.0f} points in {stage}, signalled by month {months}"].append(seen)
    for number, (label, clinic) in enumerate(OTHERS.items(), 1):
        for seed in range(max(clinics // 4, 1)):
            own = MeasuredCycles(prepare(simulate(clinic, number * clinics + seed).export())).tallies()
            for last in range(LAST - 11, LAST - 48, -12):
                outside = flagged(own, [steady[at] for at in random.choice(clinics, 4, replace=False)], last)
                found[f"{label}: outside for births"].append(outside[0])
                found[f"{label}: outside any funnel"].append(any(outside))
    print(f"{np.mean(retrievals):.0f} retrievals a year\n\n| Measure | Mean | Runs |\n|---|---|---|")
    for label, values in found.items():
        print(f"| {label} | {np.mean(values):.2f} | {len(values)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
