"""How a patient's values follow her from one counselling page to the next, in the form's hidden fields."""

from collections.abc import Mapping, Sequence

from ivfml.data.schema import COLUMNS
from ivfml.families.entry import Topic
from ivfml.web.forms import Field

FOLLOWED = "from-page"
"""Sent by the buttons that take a patient's values to another page."""
_HERS = "her-"
"""Begins the name under which her own value waits, while a page supposes another."""


def arriving(topic: Topic, fields: Sequence[Field], typed: Mapping[str, str] | None) -> Mapping[str, str] | None:
    """Undoes what the last page supposed, and puts her own values aside where this page supposes others."""
    if typed is None or FOLLOWED not in typed:
        return typed
    hers = {name: value for name, value in typed.items() if not name.startswith(_HERS)}
    hers |= {name.removeprefix(_HERS): value for name, value in typed.items() if name.startswith(_HERS)}
    supposed, asked = _supposed(topic, fields), {each.name for each in fields if not each.only_choice}
    aside = {_HERS + name: hers.get(name, "") for name in supposed}
    return hers | aside | {name: "" for name in supposed if name not in asked}


def carried(topic: Topic, fields: Sequence[Field], typed: Mapping[str, str]) -> dict[str, str]:
    """What was entered on other pages and is not asked on this one. The form holds it for the next page."""
    given = {name for name, value in typed.items() if value} - {each.name for each in fields} - {"csrf_token", FOLLOWED}
    kept = {name: value for name, value in typed.items() if name in given and name.removesuffix("-unit") in given}
    return {_HERS + name: "" for name in _supposed(topic, fields)} | kept


def labels_of_carried(kept: Mapping[str, str]) -> list[str]:
    names = dict.fromkeys(name.removeprefix(_HERS) for name, value in kept.items() if value)
    return [COLUMNS[name].label for name in names if name in COLUMNS]


def _supposed(topic: Topic, fields: Sequence[Field]) -> list[str]:
    """A page for one type of cycle supposes it: she may ask of a retrieval after asking of a frozen transfer."""
    return [*topic.supposes, *(each.name for each in fields if each.name == "cycle_type" and each.only_choice)]
