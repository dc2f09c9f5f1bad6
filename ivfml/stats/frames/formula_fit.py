"""What every model fitted from a formula offers: named estimates, tests and a summary, as in statsmodels."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.errors import UsageError
from ivfml.exhibits import Cell, Table
from ivfml.stats.chances import expit
from ivfml.stats.estimates import Fit
from ivfml.stats.frames.inference import (
    ChiSquaredTest,
    contrasts,
    likelihood_ratio,
    normal_quantile,
    require_nested,
    root_of,
    wald,
)
from ivfml.stats.frames.samples import FittedRows

SDS = ("sd_patient", "sd_U", "sd_E")
SPLITTING = "logit_splitting"
CONTRAST = ["estimate", "se", "odds_ratio", "low", "high", "p"]


Chances = Callable[[Floats], Floats]
"""From a model's parameters to its predictions for some rows."""


class FitWarning(UserWarning):
    """The model that was fitted differs from the one that was asked for. The result's `notes` say how."""


@dataclass(frozen=True, eq=False, repr=False)
class FormulaFit(ABC):
    title: str
    fit: Fit
    names: list[str]
    """One for each of `fit.params`, aliased ones included."""
    terms: list[str]
    """The term behind each name."""
    sample: FittedRows

    def __post_init__(self) -> None:
        self.fit.require_converged()
        for note in self._departures():
            warnings.warn(note, FitWarning, stacklevel=4)

    @abstractmethod
    def predict(self, data: pd.DataFrame | None = None) -> pd.Series | pd.DataFrame: ...

    @cached_property
    def params(self) -> pd.Series:
        return pd.Series(self.fit.params.ravel(), self.names)[self._kept]

    @cached_property
    def bse(self) -> pd.Series:
        return pd.Series(self.fit.bse.ravel(), self.names)[self._kept]

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self.fit.cov, self.names, self.names).loc[self._kept, self._kept]

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided Wald tests. An SD has none, since zero is on the edge of its range."""
        tails = (self.params / self.bse).map(lambda z: math.erfc(abs(z) / math.sqrt(2)))
        return tails.mask(tails.index.isin([*SDS, SPLITTING]))

    @property
    def llf(self) -> float:
        return self.fit.llf

    @property
    def aic(self) -> float:
        return self.fit.aic

    @property
    def bic(self) -> float:
        return self.fit.bic

    @property
    def nobs(self) -> int:
        return self.fit.n

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @property
    def notes(self) -> list[str]:
        """Rows and terms that were left out, and anything else that a reader of the estimates should know."""
        zeros = [name for name in SDS if self.params.get(name) == 0]
        at_zero = [f"{name} is estimated at zero: the data show no such difference between patients." for name in zeros]
        return [*self.sample.notes, *self._departures(), *at_zero, *self._doubts]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals of level 1 - `alpha`, cut off at zero for an SD."""
        half = normal_quantile(alpha) * self.bse
        low = self.params - half
        return pd.DataFrame({"low": low.mask(low.index.isin(SDS) & (low < 0), 0.0), "high": self.params + half})

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Odds ratios with Wald intervals of level 1 - `alpha`, for every coefficient but the intercepts."""
        table = pd.concat([self.params.rename("odds_ratio"), self.conf_int(alpha)], axis=1)
        table = np.exp(table.clip(upper=700)).assign(p=self.pvalues)
        return table[table["p"].notna() & ~table.index.str.fullmatch(r"(.*:)?Intercept")]

    def wald_test(self, *terms: str) -> ChiSquaredTest:
        """Test that every coefficient of these terms is zero: `b' V^-1 b` is chi-squared. For GEE, `V` is robust.

        Args:
            terms: Terms as the formula has them, such as "diagnosis" or "ns(age, df=3)", or names from `params`.

        Example:
            >>> stats.logit("live_birth ~ dose + diagnosis", cycles).wald_test("diagnosis").df
            2
        """
        if not terms:
            raise UsageError("Name the terms to test.")
        chosen = np.zeros(len(self.names), dtype=bool)
        for term in terms:
            named = self._named(term, self.terms) | self._named(term, self.names)
            if not named.any() or term in (*SDS, SPLITTING):
                raise self._unknown(term, self.terms)
            chosen |= named
        return wald(self.fit.params.ravel()[chosen], self.fit.cov[np.ix_(chosen, chosen)])

    def lr_test(self, other: "FormulaFit") -> ChiSquaredTest:
        """Test the smaller of two nested models against the larger: twice the gain in log-likelihood is chi-squared.

        If the larger adds a random effect, the p-value allows for an SD of zero being on the edge of its range.

        Args:
            other: A model of the same outcome on the same rows, with fewer terms or with more.

        Example:
            >>> line, curve = (stats.logit(f"live_birth ~ {x}", cycles) for x in ("dose", "ns(dose, df=3)"))
            >>> curve.lr_test(line).df
            2
        """
        smaller, larger = sorted((self, other), key=lambda model: model.fit.df)
        if math.isnan(self.llf + other.llf):
            raise UsageError("GEE has no likelihood. Use wald_test.")
        extras = [{*SDS, SPLITTING}.intersection(model.names) for model in (smaller, larger)]
        alike = (
            len(smaller.sample.designs) == len(larger.sample.designs) and self.fit.params.ndim == other.fit.params.ndim
        )
        if not (alike and extras[0] <= extras[1] and smaller.fit.df < larger.fit.df):
            raise UsageError("One model must be the other with fewer terms or without a random effect.")
        require_nested(smaller.sample, larger.sample)
        gain = larger.fit.supremum - smaller.fit.supremum
        return likelihood_ratio(gain, larger.fit.df - smaller.fit.df, boundary=extras[0] != extras[1])

    def contrast(self, weights: Mapping[str, float], alpha: float = 0.05) -> pd.Series:
        """A weighted sum of coefficients, `c'b` with variance `c'Vc`, and its odds ratio with a Wald interval.

        Args:
            weights: A weight for each name in `params` that takes part.
            alpha: The interval's level is 1 - `alpha`.

        Example:
            >>> model = stats.logit("live_birth ~ diagnosis", cycles)
            >>> found = model.contrast({"diagnosis[T.male]": 1, "diagnosis[T.idiopathic]": -1})
            >>> list(found.index)
            ['estimate', 'se', 'odds_ratio', 'low', 'high', 'p']
        """
        vector = np.zeros(len(self.names))
        for name, weight in weights.items():
            if not (chosen := self._named(name, self.names)).any():
                raise self._unknown(name, self.names)
            vector[chosen] += weight
        return self._contrasts(vector[None], alpha).iloc[0].rename("contrast")

    def summary(self) -> str:
        ratios = self.odds_ratios().drop(columns="p").set_axis(["odds ratio", "2.5%", "97.5%"], axis=1)
        table = pd.DataFrame({"estimate": self.params, "std err": self.bse, "p": self.pvalues}).join(ratios)
        facts = ", ".join(
            f"{label} {value:,.{0 if isinstance(value, int) else 3}f}" for label, value in self.facts.items()
        )
        return "\n".join([self.title, facts, "", table.to_string(float_format="{:.4f}".format, na_rep=""), *self.notes])

    @property
    def facts(self) -> dict[str, float]:
        criteria = {"log-likelihood": self.llf, "AIC": self.aic, "BIC": self.bic}
        return {"rows": self.nobs, **({} if math.isnan(self.llf) else criteria)}

    def exhibit(self, name: str, title: str = "") -> Table:
        rows: list[list[Cell]] = [list(row) for row in self.odds_ratios().itertuples()]
        columns = ["Term", "Odds ratio", "Low", "High", "p"]
        return Table(name=name, title=title or self.title, note=" ".join(self.notes), columns=columns, rows=rows)

    def __repr__(self) -> str:
        return self.summary()

    @property
    def _kept(self) -> Mask:
        return ~self.fit.aliased.ravel()

    @cached_property
    def _doubts(self) -> list[str]:
        """Notes that need the predictions, and so are made only when they are read."""
        return []

    def _named(self, written: str, labels: list[str]) -> Mask:
        """The estimated parameters with this label. Spaces, and ^ for **, make no difference."""
        wanted, *known = (label.replace(" ", "").replace("^", "**").replace('"', "'") for label in (written, *labels))
        exact = np.array(labels) == written
        return np.asarray((exact if exact.any() else np.array(known) == wanted) & self._kept)

    def _unknown(self, written: str, labels: list[str]) -> UsageError:
        known = dict.fromkeys(np.array(labels)[self._kept & ~np.isin(labels, [*SDS, SPLITTING])])
        return UsageError(f"The model has no coefficient for {written!r}. It has: {', '.join(known)}.")

    def _contrasts(self, weights: Floats, alpha: float) -> pd.DataFrame:
        found = contrasts(weights[:, self._kept], self.params.to_numpy(), self._root_cov[self._kept], alpha)
        ratios = np.exp(found[["estimate", "low", "high"]].clip(upper=700)).rename(columns={"estimate": "odds_ratio"})
        return found.assign(**ratios)[CONTRAST]

    @cached_property
    def _root_cov(self) -> Floats:
        root = np.zeros((len(self.names), self.fit.df))
        root[self._kept] = root_of(self.cov.to_numpy())
        return root

    def _interval(self, log_odds: Chances, alpha: float) -> Floats:
        """Chances with their lower and upper limits on a last axis, by the delta method on the log-odds scale."""
        params, step = self.fit.params, 1e-3
        shifts = (step * direction.reshape(params.shape) for direction in self._root_cov.T)
        variance = sum(((log_odds(params + shift) - log_odds(params - shift)) / (2 * step)) ** 2 for shift in shifts)
        reach = normal_quantile(alpha) * np.sqrt(variance)
        return expit(log_odds(params)[..., None] + reach[..., None] * [0, -1, 1])

    def _departures(self) -> list[str]:
        aliased, unbounded = (
            ", ".join(name for name, flag in zip(self.names, flags.ravel(), strict=True) if flag)
            for flags in (self.fit.aliased, self.fit.unbounded)
        )
        notes = [f"Left out as constant, or collinear with earlier terms: {aliased}."] if aliased else []
        if unbounded:
            notes.append(
                f"The data alone give no finite estimate of {unbounded} (separation, or too little information), so "
                "a weak normal prior holds them. Do not rely on their size or their Wald tests; lr_test stays valid."
            )
        return notes
