"""What a version's MLflow run holds beside its files, in the forms that MLflow's pages compare."""

import hashlib
import json
import re

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from ivfml.public import public_metrics, rounded
from ivfml.registry.entries import Version
from ivfml.training.report import CandidateScore, TrainingReport

CANDIDATES = "candidates.json"
# This tag is how the pages find a run's tables.
TABLES = RunTag("mlflow.loggedArtifacts", json.dumps([{"path": CANDIDATES, "type": "table"}]))
FIGURES = ("cross_validated_log_loss", "log_loss", "auc", "observed_expected", "calibration_slope")


def moment(version: Version) -> int:
    return int(version.result.at.timestamp() * 1000)


def metrics(version: Version, report: TrainingReport) -> list[Metric]:
    """The model's, and each candidate's under `candidate/NAME/`."""
    values = public_metrics(version.result.metrics) | {
        "/".join(["candidate", re.sub(r"[^\w.-]", "_", each.name), key]): value
        for each in _tried(report)
        for key, value in _figures(each).items()
        if value is not None
    }
    return [Metric(key, value, moment(version), 0) for key, value in values.items()]


def params(version: Version, report: TrainingReport) -> list[Param]:
    chosen = [Param("chosen_candidate", each.name) for each in report.candidates if each.chosen]
    return [*(Param(key, value) for key, value in version.params.items()), *chosen]


def tags(report: TrainingReport) -> list[RunTag]:
    """Where a version's dossier, or the comparison of its method with the others, is that of an earlier version."""
    earlier = {"ivfml.level_of": report.updates, "ivfml.selection": report.selected and report.selected.version}
    return [*(RunTag(key, str(number)) for key, number in earlier.items() if number), *[TABLES] * bool(_tried(report))]


def tables(report: TrainingReport) -> dict[str, bytes]:
    """By file name, in the form that `mlflow.log_table` writes."""
    rows = [
        [each.name, each.label, each.chosen, each.judgement and each.judgement.verdict, *_figures(each).values()]
        for each in _tried(report)
    ]
    table = {"columns": ["candidate", "label", "chosen", "verdict", *FIGURES], "data": rows}
    return {CANDIDATES: json.dumps(table).encode()} if rows else {}


def datasets(version: Version, report: TrainingReport) -> list[DatasetInput]:
    """The export, by reference. A single file's digest is the MD5 by which DVC keeps it."""
    result, hashes = version.result, version.result.lineage.export
    digest = hashlib.md5(hashes.encode(), usedforsecurity=False).hexdigest() if len(hashes.split()) != 1 else hashes
    source = json.dumps({"uri": f"exports/{result.clinic}", "revision": result.lineage.revision, "md5": hashes.split()})
    profile = json.dumps({"num_rows": rounded(report.flow.rows_in), "as_of": str(result.as_of)})
    export = Dataset(result.clinic, digest, "local", source, profile=profile)
    return [DatasetInput(export, [InputTag("mlflow.data.context", "training")])]


def _tried(report: TrainingReport) -> list[CandidateScore]:
    """Only a selection's own run compares candidates."""
    return [] if report.updates or report.selected else report.candidates


def _figures(candidate: CandidateScore) -> dict[str, float | None]:
    found = public_metrics(candidate.validation.metrics()) if candidate.validation else {}
    return {key: found.get(key) for key in FIGURES} | {FIGURES[0]: candidate.cross_validated_log_loss}
