"""A counselling form, derived from a model's inputs, and the model's remarks in the form's own words."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ivfml.data.schema import Kind
from ivfml.families.inputs import Input
from ivfml.families.model import Model
from ivfml.reports.page import words

# Inputs with less influence wait behind "More details", unless a blank could quietly mean the wrong patient.
INFLUENTIAL = 0.04
ALWAYS_ASKED = (
    "oocyte_age",
    "donor_eggs",
    "previous_retrievals",
    "previous_failed_transfers",
    "hcg14_day",
    "hcg21_day",
)
HINTS = {"oocyte_age": "If frozen or donated"}


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    unit: str
    choices: Mapping[str, str]
    """What is sent, and what is shown for it. Empty for a typed value."""
    hint: str
    numeric: bool
    required: bool
    prominent: bool


def fields_of(model: Model, labels: Mapping[str, str]) -> list[Field]:
    def field(each: Input) -> Field:
        column = each.column
        choices = {}
        if column.kind is Kind.FLAG:
            choices = {"no": "No", "yes": "Yes"}
        elif column.kind is Kind.CATEGORY:
            choices = {code: words(code) for code in column.codes or sorted(each.seen)}
        required = each.required or column.name in labels
        return Field(
            name=column.name,
            label=labels.get(column.name, column.label),
            unit=column.unit,
            choices=choices,
            hint=HINTS.get(column.name, "4AB, or good" if column.kind is Kind.GRADE else ""),
            # A phone's number pad has no "<" for a result under the assay's limit.
            numeric=column.numeric and column.kind is not Kind.ASSAY,
            required=required,
            prominent=required or each.influence >= INFLUENTIAL or column.name in ALWAYS_ASKED,
        )

    return list(map(field, model.inputs))


def in_words(remark: str, fields: Sequence[Field]) -> str:
    """The remark with each column's name replaced by its label. A name that is a plain word stays."""
    labels = {field.name: f"“{field.label}”" for field in fields if not field.name.isalpha()}
    return re.sub(r"\w+", lambda word: labels.get(word[0], word[0]), remark)


def cautions(flags: str, fields: Sequence[Field]) -> list[str]:
    """A prediction's flags, with those that say the same of several inputs gathered into one."""
    labels = {field.name: field.label for field in fields}
    gathered: dict[str, list[str]] = defaultdict(list)
    for flag in filter(None, flags.split("; ")):
        name, _, rest = flag.partition(" is ")
        if name in labels:
            gathered[rest].append(labels[name])
        else:
            gathered[in_words(flag, fields)] = []
    return [f"{_subject(names)} {text}." if names else f"{text}." for text, names in gathered.items()]


def _subject(names: Sequence[str]) -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} and {last} are" if others else f"{last} is"
