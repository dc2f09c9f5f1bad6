"""scikit-learn's trees, stored as a Treelite checkpoint. Predicting needs neither scikit-learn nor a pickle.

Treelite promises that later releases read its checkpoints. ONNX is not used, as its runtime sends telemetry by default.
"""

import base64
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import treelite

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles, Rows
from ivfml.models.predictors.encoding import Variable, columns_read, design
from ivfml.models.predictors.predictor import ArrayPredictor


class TreeEnsemble(ArrayPredictor):
    kind: Literal["tree_ensemble"] = "tree_ensemble"
    variables: tuple[Variable, ...]
    checkpoint: str
    """Compressed with zlib, in base 64."""

    @classmethod
    def of(cls, trees: treelite.Model, encoded: Sequence[Variable]) -> "TreeEnsemble":
        return cls(
            variables=tuple(encoded), checkpoint=base64.b64encode(zlib.compress(trees.serialize_bytes())).decode()
        )

    @property
    def columns(self) -> frozenset[str]:
        return columns_read(self.variables)

    @cached_property
    def trees(self) -> treelite.Model:
        return treelite.Model.deserialize_bytes(zlib.decompress(base64.b64decode(self.checkpoint)))

    def chances(self, rows: Cycles) -> Floats:
        shares: Floats = treelite.gtil.predict(self.trees, estimator_table(self.variables, rows), nthread=1)[:, 0]
        # Boosting gives a yes/no outcome one column.
        return np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares


def estimator_table(encoded: Sequence[Variable], rows: Rows) -> Floats:
    """A regression's terms without the intercept, rounded to single precision as scikit-learn's trees round them."""
    return np.ascontiguousarray(design(encoded, rows)[:, 1:].astype("float32"), dtype="float64")
