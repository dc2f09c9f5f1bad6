"""Guesses which native column each header of an unknown export stands for."""

import difflib
import re
from collections.abc import Set
from functools import cache, lru_cache
from importlib import resources
from typing import Any, NamedTuple

from ivfml.data.layouts.column_mapping import HEIGHT, WEIGHT
from ivfml.data.layouts.mapper import ANY_NUMBER
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.spelling import header_key, tidy
from ivfml.data.schema import COLUMNS, GRADES, Kind
from ivfml.settings_errors import load_yaml

# What a header may be, beside the native columns.
ROLES = COLUMNS | {
    "born": COLUMNS["cycle_date"].model_copy(update={"required": False}),
    "year": ANY_NUMBER.model_copy(update={"low": 1977, "high": 2100}),
    "frozen": COLUMNS["icsi"],
    "height": HEIGHT,
    "weight": WEIGHT,
    "grade": COLUMNS[GRADES[0]],
    "hcg": COLUMNS["hcg21"],
    "date": COLUMNS["transfer_date"],
}
_NATIVE, _KNOWN, _SAME_WORDS, _ALIKE, _CONTAINS = 2.0, 1.1, 1.0, 0.8, 0.5
_SLIP = 0.9
_MOST_ROWS_AN_ID = 50


class Match(NamedTuple):
    header: str
    unit: str | None
    """The unit that the header names."""
    sure: bool


@cache
def vocabulary() -> Any:
    text = resources.files("ivfml.data.layouts").joinpath("vocabulary.yaml").read_text("utf-8")
    return load_yaml(text, "the vocabulary", as_text=True)


@cache
def _names() -> dict[str, str]:
    return {name: role for role in ROLES for name in (role, *vocabulary()["headers"].get(role, ()))}


@cache
def spellings() -> dict[str, str]:
    """The role of every header that is known, by its key."""
    return {header_key(name): role for name, role in _names().items()}


@cache
def _wordings() -> dict[frozenset[str], str]:
    return {_words(name): role for name, role in _names().items()}


def words_of(header: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID$)", " ", header)
    return list(map(header_key, re.findall(r"[^\W_]+", tidy(spaced))))


def has_whole_cycles(roles: Set[str]) -> bool:
    """Whether a table with these roles has a cycle's date, the patient's age and the outcome."""
    return all(roles & some for some in ({"cycle_date", "year"}, {"age", "born"}, {"live_births"}))


def _words(header: str) -> frozenset[str]:
    """The words that carry a header's meaning, in any order."""
    return frozenset(words_of(header)) - set(vocabulary()["fillers"])


def match_headers(sheet: Sheet) -> dict[str, Match]:
    """The likeliest header for each role."""
    candidates = []
    for header in filter(header_key, dict.fromkeys(sheet.headers)):
        stem, unit = _split_unit(header)
        if (found := _role(header, stem)) and (found[0] >= _KNOWN or _could_hold(sheet, header, found[1])):
            candidates.append((*found, header, unit))
    roles: dict[str, Match] = {}
    for score, role, header, unit in sorted(candidates, key=lambda candidate: -candidate[0]):
        rivals = sum(other[:2] == (score, role) for other in candidates)
        roles.setdefault(role, Match(header, unit, score >= _SAME_WORDS and rivals == 1))
    return roles


@lru_cache(maxsize=1024)
def surely_named(header: str) -> str | None:
    """The role of which a header is a known name, or the native name with a slip of the keys."""
    stem = _split_unit(header)[0]
    found = _role(header, stem)
    if not found or found[0] < _ALIKE:
        return None
    slip = difflib.SequenceMatcher(None, header_key(stem), header_key(found[1])).ratio() >= _SLIP
    return found[1] if found[0] >= _SAME_WORDS or slip else None


def _role(header: str, stem: str) -> tuple[float, str] | None:
    """How closely the header names a role, and that role."""
    known, words = spellings(), _words(stem)
    if role := known.get(header_key(header)) or known.get(header_key(stem)):
        return _NATIVE if header_key(header) == header_key(role) else _KNOWN, role
    if role := _wordings().get(words):
        return _SAME_WORDS, role
    if close := difflib.get_close_matches(header_key(stem), known, n=1, cutoff=0.8):
        return _ALIKE, known[close[0]]
    # A name must make up half the header: "Date of egg thawing" is no count of eggs.
    within = [name for name in _wordings() if name <= words and 2 * len(name) >= len(words) and len("".join(name)) > 2]
    return (_CONTAINS, _wordings()[max(within, key=len)]) if within else None


def _could_hold(sheet: Sheet, header: str, role: str) -> bool:
    """An id has many different values, whatever its header says."""
    if ROLES[role].kind is not Kind.TEXT:
        return True
    return len(sheet.cells[sheet.headers.index(header)].distinct[0]) * _MOST_ROWS_AN_ID > len(sheet.rows)


def _split_unit(header: str) -> tuple[str, str | None]:
    for unit, words in vocabulary()["units"].items():
        for word in words:
            if found := re.fullmatch(rf"(.*?)(?:^|[ _(\[]+)(?:in )?{re.escape(word)}[)\]]?", tidy(header)):
                return found[1], unit
    return header, None
