"""For an auditor: under what policy a clinic's models changed over a period, and what each change did to patients."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby

from ivfml.exhibits import Cell, Exhibit, Table, Text
from ivfml.families import catalogue
from ivfml.operations.champions import impacts
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.impact import MOVE, Impact
from ivfml.promotion.policy import Policy
from ivfml.promotion.succession import NO_CHANGE, TABLE
from ivfml.registry.entries import Decision, Standing
from ivfml.reports.impact import told
from ivfml.reports.page import day, words

MOMENT = "%Y-%m-%d %H:%M"
_GATE = "gate."
_UNAIDED = Text(
    name="unaided",
    title="What happens without a person",
    note="Every retraining checks the champion on new cycles, brings it up to date, and may validate a new model. The "
    "gate then decides by the rules below, and records each decision under the name \N{LEFT DOUBLE QUOTATION MARK}gate"
    "\N{RIGHT DOUBLE QUOTATION MARK}. Whatever the settings, it can take a champion out of service without a person, "
    "and it never puts into service a model that has not passed. Only a person can, by an override with a reason.",
)
_ANSWERS = {
    ("promote", True): "the challenger succeeds",
    ("promote", False): "the challenger does not succeed",
    ("follow", True): "the champion is brought up to date",
    ("suspend", True): "the champion is suspended",
    ("wait", True): "a successor waits for a reviewer",
    ("unless_small", True): "unless its change is small",
}


def before_it(standing: Standing, decision: Decision) -> Standing:
    return standing.model_copy(update={"decisions": standing.decisions[: decision.number - 1]})


def changes_in(standings: Sequence[Standing], first: date, last: date) -> list[tuple[Standing, Decision]]:
    """The decisions of these days after which another version served, or none."""
    found = [
        (standing, decision)
        for standing in standings
        for decision in standing.decisions
        if first <= decision.at.date() <= last and decision.champion != before_it(standing, decision).champion
    ]
    return sorted(found, key=lambda pair: pair[1].at)


def changes_table(workspace: OpenWorkspace, changes: Sequence[tuple[Standing, Decision]], first: date) -> Table:
    def row(standing: Standing, made: Decision) -> list[Cell]:
        before = before_it(standing, made)
        what = f"{before.champion or 'None'} to {made.champion or 'none'}{', by override' * made.override}"
        figures, why = list[Cell]([None] * 4), made.reason
        if made.champion:
            found = impacts.impact(workspace, made.clinic, made.family, made.champion, before.watched)
            if isinstance(found, str):
                why = f"{why} {found}".strip()
            else:
                figures = _figures(found, served=bool(before.champion))
        return [catalogue.title(made.family), f"{made.at:{MOMENT}}", what, made.actor, *figures, why]

    moved = f"Moved by over {100 * MOVE:g} points"
    return Table(
        name="changes",
        title=f"Each change in served numbers since {day(first)}",
        note="Before and after are the means for the same recent patients, from the export of the version that came to "
        "serve. Where no version served, patients were given no number. The gate acts without a person.",
        columns=["Model", "When (UTC)", "Version", "By", "Figure", "Before", "After", moved, "Why"],
        rows=[row(*each) for each in changes],
        percents=[moved],
    )


def policy_exhibits(workspace: OpenWorkspace, clinic: str, served: Sequence[tuple[str, int]]) -> list[Exhibit]:
    """`served` is each family and version, in order. The settings are those that were recorded with it."""
    settings = {each: _gate(workspace.version(clinic, *each).params) for each in served}
    runs = [list(run) for _, run in groupby(served, lambda each: (each[0], settings[each]))]
    approval: list[list[Cell]] = [[*_named(run), _approval(settings[run[0]])] for run in runs]
    rules: list[list[Cell]] = [[row.when, _then(row.answers)] for row in TABLE]
    return [
        _UNAIDED,
        Table(
            name="approval",
            title="Whether a person had to approve",
            note="By the settings under which each version was trained.",
            columns=["Model", "Versions", "Policy"],
            rows=approval,
        ),
        Table(
            name="rules",
            title="The gate's rules",
            note="Where rows disagree, the first that applies holds. These are the installed release's rules.",
            columns=["When", "Then"],
            rows=rules,
        ),
        Table(
            name="policy",
            title="The gate's settings",
            columns=["Setting", "Value", "For", "What it does"],
            rows=list(_settings(runs, [settings[run[0]] for run in runs])),
        ),
    ]


def _figures(found: Impact, *, served: bool) -> list[Cell]:
    figure = f"Mean {found.counted}; chance of {found.event}" if found.counted else f"Chance of {found.event}"
    group = found.everyone
    before = told(group.before) if served and group.before else None
    return [figure, before, told(group.after), group.share_moved if served else None]


def _gate(params: dict[str, str]) -> dict[str, str]:
    return {key.removeprefix(_GATE): value for key, value in params.items() if key.startswith(_GATE)}


def _named(run: Sequence[tuple[str, int]]) -> list[Cell]:
    return [catalogue.title(run[0][0]), ", ".join(str(number) for _, number in run)]


def _approval(gate: dict[str, str]) -> str:
    if gate.get("approval_required") != "True":
        return "No. A model that passes, and each update of it, serves without a person unless a rule below holds it."
    if (small := gate.get("small_change", "None")) == "None":
        return "Yes. Every new version waits for a reviewer."
    return f"Yes, except for an update of the same method that moves chances by at most {100 * float(small):g} points."


def _then(answers: Mapping[str, bool]) -> str:
    if answers == NO_CHANGE:
        return "Nothing changes"
    return words(", ".join(_ANSWERS[each] for each in answers.items()))


def _settings(runs: Sequence[Sequence[tuple[str, int]]], gates: Sequence[dict[str, str]]) -> Iterator[list[Cell]]:
    for key in dict.fromkeys(key for gate in gates for key in gate):
        field = Policy.model_fields.get(key)
        for value in dict.fromkeys(gate[key] for gate in gates if key in gate):
            having = [run for run, gate in zip(runs, gates, strict=True) if gate.get(key) == value]
            whose = "All" if len(having) == len(runs) else "; ".join("{} ({})".format(*_named(run)) for run in having)
            yield [key, value, whose, field.description if field else ""]
