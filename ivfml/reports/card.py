"""The model card: the dossier's first page, in Markdown, for the registry."""

from collections.abc import Mapping

from ivfml.models.model import Model
from ivfml.reports.markdown import bullets, markdown_table, plain
from ivfml.reports.page import words
from ivfml.reports.statements import Statements
from ivfml.reports.verdict import summarise
from ivfml.training.report import PublicReport


def model_card(report: PublicReport, model: Model, lineage: Mapping[str, str]) -> str:
    found, said = summarise(report), Statements(report, model)
    criteria = [
        (
            line.criterion.label,
            f"{line.challenger.text} {line.challenger.interval}",
            line.criterion.limit,
            words(line.criterion.verdict),
        )
        for line in found.lines
    ]
    data = [said.method, said.predictors, said.source, said.partition, said.other_clinics]
    parts = [
        f"# {plain(report.clinic)}: {plain(report.family)}",
        plain(report.question),
        f"## {found.headline}",
        bullets(found.findings),
        markdown_table(("Criterion", "Value", "Limit", "Verdict"), criteria),
        "## Intended use",
        plain(report.intended_use),
        "## Out of scope",
        bullets(report.out_of_scope),
        "## Model and data",
        bullets(filter(None, data)),
        "## Since validation",
        plain(said.updating),
        "## Limits",
        bullets(said.limits),
        "## Lineage",
        bullets(f"{label}: {value}" for label, value in lineage.items()),
    ]
    return "\n\n".join(parts) + "\n"
