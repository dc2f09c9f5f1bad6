"""Settings of the `transfer`, `ectopic` and `pre_treatment` families."""

from typing import Self

from pydantic import Field, model_validator

from ivfml.exhibits import Record


class TransferOptions(Record):
    multiples_limit: float = Field(0.20, gt=0, lt=1)
    """The clinic's limit on the share of births that are twins or more."""
    fewest_transfers: int = Field(30, ge=1)
    """A cell of the printed table that rests on fewer transfers says so and shows no figure."""


class EctopicOptions(Record):
    include_frozen: bool = True
    """The paper studied fresh transfers only."""
    low_risk_below: float = Field(0.10, gt=0, lt=1)
    high_risk_from: float = Field(0.50, gt=0, lt=1)
    biochemical_from: float = Field(0.50, gt=0, lt=1)
    low_risk_limit: float = Field(0.02, gt=0, lt=1)
    """Promotion needs the ectopic rate of the low-risk group to be shown to lie under this."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low_risk_below >= self.high_risk_from:
            raise ValueError("low_risk_below must be less than high_risk_from")
        return self


class PreTreatmentOptions(Record):
    pass
