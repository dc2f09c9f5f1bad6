"""The stored model: what is validated, promoted and served."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic_core import from_json

from ivfml.data.linkage import HISTORY, link
from ivfml.data.outcome import Floats, Outcome
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.errors import WorkspaceError
from ivfml.exhibits import Record
from ivfml.families.inputs import DEFINING, Input, contributions
from ivfml.families.options import Options
from ivfml.families.table import FAMILIES
from ivfml.predictors.encoding import applicable
from ivfml.predictors.predictor import AnyPredictor

FORMAT_VERSION = 1
_FACTORS_SHOWN = 3

Mask = NDArray[np.bool_]
Remark = tuple[str, Mask]


class Model(Record):
    format_version: int = FORMAT_VERSION
    family: str
    candidate: str
    outcome: Outcome
    options: Options
    inputs: list[Input]
    predictor: AnyPredictor
    control: AnyPredictor
    """Kept so that the model can be judged again on later data."""
    trained_until: date
    validated_until: date

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = from_json(text)
        if stored["format_version"] > FORMAT_VERSION:
            raise WorkspaceError(
                f"This model has format {stored['format_version']}, and this ivfml reads up to {FORMAT_VERSION}. "
                "Upgrade ivfml."
            )
        return cls.model_validate(stored)

    def to_json(self) -> str:
        return self.model_dump_json()

    @property
    def extra_columns(self) -> list[Column]:
        return [each.column for each in self.inputs if each.column.name not in COLUMNS]

    def predict(self, cycles: pd.DataFrame, explain: bool = False) -> pd.DataFrame:
        """A row for each cycle: `p_<event>`, the family's further answers, `reason`, `flags` and perhaps `factors`."""
        return self._answer(link(cycles), explain)

    def what_if(self, cycles: pd.DataFrame, embryos: int) -> pd.DataFrame:
        """As `predict`, had this many embryos been transferred to the same patient.

        The number that the clinic chose stays as the marker of her prognosis. This is not a trial result.
        """
        return self._answer(link(cycles).assign(embryos_transferred=float(embryos)), explain=False)

    def probabilities(self, rows: pd.DataFrame) -> Floats:
        """(rows, levels) for linked cycles; NaN where the model gives no number."""
        return self._score(rows)[0]

    def _score(self, rows: pd.DataFrame) -> tuple[Floats, list[Remark]]:
        refusals = list(self._refusals(rows))
        refused = np.any([mask for _, mask in refusals], axis=0)
        probabilities = np.full((len(rows), len(self.outcome.levels)), np.nan)
        if not refused.all():
            probabilities[~refused] = self.predictor.probabilities(_only(rows, ~refused))
        refusals.append(("Too few cycles like this one in training", np.isnan(probabilities[:, 0])))
        return probabilities, refusals

    def _answer(self, rows: pd.DataFrame, explain: bool) -> pd.DataFrame:
        family = FAMILIES[self.family]
        history = [each.column.name for each in self.inputs if each.column.name in HISTORY]
        first_attempt = np.zeros(len(rows), dtype=bool)
        if history:
            first_attempt = ~np.any([rows[name].to_numpy() > 0 for name in HISTORY], axis=0)
            zeros = {name: np.where(first_attempt, 0.0, rows[name].to_numpy()) for name in history}
            first_attempt &= np.isnan(rows[history[0]].to_numpy())
            rows = rows.assign(**zeros) if first_attempt.any() else rows

        probabilities, refusals = self._score(rows)
        scored = ~np.isnan(probabilities[:, 0])
        answers: dict[str, object] = {f"p_{event.name}": event.chance(probabilities) for event in self.outcome.events}
        if family.answers:
            for name, values in family.answers(self, _only(rows, scored), probabilities[scored]).items():
                answers[name] = _spread(values, scored)
        answers["reason"] = _first(refusals)
        flags = [("No earlier cycle is given: scored as a first attempt", first_attempt), *self._flags(rows)]
        answers["flags"] = _joined([(text, mask & scored) for text, mask in flags])
        if explain:
            answers["factors"] = _spread(self._factors(_only(rows, scored)), scored)
        return pd.DataFrame(answers, index=rows.index, copy=False)

    def _refusals(self, rows: pd.DataFrame) -> Iterator[Remark]:
        for rule in FAMILIES[self.family].scope(self.options):
            yield rule.reason, np.asarray(rule.applies(rows), dtype=bool)
        for each in self.inputs:
            name = each.column.name
            if each.required:
                yield f"{name} is needed", _blank(rows, name)
            if name in DEFINING and each.typical is not None:
                yield f"Too few training cycles had this value of {name}", _novel(rows, each)

    def _flags(self, rows: pd.DataFrame) -> Iterator[Remark]:
        read = self.predictor.columns
        for each in self.inputs:
            name = each.column.name
            if name in read and not each.required and not each.learns_blank:
                yield f"{name} is blank: a typical value stands in", _blank(rows, name)
            if name in read and name not in DEFINING and each.column.kind is not Kind.GRADE:
                yield f"{name} is outside the training range", _novel(rows, each)

    def _factors(self, rows: pd.DataFrame) -> list[str]:
        """The inputs that move each chance most, in percentage points against a typical value."""
        if rows.empty:
            return []
        changes = contributions(self.predictor, FAMILIES[self.family], self.inputs, rows)
        names, points = list(changes), 100 * np.nan_to_num(np.array(list(changes.values())).T)
        largest = np.argsort(-np.abs(points), axis=1, kind="stable")[:, :_FACTORS_SHOWN]
        return [
            "; ".join(f"{names[at]} {row[at]:+.1f}" for at in order if abs(row[at]) >= 0.05)
            for row, order in zip(points, largest, strict=True)
        ]


def _only(rows: pd.DataFrame, mask: Mask) -> pd.DataFrame:
    return rows if mask.all() else rows[mask]


def _blank(rows: pd.DataFrame, name: str) -> Mask:
    blank: Mask = np.asarray(pd.isna(rows[name].array))
    return blank & applicable(rows, name) if blank.any() else blank


def _novel(rows: pd.DataFrame, each: Input) -> Mask:
    values = rows[each.column.name]
    novel: Mask
    if each.column.numeric and each.low is not None:
        novel = (values.to_numpy() < each.low) | (values.to_numpy() > each.high)
    else:
        positions, distinct = values.array.factorize()
        novel = np.array([*(value not in each.seen for value in distinct), False])[positions]
    return novel


def _spread(values: Sequence[object], scored: Mask) -> NDArray[np.generic]:
    """Values of the scored rows, with blanks for the others."""
    known = np.asarray(values)
    spread = np.full(len(scored), np.nan) if known.dtype.kind == "f" else np.full(len(scored), "", dtype=object)
    spread[scored] = known
    return spread


def _first(remarks: Sequence[Remark]) -> pd.api.extensions.ExtensionArray:
    masks = np.array([*(mask for _, mask in remarks), np.ones(len(remarks[0][1]), dtype=bool)])
    return pd.array([*(text for text, _ in remarks), ""], dtype="str").take(masks.argmax(axis=0))


def _joined(remarks: Sequence[Remark]) -> pd.api.extensions.ExtensionArray:
    """Each row's remarks as one text, built once for each combination."""
    texts, combination = [""], np.zeros(len(remarks[0][1]), dtype="int64")
    for text, mask in remarks:
        if mask.any():
            before, position = np.unique(combination[mask], return_inverse=True)
            combination[mask] = len(texts) + position
            texts += [f"{texts[at]}; {text}" if at else text for at in before]
    return pd.array(texts, dtype="str").take(combination)
