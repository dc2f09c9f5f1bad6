"""The base of every value that is stored as JSON."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """A value that cannot change and refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    def __copy__(self) -> Self:
        """Without what `cached_property` has worked out, since `model_copy` goes on to change the copy."""
        copy = super().__copy__()
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]
        return copy

    def __eq__(self, other: object) -> bool:
        """By fields alone. Pydantic's own would first compare what `cached_property` holds, and arrays refuse that."""
        if not isinstance(other, Frozen):
            return NotImplemented
        return type(self) is type(other) and all(
            getattr(self, name) == getattr(other, name) for name in (*type(self).model_fields, "model_extra")
        )
