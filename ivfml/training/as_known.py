"""A model on past cycles, each scored with only the level that was known on its date."""

from datetime import date
from typing import NamedTuple

import pandas as pd

from ivfml.level.following import Followers
from ivfml.models.model import Model

CATCHING_UP = "In the validation period, in months when the level had jumped and was not yet known to have"


class AsOf(NamedTuple):
    model: Model
    rows: pd.DataFrame
    """Without the months in which the level was catching up. They would fail every model, and say nothing of today."""


def as_validated(model: Model, followers: Followers, rows: pd.DataFrame) -> AsOf:
    """The fit to the training period, on later rows."""
    return as_known(model.trained_until, _before_refit(model), followers, rows)


def as_served(model: Model, followers: Followers, rows: pd.DataFrame) -> AsOf:
    """The fit that serves, on rows after its validation period.

    If that fit has learnt from the early stages of those very cycles, the validated one answers for it.
    """
    return as_known(model.validated_until, _before_refit(model) if model.recent_until else model, followers, rows)


def _before_refit(model: Model) -> Model:
    return model.model_copy(update={"predictor": model.validated or model.predictor})


def as_known(until: date, model: Model, followers: Followers, rows: pd.DataFrame) -> AsOf:
    """A model that has learnt from the cycles up to this date."""
    known, course = followers.of(model).as_known(until) if len(rows) else (model, None)
    return AsOf(known, rows[~course.catching_up(rows)] if course else rows)
