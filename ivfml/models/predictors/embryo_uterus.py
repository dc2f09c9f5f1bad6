"""The embryo-uterus model: a receptive uterus, and embryos that are viable each on its own."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from ivfml.arrays import Floats
from ivfml.data import grades
from ivfml.data.cycles import Cycles, Rows
from ivfml.data.schema import GRADES
from ivfml.frozen import Frozen
from ivfml.models.predictors.encoding import Variable, columns_read, linear_scores
from ivfml.models.predictors.features import GRADE_PARTS, grade_scores, numbers
from ivfml.models.predictors.predictor import ArrayPredictor
from ivfml.stats.chances import baby_distribution


class SubModel(Frozen):
    variables: tuple[Variable, ...]
    coefficients: list[float]

    def logits(self, rows: Rows) -> Floats:
        return linear_scores(self.variables, np.array(self.coefficients), rows)


class Population(Frozen):
    """The training cycles in a few numbers: enough to simulate more like them."""

    uterus_mean: float
    uterus_sd: float
    embryo_mean: float
    embryo_sd: float
    """Between cycles."""
    grade_sd: float
    """Between embryos."""
    transferred: dict[int, float]
    """The share of transfers with each number of embryos."""


class EmbryoUterus(ArrayPredictor):
    kind: Literal["embryo_uterus"] = "embryo_uterus"
    uterus: SubModel
    embryo: SubModel
    grade_effect: float | None
    """Log-odds of viability for each point of an embryo's grade; None where grades are not recorded."""
    typical_grade: float
    typical_parts: dict[str, float] = {}
    """The training mean of each of `GRADE_PARTS` that it uses."""
    part_effects: list[float] = []
    splitting: float
    population: Population

    @property
    def columns(self) -> frozenset[str]:
        read = columns_read(self.uterus.variables + self.embryo.variables) | {"embryos_transferred"}
        return read if self.grade_effect is None else read | set(GRADES)

    def chances(self, rows: Cycles) -> Floats:
        terms = grade_terms(rows, self.typical_grade, self.typical_parts)
        viability = self.embryo.logits(rows)[:, None] + terms @ [self.grade_effect or 0, *self.part_effects]
        return baby_distribution(self.uterus.logits(rows), viability, splitting=self.splitting)


def grade_terms(rows: Rows, typical_grade: float, typical_parts: Mapping[str, float]) -> Floats:
    """(rows, most embryos, terms): each embryo's score and parts, less the typical ones.

    They are 0 without a grade, and NaN for no embryo.
    """
    rows = Cycles.of(rows)
    centres = [(grades.score, typical_grade), *((GRADE_PARTS[name][1], mean) for name, mean in typical_parts.items())]
    terms = np.dstack([grade_scores(rows, value_of) - mean for value_of, mean in centres])
    terms[np.isnan(terms)] = 0
    present = np.arange(terms.shape[1]) < numbers(rows, "embryos_transferred")[:, None]
    return np.where(present[:, :, None], terms, np.nan)
