"""Embryo grades: the ways in which they are written, and their parts. See docs/methods/grades.md."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

WORDS = {"good": 1.0, "fair": 0.0, "poor": -1.0}
MORULA, CLEAVAGE = "morula", "cleavage"
BLASTOCYST_DAY = 5

_LETTERS = {"A": 1.0, "B": 0.0, "C": -1.0, "D": -1.0}
_DAY = r"(?:day|tag|d|j) ?([2-7])"
_DAY_FIRST, _DAY_LAST = re.compile(rf"{_DAY}(.+)"), re.compile(rf"(.+) {_DAY}")
_BLASTOCYST = "(?:blastocyst|blast|bl|b)"
# Each pattern is matched against lower-case letters and digits alone.
_SPELLINGS = tuple(
    (re.compile(pattern), native)
    for pattern, native in (
        (rf"{_BLASTOCYST}?([1-6][a-d][a-d])", r"\1"),
        (r"(?:blastocyst|blast|bl)([1-6])([a-d])", r"\1\2\2"),
        (r"(?:blastocyst|blast|bl)([1-6])", r"BL\1"),
        (r"([1-6])(?:xx|ndnd)", r"BL\1"),
        (rf"(?:early|e){_BLASTOCYST}", "BL1"),
        (r"([2-6])cells?(?:grade)?([a-d])", r"\1CELL\2"),
        (r"([2-9]|1[0-6])(?:cells?)?(?:grade)?([a-d])", r"\1\2"),
    )
)
ONE_LETTER = re.compile(r"(?:D(\d) )?([2-6])(CELL)?([A-D])")
"""A grade such as 4B is four cells or a blastocyst's expansion, by its day. 4CELLB is cells on any day."""
_MORULA = re.compile(r"(?:early|compact|compacted|compacting)?morula|m|mor|cm")


class Grade(NamedTuple):
    stage: str
    """A blastocyst's expansion from "1" to "6", `MORULA` or `CLEAVAGE`. Empty for good, fair and poor."""
    inner: float = math.nan
    """The inner cell mass, from 1 for A to -1 for C. A grade with one mark has it here and in `outer`."""
    outer: float = math.nan
    """The trophectoderm."""
    cells: float = math.nan


def spell(text: str) -> str | None:
    """The native spelling of a grade in lower case, or None. A day that it states is kept in front: "D5 4AB"."""
    # Three columns joined, of which one letter, or both, were not filled in.
    if re.fullmatch(r"[1-6]-(-[a-d]|[a-d]-)", text):
        return None
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"^([1-6])--$", r"bl\1", text)))
    if first := _DAY_FIRST.fullmatch(words):
        day, words = first.groups()
    elif last := _DAY_LAST.fullmatch(words):
        words, day = last.groups()
    else:
        day = ""
    native = _spell(words.replace(" ", ""))
    return on_day(f"D{day} {native}", int(day)) if native and day else native


def on_day(grade: str, day: float) -> str:
    """A grade in the spelling that leaves no doubt of its stage in a transfer of this day. Its own day comes first."""
    if not (found := ONE_LETTER.fullmatch(grade)):
        return grade
    own, number, cells, letter = found.groups()
    if not cells and (int(own) if own else day) >= BLASTOCYST_DAY:
        plain = f"{number}{letter}{letter}"
    else:
        plain = f"{number}{letter}" if day < BLASTOCYST_DAY else f"{number}CELL{letter}"
    return f"D{own} {plain}" if own else plain


def _spell(key: str) -> str | None:
    if key in WORDS:
        return key
    if _MORULA.fullmatch(key):
        return MORULA
    return next((found.expand(native).upper() for each, native in _SPELLINGS if (found := each.fullmatch(key))), None)


@lru_cache(maxsize=1024)
def parts(grade: str) -> Grade:
    """Split a grade in its native spelling into its stage, inner cell mass and trophectoderm."""
    grade = grade.rpartition(" ")[2].replace("CELL", "")
    if grade in WORDS:
        return Grade("", WORDS[grade], WORDS[grade])
    if grade == MORULA or grade.startswith("BL"):
        return Grade(grade.removeprefix("BL"))
    if grade[:-1].isdecimal():
        return Grade(CLEAVAGE, _LETTERS[grade[-1]], _LETTERS[grade[-1]], int(grade[:-1]))
    return Grade(grade[0], _LETTERS[grade[1]], _LETTERS[grade[2]])


def score(grade: str) -> float:
    """1 for good or AA, 0 for fair or BB, -1 for poor or CC: the mean of a Gardner grade's two letters."""
    found = parts(grade)
    return (found.inner + found.outer) / 2
