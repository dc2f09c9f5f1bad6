"""The report of an export's checks. It names files, rows, columns and rules, and never holds a patient's values."""

from collections.abc import Callable, Iterable
from datetime import date
from enum import StrEnum
from itertools import groupby

from ivfml.exhibits import Cell, Exhibit, Section, Table, Text
from ivfml.frozen import Frozen

MAX_LISTED_ROWS = 10_000
_ROWS_ON_A_PAGE = 10
STOPPED_EARLY = "The remaining rules could not run, and may find more once this is corrected."


class Handling(StrEnum):
    """What is done when a rule is broken."""

    REFUSE = "refuse"
    SET_ASIDE = "set_aside"
    BLANK = "blank"
    WARN = "warn"

    @property
    def label(self) -> str:
        return dict(zip(Handling, ("export refused", "row set aside", "value blanked", "warning"), strict=True))[self]


class Problem(Frozen):
    rule: str
    action: Handling
    column: str = ""
    headers: list[str] = []
    """The file's own headers for that column."""
    what: str
    remedy: str
    count: int = 0
    """Rows affected; zero for a problem of the whole export."""
    rows: dict[str, list[int]] = {}
    """Row numbers by file, as a spreadsheet shows them: the first `MAX_LISTED_ROWS`."""

    @property
    def reason(self) -> str:
        return f"{self.column}: {self.what}" if self.column else self.what

    def where(self, most: int = MAX_LISTED_ROWS) -> str:
        return listed_rows(self.rows, self.count, most)

    def message(self) -> str:
        where = self.where(5)
        return f"{self.reason}{f' ({where})' if where else ''}. {self.remedy}"


def listed_rows(by_file: dict[str, list[int]], count: int, most: int) -> str:
    """Such as `2024.csv rows 7, 12-15 and 3 more`."""
    places, left = [], most
    for file, rows in by_file.items():
        if shown := rows[:left]:
            places.append(f"{file} {'row' if len(shown) == 1 else 'rows'} {_runs(shown)}")
            left -= len(shown)
    more = count - (most - left)
    return "; ".join(places) + (f" and {more:,} more" if places and more > 0 else "")


def _runs(rows: Iterable[int]) -> str:
    runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


class RuleResult(Frozen):
    rule: str
    checked: int
    """Zero if the export gave the rule nothing to check. It has then not passed."""
    failed: int


class Completeness(Frozen):
    years: list[int] = []
    cycles: list[int] = []
    filled: dict[str, list[int]] = {}


class Quality(Frozen):
    version: int = 1
    files: list[str] = []
    as_of: date | None = None
    rows_in: int = 0
    rows_used: int = 0
    left_out: dict[str, int] = {}
    """Rows by the first reason that applies. With `rows_used` they add up to `rows_in`."""
    refusals: list[str] = []
    """Why the export is refused. Empty if it is accepted."""
    stopped_early: bool = False
    """The export is refused for a fault that kept the remaining rules from running."""
    problems: list[Problem] = []
    rules: list[RuleResult] = []
    completeness: Completeness = Completeness()
    recorded: list[str] = []
    """The columns that hold at least one value."""
    unused_headers: list[str] = []
    families: dict[str, list[str]] = {}
    """Each family, with the columns that it needs and the export lacks."""
    obstacles: dict[str, str] = {}
    """The families that have their columns but no cycle to learn from, each with the cause."""

    @property
    def accepted(self) -> bool:
        return not self.refusals


class Findings(Frozen):
    """The rows set aside and the cells blanked, by position among the rows that the layout kept."""

    version: int = 1
    as_of: date
    rows: int
    set_aside: list[int]
    blanked: dict[str, list[int]]


def sections(quality: Quality, title: Callable[[str], str] = str) -> list[Section]:
    """The report for the clinic. `title` gives a family's."""
    refusals = [*quality.refusals, STOPPED_EARLY] if quality.stopped_early else quality.refusals
    result = Text(
        name="result",
        title="The export is accepted" if quality.accepted else "The export is refused",
        note=" ".join(refusals) or f"Read from {', '.join(quality.files)}, as of {quality.as_of}.",
    )
    parts: dict[str, list[Exhibit | None]] = {
        "Result": [result, rows_table(quality), families_table(quality, title)],
        "Problems": [problems_table(quality)],
        "Columns": [_completeness(quality.completeness), _unused(quality)],
        "Rules": [_rules(quality)],
    }
    return [
        Section(title=title, exhibits=shown) for title, all_ in parts.items() if (shown := list(filter(None, all_)))
    ]


def rows_table(quality: Quality) -> Table:
    rows: list[list[Cell]] = [["Rows in", quality.rows_in], ["Used", quality.rows_used]]
    rows += [[f"Left out, {reason}", count] for reason, count in quality.left_out.items()]
    note = "A row with several problems is counted under the first."
    return Table(name="rows", title="Every row accounted for", note=note, columns=["", "Rows"], rows=rows)


def problems_table(quality: Quality) -> Table | None:
    if not quality.problems:
        return None
    return Table(
        name="problems",
        title="What to correct",
        note="Row numbers are those that a spreadsheet shows. The file of rows to correct lists the rest.",
        columns=["Rule", "Column", "Header", "Problem", "Effect", "Rows", "Where", "Remedy"],
        rows=[
            [
                *(problem.rule, problem.column, ", ".join(problem.headers), problem.what, problem.action.label),
                *(problem.count or None, problem.where(_ROWS_ON_A_PAGE), problem.remedy),
            ]
            for problem in quality.problems
        ],
    )


def rows_to_correct(quality: Quality) -> Table:
    """A line for each problem in each row, in the order of the files, for the clinic to work through."""
    found = [
        (file, row, problem) for problem in quality.problems for file, rows in problem.rows.items() for row in rows
    ]
    return Table(
        name="rows-to-correct",
        title="Rows to correct",
        columns=["File", "Row", "Column", "Header", "Rule", "Problem", "Effect", "Remedy"],
        rows=[
            [file, row, each.column, ", ".join(each.headers), each.rule, each.what, each.action.label, each.remedy]
            for file, row, each in sorted(found, key=lambda place: place[:2])
        ],
    )


def families_table(quality: Quality, title: Callable[[str], str] = str) -> Table | None:
    if not quality.families:
        return None
    causes = {
        name: f"It needs {', '.join(lacks)}." if lacks else quality.obstacles.get(name, "")
        for name, lacks in quality.families.items()
    }
    return Table(
        name="families",
        title="Model families",
        note="Whether there are enough mature cycles is decided in training.",
        columns=["Family", "Can be trained", "Why not"],
        rows=[[title(name), "no" if why else "yes", why] for name, why in causes.items()],
    )


def _completeness(completeness: Completeness) -> Table | None:
    if not completeness.years:
        return None
    years = [str(year) for year in completeness.years]
    return Table(
        name="completeness",
        title="Share of cycles with a value, by year",
        note="Laboratory columns are blank in frozen cycles, and recent outcomes are not yet known.",
        columns=["Column", *years, "All years"],
        rows=[
            [
                name,
                *(count / cycles for count, cycles in zip(filled, completeness.cycles, strict=True)),
                sum(filled) / sum(completeness.cycles),
            ]
            for name, filled in completeness.filled.items()
        ],
        percents=[*years, "All years"],
    )


def _unused(quality: Quality) -> Text | None:
    if not quality.unused_headers:
        return None
    return Text(name="unused", title="Headers that were not read", note=", ".join(quality.unused_headers))


def _rules(quality: Quality) -> Table | None:
    if not quality.rules:
        return None
    return Table(
        name="rules",
        title="Every rule",
        columns=["Rule", "Checked", "Failed", "Result"],
        rows=[
            [run.rule, run.checked, run.failed, "broken" if run.failed else "held" if run.checked else "not checked"]
            for run in quality.rules
        ],
    )
