"""Validating anyone's predictions, with no workspace."""

from dataclasses import dataclass
from pathlib import Path

from ivfml.data.read.source import File, read_sources
from ivfml.errors import UsageError
from ivfml.exhibits import Cell, Section
from ivfml.promotion.verdict import Judgement
from ivfml.public import SMALL, count, in_fives, too_few, without_rare_events
from ivfml.reports.cells import show
from ivfml.reports.page import render_page
from ivfml.validation.assess import assess
from ivfml.validation.evidence import Evidence
from ivfml.validation.prediction_files import Columns, read_predictions
from ivfml.validation.predictions import Predictions
from ivfml.validation.sections import evidence_sections

_RESAMPLES = 2000
_MOST_ROWS_RESAMPLED = 50_000  # beyond this the closed-form interval is as good, and much quicker


@dataclass(frozen=True)
class Validated:
    title: str
    source: str
    rows_in: int
    left_out: dict[str, int]
    evidence: Evidence
    notes: dict[str, str]
    """Further facts for the head of the report, by label."""
    judgement: Judgement | None = None
    """The gate's view, where the model is one of a workspace's."""

    @property
    def counts(self) -> tuple[Cell, dict[str, Cell]]:
        """The rows in, and those left out by reason. Kinds of patient are rounded; errors in a file are not."""
        if self.judgement is None:
            return self.rows_in, dict(self.left_out)
        return in_fives(self.rows_in), {why: SMALL if too_few(n) else in_fives(n) for why, n in self.left_out.items()}

    @property
    def metrics(self) -> dict[str, float]:
        """Exact, for the caller, who holds the rows. The page, which gets passed on, is rounded."""
        return without_rare_events(self.evidence.metrics())

    @property
    def facts(self) -> dict[str, str]:
        rows_in, reasons = self.counts
        left_out = {f"Left out: {why[0].lower()}{why[1:]}": show(rows).text for why, rows in reasons.items()}
        used = count(self.evidence.rows) if self.judgement else f"{self.evidence.rows:,}"
        return {"Rows used": f"{used} of {show(rows_in).text}", **left_out, **self.notes}

    @property
    def sections(self) -> list[Section]:
        return evidence_sections(self.evidence.public())

    def summary(self) -> dict[str, object]:
        verdict = self.judgement.model_dump(include={"verdict", "reasons"}) if self.judgement else {}
        counts = dict(zip(("rows_in", "left_out"), self.counts, strict=True))
        return {**counts, **verdict, "metrics": self.metrics, "sections": self.sections}

    def write_page(self, page: Path) -> None:
        try:
            page.write_text(render_page(self.title, self.sections, subtitle=self.source, facts=self.facts), "utf-8")
        except OSError as error:
            raise UsageError(f"Cannot write {page}: {error.strerror}.") from error


def validate_predictions(file: File, columns: Columns, seed: int = 0) -> Validated:
    read = read_predictions(read_sources([file]), columns)
    evidence = assess_in_full(read.predictions, seed)
    patients = f"{evidence.patients:,}" if columns.patient else "one a row is assumed; give --patient if they recur"
    if read.without_id:
        patients += f", counting each of {read.without_id:,} rows with a blank {columns.patient} as one"
    title = f"Validation of {columns.prediction}"
    return Validated(title, file.name, read.rows_in, read.left_out, evidence, {"Patients": patients})


def assess_in_full(predictions: Predictions, seed: int) -> Evidence:
    resamples = _RESAMPLES if len(predictions.observed) <= _MOST_ROWS_RESAMPLED else 0
    return assess(predictions, seed=seed, resamples=resamples)
