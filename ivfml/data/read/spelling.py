"""Normalises the spelling of headers, codes, yes and no, and embryo grades."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Literal

from ivfml.data import grades
from ivfml.data.schema import Column, Kind

DateOrder = Literal["day_first", "month_first", "year_first"]

MISSING = frozenset(("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "unknown", "-", "--", ".", "?"))
YES = frozenset(("1", "yes", "y", "true", "t", "ja", "j", "wahr", "oui", "vrai", "si", "sí", "sì", "sim"))
NO = frozenset(("0", "no", "n", "false", "f", "nein", "falsch", "non", "faux", "nee", "nej", "não"))
FORMULA_STARTS = "=+-@"

_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-") | {"\u2019": "'", "\u200b": None})
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")


def tidy(text: str) -> str:
    """Lower case, single spaces, and the plain forms of dashes and wide characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_DASHES)
    return " ".join(text.casefold().split())


def code_key(text: str) -> str:
    """A code in the form in which it is compared. A spreadsheet may have made `1.0` or `1` of `01`."""
    text = tidy(text)
    if whole := _WHOLE.fullmatch(text):
        text = whole[1]
    return text.lstrip("0") or "0" if text.isdecimal() else text


@lru_cache(maxsize=4096)
def header_key(text: str) -> str:
    """A header in the form in which it is compared: its letters and digits, without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


class Wanted:
    """Headers to look for, whatever their case and punctuation. A final `*` matches any ending."""

    def __init__(self, headers: Iterable[str] = (), varied: Callable[[str], bool] = lambda _: False) -> None:
        """`varied` tells the headers whose cells mostly differ, so that a dictionary of them would only cost time."""
        headers, self.varied = list(headers), varied
        self.keys = {header_key(header) for header in headers}
        self.starts = tuple(header_key(header) for header in headers if header.endswith("*"))

    def __contains__(self, header: str) -> bool:
        key = header_key(header)
        return key in self.keys or key.startswith(self.starts)

    def count(self, row: Iterable[str]) -> int:
        return len({header_key(cell) for cell in row if cell in self})


def flag(text: str) -> float | None:
    key = code_key(text)
    return 1.0 if key in YES else 0.0 if key in NO else None


@lru_cache(maxsize=1024)
def _native_code(text: str, codes: tuple[str, ...]) -> str | None:
    # Punctuation is ignored only where it tells no two codes apart, as it does in "A+" and "A-".
    key = header_key(text)
    exact = [code for code in codes if code_key(code) == code_key(unescaped(text))]
    found = exact or [code for code in codes if key.isalpha() and header_key(code) == key]
    return found[0] if len(found) == 1 else None


def label(text: str, column: Column) -> str | None:
    """The native spelling of a category or grade, or None if there is none."""
    if column.kind is Kind.GRADE:
        return grades.spell(tidy(text))
    return _native_code(text, column.codes) if column.codes else code_key(unescaped(text))


def unescaped(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from reading a formula."""
    return text[1:] if len(text) > 1 and text[0] == "'" and text[1] in FORMULA_STARTS else text


def accepted(column: Column) -> str:
    """The values that a flag, category or grade accepts, worded for a message."""
    if column.kind is Kind.GRADE:
        return "a grade such as 4AB, 8A, early blastocyst or morula, or good, fair or poor"
    return "yes or no" if column.kind is Kind.FLAG else f"one of {', '.join(column.codes)}"
