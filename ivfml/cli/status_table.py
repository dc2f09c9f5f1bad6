"""The table that `retrain` and `status` print: what happened, and what to do next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from ivfml.cli.console import out, say, table
from ivfml.operations.champions.status import Row
from ivfml.promotion.verdict import Verdict

_FEW = 2
VERDICTS = {
    Verdict.PASS: ("pass", "green"),
    Verdict.FAIL: ("fail", "red"),
    Verdict.INSUFFICIENT_EVIDENCE: ("insufficient evidence", "yellow"),
    Verdict.NOT_APPLICABLE: ("not applicable", "dim"),
    Verdict.ERROR: ("error", "bold red"),
}


def verdict(value: Verdict, fate: str = "") -> Text:
    """The verdict in colour. A version that passed but was later withdrawn or the like shows that `fate` instead."""
    return Text(fate, "red") if fate and value is Verdict.PASS else Text(*VERDICTS[value])


def print_results(rows: Sequence[Row], happened: Sequence[str] = ()) -> None:
    drawn = table(
        "Family", "Champion", "Data to", "AUC", "Control", "O/E", "Cycles", "This run" if happened else "Latest verdict"
    )
    drawn.collapse_padding = True
    events = iter(happened)
    for clinic, own in groupby(rows, lambda row: row.clinic):
        drawn.add_row(Text(clinic, "bold"))
        for row in own:
            metrics = row.champion_metrics if row.champion else row.metrics
            numbers = [
                Text(format(metrics[name], form) if name in metrics else "", "" if row.champion else "dim")
                for name, form in (("auc", ".3f"), ("control_auc", ".3f"), ("observed_expected", ".2f"), ("n", ",.0f"))
            ]
            latest = Text(f"v{row.version}: " if verdict_names_version(row) else "") + verdict(row.verdict, row.fate)
            did = next(events, "")
            if row.rejected_update:
                latest = Text(f"v{row.rejected_update}: rejected", "red")
            if row.challenger and "queued" not in did:
                waits = "waits" if row.challenger == row.version else f"v{row.challenger} waits"
                did = f"{did}, {waits}" if did else waits
            learnt = f"{row.outcomes_until:%Y-%m}" if row.outcomes_until else ""
            drawn.add_row(f" {row.family}", _champion(row), learnt, *numbers, latest + (f", {did}" if did else ""))
    out.print(drawn)
    if any(map(verdict_names_version, rows)):
        out.print("The figures are from the champion's validation, whichever version the verdict names.", style="dim")
    _print_reasons(rows)
    for step in _next_steps(rows):
        say(f"Next: {step}", "bold")


def verdict_names_version(row: Row) -> bool:
    """Whether the verdict is about another version than the champion, and so is printed with its number."""
    return bool(row.version and row.champion and row.version != row.champion)


def _champion(row: Row) -> Text:
    if row.champion is None:
        return Text("suspended", "red") if row.suspended else Text("none", "dim")
    return Text(f"v{row.champion} override", "yellow") if row.override else Text(f"v{row.champion}")


def _print_reasons(rows: Sequence[Row]) -> None:
    """What the table cannot say. A line that several families share, such as a refusal, is printed once."""
    # `ivfml review` explains a version's verdict, so a long list of them is left to it.
    explain = sum(map(_unproven, rows)) <= _FEW
    lines = [line for _, own in groupby(rows, lambda row: row.clinic) for line in _of_clinic(list(own), explain)]
    for about, line in lines:
        out.print(Text.assemble((f"{about}: ", "bold"), line))
    if lines:
        out.print()


def _of_clinic(rows: list[Row], explain: bool) -> Iterator[tuple[str, str]]:
    told: dict[str, list[str]] = {}
    stopped = next((row.note for row in rows if row.suspended and not row.challenger), "")
    for row in rows:
        lines = [" ".join(row.reasons[:1] if row.version else row.reasons)] if explain or not _unproven(row) else []
        lines += [row.note] if row.note == stopped or getattr(row, "reproduced", None) is False else []
        lines += [f"The gate was overridden by {row.override}"] if row.override else []
        for line in filter(None, lines):
            told.setdefault(line, []).append(row.family)
    clinic = rows[0].clinic
    # The alerts that most models share are about the clinic itself, and come first.
    if alerts := Counter(alert for row in rows for alert in row.alerts).most_common():
        first = alerts[0][0]
        more = f" `ivfml alerts {clinic}` has {len(alerts) - 1} more." * (len(alerts) > 1)
        told[f"Alert: {first}{more}"] = [row.family for row in rows if first in row.alerts]
    for line, families in told.items():
        yield clinic if 1 < len(families) == len(rows) else f"{clinic} {', '.join(families)}", line


def _unproven(row: Row) -> bool:
    return bool(row.version) and row.verdict is not Verdict.PASS


def _next_steps(rows: Sequence[Row]) -> list[str]:
    steps = []
    if any(row.verdict is Verdict.ERROR for row in rows):
        steps.append("correct the errors above and run `ivfml retrain` again. They changed no champion.")
    if waiting := len({row.clinic for row in rows if row.challenger}):
        steps.append(f"`ivfml review` shows what awaits approval, at {waiting} clinic{'s' * (waiting > 1)}.")
    if unproven := next(filter(_unproven, rows), None):
        steps.append(f"`ivfml review {unproven.clinic} {unproven.family}` explains a verdict in full.")
    if not waiting and (served := next((row for row in rows if row.champion), None)):
        steps.append(f"`ivfml predict {served.clinic} {served.family} FILE` or `ivfml serve` puts champions to use.")
    return steps
