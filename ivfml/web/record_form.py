"""The consultation's form: the patient once, and each of her retrievals. It becomes the rows that a file would have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property

from ivfml.data.linkage import HISTORY, LAST_YIELD
from ivfml.data.schema import COLUMNS, GRADES, MAX_EMBRYOS, Moment
from ivfml.errors import UsageError
from ivfml.operations.consulting.outlook import Outlook, Problem
from ivfml.operations.consulting.panel import Panel
from ivfml.operations.consulting.record import Stored, read_stored
from ivfml.web.forms import NEEDED, Field, as_entered, as_sentence, field_of, unit_questions

STAGE, COUNT, MOST_RETRIEVALS = "stage", "retrievals", 8
STAGES = {
    "start": "Not started",
    "eggs": "Eggs collected",
    "embryos": "Embryos known, or in storage",
    "failure": "After a failure",
    "freezing": "Freezing eggs",
}
_WITH_A_RETRIEVAL = ("eggs", "embryos", "failure")
_PLANNED = {"pgt": "Genetic testing", "donor_eggs": "Donor eggs", "oocyte_age": "Donor's age"}
_FROZEN_EGGS = {"eggs_thawed": "Mature eggs already frozen", "frozen_at": "Her age when they were frozen"}
_NOT_ABOUT_HER = (*HISTORY, *LAST_YIELD, *_PLANNED, "frozen_eggs", "eggs_thawed")
_LABORATORY = {"oocytes": "Eggs collected", "fertilized": "Eggs fertilized", "embryos_frozen": "Embryos frozen"}
_OUTCOMES = {"none": "No baby", "fresh": "A baby, from the fresh transfer", "frozen": "A baby, from a frozen transfer"}
_MOST_TRANSFERS = 10


def _asking(name: str, label: str, hint: str = "", choices: Mapping[str, str] = {}, *, numeric: bool = False) -> Field:
    return Field(name, label, choices=choices, hint=hint, numeric=numeric)


def _retrieval_fields(number: int) -> dict[str, Field]:
    def native(name: str, label: str, hint: str = "") -> Field:
        return replace(field_of(COLUMNS[name], {}), label=label, hint=hint, units=())

    fields = [
        native("age", "Her age then", "If not today's"),
        *(native(name, label) for name, label in _LABORATORY.items()),
        _asking("fresh", "Transferred fresh", "4AA, or 1, or 0"),
        native("embryo_day", "Day of that transfer"),
        _asking("failed", "Frozen transfers without a baby", numeric=True),
        replace(_asking("outcome", "Result so far", choices=_OUTCOMES), blank="Not known yet"),
        _asking("stored", "Still in storage, with day and grade", "D5 4AB, D6 3BB euploid, or 2"),
        *(native(name, label) for name, label in _PLANNED.items()),
    ]
    return {each.name: replace(each, name=f"r{number}-{each.name}") for each in fields}


RETRIEVALS = [_retrieval_fields(number) for number in range(1, MOST_RETRIEVALS + 1)]


@dataclass(frozen=True)
class Entered:
    """Her rows, and the field behind each of their cells."""

    rows: list[dict[str, object]] = field(default_factory=list)
    origins: list[Mapping[str, str]] = field(default_factory=list)
    stored: list[Stored] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)

    def add(self, row: Mapping[str, object], origins: Mapping[str, str]) -> None:
        self.rows.append({"patient_id": "her", "cycle_id": f"c{len(self.rows)}", "cycle_type": "fresh", **row})
        self.origins.append(origins)

    @property
    def dated(self) -> list[dict[str, object]]:
        """A day apart and ending today, which only puts them in order."""
        first = date.today() - timedelta(len(self.rows) - 1)
        return [row | {"cycle_date": str(first + timedelta(at))} for at, row in enumerate(self.rows)]

    def placed(self, problems: Sequence[Problem]) -> dict[str, str]:
        """By the field to correct."""
        return {
            self.origins[each.row or 0].get(each.field, each.field): as_sentence(f"{each.problem}. {each.next_step}")
            for each in reversed(problems)
        }


@dataclass(frozen=True)
class RecordForm:
    panel: Panel
    units: Mapping[str, str]
    typed: Mapping[str, str]

    @cached_property
    def about(self) -> list[Field]:
        """What a champion reads. Whether there is a carrier is asked since no figure holds for one."""
        asked = self.panel.reads - {*_NOT_ABOUT_HER} | {"age", "carrier"}
        columns = [each for each in self.panel.columns.values() if each.moment is Moment.BEFORE_TREATMENT]
        seen = {each.column.name: each.seen for one in self.panel.champions.values() for each in one.model.inputs}
        fields = [field_of(each, self.units, seen.get(each.name, ())) for each in columns if each.name in asked]
        return [replace(each, label="Age today", starred=True) if each.name == "age" else each for each in fields]

    @cached_property
    def planned(self) -> list[Field]:
        return [replace(field_of(COLUMNS[name], {}), label=label, units=()) for name, label in _PLANNED.items()]

    @cached_property
    def frozen_eggs(self) -> list[Field]:
        return [_asking(name, label, "If any", numeric=True) for name, label in _FROZEN_EGGS.items()]

    @cached_property
    def lining(self) -> Field:
        return replace(field_of(COLUMNS["endometrium_mm"], self.units), condition="at the next transfer, if known")

    @property
    def names(self) -> set[str]:
        shown = (*self.about, *self.planned, *self.frozen_eggs, self.lining)
        return {each.name for each in (*shown, *(each for fields in RETRIEVALS for each in fields.values()))}

    def as_read(self, outlook: Outlook) -> dict[str, str]:
        """By label: what was entered about her and her plans."""
        given = [each for each in (*self.about, *self.planned, self.lining) if each.name in self.typed]
        read = outlook.as_read
        return {each.label: as_entered(each, read[each.name], self.typed) for each in given if each.name in read}

    @property
    def told(self) -> list[str]:
        """Her retrievals and frozen eggs in words, for the printout."""
        told = []
        for number, fields in enumerate(RETRIEVALS[: self.count], 1):
            values = self._values(fields)
            for name in values.keys() & {"fresh", "stored"}:
                embryos = read_stored(values[name])
                values[name] = values[name] if values[name].isdecimal() else ", ".join(each.label for each in embryos)
            parts = [
                f"{fields[name].label.split(',')[0]}: {fields[name].choices.get(text, text)}"
                for name, text in values.items()
            ]
            told.append(f"Retrieval {number}. {'; '.join(parts) or 'No details, and no baby'}.")
        return told + [f"{_FROZEN_EGGS[name]}: {self.typed.get(name, '')}." for name in _FROZEN_EGGS if self._thawing]

    @cached_property
    def count(self) -> int:
        """A retrieval that has anything entered is never dropped."""
        chosen = self.typed.get(COUNT, "")
        filled = [number for number, fields in enumerate(RETRIEVALS, 1) if self._values(fields)]
        least = self.typed.get(STAGE) in _WITH_A_RETRIEVAL
        return max(int(chosen) if chosen in map(str, range(MOST_RETRIEVALS + 1)) else 0, least, *filled)

    @cached_property
    def stage(self) -> str:
        """As chosen, unless what is entered shows that she is further on."""
        chosen = self.typed.get(STAGE) if self.typed.get(STAGE) in STAGES else "start"
        last = self._values(RETRIEVALS[self.count - 1]).keys() if self.count else set()
        if chosen == "eggs" and "outcome" not in last and last & {"fresh", "embryos_frozen", "stored"}:
            return "embryos"
        return "failure" if chosen == "start" and self.count else chosen or "start"

    @cached_property
    def entered(self) -> Entered:
        found = Entered(problems=unit_questions([*self.about, self.lining], self.typed))
        her = {each.name: each.text(self.typed) for each in (*self.about, *self.planned)}
        her |= {self.lining.name: self.lining.text(self.typed)} if self.stage == "embryos" else {}
        if not her["age"]:
            found.problems["age"] = NEEDED
        found.problems.update(_donor_faults(her))
        under_way = False
        for number, fields in enumerate(RETRIEVALS[: self.count], 1):
            under_way = self._add_retrieval(found, fields, her, last=number == self.count)
        if self.stage == "embryos" and not (found.stored or under_way or found.problems):
            found.problems[RETRIEVALS[self.count - 1]["stored"].name] = "Give her embryos, or choose “After a failure”."
        births = sum(bool(row.get("live_births")) for row in found.rows)
        if her.get("previous_births", "").isdecimal() and int(her["previous_births"]) < births:
            found.problems["previous_births"] = "Count the births from her retrievals here too."
        if not under_way:
            found.add(her | self._thawing, {"oocyte_age": "frozen_at"} if self._thawing else {})
        found.rows[-1]["previous_births"] = her.get("previous_births") or births or None
        return found

    def after_failure(self, outlook: Outlook) -> dict[str, str]:
        """The form as it stands once her next transfer has given no baby."""
        typed, turn, entered = dict(self.typed), outlook.turns[0], self.entered
        fields = RETRIEVALS[self.count - 1]
        if not turn.fresh:
            used = next(each for each in entered.stored if each.label == turn.embryo and each.retrieval == turn.row)
            fields = next(
                each for each in RETRIEVALS if each["stored"].name == entered.origins[turn.row or 0]["embryos"]
            )
            left = [each for each in entered.stored if each.retrieval == used.retrieval]
            typed[fields["embryos_frozen"].name] = str(entered.rows[turn.row or 0]["embryos_frozen"])
            left.remove(used)
            typed[fields["stored"].name] = ", ".join(each.label for each in left) or "0"
            typed[fields["failed"].name] = str(int(typed.get(fields["failed"].name, 0)) + 1)
        typed.setdefault(fields["outcome"].name, "none")
        typed.pop(self.lining.name, None)
        return typed | {STAGE: "embryos" if len(outlook.turns) > 1 else "failure"}

    @property
    def _thawing(self) -> dict[str, str]:
        if self.stage != "freezing" or self.typed.get("eggs_thawed", "0") == "0":
            return {}
        return {"eggs_thawed": self.typed["eggs_thawed"], "oocyte_age": self.typed.get("frozen_at", "")}

    def _values(self, fields: Mapping[str, Field]) -> dict[str, str]:
        return {name: text for name, each in fields.items() if (text := self.typed.get(each.name))}

    def _add_retrieval(
        self, found: Entered, fields: Mapping[str, Field], her: Mapping[str, str], *, last: bool
    ) -> bool:
        """Its row, and one for each of its frozen transfers. Returns whether it is still under way."""
        values, problems = self._values(fields), dict[str, str]()
        fresh, stored = (_embryos(values.get(name, ""), name, problems) for name in ("fresh", "stored"))
        failed, outcome = values.get("failed", "0"), values.get("outcome")
        if failed not in map(str, range(_MOST_TRANSFERS + 1)):
            problems["failed"], failed = f"Give a whole number, up to {_MOST_TRANSFERS}.", "0"
        births = [0] * int(failed) + [1] * (outcome == "frozen")
        frozen = values.get("embryos_frozen", str(len(stored) + len(births)) if stored else "")
        counting = last and self.stage == "eggs"
        under_way = counting or (last and self.stage == "embryos" and bool(fresh) and not (outcome or births))
        if last and self.stage == "embryos" and "stored" not in values and frozen.isdecimal():
            stored = _embryos(str(max(int(frozen) - len(births), 0)), "embryos_frozen", problems)
        problems |= _faults(values, her, len(fresh), len(stored) + len(births), counting=counting)
        found.problems.update({fields[name].name: problem for name, problem in problems.items()})

        age = values.get("age", her["age"])
        row: dict[str, object] = dict(her) if under_way else {"live_births": int(outcome == "fresh")}
        row |= {name: values.get(name) for name in (*_LABORATORY, *_PLANNED, "embryo_day")}
        if under_way and not (counting or frozen or values.keys() & _LABORATORY.keys() or fresh[0].embryo.grade):
            found.problems[fields["embryos_frozen"].name] = "Give their number, or 0."
        if under_way and "age" in values and values["age"] != her["age"]:
            found.problems[fields["age"].name] = "This retrieval is under way, so leave its age blank."
        row |= {"age": age, "embryos_frozen": frozen, **_transfer(fresh[:MAX_EMBRYOS])}
        if "fresh" in values or frozen or births:
            row["embryos_transferred"] = len(fresh)
        origins = {name: each.name for name, each in fields.items() if name != "age" or name in values}
        origins |= dict.fromkeys(("embryos_transferred", "euploid_transferred", *GRADES), origins["fresh"]) | {
            "embryos": origins["stored"]
        }
        origins |= {"live_births": origins["outcome"]} | (
            {} if "fresh" in values else {"embryos_transferred": origins["stored"]}
        )
        source = len(found.rows)
        found.add(row, origins)
        found.stored.extend(each._replace(retrieval=source) for each in stored)
        for babies in births:
            thawed = {"cycle_type": "frozen", "source_cycle_id": f"c{source}", "embryos_transferred": 1}
            found.add({**thawed, "age": age, "live_births": babies}, origins)
        return under_way


def _embryos(text: str, name: str, problems: dict[str, str]) -> list[Stored]:
    try:
        return read_stored(text)
    except UsageError as error:
        problems[name] = str(error)
        return []


def _transfer(embryos: Sequence[Stored]) -> dict[str, object]:
    """A grade keeps its day, which the reader then takes for the transfer's."""
    graded = (each.embryo._replace(test=None) for each in embryos)
    cells = {name: Stored(each).label for name, each in zip(GRADES, graded, strict=False) if each.grade}
    euploid = embryos and all(each.embryo.test == "euploid" for each in embryos)
    return {**cells, "euploid_transferred": "yes" if euploid else None}


def _faults(
    values: Mapping[str, str], her: Mapping[str, str], fresh: int, kept: int, *, counting: bool
) -> dict[str, str]:
    """What only the form can know to be wrong with a retrieval. Her rows are then checked as a file's are."""
    faults, frozen = _donor_faults(values), values.get("embryos_frozen", "")
    if counting and values.keys() & {"outcome", "failed"}:
        faults["outcome"] = "This retrieval is over. For new eggs, add one to “Retrievals here so far”."
    elif counting and "oocytes" not in values:
        faults["oocytes"] = NEEDED
    if values.get("outcome") == "fresh" and not fresh:
        faults["fresh"] = "Give the embryos of the transfer that led to the baby."
    if frozen.isdecimal() and kept > int(frozen):
        faults["stored"] = f"With the frozen transfers that makes {kept}, which is more than the {frozen} frozen."
    for name in ("pgt", "donor_eggs"):
        if her[name] == "yes" and name not in values:
            faults[name] = "It is planned for her next retrieval. Say whether it holds for this one too."
    return faults


def _donor_faults(values: Mapping[str, str]) -> dict[str, str]:
    donor, aged = values.get("donor_eggs") == "yes", bool(values.get("oocyte_age"))
    if donor == aged:
        return {}
    return {"oocyte_age": NEEDED} if donor else {"donor_eggs": "A donor's age is given. Choose Yes, or remove it."}
