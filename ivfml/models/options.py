"""The `methods` section of params.yaml. A stored model keeps the options that it was trained with."""

from functools import lru_cache
from typing import Annotated, Any, ClassVar, TypeVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo
from pydantic_core import to_json, to_jsonable_python

from ivfml.frozen import Frozen
from ivfml.settings_errors import parse_yaml


class WindowOptions(Frozen):
    months: int = Field(12, ge=1, description="The least length of the validation period.")
    rows: int = Field(
        1000, ge=30, description="The period grows until it holds this many rows, up to half of the data."
    )
    training_months: int = Field(120, ge=1, description="How far back before the validation period training reaches.")
    max_lost: float = Field(
        0.05, gt=0, le=1, description="The share of the period's mature outcomes that may be blank."
    )


class BorrowingOptions(Frozen):
    clinics: int = Field(
        6, ge=0, description="0 stops learning from other clinics. Otherwise, how many lend rows to a plug-in's family."
    )
    rows: int = Field(12_000, ge=500, description="The most rows that such a family borrows, the latest first.")


class OwnOptions(Frozen):
    """The options of one family, or of a plug-in's candidate. Every field needs a default and a description."""

    key: ClassVar[str]
    """The name of the family or candidate, under which they stand in `methods`."""
    comparators: ClassVar[frozenset[str]] = frozenset()
    """Fields that only name models to compare with. Changing them makes no new version."""


Own = TypeVar("Own", bound=OwnOptions)


class Options(Frozen):
    """The options of all families, and each family's own as plain data, which can be read without that family."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[dict[str, Any], BeforeValidator(lambda own: to_jsonable_python(own))]]

    folds: int = Field(5, ge=2, le=20, description="Folds of the cross-validation that tunes and chooses candidates.")
    leakage_auc: float = Field(
        0.9, gt=0.5, le=1, description="One input that predicts a birth with this AUC stops the run."
    )
    refit: bool = Field(
        True, description="A model of births or counts that passes also learns from its validation period."
    )
    validation: WindowOptions = WindowOptions()
    borrowing: BorrowingOptions = BorrowingOptions()

    @property
    def own(self) -> dict[str, dict[str, Any]]:
        return self.__pydantic_extra__

    def of(self, kind: type[Own]) -> Own:
        """A family's own options, with defaults for those that are not set."""
        return cast(Own, _read(kind, to_json(self.own.get(kind.key, {}))))


@lru_cache(maxsize=64)
def _read(kind: type[OwnOptions], text: bytes) -> OwnOptions:
    return kind.model_validate_json(text)


def from_file(model: type[BaseModel]) -> BeforeValidator:
    """Lets params.yaml give this value as the path of a YAML file in the workspace.

    The file's content takes the place of its path, so a run's record holds it, and editing the file retrains.
    """

    def read(given: object, info: ValidationInfo) -> object:
        return (
            parse_yaml(model, info.context["read"](given), given) if isinstance(given, str) and info.context else given
        )

    return BeforeValidator(read)
