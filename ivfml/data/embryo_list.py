"""The column `embryo_list`: a retrieval's embryos in one cell, as `D5 4AB euploid stored; D3 8A transferred`."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.data import grades
from ivfml.data.read.cells import NO_TEXT, TEXT, Array, Fault, Values
from ivfml.data.read.spelling import MISSING, tidy

TESTS = ("euploid", "aneuploid", "mosaic", "inconclusive")
_DAY = re.compile(r"\b(?:day|d) ?([0-7])(?:\.0)?\b")
_BETWEEN = r"[;,\n]"


class Fate(StrEnum):
    STORED = "stored"
    TRANSFERRED = "transferred"
    """Fresh, in the retrieval's own cycle."""
    THAWED = "thawed"
    """Frozen, and since transferred or lost."""
    DISCARDED = "discarded"
    """Gone in any other way, as by arrest or donation."""
    UNKNOWN = "unknown"


class Embryo(NamedTuple):
    day: int | None
    grade: str | None
    """In its native spelling, without the day."""
    test: str | None
    """One of `TESTS`."""
    fate: Fate

    def __str__(self) -> str:
        return " ".join(filter(None, (f"D{self.day}" if self.day else None, self.grade, self.test, self.fate)))


def embryos(cell: str) -> list[Embryo]:
    """A retrieval's embryos. Raises ValueError if one cannot be read, which is never so in a cell that ivfml read."""
    found = [_embryo(text) for text in re.split(_BETWEEN, cell) if text.strip()]
    if None in found:
        raise ValueError("an embryo cannot be read")
    return list(filter(None, found))


def stored(cell: str) -> list[Embryo]:
    """Those that are still in storage, whatever their test showed."""
    return [each for each in embryos(cell) if each.fate is Fate.STORED]


@lru_cache(maxsize=4096)
def _embryo(text: str) -> Embryo | None:
    text = tidy(text)
    days, words = [int(day) for day in _DAY.findall(text)], _DAY.sub(" ", text).split()
    fates, tests = ([word for word in words if word in among] for among in (tuple(Fate), TESTS))
    if len(fates) != 1 or len(tests) > 1 or len(days) > 1:
        return None
    day, fate = next(iter(days), 0) or None, Fate(fates[0])
    written = " ".join(word for word in words if word not in (*fates, *tests))
    grade = grades.spell(written)
    if grade and day:
        grade = grades.on_day(grade, day)
    elif grade and grades.ONE_LETTER.fullmatch(grade) and "CELL" not in grade:
        grade = None
    # Laboratories describe what they discard in words of their own, and nothing depends on those.
    if grade is None and written not in MISSING and fate is not Fate.DISCARDED:
        return None
    return Embryo(day, grade, next(iter(tests), None), fate)


def read_lists(cells: Array) -> Values:
    """Cells in their native spelling, with their embryos in a fixed order. Each different embryo is read once."""
    lists = pc.split_pattern(pc.replace_substring(pc.replace_substring(cells.cast(TEXT), ",", ";"), "\n", ";"), ";")
    owners, encoded = pc.list_parent_indices(lists).to_numpy(), lists.flatten().dictionary_encode()
    texts, positions = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    read = [_embryo(text) for text in texts]
    spellings = sorted({str(each) for each in read if each})
    places = {spelling: place for place, spelling in enumerate(spellings)}
    ranks = np.array([places[str(each)] if each else -1 for each in read], np.int32)[positions]
    blank = np.array([tidy(text) in MISSING for text in texts], bool)[positions]
    # A cell that only says "unknown" is blank, but among others that is one more embryo.
    ranks[blank & (np.bincount(owners, minlength=len(cells)) == 1)[owners]] = -1
    faulty = np.bincount(owners[(ranks < 0) & ~blank], minlength=len(cells)) > 0
    keys = np.sort((owners * (len(spellings) + 1) + ranks)[ranks >= 0])
    counts = np.bincount(keys // (len(spellings) + 1), minlength=len(cells))
    ordered = pa.array(spellings, TEXT).take(keys % (len(spellings) + 1))
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), ordered), pa.scalar("; ", TEXT)
    )
    return Values(pc.if_else(faulty | (counts == 0), NO_TEXT, joined), faulty * np.int8(Fault.NOT_EMBRYOS))
