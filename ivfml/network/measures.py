"""What a validation at another clinic measured. The gate reads it without loading the journey."""

from typing import Annotated

from pydantic import Field, FiniteFloat

from ivfml.frozen import Frozen

LEAST_VALIDATORS = 3
"""So many other clinics must have validated a model before their evidence counts."""


class Measure(Frozen):
    """On a scale where it is close to normal."""

    value: FiniteFloat
    se: Annotated[FiniteFloat, Field(gt=0)]


class Validation(Frozen):
    """The other clinics' journey on this clinic's patients, for one family."""

    question: str
    """An export may answer a narrower one than the family asks."""
    measures: dict[str, Measure]
    """By the name of the gate's criterion."""
    groups: dict[str, bool]
    """Whether the figures were right for each named group of which the clinic has enough patients."""
