"""The stored model: what is validated, promoted and served."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, reduce
from itertools import compress
from operator import or_
from typing import Self

import numpy as np
import pandas as pd
from pydantic_core import from_json

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles, Rows
from ivfml.data.linkage import link_patients
from ivfml.data.notices import NO_FIGURE, Code, Finding, Notice, Severity
from ivfml.data.outcome import Event, Outcome
from ivfml.data.schema import COLUMNS, Column
from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.models.answers import Answers, Basis, urgent_first
from ivfml.models.blanks import Blanks
from ivfml.models.formats import FORMAT_VERSION, UNREAD, migrate
from ivfml.models.guard import Examined, InputGuard
from ivfml.models.inputs import Input, largest_factors
from ivfml.models.options import Options
from ivfml.models.predictors.levelled import Level
from ivfml.models.predictors.predictor import AnyPredictor, Predictor
from ivfml.models.scope import Exclusion
from ivfml.models.support import Pair, PairGrids, beyond_ranges

_TOO_FEW = Notice(Code.OUTSIDE_DATA, "The clinic has too few past cycles like this one", next_step=NO_FIGURE)
_NOT_ITS_OWN = Notice(
    Code.NETWORK,
    "This figure rests mostly on the results of other clinics in the network. It is not yet this clinic's own record",
    severity=Severity.CAUTION,
)


class Model(Frozen):
    format_version: int = FORMAT_VERSION
    family: str
    candidate: str
    outcome: Outcome
    caveat: str = ""
    """Flagged on every prediction."""
    options: Options
    """The `methods` settings that it was trained with."""
    scope: tuple[Exclusion, ...] | None
    """None where the family's rules are functions, which cannot be stored."""
    withheld: tuple[Exclusion, ...] = ()
    """The groups in its scope for whom it was wrong, or could not be checked."""
    inputs: list[Input]
    blanks: Blanks | None = None
    """What to average a blank over. None where the predictor does that itself, and in models of formats 1 and 2."""
    pairs: tuple[Pair, ...] = ()
    """Which values of its main inputs occurred together in training."""
    predictor: AnyPredictor
    control: AnyPredictor
    """Kept so that the model can be judged again on later data."""
    trained_until: date
    validated_until: date
    validated: AnyPredictor | None = None
    """The fit to the training period alone, where `predictor` has learnt from the validation period too."""
    recent_until: date | None = None
    """Where `predictor` has also learnt from the early stages of later cycles: the date of that export."""
    level: Level | None = None
    """The clinic's, which moves `predictor`. None for a model that follows no level."""
    on_network: bool = False
    """The evidence for it is mostly other clinics'."""
    later_transfers: dict[str, object] = UNREAD
    """No answer reads it. Format 2 stored it, and so its fingerprints were taken of it."""

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.model_validate(migrate(from_json(text)))

    def to_json(self) -> str:
        return self.model_dump_json()

    @property
    def fitted_until(self) -> date:
        """The last date of the cycles that the predictor was fitted to."""
        return self.recent_until or (self.validated_until if self.validated else self.trained_until)

    @property
    def learnt_until(self) -> date:
        """The last date of any outcome that its numbers rest on."""
        return self.level.outcomes_until if self.level else self.predictor.outcomes_until or self.fitted_until

    @cached_property
    def at_level(self) -> Predictor:
        """The predictor whose chances patients are told."""
        moved = self.level.on(self.predictor) if self.level else self.predictor
        return self.blanks.over(moved) if self.blanks else moved

    @property
    def averages_blanks(self) -> bool:
        return self.blanks is not None or self.predictor.averages_blanks

    @property
    def basis(self) -> Basis:
        return Basis.NETWORK if self.on_network else Basis.CLINIC

    @property
    def extra_columns(self) -> list[Column]:
        return [each.column for each in self.inputs if each.column.name not in COLUMNS]

    def probabilities(self, rows: Rows) -> Floats:
        """(rows, categories) for the linked cycles of a cohort; NaN where the model gives no number."""
        cycles = self._guard.hold_recipients_reserve(Cycles.of(rows))
        return self._score(cycles, self._guard.examine(cycles)).probabilities

    def gives_number(self, rows: Cycles) -> Mask:
        """The linked cycles that nothing in the guard refuses."""
        cycles = self._guard.hold_recipients_reserve(rows)
        return self._findings(cycles, self._guard.examine(cycles), ())[1]

    def predict(self, cycles: pd.DataFrame, explain: bool = False) -> pd.DataFrame:
        """The model's own chances for typed cycles. `ivfml.families.answers.answer` adds its family's columns."""
        return self.answers(link_patients(cycles), explain=explain).table

    def what_if(self, cycles: pd.DataFrame, embryos: int) -> pd.DataFrame:
        """As `predict`, had this many embryos been transferred to the same patient.

        The number that the clinic chose stays as the marker of her prognosis. This is not a trial result.
        """
        return self.answers(link_patients(cycles), embryos=embryos).table

    def answers(
        self, rows: Cycles, found: Sequence[Finding] = (), *, explain: bool = False, embryos: int | None = None
    ) -> Answers:
        """For linked cycles. `found` is the refusals and cautions from reading them. `embryos` is as in `what_if`."""
        if self.scope is None:
            raise UsageError(f"The scope of {self.family} is in its code: predict through the workspace instead.")
        if embryos is not None:
            rows = rows.assign(embryos_transferred=np.full(len(rows), float(embryos)))
        rows, first_attempt = self._guard.start_histories(rows)
        held = self._guard.hold_recipients_reserve(rows)
        examined = self._guard.examine(held)
        scored = self._score(held, examined, found, self.outcome.events)
        caveat = [(Notice(Code.CAVEAT, self.caveat, severity=Severity.CAUTION), scored.answered)] if self.caveat else []
        caveat += [(_NOT_ITS_OWN, scored.answered)] * self.on_network
        further = {}
        if explain:
            factors = largest_factors(self.at_level, self.outcome.events[0], self.inputs, scored.answered_cycles)
            further["factors"] = scored.spread(np.array(factors, dtype=object))
            if count := self.outcome.count:
                each_count = [
                    " ".join(f"{p:.4g}" for p in row) for row in scored.probabilities[scored.answered].round(4)
                ]
                further[f"{count.name}_distribution"] = scored.spread(np.array(each_count, dtype=object))
        return replace(
            scored,
            cycles=rows,
            cautions=[*caveat, *scored.cautions, first_attempt, *self._guard.cautions(rows, examined)],
            further=further,
            inputs=[each.column for each in self.inputs],
            outcomes_until=str(self.learnt_until),
            basis=self.basis,
        )

    @cached_property
    def reads(self) -> frozenset[str]:
        """The predictor's columns."""
        return self.predictor.columns

    @cached_property
    def _guard(self) -> InputGuard:
        return InputGuard(self.inputs, self.reads, averaged=self.averages_blanks)

    @cached_property
    def _grids(self) -> PairGrids:
        return PairGrids(self.pairs, self.inputs)

    def _findings(self, rows: Cycles, examined: Examined, found: Sequence[Finding]) -> tuple[list[Finding], Mask]:
        """And the rows that none of them refuses."""

        def refused_by(findings: Sequence[Finding]) -> Mask:
            masks = (mask for notice, mask in findings if notice.severity is not Severity.CAUTION)
            return reduce(or_, masks, np.zeros(len(rows), bool))

        scope = ((rule.notice, rule.mask(rows)) for rule in (*(self.scope or ()), *self.withheld))
        findings = [*found, *scope, *self._guard.refusals(rows, examined)]
        if outside := list(compress(self.inputs, examined.any_novel)):
            findings += beyond_ranges(self.at_level, outside, rows, ~refused_by(findings))
        findings = [each for each in (*findings, *self._grids.unusual(rows)) if np.count_nonzero(each[1])]
        return findings, ~refused_by(findings)

    def _score(
        self, rows: Cycles, examined: Examined, found: Sequence[Finding] = (), events: Sequence[Event] = ()
    ) -> Answers:
        """With standard errors for `events`, where the predictor has them."""
        (findings, judged), errors = self._findings(rows, examined, found), None
        probabilities = np.full((len(rows), len(self.outcome.levels)), np.nan)
        if scored := rows.take(judged):
            probabilities[judged], errors = self.at_level.with_errors(scored, events)
        spread = np.full((len(events), len(rows)), np.nan)
        spread[:, judged] = np.nan if errors is None else errors.T
        by_event = {event.name: each for event, each in zip(events, spread, strict=True)}
        if (declined := judged & np.isnan(probabilities[:, 0])).any():
            findings.append((_TOO_FEW, declined))
        return Answers(
            self.outcome,
            rows,
            probabilities,
            refusals=urgent_first([each for each in findings if each[0].severity is not Severity.CAUTION]),
            cautions=[each for each in findings if each[0].severity is Severity.CAUTION],
            errors=by_event if self.predictor.averages_blanks else {},
            scatter=by_event if self.blanks else {},
            scored=scored,
        )
