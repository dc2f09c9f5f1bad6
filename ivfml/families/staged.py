"""The staged candidate of the families that ask about a whole retrieval. See docs/methods/staged.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.linkage import (
    FOLLOW_UP_MONTHS,
    HISTORY,
    LAST_YIELD,
    RETRIEVAL,
    retrieval_births,
    transfer_dates,
    usable_embryos,
)
from ivfml.data.schema import COLUMNS, Moment
from ivfml.errors import FitError, NotApplicableError
from ivfml.families.family import DATE, PATIENT, Candidate, Training, Tuned
from ivfml.families.folds import held_out, predictor_of
from ivfml.families.maturity import maturity
from ivfml.families.regression import adjust
from ivfml.families.scopes import CARRIER, FROZEN, FROZEN_EGGS, OWN_RETRIEVAL, TRANSFER_MONTHS
from ivfml.families.yields import YIELD_MONTHS, YieldFit, yield_terms
from ivfml.models.predictors.counts import RESERVE
from ivfml.models.predictors.encoding import Variable, design, variable, variables
from ivfml.models.predictors.features import available, columns_of, everything, numbers
from ivfml.models.predictors.predictor import Predictor
from ivfml.models.predictors.staged import (
    MOST_EMBRYOS,
    MOST_TRANSFERS,
    NextRetrieval,
    Staged,
    Step,
    of_the_eggs,
    spare_embryos,
    turn_terms,
)
from ivfml.models.scope import Exclusion
from ivfml.stats.logistic import fit_logistic

# Columns that `courses` adds to a retrieval.
_EMBRYOS, _TRIES, _BORN, _SETTLED = "_embryos", "_tries", "_born", "_settled"
_ATTEMPT = "previous_retrievals"
# Age and the turn have large, certain effects. Other effects on one transfer are expected within about 0.1.
_STRONG_EFFECT_RIDGE, _RIDGE = 2.0, 120.0
_STRONG = ("oocyte_age", "pgt", "donor_eggs")
_LEAST_BIRTHS, _LEAST_COUNTED = 20, 0.9


def courses(export: Export) -> dict[str, pd.Series]:
    """What is known so far of each retrieval, for `Observed.added`.

    Its transfers count up to the first birth or blank. They are cut by date, whatever the outcome, since a failure is
    known months before a birth.
    """
    cycles = export.cycles
    dates, source, babies = transfer_dates(cycles), cycles[RETRIEVAL].to_numpy(), cycles["live_births"].to_numpy()
    transferred = cycles["embryos_transferred"].to_numpy() > 0
    wait = pd.DateOffset(months=TRANSFER_MONTHS)
    entered = maturity(export, dates[transferred], np.isnan(babies[transferred]), wait, ["live_births"]).until
    deadline = (cycles["cycle_date"] + pd.DateOffset(months=FOLLOW_UP_MONTHS)).to_numpy()[source]
    rows = np.flatnonzero(transferred & (source >= 0) & (dates <= entered) & (dates <= deadline))
    rows = rows[np.lexsort([babies[rows], dates.to_numpy()[rows]])]
    ends = pd.Series(babies[rows] != 0)
    rows = rows[(ends.groupby(source[rows]).cumsum() == ends) & ~np.isnan(babies[rows])]
    counted = cycles["cycle_date"] <= pd.Timestamp(export.as_of) - pd.DateOffset(months=YIELD_MONTHS)
    counted &= export.believed(["embryos_frozen"], cycles["cycle_date"])
    return {
        _EMBRYOS: usable_embryos(cycles).where(counted),
        _TRIES: pd.Series(np.bincount(source[rows], minlength=len(cycles)), cycles.index),
        _BORN: pd.Series(np.bincount(source[rows], babies[rows], len(cycles)) > 0, cycles.index),
        _SETTLED: retrieval_births(cycles).notna(),
    }


@dataclass(frozen=True)
class _Turns:
    """One logistic regression over the turns of retrievals."""

    retrieval: Integers
    terms: Floats
    happened: Mask
    ridge: Floats

    def fit(self, kept: Mask) -> Floats:
        return self._whole if kept.all() else self._fit(kept[self.retrieval], self._whole)

    @cached_property
    def _whole(self) -> Floats:
        return self._fit(np.ones(len(self.retrieval), bool), None)

    def _fit(self, rows: Mask, start: Floats | None) -> Floats:
        found = fit_logistic(self.terms[rows], self.happened[rows], ridge=self.ridge, start=start)
        return found.require_converged().params


@dataclass(frozen=True)
class _Stages:
    """The stages' regressions, which can be fitted to any part of the retrievals."""

    rows: pd.DataFrame
    features: Sequence[str]
    """Of the patient and the retrieval, for the chance of a birth at each transfer."""
    embryos: YieldFit | None
    """None where the number of embryos is known when the question is asked."""
    of_fresh: Sequence[str] = ()

    def fit(self, kept: Mask) -> Staged:
        birth, transfer = self._births.fit(kept), self._transfers.fit(kept)
        shared = len(birth) - (1 + sum(each.width for each in self._fresh_variables)) * (self.embryos is None)
        fresh = Step(variables=self._fresh_variables, coefficients=birth[shared:].tolist(), by_turn=[])
        return Staged(
            embryos=self.embryos and self.embryos.fit(kept),
            typical_frozen=self.rows["embryos_frozen"].median(),
            transfer=_step(self._transfer_variables, transfer),
            birth=_step(self._birth_variables, birth[:shared]),
            fresh=None if self.embryos else fresh,
        )

    @cached_property
    def _birth_variables(self) -> tuple[Variable, ...]:
        age = variable(self.rows, "oocyte_age", bends=1 + int(np.searchsorted([500, 3_000], len(self.rows))))
        return *filter(None, [age]), *variables(self.rows, self.features)

    @cached_property
    def _transfer_variables(self) -> tuple[Variable, ...]:
        return variables(self.rows, ["oocyte_age", *({"pgt"} & {*self.features})])

    @cached_property
    def _fresh_variables(self) -> tuple[Variable, ...]:
        return variables(self.rows[self._fresh > 0], self.of_fresh)

    @cached_property
    def _fresh(self) -> Floats:
        return numbers(self.rows, "embryos_transferred") * (self.embryos is None)

    @cached_property
    def _births(self) -> _Turns:
        tries = numbers(self.rows, _TRIES)
        retrieval, turn = np.nonzero(np.arange(MOST_TRANSFERS) < tries[:, None])
        born = self.rows[_BORN].to_numpy()[retrieval] & (turn == tries[retrieval] - 1)
        terms, ridge = self._terms(self._birth_variables, retrieval, turn)
        if self.embryos is None:
            described = design(self._fresh_variables, self.rows) * (self._fresh > 0)[:, None]
            terms = np.hstack([terms, described[retrieval] * (turn == 0)[:, None]])
            ridge = np.r_[ridge, _STRONG_EFFECT_RIDGE, _ridges(self._fresh_variables)]
        return _Turns(retrieval, terms, born, ridge)

    @cached_property
    def _transfers(self) -> _Turns:
        """The regression for whether a next transfer takes place, on the retrievals whose follow-up is over."""
        tries, turns = numbers(self.rows, _TRIES)[:, None], np.arange(MOST_TRANSFERS, dtype=float)
        reached = turns < tries + ~self.rows[[_BORN]].to_numpy()
        spare = spare_embryos(turns, numbers(self.rows, _EMBRYOS)[:, None], self._fresh[:, None])
        done = (self._fresh[:, None] > 0) & (turns == 0)
        retrieval, turn = np.nonzero(self.rows[[_SETTLED]].to_numpy() & reached & (spare > 0) & ~done)
        terms, ridge = self._terms(self._transfer_variables, retrieval, turn)
        # Nearly every first transfer takes place, so these effects are larger than any on a birth.
        return _Turns(retrieval, terms, turn < tries[retrieval, 0], ridge / 10)

    def _terms(self, encoded: Sequence[Variable], retrieval: Integers, turn: Integers) -> tuple[Floats, Floats]:
        embryos, turns = numbers(self.rows, _EMBRYOS)[retrieval], turn.astype(float)
        by_turn = turn_terms(turns, embryos, spare_embryos(turns, embryos, self._fresh[retrieval]))
        ridge = np.r_[0.0, _ridges(encoded), np.full(len(by_turn), _STRONG_EFFECT_RIDGE)]
        return np.column_stack([design(encoded, self.rows)[retrieval], *by_turn]), ridge


def _ridges(encoded: Sequence[Variable]) -> Floats:
    ridges = [_STRONG_EFFECT_RIDGE if each.feature in _STRONG else _RIDGE for each in encoded]
    return np.repeat(ridges, [each.width for each in encoded]).astype(float) if encoded else np.empty(0)


def _step(encoded: tuple[Variable, ...], coefficients: Floats) -> Step:
    own, by_turn = np.split(coefficients, [1 + sum(each.width for each in encoded)])
    return Step(variables=encoded, coefficients=own.tolist(), by_turn=by_turn.tolist())


def _retrievals(training: Training, scope: Sequence[Exclusion]) -> pd.DataFrame:
    """The retrievals to learn from: those of the training period and, in a refit, the recent ones."""
    cycles = training.export.cycles
    if _TRIES not in cycles or "embryos_frozen" not in training.export.columns.keys() - training.export.bands.keys():
        raise NotApplicableError("It needs exact counts of embryos_frozen, and the frozen transfers.")
    if training.recent is not None:
        cycles = pd.concat([cycles, training.recent.assign(**{_SETTLED: False})])
    start = training.rows[DATE].max() - pd.DateOffset(months=training.options.validation.training_months)
    rows = cycles[(cycles["cycle_date"] >= start) & ~np.any([rule.mask(cycles) for rule in scope], axis=0)]
    if rows[_EMBRYOS][rows[_SETTLED]].notna().mean() < _LEAST_COUNTED:
        raise NotApplicableError("embryos_frozen is too often blank.")
    rows = rows[rows[_EMBRYOS].notna()].sort_values(["cycle_date", PATIENT], kind="stable")
    if rows[_BORN].sum() < _LEAST_BIRTHS:
        raise FitError(f"It needs {_LEAST_BIRTHS} births.")
    return rows


def _from_before_treatment(rows: pd.DataFrame, inputs: Sequence[str], last: Sequence[str] = ()) -> _Stages:
    others = [name for name in inputs if name not in ("age", "oocyte_age")]
    eggs = of_the_eggs(Cycles.of(rows))
    encoded = yield_terms(eggs, ["age", *(name for name in others if name != _ATTEMPT or not last)])
    embryos = YieldFit(eggs, numbers(rows, _EMBRYOS), encoded, MOST_EMBRYOS + 1, tuple(last))
    return _Stages(rows, [name for name in others if name not in RESERVE], embryos)


def _fitted(
    training: Training, stages: _Stages, finish: Callable[[Staged], Predictor] = lambda staged: staged
) -> Predictor | Tuned:
    whole = finish(stages.fit(np.ones(len(stages.rows), bool)))
    if training.is_refit:
        return whole
    out_of_fold = np.empty((len(training.rows), 2))
    for held in held_out(training):
        kept = ~stages.rows[PATIENT].isin(training.patients[held]).to_numpy()
        out_of_fold[held] = finish(stages.fit(kept)).chances(training.cycles.take(held))
    return Tuned(whole, out_of_fold)


def before_treatment(training: Training) -> Predictor | Tuned:
    rows = _retrievals(training, (FROZEN, CARRIER, FROZEN_EGGS))
    return _fitted(training, _from_before_treatment(rows, everything(training.inputs)))


def with_embryos_known(training: Training) -> Predictor | Tuned:
    inputs = [name for name in everything(training.inputs) if name not in ("age", "oocyte_age", "any_transfer")]
    of_fresh = [name for name in inputs if _moment(name, training) is Moment.TRANSFER]
    return _fitted(training, _Stages(_retrievals(training, OWN_RETRIEVAL), inputs, None, of_fresh))


def after_a_failure(training: Training) -> Predictor | Tuned:
    """The stages of every retrieval, applied to her next one, and corrected by what else the failed one showed."""
    # How these stand at her next retrieval depends on frozen transfers that the row does not show.
    unknown = {*HISTORY, "previous_pregnancies"} - {_ATTEMPT}
    features = everything(training.inputs)
    inputs = [name for name in features if _moment(name, training) is Moment.BEFORE_TREATMENT]
    last = available(LAST_YIELD[::-1], training.export.columns)
    rows = _retrievals(training, OWN_RETRIEVAL)
    stages = _from_before_treatment(rows, [name for name in inputs if name not in unknown], last)
    years = (training.rows[DATE] - training.rows["cycle_date"]).dt.days.median() / 365.25
    fitted = _fitted(training, stages, lambda staged: NextRetrieval(base=staged, years=years))
    shown = variables(training.cycles, [name for name in features if name not in inputs])
    return adjust(
        training, predictor_of(fitted), shown, scores=fitted.out_of_fold if isinstance(fitted, Tuned) else None
    )


def _moment(feature: str, training: Training) -> Moment:
    name = columns_of(feature)[0]
    return (training.inputs.get(name) or COLUMNS[name]).moment


def staged(fit: Callable[[Training], Predictor | Tuned]) -> Candidate:
    return Candidate("staged", "Staged: embryos, then one transfer after another", fit, uses_recent=True)
