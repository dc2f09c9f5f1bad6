"""`Family`, the definition of a model family, and the types that its functions take and return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers
from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.linkage import LAST_YIELD
from ivfml.data.outcome import BIRTH, Outcome
from ivfml.data.schema import Column, Kind, Moment
from ivfml.exhibits import Exhibit
from ivfml.models.options import Options
from ivfml.models.predictors.predictor import Predictor
from ivfml.models.scope import Exclusion

if TYPE_CHECKING:
    from ivfml.models.answers import Answers
    from ivfml.models.model import Model
    from ivfml.network.summary import Network
    from ivfml.validation.predictions import Predictions

# Columns that a cohort adds to the cycles.
CATEGORY, DATE, PATIENT = "_level", "_date", "_patient"
LATER = "_later"
"""In a cohort, `SecondAnswer.column` is blanked and its values are kept in this column."""
BORROWING = ("pooled", "pooled_recalibrated", "pooled_local")
"""The candidates that a family with a pooled fit gains where other clinics lend rows."""


@dataclass(frozen=True)
class Observed:
    """The outcome of each cycle. Every series has the index of the export's linked cycles."""

    level: pd.Series
    """A position in the outcome's levels, or NaN while it is not known."""
    date: pd.Series
    """When the wait for the outcome began. Maturity and the validation period go by this date."""
    excluded: Mapping[str, pd.Series] = field(default_factory=dict)
    """Rows that cannot be learnt from although they could be scored, by reason."""
    added: Mapping[str, pd.Series] = field(default_factory=dict)
    """Further columns for the family's own use in training. They are never inputs."""
    question: str = ""
    """Replaces the family's question, where this export can answer only a narrower one."""
    caveat: str = ""
    """The caution that every prediction carries when `question` is set."""


@dataclass(frozen=True)
class Training:
    """The data that a candidate is fitted to. It holds no validation patient."""

    rows: pd.DataFrame
    """The cohort's rows: linked cycles with `CATEGORY`, `DATE` and `PATIENT`."""
    export: Export
    """Every linked cycle of the same period and of no held-out patient, with `PATIENT`."""
    outcome: Outcome
    inputs: Mapping[str, Column]
    """The family's inputs that this clinic records."""
    options: Options
    seed: int
    network: "Network | None" = None
    """What the other clinics' summaries say."""
    is_refit: bool = False
    """The candidate is already chosen, so nothing needs its out-of-fold predictions."""
    clinic: Export | None = None
    """The whole linked export. The journey reads from it what became of the cycles in `export`."""

    @cached_property
    def cycles(self) -> Cycles:
        """`rows` as arrays, which remember the features that one candidate derives for the next."""
        return Cycles.of(self.rows)

    @property
    def levels(self) -> Integers:
        return np.asarray(self.rows[CATEGORY], dtype=np.int64)

    @property
    def patients(self) -> Integers:
        return np.asarray(self.rows[PATIENT], dtype=np.int64)

    def without(self, patients: Integers) -> Self:
        cycles = self.export.cycles
        return replace(
            self,
            rows=self.rows[~self.rows[PATIENT].isin(patients)],
            export=replace(self.export, cycles=cycles[~cycles[PATIENT].isin(patients)]),
        )


@dataclass(frozen=True)
class Tuned:
    """A fitted predictor with its cross-validated probabilities, on the folds that `ivfml.families.folds` gives."""

    predictor: Predictor
    out_of_fold: Floats


@dataclass(frozen=True)
class Candidate:
    """One way to fit a family's model. Candidates compete by cross-validation on the training rows."""

    name: str
    label: str
    fit: Callable[[Training], Predictor | Tuned]
    """Fits the candidate. Raises `FitError` or `NotApplicableError` where it cannot be fitted."""
    from_paper: bool = False
    eligible: bool = True
    """False for a comparator that is reported but never chosen."""


@dataclass(frozen=True)
class SecondAnswer:
    """A second model for the same question, used once a further column is known, such as the number of eggs.

    Candidates are fitted and chosen without it. The gate judges both answers.
    """

    column: str
    label: str
    """When it applies, such as "once the eggs are counted"."""
    fit: Callable[[Training], Predictor]
    """Fits the second model. It is given only the rows that have a value in `column`."""

    def revealed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return cohort rows with the values of `column` put back."""
        return rows.assign(**{self.column: rows[LATER]})


@dataclass(frozen=True)
class Fitted:
    """The result of training, which `Family.exhibits` is given."""

    training: Training
    validation: pd.DataFrame
    model: "Model"
    predictions: "Predictions"
    candidates: Mapping[str, Predictor]


@dataclass(frozen=True)
class RateLimit:
    """A safety condition: among some validation rows, an event's rate must be shown to lie under a limit."""

    name: str
    label: str
    events: int
    rows: int
    limit: float


@dataclass(frozen=True)
class Family:
    """One clinical question, and how to learn its answer. docs/how-to/add-a-family.md builds one."""

    name: str
    question: str
    intended_use: str
    moment: Moment
    """When the question is asked. No input may become known later."""
    outcome: Outcome
    maturity_months: int
    """How long after `Observed.date` every outcome, good or bad, should be known."""
    requires: tuple[str, ...]
    """Columns that the export must record."""
    inputs: tuple[str, ...] | None
    """Columns to use where recorded. None is everything known by `moment`, the clinic's extra columns too."""
    scope: Callable[[Options], Sequence[Exclusion]]
    """The rules that leave a row out of both training and prediction. They read nothing later than `moment`."""
    observe: Callable[[Export], Observed]
    """Reads each cycle's outcome from an export."""
    control: Candidate
    """The simple model that the chosen candidate must beat."""
    candidates: tuple[Candidate, ...]
    never: tuple[str, ...] = ()
    """Columns that are known in time but must not be inputs."""
    comparators: Callable[[Options], Sequence[Candidate]] | None = None
    """Further candidates that the settings name."""
    pooled: Callable[[Training], Predictor] | None = None
    """Fits a model to other clinics' rows. A plug-in's family that has it gains the `BORROWING` candidates."""
    subgroups: Callable[[pd.DataFrame], Mapping[str, pd.Series]] | None = None
    """Subgroups in which the gate checks calibration, beside age, cycle type and number of embryos."""
    rate_limits: Callable[["Predictions", Options], Sequence[RateLimit]] | None = None
    """Safety conditions for the gate, counted from the validation predictions."""
    answers: Callable[["Model", pd.DataFrame, Floats], Mapping[str, Sequence[object]]] | None = None
    """Further columns of a prediction, such as a risk group, from the rows in scope and their probabilities."""
    exhibits: Callable[[Fitted], Sequence[Exhibit]] | None = None
    """Makes the family's own tables and charts for the dossier."""
    analyse: Callable[[Training], Sequence[Exhibit]] | None = None
    """Runs a plug-in's analyses on every mature row, for `ivfml analyse`. Built-in ones are in `ivfml.analyses`."""
    limits: tuple[str, ...] = ()
    """Sentences for the dossier on what the family cannot tell."""
    tables: Callable[["Model", Sequence[Exhibit]], Sequence[Exhibit]] | None = None
    """Tables to counsel from, made from a model and its report's `exhibits` whenever they are shown.

    They have their own page, and in the dossier they replace the exhibits of the same names.
    """
    advise: Callable[["Model", "Answers"], "Answers"] | None = None
    """Runs last on a prediction. It may refuse more rows, give next steps, and add columns and cautions."""
    second_answer: SecondAnswer | None = None
    counts_egg_freezing: bool = False
    """Whether to keep retrievals that only froze eggs. To most families they would look like failures."""

    def lacks(self, export: Export) -> list[str]:
        """The columns that it needs and the export does not record. An export of egg counts may have no births."""
        births = self.outcome.events[0].name == BIRTH.events[0].name
        needed = (*self.requires, "embryos_transferred", "live_births") if births else self.requires
        return [name for name in dict.fromkeys(needed) if name not in export.columns]

    def may_read(self, column: Column) -> bool:
        """Whether a candidate may have this column as an input."""
        if column.kind in (Kind.TEXT, Kind.DATE) or not column.moment.known_by(self.moment):
            return False
        if column.name in self.never or (column.name in LAST_YIELD and self.outcome.count is None):
            return False
        if self.inputs is not None:
            return column.name in self.inputs
        return column.moment is not Moment.KEY or self.moment is not Moment.BEFORE_TREATMENT
