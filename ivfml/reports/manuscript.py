"""The methods and results of one version, in Markdown, for a team to make its paper of."""

from collections.abc import Iterator, Mapping, Sequence

from ivfml.exhibits import Chart, Exhibit, Forest, Section, Table, Text
from ivfml.public import LEAST_SHOWN, PublicTable, count
from ivfml.reports.cells import grid, percent, show
from ivfml.reports.equations import EQUATIONS, EXAMPLE, has_equations
from ivfml.reports.markdown import bullets, markdown_table, plain
from ivfml.reports.page import listed, words
from ivfml.reports.statements import Statements
from ivfml.reports.tripod import FOR_THE_TEAM
from ivfml.reports.verdict import summarise
from ivfml.validation.evidence import Estimate, PublicEvidence

FIGURES, TABLES = "figures", "tables"
_IN_THE_RESULTS = ("Flow of rows", "Cohorts", "The count", "Performance", "Discrimination", "Calibration")
_ALSO = ("Clinical usefulness", "Subgroups", "Candidates")


def manuscript(said: Statements, sections: Sequence[Section], title: str, lineage: Mapping[str, str]) -> str:
    """`sections` are the dossier's. Each chart is linked as a PNG file of its own name."""
    main = [each for each in sections if each.title in (*_IN_THE_RESULTS, *_ALSO)]
    shown = [each for section in main for each in section.exhibits if not isinstance(each, Text)]
    equations = [each for section in sections if section.title in (EQUATIONS, EXAMPLE) for each in section.exhibits]
    to_write = (f"Item {item}: {subject}." for item, subject in FOR_THE_TEAM)
    parts = [
        f"# {plain(title)}",
        "*A draft of the methods and results, from this version's own record. What it cannot say is listed last.*",
        "## Methods",
        *(f"### {heading}\n\n{plain(' '.join(text))}" for heading, text in _methods(said, lineage)),
        "## Results",
        *map(plain, _results(said)),
        *_numbered(shown, ""),
        "## Limitations",
        bullets(said.limits),
        "## Supplement: the full model",
        *_numbered(equations, "S"),
        "## For the authors to write",
        "The items are those of TRIPOD+AI (Collins et al., BMJ 2024;385:e078378).",
        bullets(to_write),
    ]
    return "\n\n".join(parts) + "\n"


def _methods(said: Statements, lineage: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    report = said.report
    excluded = f"These were out of scope: {'; '.join(report.out_of_scope)}." * bool(report.out_of_scope)
    yield "Aim", [f"The model answers this question: {report.question}", f"Its intended use: {report.intended_use}"]
    yield "Data and participants", [said.source, excluded, said.partition, said.other_clinics]
    yield "Outcome and predictors", [said.output, said.outcome, said.predictors]
    yield "Sample size and missing data", [said.sample_size, said.missing]
    yield "Model", [said.method, said.selection, said.imbalance]
    if evidence := report.evidence:
        clustered = " Intervals are 95%, and allow for patients with several cycles."
        measures = (
            "Discrimination was measured by the area under the ROC curve (AUC), calibration by the ratio of observed "
            "to expected outcomes, the calibration slope and a smooth curve, and usefulness by net benefit."
        )
        counted = (
            f"For the number of {evidence.count.label}, its mean and 80% range were checked." if evidence.count else ""
        )
        yield (
            "Validation",
            [measures + (clustered if report.has_patient_ids else " Intervals are 95%."), said.control, counted],
        )
    yield "Updating", [said.updating]
    stored = "in the supplement and in model.json" if has_equations(said.model) else "in model.json"
    rounding = f"To protect patients, counts are rounded to five, and those under {LEAST_SHOWN} are withheld."
    software = "The model was fitted with ivfml {Code} and seed {Seed}, using {Libraries}.".format_map(lineage)
    yield "Software and reporting", [software, f"The full model is {stored}.", rounding]


def _results(said: Statements) -> Iterator[str]:
    report, found = said.report, summarise(said.report)
    if report.evidence:
        flow = report.flow
        yield (
            f"Of {count(flow.rows_in)} cycles in the export, {count(flow.training)} were used for training and "
            f"{count(flow.validation)} for validation (Table 1)."
        )
        yield from _performance(report.evidence, ids=report.has_patient_ids)
    met = sum(line.criterion.verdict == "pass" for line in found.lines)
    yield (
        f"The model met {met} of the {len(found.lines)} criteria of the workspace's policy, and the verdict was "
        f"\N{LEFT DOUBLE QUOTATION MARK}{words(report.judgement.verdict).lower()}\N{RIGHT DOUBLE QUOTATION MARK}. "
        + " ".join(found.findings)
    )


def _performance(evidence: PublicEvidence, *, ids: bool) -> Iterator[str]:
    main, scores = evidence.main, evidence.main.model
    if scores.agreement.too_few:
        yield f"Fewer than {LEAST_SHOWN} validation cycles had {main.label}, or lacked it, so the figures are withheld."
        return
    if counted := evidence.count:
        means = counted.model.means
        yield (
            f"The mean number of {counted.label} was {means.observed:g}, against {means.expected:g} predicted. "
            f"{_figures({'observed/expected': means.ratio, 'the slope': counted.model.slope})} The 80% ranges held "
            f"{percent(counted.model.coverage)} of the counts."
        )
    whose = f" of {count(evidence.patients)} patients" * ids
    control = {"the control's AUC": main.control.auc} if main.control else {}
    yield (
        f"In the {count(evidence.rows)} validation cycles{whose}, {count(scores.agreement.observed)} had {main.label} "
        f"({percent(scores.agreement.observed_rate)}), against {percent(scores.agreement.expected_rate)} predicted. "
        f"{_figures({'the AUC': scores.auc, **control})} "
        f"{_figures({'observed/expected': scores.agreement.ratio, 'the calibration slope': scores.slope})} "
        f"The Brier score was {scores.brier:.3f}."
    )


def _figures(estimates: Mapping[str, Estimate | None]) -> str:
    shown = {name: show(each.value, each.low, each.high) for name, each in estimates.items() if each}
    told = listed([f"{name} was {each.text} {each.interval}".strip() for name, each in shown.items()])
    return f"{told[0].upper()}{told[1:]}." if told else ""


def _numbered(exhibits: Sequence[Exhibit], prefix: str) -> Iterator[str]:
    tables = figures = 0
    for each in exhibits:
        if isinstance(each, Table):
            tables, cells = tables + 1, grid(PublicTable.of(each))
            rows = ([f"{cell.text} {cell.interval}" for cell in row] for row in cells.rows)
            yield f"**Table {prefix}{tables}. {plain(each.title)}.** {plain(cells.note, code=True)}".strip()
            yield markdown_table(cells.headings, rows, code=True)
        elif isinstance(each, Chart | Forest):
            figures += 1
            yield f"![{plain(each.title)}]({FIGURES}/{each.name}.png)"
            yield f"**Figure {prefix}{figures}. {plain(each.title)}.** {plain(each.note)}".strip()
        else:
            yield f"**{plain(each.title)}.** {plain(each.note, code=True)}".strip()
            if each.preformatted:
                yield "\n".join(f"    {line}" for line in each.preformatted.splitlines())
