"""Everything that is stored of one clinic's export, whether or not a model serves there."""

from ivfml.data.export import Export
from ivfml.families.cohort import prepare
from ivfml.monitoring.clinic import watch_clinic
from ivfml.monitoring.performance.control import ControlChart
from ivfml.monitoring.performance.counting import MeasuredCycles
from ivfml.monitoring.performance.findings import ChartedStage, Charts, ClinicFindings, Tallies, first_day


def control_charts(cycles: MeasuredCycles) -> dict[ChartedStage, ControlChart]:
    charts = {stage: ControlChart.of(stage, counted, cycles.export) for stage, counted in cycles.stages().items()}
    return {stage: chart for stage, chart in charts.items() if chart}


def examine(export: Export, alpha: float) -> tuple[ClinicFindings, Tallies, Charts]:
    cycles = MeasuredCycles(prepare(export))
    charts = control_charts(cycles)
    signals = [signal for stage, chart in charts.items() if (signal := chart.signal(stage))]
    worse = [signal for signal in signals if signal.worse]
    level = watch_clinic(cycles.export, alpha, [signal.since for signal in worse])
    alerts = [*level.raised, *(signal.alert for signal in worse)]
    until = {stage: first_day(chart.first + len(chart.events) - 1) for stage, chart in charts.items()}
    findings = ClinicFindings(
        as_of=export.as_of, move=level.move, charted=list(charts), charted_until=until, signals=signals, alerts=alerts
    )
    drawn = Charts(level=level.exhibits, stages=[chart.drawn(stage) for stage, chart in charts.items()])
    return findings, cycles.tallies(), drawn
