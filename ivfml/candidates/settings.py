"""The `candidates` and `compete` sections of params.yaml. Every command reads them, so this imports nothing slow."""

import re
from contextlib import suppress
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from ivfml.frozen import Frozen
from ivfml.models.options import from_file
from ivfml.models.predictors.published_file import PublishedModel

# Each key that says what kind of candidate it is, and the further keys that the kind takes.
_KINDS = {"formula": (), "estimator": ("parameters", "inputs"), "published": ("recalibrate",)}


def _name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise ValueError("write the name in lower-case letters, digits and underscores, at most 40")
    return name


def _as_in_python(value: object) -> object:
    """Convert `None` and numbers such as `1e-3`, which YAML reads as text."""
    if value == "None":
        return None
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    return value


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


CandidateName = Annotated[str, AfterValidator(_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]


class OwnCandidate(Frozen):
    formula: str | None = Field(None, description="The terms of a logistic or multinomial regression.")
    estimator: str | None = Field(None, description="The name of a scikit-learn classifier.")
    parameters: dict[str, Annotated[JsonValue, BeforeValidator(_as_in_python)]] = Field(
        {}, description="The estimator's parameters."
    )
    inputs: Names | None = Field(None, description="What the estimator reads, if not everything that the family may.")
    published: Annotated[PublishedModel | None, from_file(PublishedModel)] = Field(
        None, description="The file of a published model."
    )
    recalibrate: bool = Field(False, description="Give the published model the clinic's own intercept and slope.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError("give exactly one of `formula`, `estimator` and `published`")
        for kind, keys in _KINDS.items():
            for key in keys:
                if kind not in kinds and getattr(self, key):
                    raise ValueError(f"`{key}` goes with `{kind}`, not with `{kinds[0]}`")
        return self

    @property
    def description(self) -> str:
        if self.published:
            return f"{self.published.label}, {'recalibrated' if self.recalibrate else 'as published'}"
        if self.estimator:
            given = ", ".join(f"{key}={value!r}" for key, value in self.parameters.items())
            return f"{self.estimator}({given})" + (f" on {', '.join(self.inputs)}" if self.inputs else "")
        return f"regression on {self.formula}"


class Lineup(Frozen):
    """What the settings add to one family at one clinic."""

    own: dict[str, OwnCandidate] = {}
    compete: tuple[str, ...] | None = None
    """The candidates that may be chosen. None leaves that to each candidate."""

    @property
    def parameters(self) -> dict[str, object]:
        """These settings as a run's parameters in MLflow."""
        described = {"candidates": {name: each.description for name, each in self.own.items()}}
        return described | {"compete": ", ".join(self.compete or ["all"])}


REPLACED_BY_THE_JOURNEY = ("staged", "pooled", "pooled_recalibrated", "pooled_local")
"""Candidates that built-in families once had. `ivfml upgrade` takes them out of `compete`."""
