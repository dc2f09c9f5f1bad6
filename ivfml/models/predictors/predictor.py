"""What every fitted predictor is: frozen data with one method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from importlib import import_module
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, ConfigDict, SerializeAsAny

from ivfml import plugins
from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles, Rows
from ivfml.data.outcome import Event
from ivfml.errors import PluginError
from ivfml.frozen import Frozen

# The stored `kind` of each predictor, and the class that reads it. Plug-ins may add kinds.
KINDS = {
    "age_bands": "ivfml.models.predictors.age_bands:AgeBands",
    "adjusted": "ivfml.models.predictors.adjusted:Adjusted",
    "count_regression": "ivfml.models.predictors.counts:CountRegression",
    "embryo_uterus": "ivfml.models.predictors.embryo_uterus:EmbryoUterus",
    "formula": "ivfml.models.predictors.formula:Formula",
    "journey": "ivfml.journey.predictor:JourneyAnswer",
    "linear": "ivfml.models.predictors.linear:Linear",
    "next_retrieval": "ivfml.models.predictors.staged:NextRetrieval",
    "perceptron": "ivfml.models.predictors.perceptron:Perceptron",
    "published": "ivfml.models.predictors.published:Published",
    "random_intercept": "ivfml.models.predictors.random_intercept:RandomIntercept",
    "some_levels": "ivfml.models.predictors.some_levels:SomeLevels",
    "staged": "ivfml.models.predictors.staged:Staged",
    "transfer_rates": "ivfml.models.predictors.transfer_rates:TransferRates",
    "tree_ensemble": "ivfml.models.predictors.tree_ensemble:TreeEnsemble",
    "trees": "ivfml.models.predictors.trees:Trees",
    "when_known": "ivfml.models.predictors.counts:WhenKnown",
}


class Predictor(Frozen, ABC):
    kind: str

    @property
    @abstractmethod
    def columns(self) -> frozenset[str]:
        """The columns that it reads."""

    @abstractmethod
    def probabilities(self, rows: pd.DataFrame) -> Floats:
        """A (rows, levels) array; NaN in a row that it cannot score."""

    def chances(self, rows: Cycles) -> Floats:
        """As `probabilities`, from the arrays in which ivfml passes rows around."""
        return self.probabilities(rows.frame)

    def with_errors(self, rows: Cycles, events: Sequence[Event]) -> tuple[Floats, Floats | None]:
        """`chances`, and (rows, events) of their standard errors where the predictor knows how sure it is."""
        return self.chances(rows), None

    @property
    def averages_blanks(self) -> bool:
        """Whether its answer for a blank is the mean over the values that the blank might have."""
        return False

    @property
    def outcomes_until(self) -> date | None:
        """Of one that follows the clinic by levels of its own: the latest cycle that they rest on."""
        return None

    @property
    def fixed(self) -> bool:
        """Whether it must serve exactly as it is, without following the clinic's level."""
        return False


class ArrayPredictor(Predictor):
    """One that needs no DataFrame, and so answers a single patient sooner."""

    @abstractmethod
    def chances(self, rows: Cycles) -> Floats: ...

    def probabilities(self, rows: Rows) -> Floats:
        return self.chances(Cycles.of(rows))


def read_predictor(stored: dict[str, Any]) -> Predictor:
    """Raises `PluginError` where its kind comes from a plug-in that is missing or broken."""
    kind = stored["kind"]
    if kind in KINDS:
        module, name = KINDS[kind].split(":")
        reader: type[Predictor] = getattr(import_module(module), name)
        return reader.model_validate(stored)
    point = plugins.find(plugins.PREDICTORS, kind)
    if point is None:
        raise PluginError(
            f"This model's predictor is of the kind '{kind}', which no installed package can read. Install the plug-in "
            f"that trained it, beside ivfml. Its entry points must name '{kind}' under {plugins.PREDICTORS}."
        )
    with plugins.loading(point):
        found: Predictor = point.load().model_validate(stored)
        return found


class Unreadable(Predictor):
    """Holds the data of a predictor whose plug-in is missing or broken.

    Its model can still be listed, documented and copied. Any attempt to use it raises the `PluginError`.
    """

    model_config = ConfigDict(extra="allow")

    @property
    def columns(self) -> frozenset[str]:
        return read_predictor(self.model_dump()).columns

    def probabilities(self, rows: pd.DataFrame) -> Floats:
        return read_predictor(self.model_dump()).probabilities(rows)


def _read(stored: Any) -> Any:
    try:
        return read_predictor(stored) if isinstance(stored, dict) else stored
    except PluginError:
        return Unreadable.model_validate(stored)


AnyPredictor = Annotated[SerializeAsAny[Predictor], BeforeValidator(_read)]
