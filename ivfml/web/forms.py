"""The fields of a counselling form. One family's form asks for what its model reads, and offers what it can answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ivfml.data.doubts import far_likelier
from ivfml.data.linkage import LAST_YIELD
from ivfml.data.notices import Code
from ivfml.data.patients import patients_from
from ivfml.data.read.units import USUAL_MEDIANS, units_of
from ivfml.data.schema import GRADES, MAX_EMBRYOS, Column, Kind
from ivfml.families.answers import answer, scope_of
from ivfml.models.guard import enough_for_a_number
from ivfml.models.inputs import Input
from ivfml.models.model import Model
from ivfml.reports.page import words

NEEDED = "This is needed."
# Inputs with less influence wait behind "More details", unless a blank could quietly mean the wrong patient.
INFLUENTIAL = 0.04
_ALWAYS_OPEN = (
    *("cycle_type", "oocyte_age", "donor_eggs", "previous_retrievals", "previous_failed_transfers"),
    *("embryo_day", GRADES[0], *LAST_YIELD),
)
_AGES = ("age", "partner_age", "oocyte_age")


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    native_unit: str = ""
    units: tuple[str, ...] = ()
    """The first is the one that the form starts at. With several, the user chooses."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """What is sent, and what is shown for it. Empty for a typed value."""
    blank: str = "Not given"
    hint: str = ""
    numeric: bool = False
    starred: bool = False
    condition: str = ""
    """When it applies, if not to every patient."""
    prominent: bool = True

    @property
    def only_choice(self) -> str:
        """The one choice that the model answers for, if there is only one. The form then states it and does not ask."""
        return next(iter(self.choices)) if len(self.choices) == 1 else ""

    @property
    def unit_field(self) -> str:
        return f"{self.name}-unit"

    @property
    def sure_field(self) -> str:
        """Holds the value, with its unit, that the user has confirmed."""
        return f"{self.name}-sure"

    def chosen_unit(self, typed: Mapping[str, str]) -> str:
        """The unit to show as selected. A value that was sent without a unit was read in the native one."""
        return typed.get(self.unit_field, self.native_unit if typed.get(self.name) else self.units[0])

    def is_bare(self, typed: Mapping[str, str]) -> bool:
        value = typed.get(self.name, "")
        return any(map(str.isdigit, value)) and not any(map(str.isalpha, value))

    def text(self, typed: Mapping[str, str]) -> str:
        """The value with the chosen unit, unless a unit was typed with it."""
        value = typed.get(self.name, "")
        return f"{value} {self.chosen_unit(typed)}" if self.units[1:] and self.is_bare(typed) else value


def field_of(column: Column, clinic_units: Mapping[str, str], seen: Sequence[str] = ()) -> Field:
    """`seen` is the codes of a category that declares none."""
    return Field(
        name=column.name,
        label=column.label,
        native_unit=column.unit,
        units=_units(column, clinic_units.get(column.name)),
        choices={} if column.kind is Kind.COUNT else {choice: words(choice) for choice in _choices(column, seen)},
        hint="4AB, 8A or good" * (column.kind is Kind.GRADE),
        # A phone's number pad has no "<" for a result under the assay's limit.
        numeric=column.numeric and column.kind is not Kind.ASSAY,
    )


def unit_questions(fields: Iterable[Field], typed: Mapping[str, str]) -> dict[str, str]:
    """By field: the question to ask where a number is far likelier in the unit that was not chosen."""
    asked = [each for each in fields if each.name in USUAL_MEDIANS and each.units[1:] and each.is_bare(typed)]
    asked = [each for each in asked if typed.get(each.sure_field) != each.text(typed)]
    if not asked:
        return {}
    read = patients_from([{"age": typed.get("age"), **{each.name: each.text(typed) for each in asked}}]).typed
    questions = {}
    for each in asked:
        factors, chosen = units_of(each.native_unit), each.chosen_unit(typed)
        other = next(unit for unit in each.units if unit != chosen)
        otherwise = read[each.name] * factors.get(chosen, np.nan) / factors[other]
        if far_likelier(each.name, read[each.name], otherwise, read["age"])[0]:
            questions[each.name] = f"Is this in {other}? {each.text(typed)} is rare. Change the unit, or confirm it."
    return questions


def as_entered(field: Field, read: str, typed: Mapping[str, str]) -> str:
    """A value as it was read, with what was typed beside it where that was converted."""
    if field.choices:
        return field.choices.get(read, read)
    entered = field.text(typed)
    converted = entered and entered.split()[0] != read.split()[0] and any(map(str.isalpha, entered))
    return f"{read} (entered as {entered})" if field.units and converted else read


def as_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('. ')}." if text else ""


def enough_for(model: Model) -> set[str]:
    """The inputs with which no patient is refused for a blank."""
    needed = {name for rule in scope_of(model) if rule.code == Code.NEEDED for name in rule.notice.columns}
    return enough_for_a_number(model.inputs, frozenset() if model.averages_blanks else model.reads, needed)


def fields_of(model: Model, clinic_units: Mapping[str, str], labels: Mapping[str, str] = {}) -> list[Field]:
    ruled = {name for rule in scope_of(model) for name in rule.reads}
    starred, refused = enough_for(model), _refused_choices(model)
    shown = {*starred, *ruled, *refused, *_ALWAYS_OPEN}
    conditions = {"oocyte_age": "if frozen or donated", **dict.fromkeys(LAST_YIELD, "if she has had one")}
    conditions = {name: condition for name, condition in conditions.items() if name not in labels}
    conditions |= dict.fromkeys(GRADES[1:], "if transferred")
    most = max({*range(MAX_EMBRYOS + 1)} - {*map(int, refused.get("embryos_transferred", ()))}, default=0)

    def asking(each: Input) -> Field:
        plain, name = field_of(each.column, clinic_units), each.column.name
        offered = [choice for choice in _choices(each.column, each.seen) if choice not in refused.get(name, ())]
        counted = each.column.kind is Kind.COUNT and len(offered) != 1
        return replace(
            plain,
            label=labels.get(name, plain.label),
            choices={} if counted else {choice: words(choice) for choice in offered},
            hint=_one_of(offered) if counted and name in refused else plain.hint,
            starred=name in starred,
            condition=conditions.get(name, ""),
            prominent=name in shown or each.influence >= INFLUENTIAL,
        )

    asked = {*model.reads, *starred, *ruled, *refused} - {*GRADES[most:]}
    return [asking(each) for each in model.inputs if each.column.name in asked]


def _choices(column: Column, seen: Sequence[str]) -> list[str]:
    """Every value of a column that has few."""
    if column.kind is Kind.FLAG:
        return ["no", "yes"]
    if column.kind is Kind.CATEGORY:
        return list(column.codes or sorted(seen))
    few = column.kind is Kind.COUNT and column.high is not None and column.high <= MAX_EMBRYOS
    return list(map(str, range(int(column.low or 0), int(column.high or 0) + 1))) if few else []


def _refused_choices(model: Model) -> dict[str, set[str]]:
    """Asks the model about each choice alone, and keeps those that it refuses whatever else is true of the patient."""
    tried = [(each.column.name, choice) for each in model.inputs for choice in _choices(each.column, each.seen)]
    refused: dict[str, set[str]] = {}
    if not tried:
        return refused
    answers = answer(model, patients_from([dict([pair]) for pair in tried], model.extra_columns, unrelated=True))
    for notice, rows in answers.refusals:
        for (name, choice), applies in zip(tried, rows, strict=True):
            if applies and notice.columns == (name,) and notice.code in (Code.OUT_OF_SCOPE, Code.UNSEEN_TREATMENT):
                refused.setdefault(name, set()).add(choice)
    return refused


def _units(column: Column, own: str | None) -> tuple[str, ...]:
    """The clinic's unit, the native one and the usual other one, without synonyms."""
    # An export may count an age in days, but nobody gives one so.
    wanted = (None if column.name in _AGES else own, column.unit, USUAL_MEDIANS.get(column.name, ("",))[-1])
    factors, by_factor = units_of(column.unit), dict[float, str]()
    for unit in wanted:
        if unit in factors:
            by_factor.setdefault(factors[unit], unit)
    return tuple(by_factor.values())


def _one_of(choices: list[str]) -> str:
    if len(choices) > 3 and int(choices[-1]) - int(choices[0]) == len(choices) - 1:
        return f"{choices[0]} to {choices[-1]}"
    return " or ".join(filter(None, [", ".join(choices[:-1]), *choices[-1:]]))
