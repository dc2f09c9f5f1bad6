"""Answers for the API's patients, with concurrent single requests scored together."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ivfml.data.mistakes import nearest
from ivfml.data.patients import patients_from
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.families.model import Model
from ivfml.operations.network import Network
from ivfml.operations.serving import Champion, champion
from ivfml.web.failures import MOST_PROBLEMS, BadInputError, Problem

Value = bool | int | float | str | None
Patient = Mapping[str, Value]
Answer = dict[str, Value]
Question = tuple[str, str, bool]
"""A clinic, a family, and whether to explain."""


def check_fields(model: Model, rows: Sequence[Patient]) -> None:
    """Refuses a misspelt field, which would otherwise count as a blank and change the number."""
    known = COLUMNS.keys() | {column.name for column in model.extra_columns}
    if unknown := sorted(set().union(*rows) - known)[:MOST_PROBLEMS]:
        raise BadInputError(
            Problem(field=name[:64], problem=f"not a known field.{nearest(name[:64], known)}") for name in unknown
        )


def answer(serving: Champion, rows: Sequence[Patient], explain: bool) -> list[Answer | list[Problem]]:
    """For each patient, the prediction or what is wrong with her inputs."""
    patients = patients_from(rows, serving.model.extra_columns)
    predicted = serving.predict(patients, explain=explain)
    columns = {name: values.tolist() for name, values in predicted.items()}
    wrong = {field: texts.tolist() for field, texts in patients.fields.items()}
    answers: list[Answer | list[Problem]] = []
    for row, reason in enumerate(columns["reason"]):
        problems = [Problem(field=field, problem=texts[row]) for field, texts in wrong.items() if texts[row]]
        if not problems and (field := needed(serving.model, reason)):
            problems.append(Problem(field=field, problem="is needed"))
        answers.append(problems or {name: values[row] for name, values in columns.items()})
    return answers


def needed(model: Model, reason: str) -> str | None:
    """The required input whose absence is this reason for giving no number."""
    name = reason.removesuffix(" is needed")
    return name if reason and any(each.column.name == name for each in model.inputs) else None


class Singles:
    """Scores the single requests that arrived together as one table.

    Nearly all the cost of a small table is fixed, so under load this multiplies throughput. Nobody waits for company:
    the table is whatever was read in one turn of the event loop. The work stays on the loop, because a thread would
    only contend with it for the interpreter.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._waiting: dict[Question, list[tuple[Patient, asyncio.Future[Answer]]]] = {}

    def ask(self, question: Question, patient: Patient) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if question not in self._waiting:
            loop.call_soon(self._settle, question)
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.setdefault(question, []).append((patient, future))
        return future

    def _settle(self, question: Question) -> None:
        clinic, family, explain = question
        waiting = [(patient, future) for patient, future in self._waiting.pop(question) if not future.cancelled()]
        try:
            serving = champion(self._network, clinic, family)
        except Exception as error:
            for _, future in waiting:
                future.set_exception(error)
            return
        columns = {each.column.name: each.column for each in serving.model.inputs} | COLUMNS
        groups = defaultdict(list)
        for patient, future in waiting:
            groups[frozenset(patient) if _self_contained(patient, columns) else future].append((patient, future))
        for group in groups.values():
            self._score(serving, group, explain)

    def _score(self, serving: Champion, group: Sequence[tuple[Patient, asyncio.Future[Answer]]], explain: bool) -> None:
        rows = [patient for patient, _ in group]
        try:
            check_fields(serving.model, rows)
            answers = answer(serving, rows, explain)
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

    Ids tie rows together, and a table's other cells settle what a date or a number written as text means.
    """
    for name, value in patient.items():
        column = columns.get(name)
        if column is None or column.kind in (Kind.TEXT, Kind.DATE) or (column.numeric and isinstance(value, str)):
            return False
    return True
