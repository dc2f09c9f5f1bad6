"""One clinic's indicators as rows and exhibits, against the consensus values and the rest of the network."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ivfml.exhibits import HIDDEN, Cell, Chart, Section, Series, Table
from ivfml.frozen import Frozen
from ivfml.monitoring.performance.comparison import MayPool
from ivfml.monitoring.performance.findings import CalendarUnit, MonthlyTally, Tallies, months_in_words
from ivfml.monitoring.performance.measures import INDICATORS, Indicator
from ivfml.public import in_fives, rate, too_few
from ivfml.validation.evidence import wilson

Standing = Literal["benchmark", "competent", "short_within_chance", "short"]
Totals = tuple[int, int, int]
"""Cycles, trials and events."""
_IN_WORDS: dict[Standing | None, str] = {
    "benchmark": "Benchmark",
    "competent": "Competent",
    "short_within_chance": "Short, within chance",
    "short": "Short of competence",
    None: "",
}
_YEAR, _DRAWN, _TABLED, _WIDEST, _BEFORE_A_CHANGE = 12, 36, 8, 14, 6
_Z = 1.96


class IndicatorResult(Frozen):
    """The latest twelve months that have it. A figure is None where it would give away a small count or a clinic."""

    indicator: str
    label: str
    period: str
    cycles: int | None
    value: float | None
    low: float | None
    high: float | None
    competence: float | None
    benchmark: float | None
    standing: Standing | None
    network: float | None
    """Of the other clinics that share, pooled, in the same months."""


class PeriodResult(Frozen):
    indicator: str
    period: str
    value: float | None
    network: float | None


@dataclass(frozen=True)
class _Line:
    """One indicator at the clinic and at the others."""

    indicator: Indicator
    own: MonthlyTally
    others: Mapping[str, MonthlyTally]
    may_pool: MayPool

    def _rate(self, cycles: int, trials: int, events: int) -> float | None:
        if too_few(cycles):
            return None
        found = rate(events, trials) if self.indicator.share else events / trials
        return found and round(found, 3 if self.indicator.share else 1)

    def _totals(self, first: int, last: int) -> tuple[Totals, Totals]:
        """The clinic's, and the network's where they may be shown."""
        totals = {name: each.totals(first, last) for name, each in self.others.items()}
        pooled = self.may_pool({name: each[0] for name, each in totals.items()})
        return self.own.totals(first, last), _sum(totals.values() if pooled else ())

    @property
    def _year(self) -> tuple[int, int]:
        return max(self.own.last - _YEAR + 1, self.own.first), self.own.last

    def rates(self, starts: Sequence[int], months: int) -> dict[int, tuple[float | None, float | None]]:
        """The clinic's and the network's, in each period in which the clinic has a cycle."""
        totals = {start: self._totals(start, start + months - 1) for start in starts}
        return {start: (self._rate(*own), self._rate(*rest)) for start, (own, rest) in totals.items() if own[0]}

    def latest(self) -> IndicatorResult:
        indicator, (first, last) = self.indicator, self._year
        own, others = self._totals(first, last)
        (cycles, trials, events), value, network = own, self._rate(*own), self._rate(*others)
        low = high = standing = None
        if value is not None:
            low, high = _interval(value, in_fives(trials) / self.own.dispersion, share=indicator.share)
        if not too_few(cycles):
            exact = round(events / trials, 3)
            standing = _standing(
                indicator, exact, *_interval(exact, trials / self.own.dispersion, share=indicator.share)
            )
        return IndicatorResult(
            indicator=indicator.name,
            label=indicator.label,
            period=months_in_words(first, last),
            cycles=None if too_few(cycles) else in_fives(cycles),
            value=value,
            low=low,
            high=high,
            competence=indicator.competence,
            benchmark=indicator.benchmark,
            standing=standing,
            network=network,
        )


def _sum(parts: Iterable[Totals]) -> Totals:
    cycles, trials, events = map(sum, zip((0, 0, 0), *parts, strict=True))
    return cycles, trials, events


def indicators(
    own: Tallies, others: Mapping[str, Tallies], by: CalendarUnit, may_pool: MayPool, changed: int | None = None
) -> tuple[list[IndicatorResult], list[PeriodResult], list[Section]]:
    """The latest year, each period of the latest three years, and a section for each of the two.

    Given the month in which the clinic `changed`, the periods and their tables go back to half a year before it.
    """
    if not own.indicators:
        return [], [], []
    by = CalendarUnit.YEAR if any(each.months_each > 1 for each in own.indicators.values()) else by
    last = max(each.last for each in own.indicators.values())
    before = last if changed is None else changed - _BEFORE_A_CHANGE
    first = max(min(last - _DRAWN + 1, before), min(each.first for each in own.indicators.values()))
    starts = range(first - first % by.months, last + 1, by.months)
    tabled = starts[-max(_TABLED, sum(start + by.months > before for start in starts)) :]
    latest, periods, charts, lines = [], [], [], list[list[Cell]]()
    for indicator in (each for each in INDICATORS if each.name in own.indicators):
        name = indicator.name
        theirs = {clinic: each.indicators[name] for clinic, each in others.items() if name in each.indicators}
        line = _Line(indicator, own.indicators[name], theirs, may_pool)
        rates = line.rates(starts, by.months)
        latest.append(line.latest())
        periods += [
            PeriodResult(indicator=name, period=by.label(start), value=value, network=network)
            for start, (value, network) in rates.items()
        ]
        if any(value is not None for value, _ in rates.values()):
            charts.append(_chart(indicator, {(start + by.months / 2) / 12: each for start, each in rates.items()}))
        cells = (_shown(indicator, rates[start][0], HIDDEN) if start in rates else "" for start in tabled)
        lines.append([indicator.label, *cells])
    year = Section(title="The latest twelve months", exhibits=[_year(latest)])
    tables = _by_period(list(map(by.label, tabled)), lines, by)
    return latest, periods, [year, Section(title=f"By {by}", exhibits=[*tables, *charts])]


def _by_period(labels: list[str], lines: list[list[Cell]], by: CalendarUnit) -> Iterator[Table]:
    """The latest first, each narrow enough for a page."""
    for end in range(len(labels), 0, -_WIDEST):
        start, latest = max(end - _WIDEST, 0), end == len(labels)
        yield Table(
            name="indicators-by-period" if latest else f"indicators-from-{labels[start]}",
            title=f"The latest {by}s" if latest else f"Earlier {by}s",
            note=f"{'The last may be incomplete. ' * latest}Blank has no cycle whose result is known, and {HIDDEN} "
            "would give away a small count.",
            columns=["Indicator", *labels[start:end]],
            rows=[[label, *cells[start:end]] for label, *cells in lines],
        )


def _interval(value: float, size: float, *, share: bool) -> tuple[float, float]:
    """Wilson's for a share, on the effective number of trials. For a mean count, the normal one."""
    reach = _Z / math.sqrt(size)
    low, high = wilson(value, size, _Z) if share else (max(value - reach, 0), value + reach)
    return round(low, 3), round(high, 3)


def _standing(indicator: Indicator, value: float, low: float, high: float) -> Standing | None:
    if indicator.competence is None:
        return None
    sign, best = (-1, low) if indicator.lower_is_better else (1, high)
    if indicator.benchmark is not None and sign * value >= sign * indicator.benchmark:
        return "benchmark"
    if sign * value >= sign * indicator.competence:
        return "competent"
    return "short_within_chance" if sign * best >= sign * indicator.competence else "short"


def _shown(indicator: Indicator, value: float | None, otherwise: str = "") -> str:
    return otherwise if value is None else format(value, ".1%" if indicator.share else ".1f")


def _year(results: list[IndicatorResult]) -> Table:
    known, rows = {each.name: each for each in INDICATORS}, list[list[Cell]]()
    for row in results:
        indicator = known[row.indicator]
        value, low, high = (_shown(indicator, each, HIDDEN) for each in (row.value, row.low, row.high))
        sign = "≤" if indicator.lower_is_better else "≥"
        targets = ("" if each is None else f"{sign} {100 * each:g}%" for each in (row.competence, row.benchmark))
        figure = value if row.value is None else f"{value} ({low}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high})"
        network, end = _shown(indicator, row.network), row.period.rpartition(" to ")[2]
        rows.append([row.label, figure, _IN_WORDS[row.standing], *targets, network, row.cycles or HIDDEN, end])
    lacking = [each.label for each in INDICATORS if each.name not in {row.indicator for row in results}]
    return Table(
        name="indicators",
        title="Indicators in the reference population",
        note="Women under 40 with their own fresh eggs and no genetic testing, with 95% intervals. Competence and "
        "benchmark are the Maribor consensus's for mature eggs and multiple pregnancy, and otherwise the Vienna "
        "consensus's, as quoted by others: check the papers before an audit. Implantation counts heartbeats, so it "
        f"reads a little lower than by sacs. {HIDDEN} rests on too few to show, and Other clinics is blank where it "
        "would give away a small count or a clinic."
        + (f" This export cannot give: {'; '.join(lacking)}." if lacking else ""),
        columns=["Indicator", "Clinic", "Standing", "Competence", "Benchmark", "Other clinics", "Cycles", "Up to"],
        rows=rows,
    )


def _chart(indicator: Indicator, rates: Mapping[float, tuple[float | None, float | None]]) -> Chart:
    years = list(rates)
    own, network = ([math.nan if each is None else each for each in side] for side in zip(*rates.values(), strict=True))
    shown = {year: value for year, value in zip(years, own, strict=True) if not math.isnan(value)}
    series = [
        Series(label="This clinic", style="points", x=list(shown), y=list(shown.values())),
        Series(label="Other clinics", x=years, y=network),
    ]
    for label, value in (("Competence", indicator.competence), ("Benchmark", indicator.benchmark)):
        if value is not None:
            series.append(Series(label=label, style="dashed", x=[years[0], years[-1]], y=[value, value]))
    y_label = "Rate" if indicator.share else "Mean"
    return Chart(
        name=f"indicator-{indicator.name}", title=indicator.label, x_label="Year", y_label=y_label, series=series
    )
