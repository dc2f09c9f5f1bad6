"""What makes one model differ from another, and how often a validation period has been used."""

import hashlib
from collections.abc import Mapping
from itertools import takewhile

from pydantic_core import to_json

from ivfml.families import catalogue
from ivfml.models.formats import as_format_2
from ivfml.models.model import Model
from ivfml.training.report import Period


def fingerprint(model: Model) -> str:
    """Of what the model answers. Code, comparators and the settings that only led to it play no part."""
    own = catalogue.entry(model.family).options
    answering = model.options.of(own).model_dump(exclude=set(own.comparators)) if own else {}
    stored = to_json([as_format_2(model.model_dump(exclude={"options"})), answering, model.options.refit])
    return hashlib.sha256(stored).hexdigest()[:32]


def window_uses(own: str, period: Period, earlier: Mapping[str, Period]) -> int:
    """How many other models were validated on much the same period before the one with this fingerprint first was."""
    return sum(_much_the_same(period, earlier[each]) for each in takewhile(lambda each: each != own, earlier))


def _much_the_same(period: Period, earlier: Period) -> bool:
    shared = min(period.last, earlier.last) - max(period.first, earlier.first)
    return shared >= (period.last - period.first) / 2
