"""Runs the rules over a draft, stage by stage, and accounts for every row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from ivfml.arrays import Integers, Mask
from ivfml.data.checks.dating import as_of_near_last_cycle, latest_date, outcomes_closed, pending_left_blank
from ivfml.data.checks.export_rules import ENOUGH, STRAY_CODES, Gauge, gauge, plausibility, share
from ivfml.data.checks.history_rules import REPEAT, PatientTimeline
from ivfml.data.checks.identity import Others, identity_gauges
from ivfml.data.checks.previous_rules import cycles_kept, values_kept
from ivfml.data.checks.row_rules import ROW_RULES, calendar_rules
from ivfml.data.checks.rules import Judge, Rule, causes, cell_rules, presence_rules
from ivfml.data.export import Export
from ivfml.data.layouts.draft import Draft
from ivfml.data.layouts.header_roles import surely_named
from ivfml.data.quality import Completeness, Findings, Handling, Problem, Quality, RuleResult
from ivfml.data.read.cells import known
from ivfml.data.settings import ACCEPTABLE, ACCEPTABLE_FOR_A_COLUMN, WRONG_CLINIC, Checks
from ivfml.errors import ExportRefusedError
from ivfml.settings_errors import nearest

RAGGED = "another number of cells than the header"
_ACCEPTABLE = (*ACCEPTABLE, *ACCEPTABLE_FOR_A_COLUMN)
_MANY_VALUES = 10
_MEASURES_AT_ONCE = 8_000_000  # Rows times rules. It bounds the memory that a large export takes.


@dataclass(frozen=True)
class Checked:
    quality: Quality
    export: Export | None = None
    """None if the export is refused."""
    findings: Findings | None = None

    def accepted(self) -> Export:
        if self.export is None:
            raise ExportRefusedError(" ".join(self.quality.refusals))
        return self.export


class Screening:
    """The state of one export's checks."""

    def __init__(self, draft: Draft, settings: Checks, judge: Judge) -> None:
        self.settings, self.judge = settings, judge
        self.rows_in = len(draft)
        self.problems = list(draft.problems)
        self.results: list[RuleResult] = []
        self.left_out: dict[str, int] = {}
        self.blanked: dict[str, Integers] = {}
        self.excused = 0
        """Filtered rows and exact copies. They do not count towards `max_set_aside`."""
        self.draft, self.sound = draft, np.ones(len(draft), bool)
        if (ragged := np.flatnonzero(draft.ragged)).size:
            remedy = "Put cells that hold the separator in quotes, and remove notes and totals."
            self.record(Rule("row_width", Handling.SET_ASIDE, (), RAGGED, remedy, lambda _: np.zeros(0)), ragged)
        for reason, rows in draft.filtered.items():
            self._leave_out(reason, np.flatnonzero(rows))
        self.excused += sum(self.left_out.values()) - len(ragged)
        self.draft = draft.take(np.flatnonzero(self.sound))
        self.sound = np.ones(len(self.draft), bool)

    def _leave_out(self, reason: str, rows: Integers) -> None:
        if count := int(self.sound[rows].sum()):
            self.left_out[reason] = self.left_out.get(reason, 0) + count
            self.sound[rows] = False

    def apply(self, rules: Sequence[Rule]) -> None:
        """Run a stage of rules, all on the same values. A rule with nothing to check is recorded as not checked."""
        checked: dict[str, int] = {}
        broken: dict[str, Integers] = {}
        applicable = [rule for rule in rules if rule.applies(self.draft)]
        at_once = max(1, _MEASURES_AT_ONCE // max(1, len(self.draft)))
        for start in range(0, len(applicable), at_once):
            batch = applicable[start : start + at_once]
            measures = {rule.id: rule.measure(self.draft) for rule in batch}
            checked |= {name: int(np.count_nonzero(known(measure))) for name, measure in measures.items()}
            ready = [rule for rule in batch if checked[rule.id]]
            verdicts = self.judge(ready, [measures[rule.id] for rule in ready])
            broken |= {rule.id: rows for rule, rows in zip(ready, verdicts, strict=True)}
        for rule in rules:
            rows = broken.get(rule.id, np.arange(0))
            self.results.append(RuleResult(rule=rule.id, checked=checked.get(rule.id, 0), failed=len(rows)))
            for part, what, remedy, fatal in list(causes(rule, self.draft, rows)):
                self.record(
                    replace(rule, what=what, remedy=remedy, action=Handling.REFUSE if fatal else rule.action), part
                )

    def record(self, rule: Rule, rows: Integers) -> None:
        """Report a broken rule, and act on it."""
        column = rule.columns[0] if rule.columns else ""
        problem = Problem(
            rule=rule.id,
            action=rule.action,
            column=column,
            headers=self.draft.headers(column),
            what=rule.what,
            remedy=rule.remedy,
            count=len(rows),
            rows=self.draft.places.rows(rows),
        )
        self.problems.append(problem)
        if rule.action is Handling.SET_ASIDE:
            self._leave_out(problem.reason, rows)
            self.excused += len(rows) if rule.id == REPEAT else 0
            if rule.id == f"{column}.range":
                # A bad value is blanked at once, or later rules would blame the sound values that they compare with it.
                self.draft.blank(column, rows)
        elif rule.action is Handling.BLANK:
            for name in filter(self.draft.values.__contains__, rule.blanks or rule.columns):
                self.draft.blank(name, rows)
                self.blanked[name] = np.union1d(self.blanked.get(name, rows), rows)

    def weigh(self, gauges: Iterable[Gauge]) -> None:
        gauges = list(gauges)
        ready = [each for each in gauges if not np.isnan(each.value)]
        verdicts = self.judge([each.rule for each in ready], [np.array([each.value], float) for each in ready])
        broken = {each.rule.id for each, rows in zip(ready, verdicts, strict=True) if len(rows)}
        for each in gauges:
            rule = each.rule
            self.results.append(RuleResult(rule=rule.id, checked=not np.isnan(each.value), failed=rule.id in broken))
            if rule.id in broken:
                if rule.id in self.settings.accept:
                    rule = replace(rule, action=Handling.WARN)
                elif rule.action is Handling.REFUSE and rule.id.split(".")[-1] in _ACCEPTABLE:
                    rule = replace(rule, remedy=f"{rule.remedy} If all is right, add {rule.id} to checks.accept.")
                self.record(rule, np.arange(0) if each.rows is None else each.rows)

    @property
    def refusals(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.action is Handling.REFUSE]

    def quality(self, as_of: date | None, *, stopped_early: bool = False) -> Quality:
        problems = sorted(self.problems, key=lambda problem: list(Handling).index(problem.action))
        completeness = _completeness(self.draft, self.sound)
        return Quality(
            files=self.draft.places.files,
            as_of=as_of,
            rows_in=self.rows_in,
            rows_used=int(self.sound.sum()),
            left_out=self.left_out,
            refusals=[problem.message() for problem in self.refusals],
            stopped_early=stopped_early,
            problems=problems,
            rules=self.results,
            completeness=completeness,
            recorded=[name for name, filled in completeness.filled.items() if any(filled)],
            unused_headers=self.draft.unused_headers,
        )


def screen(
    draft: Draft,
    judge: Judge,
    settings: Checks,
    as_of: date | None = None,
    previous: Export | None = None,
    own_rules: Callable[[Screening], None] | None = None,
    others: Others = (),
    *,
    regardless: bool = False,
) -> Checked:
    """Run every rule. `previous` is the clinic's last accepted export, and `others` are the other clinics'.

    With `regardless`, the rows that could be read are returned even from a refused export.
    """
    run = Screening(_if_only_eggs(draft), settings, judge)
    draft = run.draft
    _check_cells(run)
    unusable = {problem.column for problem in run.refusals}
    if not unusable <= {name for name, column in draft.schema.items() if not column.required}:
        return Checked(run.quality(as_of, stopped_early=True))
    latest = latest_date(draft)
    stated, as_of = as_of is not None, as_of or latest
    run.apply([*ROW_RULES, *STRAY_CODES, *calendar_rules(as_of, stated=stated)])
    run.weigh(_counts_are_counts(run))
    run.apply(PatientTimeline(draft, run.sound.copy()).rules())
    if own_rules:
        own_rules(run)
    run.weigh(identity_gauges(draft, previous, others))
    if any(problem.rule in WRONG_CLINIC for problem in run.refusals):
        # Every comparison with another clinic's export would fail, and their remedies would mislead.
        previous = None
    run.weigh([_share_set_aside(run), *(cycles_kept(draft, previous, settings) if previous else ())])
    findings = Findings(
        as_of=as_of,
        rows=len(draft),
        set_aside=np.flatnonzero(~run.sound).tolist(),
        blanked={name: rows.tolist() for name, rows in run.blanked.items()},
    )
    run.draft = draft = draft.take(np.flatnonzero(run.sound))
    run.sound = np.ones(len(draft), bool)
    if len(draft):
        dating = [as_of_near_last_cycle(draft, as_of, latest), pending_left_blank(draft, min(as_of, latest))]
        comparisons = values_kept(draft, previous, settings, unusable) if previous else ()
        run.weigh([*dating, outcomes_closed(draft), *plausibility(draft), *comparisons])
    quality = run.quality(as_of)
    return Checked(quality, as_export(draft, as_of), findings) if quality.accepted or regardless else Checked(quality)


def _if_only_eggs(draft: Draft) -> Draft:
    """An export of egg counts needs no transfers or births, unless it shows signs of having them."""

    def has(name: str) -> bool:
        return name in draft.values and bool(draft.values[name].filled.any())

    if not has("oocytes") or any(map(has, ("live_births", "pregnancy", "heartbeats"))):
        return draft
    lacking = [name for name in ("embryos_transferred", "live_births") if not has(name)]
    for name in lacking:
        misnamed = nearest(name, draft.unused_headers, cutoff=0.75) or name in map(surely_named, draft.unused_headers)
        if misnamed or (name not in draft.values and draft.headers(name) not in ([], [name])):
            return draft
    warning = Problem(
        rule="only_eggs",
        action=Handling.WARN,
        what="the export records no births, so no chance of a birth can be learnt from it",
        remedy="If it has them under another header, map live_births in a layout file.",
    )
    problems = [each for each in draft.problems if not (each.rule == "header" and each.column in lacking)]
    values = {name: each for name, each in draft.values.items() if name not in lacking}
    return replace(draft, values=values, problems=[*problems, warning])


def _check_cells(run: Screening) -> None:
    draft = run.draft
    filled = {name: int(values.filled.sum()) for name, values in draft.values.items()}
    columns = [column for name, column in draft.schema.items() if name in draft.values]
    run.apply([*presence_rules(columns), *(rule for column in columns for rule in cell_rules(column))])
    if not len(draft):
        what = "the export has no rows" if not run.rows_in else f"no row is left: {_main_reason(run)}"
        run.weigh([gauge("has_rows", "", 0, what, "Export it again, with its cycles.", low=1)])
        return
    gauges = []
    for column in columns:
        name = column.name
        if column.required:
            what = "this required column is empty"
            gauges.append(gauge(f"{name}.filled", name, filled[name], what, "Export it again, filled in.", low=1))
        elif filled[name]:
            found = [problem for problem in run.problems if problem.column == name and problem.action is Handling.BLANK]
            spoilt = sum(problem.count for problem in found)
            main = max(found, key=lambda problem: problem.count, default=None)
            what = f"{spoilt:,} of {filled[name]:,} values are unusable ({main.what if main else ''})"
            part = spoilt / filled[name] if spoilt >= _MANY_VALUES else 0
            remedy = main.remedy if main else ""
            gauges.append(gauge(f"{name}.sound", name, part, what, remedy, high=run.settings.max_unreadable))
    run.weigh(gauges)


def _counts_are_counts(run: Screening) -> Iterator[Gauge]:
    """Where a part mostly exceeds its whole, blanking those values would leave only the lowest."""
    results = {each.rule: each for each in run.results}
    for rule in ROW_RULES:
        if rule.action is Handling.BLANK and len(rule.columns) > 1 and (found := results[rule.id]).checked:
            name, what = rule.columns[0], f"exceeds {rule.columns[1]} in most rows, as a percentage would"
            part = share(found.failed, found.checked, ENOUGH)
            yield gauge(f"{name}.unit", name, part, what, "Give it as a count, or leave the column out.", high=0.5)


def _main_reason(run: Screening) -> str:
    faults = {reason: count for reason, count in run.left_out.items() if reason not in run.draft.filtered}
    return max(faults or run.left_out, key=run.left_out.__getitem__, default="")


def _share_set_aside(run: Screening) -> Gauge:
    judged = run.rows_in - run.excused
    impossible = judged - int(run.sound.sum())
    found = [problem for problem in run.problems if problem.action is Handling.SET_ASIDE and problem.rule != REPEAT]
    main = max(found, key=lambda problem: problem.count, default=None)
    limit = run.settings.max_set_aside
    what = f"{impossible:,} of {judged:,} rows are impossible, and the limit (checks.max_set_aside) is {limit:.0%}"
    remedy = f"The commonest problem is {main.message()}" if main else ""
    return gauge("few_set_aside", "", impossible / judged if run.sound.any() else 2, what, remedy, high=limit)


def _completeness(draft: Draft, sound: Mask) -> Completeness:
    dated = sound & known(draft["cycle_date"])
    years = draft["cycle_date"].astype("M8[Y]").astype(np.int64) + 1970
    in_year = {int(year): dated & (years == year) for year in np.flatnonzero(np.bincount(years[dated]))}
    filled = {name: draft.values[name].known for name in draft.schema if name in draft.values}
    return Completeness(
        years=list(in_year),
        cycles=[np.count_nonzero(rows) for rows in in_year.values()],
        filled={name: [np.count_nonzero(has & rows) for rows in in_year.values()] for name, has in filled.items()},
    )


def as_export(draft: Draft, as_of: date) -> Export:
    columns = {name: column for name, column in draft.schema.items() if name in draft.values}
    columns = {name: column for name, column in columns.items() if draft.values[name].known.any()}
    bands = {name: tuple(sorted({(band.low, band.high) for band in draft.bands(name)})) for name in columns}
    bands = {name: ends for name, ends in bands.items() if ends}
    limits = []
    if "patient_id" not in columns:
        limits.append(
            "The source has no patient ids. Every cycle counts as a new patient, so a patient who returned may be in "
            "both training and validation, and intervals are somewhat too narrow."
        )
    if draft.layout.years_only:
        limits.append("Cycles are dated only by their year, so training and validation are split by whole years.")
    if bands:
        limits.append(f"Known only in bands, within which all patients get the same answer: {', '.join(bands)}.")
    if draft.layout.outcomes_complete:
        limits.append("The source closed all outcomes before publishing, so no cycle is left out as too recent.")
    return Export(draft.frame(), columns, as_of, draft.layout.outcomes_complete, bands, (*limits, *draft.layout.limits))
