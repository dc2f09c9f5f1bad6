"""The model card: the dossier's first page, in Markdown, for the registry."""

import re
from collections.abc import Iterable, Mapping

from ivfml.models.model import Model
from ivfml.public import count
from ivfml.reports.page import day, period, words
from ivfml.reports.verdict import summarise
from ivfml.training.report import PublicReport


def model_card(report: PublicReport, model: Model, lineage: Mapping[str, str]) -> str:
    found = summarise(report)
    criteria = [
        (
            line.criterion.label,
            f"{line.challenger.text} {line.challenger.interval}",
            line.criterion.limit,
            words(line.criterion.verdict),
        )
        for line in found.lines
    ]
    whose = " of other patients" if report.has_patient_ids else ""
    data = [
        f"Method: {found.chosen.label}",
        f"Inputs: {', '.join(each.column.name for each in model.inputs)}",
        f"Training: {count(report.flow.training)} rows, {period(report.training_period)}",
        f"Validation: {count(report.flow.validation)} rows{whose}, {period(report.validation_period)}"
        if report.evidence
        else f"Validation: {report.checked_on()}",
        f"Export as of {day(report.as_of)}",
    ]
    parts = [
        f"# {_plain(report.clinic)}: {_plain(report.family)}",
        _plain(report.question),
        f"## {found.headline}",
        _list(found.findings),
        "| Criterion | Value | Limit | Verdict |\n|---|---|---|---|\n"
        + "\n".join(f"| {' | '.join(map(_plain, row))} |" for row in criteria),
        "## Intended use",
        _plain(report.intended_use),
        "## Out of scope",
        _list(report.out_of_scope),
        "## Model and data",
        _list(data),
        "## Limits",
        _list([*found.limits, "It is decision support, not a certified medical device."]),
        "## Lineage",
        _list(f"{label}: {value}" for label, value in lineage.items()),
    ]
    return "\n\n".join(parts) + "\n"


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_plain(item)}" for item in items)


def _plain(text: str) -> str:
    """The text, escaped for Markdown. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|#&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
