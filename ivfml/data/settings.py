"""The `checks:` section of params.yaml."""

import re

from pydantic import Field, field_validator

from ivfml.frozen import Frozen
from ivfml.settings_errors import nearest

MEGABYTE = 2**20
WRONG_CLINIC = ("same_clinic", "one_name")
SLIPS = (*WRONG_CLINIC, "as_of_near_last_cycle", "pending_left_blank", "one_version")
"""The rules that a wrong name, file or date breaks."""
DELIVERY_RULES = ("same_cycles", "new_months", "held_once", "in_order", "none_missed", "patients_return")
ACCEPTABLE = (
    *SLIPS,
    *DELIVERY_RULES,
    "failures_recorded",
    "births_recorded",
    "outcomes_closed",
    "files_overlap",
    "history_kept",
    "outcomes_kept",
)
ACCEPTABLE_FOR_A_COLUMN = (
    "sound",
    "unit",
    "one_unit",
    "same_unit",
    "kept",
    "categories",
    "not_0",
    "not_99",
    "one_spelling",
)


class Limits(Frozen):
    """Size limits. A file beyond one is refused before it is read."""

    file_megabytes: float = Field(default=1024, gt=0, description="The size of one file.")
    unpacked_megabytes: float = Field(
        default=2048, gt=0, description="All of an export's files together, once archives and workbooks are unpacked."
    )
    files: int = Field(default=200, gt=0, description="The number of files in an export.")
    columns: int = Field(default=2000, gt=0, description="The number of columns in a table.")


class Checks(Frozen):
    max_set_aside: float = Field(default=0.05, ge=0, le=1, description="The share of rows that may be impossible.")
    max_unreadable: float = Field(
        default=0.2, ge=0, le=1, description="The share of one column's values that may be unreadable or impossible."
    )
    max_history_lost: float = Field(
        default=0.05, ge=0, le=1, description="The share of the previous export's cycles that may be gone."
    )
    max_rewritten_outcomes: float = Field(
        default=0.02, ge=0, le=1, description="The share of the previous export's known outcomes that may have changed."
    )
    accept: tuple[str, ...] = Field(
        default=(), description="Rules about the whole export that only warn, once the clinic has explained them."
    )
    limits: Limits = Limits()

    @field_validator("accept")
    @classmethod
    def _known_rules(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        for rule in rules:
            column, _, _ = rule.rpartition(".")
            known = [f"{column}.{name}" for name in ACCEPTABLE_FOR_A_COLUMN] if column else ACCEPTABLE
            if rule not in known and not re.fullmatch(r"lost_[0-9a-f]{8}", rule):
                raise ValueError(f"'{rule}' is not a rule that can be accepted.{nearest(rule, known)}")
        return rules


DEFAULT_CHECKS = Checks()
