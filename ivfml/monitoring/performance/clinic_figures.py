"""Everything that is stored of one clinic's export, whether or not a model serves there."""

from collections.abc import Sequence

from ivfml.data.export import Export
from ivfml.families.cohort import prepare
from ivfml.monitoring.clinic import watch_clinic
from ivfml.monitoring.performance.counting import MeasuredCycles
from ivfml.monitoring.performance.findings import Charts, ClinicFindings, Tallies
from ivfml.promotion.alerts import Alert


def examine(export: Export, alpha: float, standing: Sequence[Alert] = ()) -> tuple[ClinicFindings, Tallies, Charts]:
    """`standing` is the alerts of the clinic's last export."""
    export = prepare(export)
    found = watch_clinic(export, alpha, standing)
    until = {each.stage: each.until for each in found.stages if each.stage}
    findings = ClinicFindings(
        as_of=export.as_of,
        move=found.move,
        charted=list(until),
        charted_until=until,
        signals=found.signals,
        echoed=[each.stage for each in found.echoes],
        alerts=found.raised,
        notes=found.notes,
    )
    drawn = Charts(level=found.exhibits, stages=[each.chart([*found.signals, *found.echoes]) for each in found.stages])
    return findings, MeasuredCycles(export).tallies(), drawn
