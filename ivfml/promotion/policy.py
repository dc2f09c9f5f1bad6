"""The gate's rules for one family. They are fixed in params.yaml before a run."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from ivfml.errors import PluginError
from ivfml.families import catalogue
from ivfml.frozen import Frozen
from ivfml.settings_errors import explain


def _around_one(margin: tuple[float, float]) -> tuple[float, float]:
    if not 0 < margin[0] < 1 < margin[1] < float("inf"):
        raise ValueError("give a lower limit between 0 and 1, then an upper limit above 1")
    return margin


Margin = Annotated[tuple[float, float], AfterValidator(_around_one)]
Alpha = Annotated[float, Field(ge=1e-6, lt=0.5)]


class MonitoringPolicy(Frozen):
    alpha: Alpha = Field(0.01, description="The chance that one run falsely warns of early outcomes or inputs.")
    shift: float = Field(0.3, gt=0, description="The effect size at which a change in an input raises an alert.")


class Policy(Frozen):
    approval_required: bool = Field(False, description="A model that passes waits as challenger for a reviewer.")
    small_change: float | None = Field(
        None,
        gt=0,
        le=0.1,
        description="An update needs no approval if it moves chances by at most this: 0.02 is 2 points.",
    )
    alpha: Alpha = Field(0.05, description="The one-sided error rate of each criterion.")
    control_alpha: Alpha = Field(
        0.1, description="The same for beating the control: a sound model that only equals it does little harm."
    )
    ratio_margin: Margin = Field((0.75, 1.33), description="Observed/expected must be shown to lie inside.")
    mean_margin: Margin = Field((0.85, 1.18), description="The same for the mean of a count, such as that of eggs.")
    coverage_margin: float = Field(
        0.07, gt=0, lt=1, description="A count's 80% ranges must be shown to hold their predicted share, within this."
    )
    slope_margin: Margin = Field((0.8, 1.25), description="The calibration slope's interval must reach this range.")
    min_slope: float = Field(0.5, ge=0, lt=1, description="The calibration slope must be shown to lie above.")
    min_auc: float = Field(0.53, ge=0.5, lt=1, description="The AUC must be shown to lie above.")
    min_events: int = Field(
        15, ge=2, description="The fewest events, non-events and patients on which a model can pass."
    )
    material_ratio: Margin = Field(
        (0.8, 1.25), description="A residual vetoes only if its observed/expected lies outside this range."
    )
    trivial_ratio: Margin = Field(
        (0.9, 1.11), description="A residual vetoes only if its whole interval lies outside this range."
    )
    material_difference: float = Field(
        0.0025, ge=0, lt=1, description="A residual vetoes only if the two rates differ by at least this."
    )
    residual_alpha: Alpha = Field(0.01, description="The error rate shared among all events' and subgroups' residuals.")
    replacement_alpha: Alpha = Field(0.05, description="The error rate for replacing a champion by a worse model.")
    replacement_margin: float = Field(
        0.005, ge=0, le=0.1, description="A model counts as worse with this much more log loss."
    )
    suspension_alpha: Alpha = Field(0.001, description="The error rate of each criterion for suspending a champion.")
    monitoring: MonitoringPolicy = MonitoringPolicy()

    @model_validator(mode="after")
    def _suspension_is_stricter(self) -> Self:
        if self.suspension_alpha > self.alpha:
            raise ValueError("suspension_alpha must not exceed alpha, or a model could pass and be suspended at once")
        return self


def family_defaults(family: str) -> Mapping[str, object]:
    """Raises `PluginError` where the family's plug-in is missing or broken, or its settings of the gate are wrong."""
    own = catalogue.entry(family).gate
    try:
        Policy.model_validate(own)
    except ValidationError as error:
        raise PluginError(explain(error, Policy, f"The plug-in that adds '{family}': ENTRY.gate")) from None
    return own


def policy_for(family: str, default: Mapping[str, object] = {}, overrides: Mapping[str, object] = {}) -> Policy:
    """A family's policy: the settings for all families, then what this one needs, then its own settings."""
    try:
        own = family_defaults(family)
    except PluginError:
        # The retraining of this family reports it. Planning must go on for the others.
        own = {}
    return Policy.model_validate({**default, **own, **overrides})
