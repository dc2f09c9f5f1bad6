"""The comparison of clinics as rows and exhibits. Clinics stand in the order of their names, and are never ranked."""

from collections.abc import Callable, Container, Mapping
from statistics import median_high
from typing import Literal

import numpy as np

from ivfml.exhibits import HIDDEN, Cell, Chart, Exhibit, Section, Series, Table, Text
from ivfml.frozen import Frozen
from ivfml.monitoring.performance.findings import MixTally, Tallies, months_in_words
from ivfml.monitoring.performance.funnel import INNER, OUTER, Funnel
from ivfml.monitoring.performance.measures import BIRTHS, COMPARED, Compared
from ivfml.public import too_few

MayPool = Callable[[Mapping[str, float]], bool]
Position = Literal["below", "inside", "above"]
_POSITIONS: dict[int, Position] = {-1: "below", 0: "inside", 1: "above"}
_MONTHS, _NAMED, _NOTABLE_GAP, _ENOUGH_FOR_ONE = 12, 12, 3, 200


class ClinicResult(Frozen):
    """A figure is None where it rests on a small count. The position is that of the exact counts."""

    clinic: str
    cycles: int | None
    observed: int | None
    expected: float | None
    observed_expected: float | None
    shrunken: float | None
    shrunken_low: float | None
    shrunken_high: float | None
    funnel: Position


def _births_known(network: Mapping[str, Tallies]) -> list[int]:
    return sorted(each.outcomes[BIRTHS.name].last for each in network.values() if BIRTHS.name in each.outcomes)


def last_comparable(network: Mapping[str, Tallies]) -> int | None:
    """The last month whose births two clinics know."""
    return lasts[-2] if len(lasts := _births_known(network)) > 1 else None


def latest_period(network: Mapping[str, Tallies]) -> tuple[int, int]:
    """The last twelve months whose births at least half of the clinics know, and at least two."""
    lasts = _births_known(network)
    last = min(median_high(lasts), lasts[-2])
    return last - _MONTHS + 1, last


def compare(
    network: Mapping[str, Tallies], first: int, last: int, visible: Container[str], may_pool: MayPool
) -> tuple[dict[str, list[ClinicResult]], list[Section]]:
    """The visible clinics' results by outcome, and a section for each outcome."""
    results, sections = dict[str, list[ClinicResult]](), []
    for outcome in COMPARED:
        recorded = {
            name: each.outcomes[outcome.name] for name, each in network.items() if outcome.name in each.outcomes
        }
        tallies = {name: each for name, each in sorted(recorded.items()) if each.totals(first, last)[0]}
        rows: list[ClinicResult] = []
        exhibits: list[Exhibit]
        if obstacle := _obstacle(outcome, tallies, first, last, may_pool):
            exhibits = [
                Text(name=f"{outcome.name}-not-compared", title=f"{outcome.title} are not compared", note=obstacle)
            ]
        else:
            exact, funnel = (
                Funnel.of(list(tallies.values()), first, last, outcome.ordinary, public=each) for each in (False, True)
            )
            rows = [row for row in _rows(list(tallies), funnel, exact) if row.clinic in visible]
            gaps = [_gap(name, recorded.get(name), outcome, first, last) for name in sorted(network) if name in visible]
            exhibits = [_chart(outcome, rows, funnel), _table(outcome, rows, [gap for gap in gaps if gap])]
        results[outcome.name] = rows
        sections.append(Section(title=outcome.title, exhibits=exhibits))
    return results, sections


def _obstacle(outcome: Compared, tallies: Mapping[str, MixTally], first: int, last: int, may_pool: MayPool) -> str:
    totals = {name: each.totals(first, last) for name, each in tallies.items()}
    if len(totals) < 2:
        return f"It takes two clinics that share, with {outcome.of} in this period whose outcome is known."
    if not may_pool({name: cycles for name, (cycles, _, _) in totals.items()}):
        return "The network's figure would give away that of a clinic to which you have no access."
    events = sum(events for _, _, events in totals.values())
    return f"The network had too few {outcome.title.lower()} in this period." if too_few(events) else ""


def _rows(clinics: list[str], funnel: Funnel, exact: Funnel) -> list[ClinicResult]:
    rows = []
    for at, (clinic, shrunken, side) in enumerate(zip(clinics, funnel.shrunken(), exact.sides, strict=True)):
        cycles, observed, expected = funnel.cycles[at], funnel.observed[at], funnel.expected[at]
        figures = {"observed": int(observed), "observed_expected": round(observed / expected, 3)}
        figures |= zip(("shrunken", "shrunken_low", "shrunken_high"), shrunken.round(3), strict=True)
        sizes = {"cycles": int(cycles), "expected": round(expected, 1)}
        shown = dict.fromkeys(figures) if too_few(exact.observed[at], exact.cycles[at]) else figures
        shown |= dict.fromkeys(sizes) if too_few(cycles) else sizes
        rows.append(ClinicResult.model_validate({"clinic": clinic, "funnel": _POSITIONS[side], **shown}))
    return rows


def _gap(clinic: str, tally: MixTally | None, outcome: Compared, first: int, last: int) -> str:
    """What the clinic's row lacks, or why it has none."""
    if tally is None:
        return f"The export of {clinic} does not record {outcome.title.lower()}."
    if (
        tally.months_each > 1
        and (first % _MONTHS or (last + 1) % _MONTHS)
        and tally.first <= last
        and tally.last >= first
    ):
        return f"The cycles of {clinic} have only a year, so only whole calendar years of them count."
    if not tally.totals(first, last)[0]:
        return f"None are known in this period at {clinic}."
    if not any(tally.events) and sum(tally.cycles) >= _ENOUGH_FOR_ONE:
        return f"{clinic} has none in any year: check that its export records {outcome.title.lower()}."
    if max(tally.first - first, last - tally.last) >= _NOTABLE_GAP:
        return f"{clinic} counts only for {months_in_words(max(first, tally.first), min(last, tally.last))}."
    return ""


def _chart(outcome: Compared, rows: list[ClinicResult], funnel: Funnel) -> Chart:
    points = [(row, row.expected, row.observed_expected) for row in rows]
    drawn = [(row, x, y) for row, x, y in points if x and y is not None]
    # The axis goes by the visible clinics alone, or its ends would show the sizes of the others.
    sizes = [row.expected for row in rows if row.expected] or [10.0]
    across = np.geomspace(
        min(max(0.6 * min(sizes), 3), *(x for _, x, _ in drawn), max(sizes)), 1.15 * max(*sizes, 5), 30
    )
    (low, high), inner = funnel.limits(across, OUTER), funnel.limits(across, INNER)
    x = across.tolist()
    series = [
        Series(label="The network, with 99.8% limits", x=x, y=[1.0] * len(x), low=low.tolist(), high=high.tolist()),
        Series(label="95% limits", style="dashed", x=[*x, np.nan, *x], y=[*inner[0], np.nan, *inner[1]]),
    ]
    named = [each for each in drawn if len(drawn) <= _NAMED or each[0].funnel != "inside"]
    if rest := [each for each in drawn if each not in named]:
        _, expected, ratios = zip(*rest, strict=True)
        series.append(Series(label="Inside the funnel", style="points", x=list(expected), y=list(ratios)))
    # The highest is named first, and so gets the line above it.
    named.sort(key=lambda each: -each[2])
    series += [Series(label=row.clinic, style="named", x=[at], y=[up]) for row, at, up in named]
    return Chart(
        name=f"{outcome.name}-funnel",
        title=f"{outcome.title} against those expected",
        note=f"The limits allow for chance, and for ordinary differences between clinics of {funnel.between:.0%}.",
        x_label=f"{outcome.title} expected",
        y_label="Observed / expected",
        series=series,
    )


def _table(outcome: Compared, rows: list[ClinicResult], gaps: list[str]) -> Table:
    def cells(row: ClinicResult) -> list[Cell]:
        ratios = row.observed_expected, row.shrunken, row.shrunken_low, row.shrunken_high
        figures = row.cycles, row.observed, row.expected, *ratios
        return [row.clinic, row.funnel.capitalize(), *(HIDDEN if each is None else each for each in figures)]

    notes = [
        f"Expected allows for {outcome.adjusted_for}. Shrunken is observed/expected drawn towards the network, the "
        "more so the fewer the cycles, with its 95% interval. That can exclude 1 inside the funnel, since ordinary "
        "clinics differ too."
    ]
    notes += [f"Counts are rounded to five, and {HIDDEN} rests on a small count."]
    return Table(
        name=outcome.name,
        title=f"{outcome.title}, of {outcome.of}",
        note=" ".join([*notes, *gaps]),
        columns=[
            "Clinic",
            "Funnel",
            outcome.of.capitalize(),
            "Observed",
            "Expected",
            "Ratio",
            "Shrunken",
            "Low",
            "High",
        ],
        rows=[cells(row) for row in rows],
    )
