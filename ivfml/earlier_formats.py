"""What earlier releases stored, as today's documents. Each stored type passes its JSON through here as it is read.

Models have their own, in `models/formats.py`. docs/reference/reliability.md lists the formats.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from ivfml.exhibits import HIDDEN
from ivfml.public import LEAST_SHOWN, restated, rounded, too_few

Document = dict[str, Any]

REPORT_FORMAT = 3
_WITHHELD = f"Its figures are withheld, as they rest on a count under {LEAST_SHOWN}."


def lineage(stored: Document) -> Document:
    """Format 1 called the lenders donors."""
    return {"lenders" if key == "donors" else key: value for key, value in stored.items()}


def result(stored: Document) -> Document:
    """A model of format 1 learnt nothing from its validation period on."""
    if stored.get("outcomes_until") or not (period := stored.get("validation_period")):
        return stored
    return stored | {"outcomes_until": date.fromisoformat(str(period[0])) - timedelta(days=1)}


def tables(stored: Document) -> Document:
    """Format 2 said how a table's counts add up, so that more could be hidden than the small ones."""
    for name in ("cohorts", "exhibits", "level", "stages"):
        for exhibit in (each for each in stored.get(name, ()) if isinstance(each, dict)):
            for key in ("totals", "cross_classified"):
                exhibit.pop(key, None)
    return stored


def monitoring(stored: Document) -> Document:
    """Format 1 held alerts as plain sentences."""
    if "alerts" in stored:
        stored["raised"] = [{"code": "uncoded", "subject": text, "text": text} for text in stored.pop("alerts")]
    return tables(stored)


def report(stored: Document) -> Document:
    """Formats 1 and 2 worded some figures from exact counts. They are restated or withheld; verdicts stay."""
    stored = tables(stored)  # A version that is judged again keeps its earlier tables.
    if (version := stored.get("format_version", REPORT_FORMAT)) >= REPORT_FORMAT:
        return stored
    evidence = stored["evidence"]
    if stored.get("has_patient_ids") is None:
        stored["has_patient_ids"] = evidence["patients"] < evidence["rows"]
    for part in filter(None, (stored, stored["champion"], *stored["candidates"])):
        if part["judgement"] and (judged := part.get("evidence") or part.get("validation")):
            _judgement(part["judgement"], judged, version)
    for exhibit in stored["exhibits"]:
        if exhibit["name"] in ("risk-groups", "low-risk-thresholds"):
            _ectopic_table(exhibit)
    return stored | {"format_version": REPORT_FORMAT}


def _judgement(judgement: Document, evidence: Document, version: int) -> None:
    agreements = list(_agreements(evidence))
    by_ratio = {each["ratio"]["value"]: each for each in agreements if each["ratio"]}
    rare = too_few(agreements[0]["observed"], agreements[0]["rows"])
    for criterion in (each for each in judgement["criteria"] if each["value"] is not None):
        said, group = criterion["reason"], by_ratio.get(criterion["value"])
        # Format 1 gave the low-risk rate however few were missed, and said in the label how many that was.
        low_risk = version == 1 and criterion["name"] == "low_risk_ectopic"
        if rare or low_risk or (group and too_few(group["observed"], group["rows"])):
            label = criterion["label"].partition(" (which")[0]
            criterion |= dict.fromkeys(("value", "low", "high"))
            criterion |= {"label": label, "reason": f"{label}. {_WITHHELD}", "withheld": True}
        elif group:
            ends = ("value", "low", "high")
            criterion |= zip(ends, restated([criterion[end] for end in ends], group["observed"]), strict=True)
            criterion["reason"] = f"{said.partition(' (')[0]}." if criterion["verdict"] == "pass" else said
        elif criterion["name"] == "size":
            criterion["value"] = rounded(criterion["value"])
        if version == 1:
            judgement["reasons"] = [criterion["reason"] if each == said else each for each in judgement["reasons"]]
    if rare and version == 1:
        # The number of cycles still needed was worked out from the number of events.
        judgement |= {"reasons": judgement["reasons"][:1], "more_cycles": None}


def _agreements(evidence: Document) -> Iterator[Document]:
    for event in evidence["events"]:
        yield event["model"]["agreement"]
        yield from (group["agreement"] for group in event["subgroups"])
        yield from event["curves"]["risk_groups"] if event.get("curves") else ()
    if second := evidence.get("second"):
        yield from _agreements(second)


def _ectopic_table(table: Document) -> None:
    """Its rates were of groups whose sizes it does not hold, so they cannot be restated. Its counts can be rounded."""
    if table["columns"][-1] == "Follow-up":  # That advice is no longer given.
        table |= {"columns": table["columns"][:-1], "rows": [row[:-1] for row in table["rows"]]}
    table["counts"] = [name for name in table["columns"] if name in (*table["counts"], "Intrauterine", "Biochemical")]
    for row in table["rows"]:
        for at, name in enumerate(table["columns"]):
            exact_words = name in ("Rate is at most", "Share of all ectopics") and str(row[at])[0].isdigit()
            row[at] = HIDDEN if name in table["percents"] or exact_words else row[at]
