"""Everything that one training run found. It is stored with the model version and holds no patient."""

from datetime import date

from pydantic import model_validator

from ivfml import earlier_formats
from ivfml.exhibits import Exhibit
from ivfml.frozen import Frozen
from ivfml.promotion.level_findings import Gap
from ivfml.promotion.verdict import Judgement, Succession
from ivfml.public import Count, Figures, count, public
from ivfml.training.cadence import Method
from ivfml.validation.evidence import Evidence, ModelComparison, PublicEvidence


class RowCount(Figures):
    reason: str
    rows: Count


class RowFlow(Figures):
    """Rows in = training + validation + every row left out, by reason."""

    rows_in: Count
    left_out: list[RowCount]
    training: Count
    validation: Count


class Period(Frozen):
    first: date
    last: date


class CandidateScore(Frozen):
    name: str
    label: str
    from_paper: bool
    chosen: bool
    cross_validated_log_loss: float | None
    validation: Evidence | None
    """For the reader only: the choice was made before the validation rows were opened."""
    judgement: Judgement | None
    problem: str = ""
    """Why it could not be fitted."""


class ChampionCheck(Frozen):
    """The serving model on the rows that matured since its validation."""

    version: int
    evidence: Evidence | None
    judgement: Judgement
    comparison: ModelComparison | None
    """Of the challenger with it, on validation rows that neither has seen."""
    gap: Gap | None = None


class TrainingReport(Frozen):
    format_version: int = earlier_formats.REPORT_FORMAT
    clinic: str
    family: str
    question: str
    intended_use: str
    out_of_scope: list[str]
    limits: list[str]
    as_of: date
    flow: RowFlow
    training_period: Period
    validation_period: Period
    development_rows_needed: int | None
    """Riley's minimum for a model with this many parameters."""
    candidates: list[CandidateScore]
    borrowed_from: list[str]
    """The clinics that lent rows to a plug-in's family."""
    taught_by: int = 0
    """How many other clinics' summaries the journey learnt from."""
    window_uses: int
    """Earlier challengers that were validated on much the same rows."""
    evidence: Evidence | None
    """None where the clinic had too few rows to keep any back, and other clinics' validations stood in."""
    judgement: Judgement
    champion: ChampionCheck | None
    succession: Succession
    cohorts: list[Exhibit]
    """Training against validation cohort."""
    exhibits: list[Exhibit]
    """The family's own."""
    level: list[Exhibit] = []
    refit: str = ""
    """Whether the validation period was learnt from too, and if not, why."""
    updates: int | None = None
    """The version whose model this is, where only the level is new. The validation is that version's."""
    selected: Method | None = None
    """The earlier selection, where only its method was fitted. None where this report shows every candidate."""
    has_patient_ids: bool
    """Whether patients could be counted, and those of validation kept out of training."""

    _migrated = model_validator(mode="before")(earlier_formats.report)

    def checked_on(self, period: str = "") -> str:
        """Whose patients the gate saw. `period` follows the clinic's own cycles, as in "1,200 cycles of 2025"."""
        own = [f"{count(self.evidence.rows)} cycles{period}"] if self.evidence else []
        others = self.judgement.other_clinics
        return ", and ".join([*own, *[f"the patients of {others} other clinics"] * bool(others)])

    def public(self) -> "PublicReport":
        return PublicReport.model_construct(**dict(public(self)))


class PublicReport(TrainingReport):
    """The only report that is drawn or written."""

    evidence: PublicEvidence | None
