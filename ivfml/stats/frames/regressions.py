"""Logistic, GEE and random-intercept models from a formula."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ivfml.arrays import Floats, Integers, Mask
from ivfml.errors import UsageError
from ivfml.stats.chances import expit, random_intercept_chance
from ivfml.stats.estimates import whole_numbers
from ivfml.stats.eu.integrated import MAX_TRANSFERS
from ivfml.stats.formulas.columns import filled, numbers, read
from ivfml.stats.frames.formula_fit import CONTRAST, Chances
from ivfml.stats.frames.inference import normal_quantile
from ivfml.stats.frames.normality import Normality, check_normality
from ivfml.stats.frames.predicted import INTERVAL, BinaryFit, on_log_odds, on_rows
from ivfml.stats.frames.samples import BinomialRows, binomial_rows
from ivfml.stats.logistic import fit_logistic
from ivfml.stats.marginal import GeeFit, fit_gee
from ivfml.stats.random_intercept import RandomInterceptFit, fit_random_intercept, intraclass_correlation

FEW_PATIENTS = 40


@dataclass(frozen=True, eq=False, repr=False)
class Regression(BinaryFit):
    sample: BinomialRows

    def compare(self, data: pd.DataFrame, reference: pd.DataFrame, alpha: float = 0.05) -> pd.DataFrame:
        """The odds ratio of each row against a reference row: `exp((x - x_ref)'b)`. This reads off a spline.

        Args:
            data: Rows with every column of the formula.
            reference: One such row.
            alpha: The interval's level is 1 - `alpha`.

        Example:
            >>> model = stats.logit("live_birth ~ ns(dose, df=3)", cycles)
            >>> found = model.compare(pd.DataFrame({"dose": [2, 4]}), pd.DataFrame({"dose": [2]}))
            >>> round(float(found.odds_ratio[0]), 2)
            1.0
        """
        (rows, design, _), (_, base, _) = self._design(data), self._design(reference)
        if len(base) != 1:
            raise UsageError("The reference must be one row, with no blank.")
        weights = np.pad(design - base, ((0, 0), (0, len(self.names) - design.shape[1])))
        return on_rows(self._contrasts(weights, alpha).to_numpy(), rows, data, CONTRAST)

    def _design(self, data: pd.DataFrame, *extra: str) -> tuple[Mask, Floats, Floats]:
        """The rows with no blank, their design matrix and their offset."""
        encoding = self.sample.encoding
        rows = filled(data, [*encoding.terms.columns, *extra])
        columns, count = read(data, encoding.terms.columns, rows), int(rows.sum())
        return rows, encoding.matrix(columns, count), encoding.offset(columns, count)

    def _log_odds(self, data: pd.DataFrame) -> tuple[Mask, Chances]:
        rows, design, offset = self._design(data)
        return rows, lambda params: design @ params + offset

    def _chances(self, data: pd.DataFrame) -> tuple[Mask, Chances]:
        rows, log_odds = self._log_odds(data)
        return rows, lambda params: expit(log_odds(params))


@dataclass(frozen=True, eq=False, repr=False)
class Gee(Regression):
    fit: GeeFit

    @property
    def alpha(self) -> float:
        """The working correlation between two cycles of a patient."""
        return self.fit.alpha

    @property
    def facts(self) -> dict[str, float]:
        return super().facts | {"working correlation": self.alpha}

    def _departures(self) -> list[str]:
        fallback = (
            "An exchangeable correlation has no sound solution here, as is common when patients stop at a birth. The "
            "working correlation is independence instead; the robust errors still allow for repeated cycles."
        )
        return super()._departures() + [fallback] * (not self.fit.exchangeable)


@dataclass(frozen=True, eq=False, repr=False)
class MixedLogit(Regression):
    fit: RandomInterceptFit
    patients: pd.Index

    def predict(
        self, data: pd.DataFrame | None = None, *, failures: str | None = None, successes: str | None = None
    ) -> pd.Series:
        """Each row's chance, averaged over the patient effect, on the index of `data`. A row with a blank gets NaN.

        Args:
            data: New rows. By default, the table that was fitted.
            failures, successes: Columns that count a returning patient's earlier attempts. Without them she is new.

        Example:
            >>> model = stats.mixed_logit("live_birth ~ 1", cycles, patient="patient")
            >>> model.predict(pd.DataFrame({"failed": [0, 1, 2]}), failures="failed").is_monotonic_decreasing
            True
        """
        data = self.sample.data if data is None else data
        rows, chances = self._chances(data, failures, successes)
        return on_rows(chances(self.fit.params), rows, data, ["p"])["p"]

    def predict_interval(
        self,
        data: pd.DataFrame | None = None,
        alpha: float = 0.05,
        *,
        failures: str | None = None,
        successes: str | None = None,
    ) -> pd.DataFrame:
        """As for any model, with the `failures` and `successes` of `predict`."""
        data = self.sample.data if data is None else data
        rows, chances = self._chances(data, failures, successes)
        return on_rows(self._interval(on_log_odds(chances), alpha), rows, data, INTERVAL)

    @property
    def icc(self) -> float:
        """The intraclass correlation on the latent scale: `sd² / (sd² + π²/3)`."""
        return self.fit.icc

    def icc_interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """An interval of level 1 - `alpha`, from the Wald interval of the SD, so it stays between 0 and 1."""
        half = normal_quantile(alpha) * float(self.fit.bse[-1])
        return intraclass_correlation(max(self.fit.sd - half, 0.0)), intraclass_correlation(self.fit.sd + half)

    @property
    def random_effects(self) -> pd.Series:
        """Empirical Bayes effects: the posterior mean for each patient."""
        return pd.Series(self.fit.effects, self.patients, name="effect")

    def normality(self) -> Normality:
        """The Cramér-von Mises test of `random_effects`, with their skewness, kurtosis and quantiles."""
        return check_normality(self.fit.effects)

    @property
    def facts(self) -> dict[str, float]:
        return super().facts | {"patients": len(self.patients), "ICC": self.icc}

    def _chances(
        self, data: pd.DataFrame, failures: str | None = None, successes: str | None = None
    ) -> tuple[Mask, Chances]:
        history = {key: name for key, name in (("failures", failures), ("successes", successes)) if name}
        rows, design, offset = self._design(data, *history.values())
        columns = read(data, history.values(), rows)
        counts = {key: whole_numbers(numbers(columns, name), name, 0, 100) for key, name in history.items()}
        return rows, lambda params: random_intercept_chance(design @ params[:-1] + offset, abs(params[-1]), **counts)


def logit(
    formula: str,
    data: pd.DataFrame,
    *,
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
) -> Regression:
    """Logistic regression of independent rows, by maximum likelihood.

        logit P(y = 1) = offset + x'b

    Args:
        formula: `outcome ~ terms`. The outcome is 0 or 1, true or false, or yes or no.
        data: The table. Rows with a blank in a column that the model reads are left out, with a note.
        weights: A column of frequency weights, as in R's `glm`.
        trials: A column of totals, if the outcome is a count. `cbind(successes, failures) ~ ...` does the same.
        offset: A column of log-odds with a fixed coefficient of 1. It is added to any `offset()` in the formula.

    Example:
        >>> eggs = pd.DataFrame({"icsi": [0, 1], "fertilized": [50, 75], "oocytes": [100, 100]})
        >>> stats.logit("fertilized ~ icsi", eggs, trials="oocytes").odds_ratios().round(2)
              odds_ratio   low  high    p
        icsi         3.0  1.65  5.46  0.0
    """
    return logistic_regression(binomial_rows(formula, data, weights=weights, trials=trials, offset=offset))


def logistic_regression(sample: BinomialRows) -> Regression:
    fit = fit_logistic(sample.designs[0], sample.outcome, offset=sample.offset, weights=sample.weights)
    notes = [*sample.notes]
    if (sample.weights % 1).any():
        notes.append("Weights count as frequencies. For sampling or propensity weights, gee gives valid errors.")
    if sample.trials.max() > 1 and (spare := fit.n - fit.df) > 0:
        chance = expit(sample.designs[0] @ fit.params + sample.offset).clip(1e-12, 1 - 1e-12)
        squares = sample.trials * (sample.outcome - chance) ** 2 / (chance * (1 - chance))
        pearson = fit.n * np.average(squares, weights=sample.weights / sample.trials)
        if chdtrc(spare, pearson) < 0.001:
            notes.append(
                f"The counts vary {pearson / spare:.1f} times as much as binomial ones, so the standard errors are too "
                "small. Use gee or mixed_logit."
            )
    fit, sample = replace(fit, llf=fit.llf + sample.constant), replace(sample, notes=notes)
    return Regression("Logistic regression", fit, sample.encoding.names, sample.encoding.labels, sample)


def gee(
    formula: str,
    data: pd.DataFrame,
    patient: str,
    *,
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
) -> Gee:
    """Population-averaged logistic regression, with an exchangeable working correlation and robust errors.

        logit p = offset + x'b          corr(y_is, y_it) = alpha for two cycles of patient i

    `ivfml.stats.marginal.fit_gee` gives the estimating equations and their assumptions.

    Args:
        formula, data, weights, trials, offset: As in `logit`.
        patient: The column of patient ids.

    Example:
        >>> model = stats.gee("live_birth ~ age_band + dose", cycles, patient="patient")
        >>> model.wald_test("age_band").p_value < 0.001
        True
    """
    sample = binomial_rows(formula, data, patient=patient, weights=weights, trials=trials, offset=offset)
    codes, labels = sample.patients(patient)
    fit = fit_gee(sample.designs[0], sample.outcome, codes, offset=sample.offset, weights=sample.weights)
    few = [f"Robust errors are too small with under {FEW_PATIENTS} patients."] * (len(labels) < FEW_PATIENTS)
    title = f"GEE, {'exchangeable' if fit.exchangeable else 'independence'}, robust errors"
    return Gee(title, fit, sample.encoding.names, sample.encoding.labels, replace(sample, notes=[*sample.notes, *few]))


def mixed_logit(
    formula: str,
    data: pd.DataFrame,
    patient: str,
    *,
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
) -> MixedLogit:
    """Logistic regression with a normal random intercept for each patient, by maximum likelihood.

        logit P(y = 1 | z) = offset + x'b + sd_patient z          z ~ N(0, 1)

    Args:
        formula, data, trials, offset: As in `logit`.
        patient: The column of patient ids. A patient may have up to 300 rows or trials.
        weights: A column of whole numbers: how many times the row occurred in that patient.

    Example:
        >>> mixed = stats.mixed_logit("live_birth ~ age_band", cycles, patient="patient")
        >>> mixed.lr_test(stats.logit("live_birth ~ age_band", cycles)).p_value < 0.001
        True
    """
    sample = binomial_rows(formula, data, patient=patient, weights=weights, trials=trials, offset=offset)
    codes, patients = sample.patients(patient)
    source, outcome = _single_trials(sample)
    fit = fit_random_intercept(sample.designs[0][source], outcome, codes[source], offset=sample.offset[source])
    fit = replace(fit, llf=fit.llf + sample.constant, n=len(codes))
    names, terms = ([*labels, "sd_patient"] for labels in (sample.encoding.names, sample.encoding.labels))
    return MixedLogit("Random-intercept logistic", fit, names, terms, sample, patients)


def _single_trials(sample: BinomialRows) -> tuple[Integers | slice, Floats]:
    """Counts as one row for each trial: the row that it came from, and its outcome."""
    if (sample.weights == 1).all():
        return slice(None), sample.outcome
    totals = whole_numbers(sample.weights, "With a random effect, a row's weight or total", 1, MAX_TRANSFERS)
    successes = np.rint(sample.outcome * totals).astype(np.int64)
    repeats, rows = np.concatenate([successes, totals - successes]), len(totals)
    return np.tile(np.arange(rows), 2).repeat(repeats), np.repeat([1.0, 0.0], rows).repeat(repeats)
