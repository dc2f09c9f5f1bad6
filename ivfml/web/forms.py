"""A counselling form. It asks for what the serving model reads, and offers only what that model can answer."""

from collections.abc import Mapping
from dataclasses import dataclass

from ivfml.data.linkage import LAST_YIELD, PLANNED
from ivfml.data.notices import Code
from ivfml.data.patients import patients_from
from ivfml.data.read.units import USUAL_MEDIANS, units_of
from ivfml.data.schema import GRADES, MAX_EMBRYOS, Column, Kind
from ivfml.families.answers import answer, scope_of
from ivfml.models.guard import enough_for_a_number
from ivfml.models.inputs import Input
from ivfml.models.model import Model
from ivfml.reports.page import words

EMBRYOS = "embryos_transferred"
STORED = "other-embryos"
# Inputs with less influence wait behind "More details", unless a blank could quietly mean the wrong patient.
INFLUENTIAL = 0.04
_ALWAYS_OPEN = ("cycle_type", "oocyte_age", "donor_eggs", "previous_retrievals", "previous_failed_transfers")
_AGES = ("age", "partner_age", "oocyte_age")


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    native_unit: str
    units: tuple[str, ...]
    """The first is the one that the form starts at. With several, the user chooses."""
    choices: Mapping[str, str]
    """What is sent, and what is shown for it. Empty for a typed value."""
    hint: str
    numeric: bool
    starred: bool
    condition: str
    """When it applies, if not to every patient."""
    prominent: bool

    @property
    def only_choice(self) -> str:
        """The one choice that the model answers for, if there is only one. The form then states it and does not ask."""
        return next(iter(self.choices)) if len(self.choices) == 1 else ""

    @property
    def unit_field(self) -> str:
        return f"{self.name}-unit"

    def chosen_unit(self, typed: Mapping[str, str]) -> str:
        """The unit to show as selected. A value that was sent without a unit was read in the native one."""
        return typed.get(self.unit_field, self.native_unit if typed.get(self.name) else self.units[0])

    def text(self, typed: Mapping[str, str]) -> str:
        """The value with the chosen unit, unless a unit was typed with it."""
        value = typed.get(self.name, "")
        bare = any(map(str.isdigit, value)) and not any(map(str.isalpha, value))
        return f"{value} {typed.get(self.unit_field, '')}".strip() if bare else value or self.only_choice


def uses_usual_number(model: Model) -> bool:
    """Whether the number of embryos that a clinician would choose tells the model of the prognosis."""
    return PLANNED in model.predictor.columns


def enough_for(model: Model) -> set[str]:
    """The inputs with which no patient is refused for a blank."""
    needed = {name for rule in scope_of(model) if rule.code == Code.NEEDED for name in rule.notice.columns}
    return enough_for_a_number(model.inputs, frozenset() if model.averages_blanks else model.reads, needed)


def fields_of(
    model: Model, clinic_units: Mapping[str, str], *, compares_embryos: bool, labels: Mapping[str, str] = {}
) -> list[Field]:
    scope, read = scope_of(model), model.predictor.columns
    ruled = {name for rule in scope for name in rule.reads}
    starred = enough_for(model)
    refused = _refused_choices(model)
    labels, left_out, shown = dict(labels), set(), {*starred, *ruled, *refused, *_ALWAYS_OPEN, *LAST_YIELD}
    conditions = {"oocyte_age": "if frozen or donated", **dict.fromkeys(LAST_YIELD, "if she has had one")}
    conditions = {name: condition for name, condition in conditions.items() if name not in labels}
    if compares_embryos:
        labels[EMBRYOS] = "Embryos you would usually advise for her"
        left_out = {*GRADES[2:], *(() if uses_usual_number(model) else [EMBRYOS])}
        shown |= set(GRADES[:2])
        # The second embryo is the first of its own transfer.
        starred |= {GRADES[1]} if GRADES[0] in starred else set()
    else:
        conditions |= dict.fromkeys(GRADES[1:], "if transferred")
        most = max({*range(MAX_EMBRYOS + 1)} - {*map(int, refused.get(EMBRYOS, ()))}, default=0)
        left_out = {*GRADES[most:]}

    def field(each: Input) -> Field:
        column, name = each.column, each.column.name
        offered = [choice for choice in _choices(each) if choice not in refused.get(name, ())]
        counted = column.kind is Kind.COUNT and len(offered) != 1
        hint = _one_of(offered) if counted and name in refused else "4AB, 8A or good" * (column.kind is Kind.GRADE)
        return Field(
            name=name,
            label=labels.get(name, column.label),
            native_unit=column.unit,
            units=_units(column, clinic_units.get(name)),
            choices={} if counted else {choice: words(choice) for choice in offered},
            hint=hint,
            # A phone's number pad has no "<" for a result under the assay's limit.
            numeric=column.numeric and column.kind is not Kind.ASSAY,
            starred=name in starred,
            condition=conditions.get(name, ""),
            prominent=name in shown or each.influence >= INFLUENTIAL,
        )

    asked = {*read, *starred, *ruled, *refused} - left_out
    fields = [field(each) for each in model.inputs if each.column.name in asked]
    return [*fields, _stored(graded=GRADES[0] in read)] if compares_embryos else fields


def _stored(*, graded: bool) -> Field:
    return Field(
        name=STORED,
        label="Embryos beyond these two",
        native_unit="",
        units=(),
        choices={},
        hint="4AB, 3BB" if graded else "Their number",
        numeric=not graded,
        starred=False,
        condition="if she has any",
        prominent=True,
    )


def _choices(each: Input) -> list[str]:
    """Every value of an input that has few."""
    column = each.column
    if column.kind is Kind.FLAG:
        return ["no", "yes"]
    if column.kind is Kind.CATEGORY:
        return list(column.codes or sorted(each.seen))
    few = column.kind is Kind.COUNT and column.high is not None and column.high <= MAX_EMBRYOS
    return list(map(str, range(int(column.low or 0), int(column.high or 0) + 1))) if few else []


def _refused_choices(model: Model) -> dict[str, set[str]]:
    """Asks the model about each choice alone, and keeps those that it refuses whatever else is true of the patient."""
    tried = [(each.column.name, choice) for each in model.inputs for choice in _choices(each)]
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
