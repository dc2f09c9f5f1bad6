"""Evidence as exhibits, for the dossier and for `ivfml validate`."""

from collections.abc import Callable

from ivfml.exhibits import Cell, Exhibit, Forest, ForestRow, Section, Table, Text
from ivfml.public import LEAST_SHOWN
from ivfml.validation.charts import calibration_chart, decision_chart, residual_chart, roc_chart
from ivfml.validation.count_sections import count_exhibits, estimate_cells
from ivfml.validation.evidence import (
    MIN_PATIENTS,
    Agreement,
    Estimate,
    EventEvidence,
    Evidence,
    PublicEvidence,
    Scores,
    Subgroup,
)

AGREEMENT_COLUMNS = ["Cycles", "Observed", "Expected", "O/E", "O/E low", "O/E high", "Residual Z", "p"]
AGREEMENT_COUNTS = ["Cycles", "Observed"]
CHARTED_EVENTS = 20
"""An event after the main one that is rarer than this has no subgroups or curves in a report."""

_MEASURES: dict[str, Callable[[Scores], Estimate | float | None]] = {
    "AUC": lambda scores: scores.auc,
    "Observed/expected": lambda scores: scores.agreement.ratio,
    "Calibration-in-the-large": lambda scores: scores.intercept,
    "Calibration slope": lambda scores: scores.slope,
    "Brier score": lambda scores: scores.brier,
    "Log loss": lambda scores: scores.log_loss,
}


def evidence_sections(evidence: PublicEvidence) -> list[Section]:
    if evidence.main.model.agreement.too_few:
        note = f"Fewer than {LEAST_SHOWN} cycles had {evidence.main.label}, or lacked it. Figures would tell how many."
        return [Section(title="Performance", exhibits=[Text(name="withheld", title="Figures withheld", note=note)])]
    main, *others = evidence.events
    common = (event for event in others if not event.model.agreement.too_few)
    events = [main, *(event for event in common if event.model.agreement.observed >= CHARTED_EVENTS)]
    charted = [(event, event.curves) for event in events if event.curves]
    exhibits: dict[str, list[Exhibit]] = {
        "The count": count_exhibits(evidence.count) if evidence.count else [],
        "Performance": [*map(performance, events), *_against_control(evidence), *_confusion(evidence)],
        "Discrimination": [roc_chart(event, curves) for event, curves in charted if curves.roc.x],
        "Calibration": [
            *(calibration_chart(*pair) for pair in charted),
            _calibration_tests(events),
            *_impossible(events),
        ],
        "Clinical usefulness": [decision_chart(*pair) for pair in charted],
        "Residuals": [_residuals(evidence), *(residual_chart(*pair) for pair in charted)],
        "Subgroups": [
            *([_subgroup_forest(evidence.main)] if evidence.main.subgroups else []),
            *(_subgroups(event) for event in events if event.subgroups),
        ],
        "Reclassification": [_reclassification(event) for event, curves in charted if curves.reclassification],
    }
    if evidence.second:
        exhibits[_capitalised(evidence.second.when)] = _second_answer(evidence.second)
    return [Section(title=title, exhibits=found) for title, found in exhibits.items() if found]


def _second_answer(evidence: Evidence) -> list[Exhibit]:
    main = evidence.main
    exhibits = [
        *(count_exhibits(evidence.count) if evidence.count else []),
        performance(main),
        *([calibration_chart(main, main.curves)] if main.curves else []),
        _residuals(evidence),
    ]
    return [each.model_copy(update={"name": f"second-{each.name}"}) for each in exhibits]


def _capitalised(label: str) -> str:
    return label[:1].upper() + label[1:]


def agreement_cells(found: Agreement) -> list[Cell]:
    """A table's cells under `AGREEMENT_COLUMNS`."""
    found = found.public()
    return [found.rows, found.observed, round(found.expected, 1), *estimate_cells(found.ratio), found.z, found.p]


def _sides(event: EventEvidence) -> dict[str, Scores]:
    return {"Model": event.model, **({"Control": event.control} if event.control else {})}


def performance(event: EventEvidence) -> Table:
    sides = _sides(event)
    rows: list[list[Cell]] = [
        [label, *(cell for scores in sides.values() for cell in estimate_cells(measure(scores)))]
        for label, measure in _MEASURES.items()
    ]
    if event.bootstrap_auc:
        rows.insert(
            1, ["AUC, bootstrap by patient", *estimate_cells(event.bootstrap_auc), *[None] * 3 * (len(sides) - 1)]
        )
    return Table(
        name=f"performance-{event.name}",
        title=f"Predicting {event.label}",
        note="95% intervals allow for patients with several cycles. Calibration-in-the-large is the log-odds to add "
        "with the slope fixed at 1; it is ideally 0, and observed/expected and the slope are ideally 1. Lower Brier "
        "score and log loss are better.",
        columns=["Measure", *(f"{side}{end}" for side in sides for end in ("", " low", " high"))],
        rows=rows,
    )


def _against_control(evidence: Evidence) -> list[Exhibit]:
    against = evidence.against_control
    if against is None:
        return []
    return [
        Table(
            name="against-control",
            title="The model against the control",
            note="Paired on the same cycles; positive values favour the model. A log likelihood ratio of 6.9 means "
            "that the outcomes are a thousand times likelier under the model.",
            columns=["Measure", "Value", "Low", "High"],
            rows=[
                [f"AUC gained for {evidence.main.label}", *estimate_cells(against.auc_gain)],
                ["Log loss saved", *estimate_cells(against.log_loss_gain)],
                ["Log likelihood ratio", *estimate_cells(against.log_likelihood_ratio)],
            ],
        )
    ]


def _confusion(evidence: Evidence) -> list[Table]:
    if not evidence.confusion:
        return []
    columns = [f"Likeliest: {level}" for level in evidence.levels]
    table = Table(
        name="confusion",
        title="The likeliest outcome against what happened",
        note=f"The likeliest outcome was wrong in {evidence.misclassification:.0%} of cycles. This says little about "
        "a rare outcome, which may never be the likeliest.",
        columns=["Observed", *columns],
        rows=[[level, *counts] for level, counts in zip(evidence.levels, evidence.confusion, strict=True)],
        counts=columns,
    )
    return [table]


def _calibration_tests(events: list[EventEvidence]) -> Table:
    rows: list[list[Cell]] = []
    for event in events:
        for side, scores in _sides(event).items():
            tests = {"Hosmer-Lemeshow χ²": scores.hosmer_lemeshow, "Spiegelhalter Z": scores.spiegelhalter}
            rows += [
                [_capitalised(event.label), side, name, test.statistic, test.degrees_of_freedom, test.p]
                for name, test in tests.items()
                if test
            ]
    return Table(
        name="calibration-tests",
        title="Tests of calibration",
        note="For reference only: these tests miss large errors in small samples, flag trivial ones in large samples, "
        "and take cycles to be independent.",
        columns=["Event", "Of", "Test", "Statistic", "Degrees of freedom", "p"],
        rows=rows,
    )


def _impossible(events: list[EventEvidence]) -> list[Exhibit]:
    rows: list[list[Cell]] = [
        [_capitalised(event.label), side, scores.impossible]
        for event in events
        for side, scores in _sides(event).items()
        if scores.impossible
    ]
    table = Table(
        name="impossible-outcomes",
        title="Predictions of 0 or 1 that were wrong",
        note="They have no finite log-odds, so the calibration slope and curve leave them out. Each adds 13.8 to the "
        "total log loss. If rounding made them, give the predictions with more decimals.",
        columns=["Event", "Of", "Cycles"],
        rows=rows,
        counts=["Cycles"],
    )
    return [table] if rows else []


def _residuals(evidence: Evidence) -> Table:
    return Table(
        name="residuals",
        title="Observed and expected events",
        note="Z is the mean residual over its standard error. It is positive where the model expects too few.",
        columns=["Event", *AGREEMENT_COLUMNS],
        rows=[[_capitalised(event.label), *agreement_cells(event.model.agreement)] for event in evidence.events],
        counts=AGREEMENT_COUNTS,
    )


def _subgroups(event: EventEvidence) -> Table:
    everyone = Subgroup(label="All cycles", agreement=event.model.agreement, auc=event.model.auc)

    def row(group: Subgroup) -> list[Cell]:
        return [group.label, *agreement_cells(group.agreement), *estimate_cells(group.auc)]

    return Table(
        name=f"subgroups-{event.name}",
        title=f"Predicting {event.label} in subgroups",
        note=f"Subgroups of fewer than {MIN_PATIENTS} patients are left out. Among many subgroups, an occasional "
        "small p is expected.",
        columns=["Subgroup", *AGREEMENT_COLUMNS, "AUC", "AUC low", "AUC high"],
        rows=[row(everyone), *map(row, event.subgroups)],
        counts=AGREEMENT_COUNTS,
    )


def _subgroup_forest(event: EventEvidence) -> Forest:
    groups = {"All cycles": event.model.agreement, **{group.label: group.agreement for group in event.subgroups}}
    return Forest(
        name=f"subgroup-calibration-{event.name}",
        title=f"Observed/expected for {event.label}",
        note="Below 1 the model promises too much. Subgroups with few events are not drawn.",
        x_label="Observed/expected",
        rows=[
            ForestRow(label=label, value=ratio.value, low=ratio.low, high=ratio.high)
            for label, found in groups.items()
            if (ratio := found.ratio)
        ],
        reference=1,
        log_x=True,
    )


def _reclassification(event: EventEvidence) -> Table:
    shares = ["Share of cycles", "Control predicts", "Model predicts", "Observed rate"]
    return Table(
        name=f"reclassification-{event.name}",
        title=f"Where the model and the control differ on {event.label}",
        note=f"In {event.reclassified:.0%} of cycles the model's odds differ from the control's by more than a factor "
        "of 1.25. The observed rate shows which of the two was nearer.",
        columns=["Model's chance", "Cycles", "Observed", *shares],
        rows=[
            [
                group.direction.capitalize(),
                group.agreement.rows,
                group.agreement.observed,
                group.agreement.rows / event.model.agreement.rows,
                group.control_expected / group.agreement.rows,
                group.agreement.expected_rate,
                group.agreement.observed_rate,
            ]
            for group in (event.curves.reclassification if event.curves else [])
        ],
        counts=AGREEMENT_COUNTS,
        percents=shares,
    )
