"""Fits the number of eggs or of embryos that a retrieval yields. See docs/methods/families.md."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles, Rows
from ivfml.data.export import Export
from ivfml.data.linkage import HISTORY, LAST_YIELD
from ivfml.errors import FitError, NotApplicableError
from ivfml.families.control import age_edges
from ivfml.families.family import Candidate, Observed, Training, Tuned
from ivfml.families.folds import held_out
from ivfml.families.regression import adjust
from ivfml.models.predictors.counts import RESERVE, CountRegression, Equation, known
from ivfml.models.predictors.encoding import Variable, design, variable, variables
from ivfml.models.predictors.features import available, everything, numbers
from ivfml.stats.chances import expit

YIELD_MONTHS = 2
"""From the start of a cycle until its embryos are frozen and entered."""
# With one equation, a blank marker would leave age with only the little effect that it has beside the marker.
_MARKERS_GIVEN = (("amh", "afc"), ("amh",), ("afc",), ("fsh",), ())
_LEAST_ROWS = 50
# On the log scale, for counts that vary several times as much as Poisson's: effects are expected within about 0.15.
_RIDGE, _STRONG_EFFECT_RIDGE = 100.0, 10.0
_STRONG = ("age", "oocytes", *RESERVE, *LAST_YIELD)


def observed_yield(export: Export, counts: pd.Series, most: int, exact: Iterable[str]) -> Observed:
    """Each retrieval's count as an outcome, capped at `most`. The columns in `exact` must not be given in bands."""
    if banded := [name for name in exact if name in export.bands]:
        raise NotApplicableError(f"The export gives {' and '.join(banded)} only in bands, and exact counts are needed.")
    return Observed(counts.clip(upper=most), export.cycles["cycle_date"])


@dataclass(frozen=True)
class YieldFit:
    """A count regression that can be fitted to any part of its rows, with the terms made only once."""

    rows: Cycles
    counts: Floats
    encoded: Sequence[Variable]
    levels: int
    last: tuple[str, ...] = ()
    """The columns of her last retrieval to use. With them, a second equation corrects the first one's score."""
    out_of: str = ""

    def fit(self, kept: Mask | None = None) -> CountRegression:
        kept = np.ones(len(self.rows), bool) if kept is None else kept
        equations = [each for markers in _MARKERS_GIVEN for each in self._equations(markers, kept)]
        if not equations:
            raise FitError(f"It needs {_LEAST_ROWS} retrievals with a known count.")
        return CountRegression(levels=self.levels, equations=tuple(equations), out_of=self.out_of)

    @cached_property
    def _terms(self) -> dict[str, Floats]:
        return {each.feature: design([each], self.rows)[:, 1:] for each in (*self.encoded, *self._of_last)}

    @cached_property
    def _returning(self) -> Mask:
        return known(self.rows, self.last[:1]) & bool(self.last)

    @cached_property
    def _of_last(self) -> list[Variable]:
        returning = self.rows.take(self._returning)
        return [found for name in self.last if (found := variable(returning, name, log=True))]

    def _equations(self, markers: tuple[str, ...], kept: Mask) -> Iterator[Equation]:
        """For patients with these markers of reserve: those with an earlier retrieval, then the others."""
        rows = kept & known(self.rows, markers)
        if not {*markers} <= {each.feature for each in self.encoded} or rows.sum() < _LEAST_ROWS:
            return
        used = {*markers, *(["fsh"] if markers else [])}
        encoded = [each for each in self.encoded if each.feature not in RESERVE or each.feature in used]
        again = rows & self._returning
        if not self._of_last or min(again.sum(), (rows & ~again).sum()) < _LEAST_ROWS:
            yield self._equation(markers, encoded, rows)
            return
        first = self._equation(markers, encoded, rows & ~again)
        score = self._design(encoded, again) @ first.coefficients
        yield self._equation((*markers, self.last[0]), self._of_last, again, score).model_copy(update={"base": first})
        yield first

    def _design(self, encoded: Sequence[Variable], rows: Mask) -> Floats:
        return np.column_stack([np.ones(rows.sum()), *(self._terms[each.feature][rows] for each in encoded)])

    def _equation(
        self, needs: tuple[str, ...], encoded: Sequence[Variable], rows: Mask, score: Floats | None = None
    ) -> Equation:
        from ivfml.stats.counts import beta_binomial_size, fit_log_mean, negative_binomial_size
        from ivfml.stats.logistic import fit_logistic

        terms, counts = self._design(encoded, rows), self.counts[rows]
        ridges = [_STRONG_EFFECT_RIDGE if each.feature in _STRONG else _RIDGE for each in encoded]
        ridge = np.r_[0.0, np.repeat(ridges, [each.width for each in encoded])]
        if score is not None:
            terms, ridge = np.column_stack([terms, score]), np.r_[ridge, 1.0]
        if self.out_of:
            out_of = numbers(self.rows, self.out_of)[rows]
            found = fit_logistic(terms, counts / out_of, weights=out_of, ridge=ridge).require_converged().params
            size = beta_binomial_size(counts, out_of, expit(terms @ found))
        else:
            found = fit_log_mean(terms, counts, ridge)
            size = negative_binomial_size(counts, np.exp(terms @ found))
        return Equation(needs=needs, variables=tuple(encoded), coefficients=found.tolist(), size=size)


def yield_terms(rows: Rows, features: Sequence[str]) -> list[Variable]:
    """Curves for age and, on the log scale, for the markers of reserve and the eggs. Lines for the rest."""
    bends = int(np.searchsorted([300, 1_500, 10_000], len(rows)))
    curved = [
        variable(rows, name, log=name != "age", bends=bends if name in ("age", "oocytes") else (bends + 1) // 2)
        for name in features
        if name in _STRONG
    ]
    return [*filter(None, curved), *variables(rows, [name for name in features if name not in _STRONG])]


def yield_fit(training: Training, features: Sequence[str], last: Sequence[str], out_of: str = "") -> YieldFit:
    encoded, recorded = yield_terms(training.cycles, features), tuple(available(last, training.inputs))
    counts = training.levels.astype(float)
    return YieldFit(training.cycles, counts, encoded, len(training.outcome.levels), recorded, out_of)


def all_features(training: Training) -> list[str]:
    """Every input. Her last retrieval's yield, where the export shows it, replaces the counts of earlier cycles."""
    replaced = HISTORY if not training.inputs.keys().isdisjoint(LAST_YIELD) else ()
    return [name for name in everything(training.inputs) if name not in ("oocyte_age", *LAST_YIELD, *replaced)]


def yield_candidates(last: Sequence[str]) -> tuple[Candidate, ...]:
    """The candidates for a count. `last` names the columns about her last retrieval, with the essential one first."""

    def plain(training: Training) -> Tuned:
        return _cross_validated(yield_fit(training, available(["age", *RESERVE], training.inputs), last), training)

    def flexible(training: Training) -> Tuned:
        regression = _cross_validated(yield_fit(training, all_features(training), last), training)
        # The shape has causes of its own: anovulatory patients have more eggs, and yet more cancelled cycles.
        shaping = yield_terms(training.cycles, [name for name in all_features(training) if name not in RESERVE])
        return adjust(training, regression.predictor, shaping, scores=regression.out_of_fold)

    return (
        Candidate("negative_binomial", "Negative binomial on age, ovarian reserve and her last retrieval", plain),
        Candidate("reshaped", "Negative binomial on everything known, reshaped to the clinic's counts", flexible),
    )


def subgroups(rows: pd.DataFrame) -> Mapping[str, pd.Series]:
    return {"AMH under 1.1 ng/mL": rows["amh"] < 1.1, "After an earlier retrieval": rows["previous_oocytes"].notna()}


def _age_bands(training: Training) -> Tuned:
    bands = variable(training.cycles, "age", edges=age_edges(training))
    return adjust(training, replace(yield_fit(training, (), ()), encoded=[bands] if bands else []).fit())


# The bands share one form of distribution: sixty free shares in each would be so noisy that any model could win.
YIELD_CONTROL = Candidate("control", "Age bands", _age_bands, eligible=False)


def _cross_validated(fit: YieldFit, training: Training) -> Tuned:
    out_of_fold = np.empty((len(training.rows), fit.levels))
    for held in held_out(training):
        out_of_fold[held] = fit.fit(~held).chances(training.cycles.take(held))
    return Tuned(fit.fit(), out_of_fold)
