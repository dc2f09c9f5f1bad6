"""Answers for the API's patients, with concurrent single requests scored together."""

import asyncio
from collections.abc import Mapping, Sequence

from ivfml.data.patients import named_with_unit, patients_from
from ivfml.data.read.numbers import thousands_are_usual
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.operations.champions.serving import Champion, champion
from ivfml.operations.exports import quality
from ivfml.operations.opening import OpenWorkspace
from ivfml.settings_errors import nearest
from ivfml.web.failures import BadInputError, FieldProblem

Value = bool | int | float | str | None
Patient = Mapping[str, Value]
Answer = dict[str, Value]
Question = tuple[str, str, bool]
"""A clinic, a family, and whether to explain."""


def check_fields(workspace: OpenWorkspace, clinic: str, extras: Sequence[Column], rows: Sequence[Patient]) -> None:
    """Refuses a misspelt field, which would otherwise count as a blank and change the number."""
    known = COLUMNS.keys() | {column.name for column in extras}
    given: set[str] = set().union(*rows)
    # A promotion must not break a caller that sends one of the clinic's columns that the new model does not read.
    if given - known and (checked := quality.latest(workspace, clinic)):
        known.update(checked.report.recorded)
    faults, read = {}, given & known
    for name in sorted(given - known):
        column, _ = next(named_with_unit(name, [*COLUMNS.values(), *extras]), ("", ""))
        if not column:
            faults[name] = f"not a known field.{nearest(name[:64], known)}"
        elif column in read:
            faults[name] = f"{column} is also sent under another name. Use one name for it in every row."
        read.add(column)
    if faults:
        raise BadInputError(
            FieldProblem(field=name[:64], problem=faults[name], row=at if len(rows) > 1 else None)
            for at, row in enumerate(rows)
            for name in row
            if name in faults
        )


def answer(
    serving: Champion, rows: Sequence[Patient], explain: bool, *, unrelated: bool = False
) -> list[Answer | list[FieldProblem]]:
    """For each patient, the prediction or what is wrong with her inputs."""
    patients = patients_from(rows, serving.model.extra_columns, unrelated=unrelated)
    found = serving.answer(patients, explain=explain)
    columns = {name: values.tolist() for name, values in (patients.ids | found.columns).items()}
    answers: list[Answer | list[FieldProblem]] = []
    for row in range(len(rows)):
        problems = [
            FieldProblem(field=each.columns[0], problem=each.fault, code=each.code, next_step=each.next_step)
            for each in found.to_correct(row)
        ]
        answers.append(
            problems or {name: values[row] for name, values in columns.items()} | {"model_version": serving.version}
        )
    return answers


class Singles:
    """Scores the single requests that arrived together as one table.

    Nearly all the cost of a small table is fixed, so under load this multiplies throughput. No request is held back:
    the table is whatever was read in one turn of the event loop. The work stays on the loop, because a thread would
    only contend with it for the interpreter.
    """

    def __init__(self, workspace: OpenWorkspace) -> None:
        self._workspace = workspace
        self._waiting: dict[Question, list[tuple[Patient, asyncio.Future[Answer]]]] = {}

    def ask(self, question: Question, patient: Patient) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if question not in self._waiting:
            loop.call_soon(self._answer_waiting, question)
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.setdefault(question, []).append((patient, future))
        return future

    def _answer_waiting(self, question: Question) -> None:
        clinic, family, explain = question
        waiting = [(patient, future) for patient, future in self._waiting.pop(question) if not future.cancelled()]
        try:
            serving = champion(self._workspace, clinic, family)
        except Exception as error:
            for _, future in waiting:
                future.set_exception(error)
            return
        columns = {each.column.name: each.column for each in serving.model.inputs} | COLUMNS
        together = []
        for asked in waiting:
            if _self_contained(asked[0], columns):
                together.append(asked)
            else:
                self._score(serving, [asked], explain)
        if together:
            self._score(serving, together, explain)

    def _score(self, serving: Champion, group: Sequence[tuple[Patient, asyncio.Future[Answer]]], explain: bool) -> None:
        rows = [patient for patient, _ in group]
        try:
            check_fields(self._workspace, serving.clinic, serving.model.extra_columns, rows)
            answers = answer(serving, rows, explain, unrelated=True)
        except Exception as error:
            if len(group) == 1:
                group[0][1].set_exception(error)
            else:
                for member in group:
                    self._score(serving, [member], explain)
            return
        for (_, future), found in zip(group, answers, strict=True):
            if isinstance(found, list):
                future.set_exception(BadInputError(found))
            else:
                future.set_result(found)


def _self_contained(patient: Patient, columns: Mapping[str, Column]) -> bool:
    """Whether other rows cannot change how this one is read.

    Ids tie rows together, and a table's other cells settle what a date, a number written as text or a number with
    three decimals means. A name with its unit must be the table's only name for that column.
    """
    for name in patient:
        if name not in columns:
            return False
        kind = columns[name].kind
        written = isinstance(patient[name], str) and kind in (Kind.NUMBER, Kind.COUNT, Kind.ASSAY)
        fraction = isinstance(value := patient[name], float) and not value.is_integer()
        if written or (fraction and thousands_are_usual(columns[name])) or kind in (Kind.TEXT, Kind.DATE):
            return False
    return True
