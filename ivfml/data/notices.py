"""Refusals and cautions as data. Logic reads a notice's code, columns and severity, and never its words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from ivfml.arrays import Mask

NO_FIGURE = "Check what was entered. If it is right, advise her without a figure from this model."
"""The next step of a refusal that has no better one."""


class Severity(StrEnum):
    CAUTION = "caution"
    """There is a number, to be read with care."""
    REFUSAL = "refusal"
    """There is no number."""
    URGENT = "urgent"
    """The patient needs clinical assessment without delay."""


class Code(StrEnum):
    """The codes that every family shares. A family's scope adds its own."""

    INVALID = "invalid"
    CONTRADICTION = "contradiction"
    NEEDED = "needed"
    UNKNOWN = "unknown"
    DOUBTFUL_UNIT = "doubtful_unit"
    UNCLEAR_HISTORY = "unclear_history"
    OUT_OF_SCOPE = "out_of_scope"
    UNSEEN_TREATMENT = "unseen_treatment"
    TOO_MANY_BLANKS = "too_many_blanks"
    OUTSIDE_DATA = "outside_data"
    GROUP_WITHHELD = "group_withheld"
    CAVEAT = "caveat"
    NETWORK = "network"
    FIRST_ATTEMPT = "first_attempt"
    BLANK = "blank"
    UNREAD_HEADER = "unread_header"
    OUTSIDE_RANGE = "outside_range"
    LETTERS_ONLY = "letters_only"
    UNUSUAL_PAIR = "unusual_pair"


@dataclass(frozen=True)
class Notice:
    code: str
    text: str
    """A sentence that calls each of `columns` by its name."""
    columns: tuple[str, ...] = ()
    severity: Severity = Severity.REFUSAL
    next_step: str = ""
    fault: str = ""
    """Where the remedy is to correct the first of `columns`: what is wrong with it, to show beside its field."""

    @classmethod
    def of_field(
        cls, code: str, columns: tuple[str, ...], fault: str, next_step: str, severity: Severity = Severity.REFUSAL
    ) -> Self:
        return cls(code, f"{columns[0]}: {fault}", columns, severity, next_step, fault)

    @classmethod
    def needed(cls, column: str, text: str = "", next_step: str = "") -> Self:
        text, next_step = text or f"{column} is needed", next_step or "Fill it in."
        return cls(Code.NEEDED, text, (column,), next_step=next_step, fault="is needed")

    def words(self, labels: Mapping[str, str]) -> str:
        """The text for a page, with the label of each of its columns in place of the name."""
        shown = {name: f"“{labels[name]}”" for name in self.columns if name in labels}
        # "Gestational carrier" is a label already, though one of its words is a column's name.
        shown = {name: text for name, text in shown.items() if " " not in labels[name] or labels[name] not in self.text}
        # A fault is plain prose after the name, in which a word such as "age" names no column.
        count = 1 if self.fault and self.code != Code.NEEDED else 0
        return re.sub(r"\w+", lambda word: shown.get(word[0], word[0]), self.text, count=count)


Finding = tuple[Notice, Mask]
"""A notice, and the rows that it applies to."""
