"""From a table and checked terms to a design matrix, and the same again for new rows."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.cast import as_columns

from ivfml.arrays import Floats
from ivfml.errors import FitError
from ivfml.stats.formulas.columns import Columns, as_kinds, as_numbers, kinds_of
from ivfml.stats.formulas.expressions import Evaluator
from ivfml.stats.formulas.functions import LEARNT, State, UnseenCategoryError, categories
from ivfml.stats.formulas.grammar import Terms
from ivfml.stats.formulas.operators import Term

MAX_CATEGORIES = 500
INTERCEPT = "Intercept"
Product = tuple[tuple[str, str], ...]
"""A column of a design matrix: each variable's label, and which part of it, such as `[T.male]`, is multiplied."""


class UnusableTermError(FitError):
    """A function or an operator was given values or arguments that it cannot take."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """How the fitted rows became a design matrix, so that new rows can become one in the same way."""

    terms: Terms
    products: list[Product]
    kinds: Columns
    state: State

    @property
    def names(self) -> list[str]:
        return list(map(name_of, self.products))

    @property
    def sources(self) -> list[Term]:
        """The term behind each column of the matrix."""
        return [tuple(label for label, _ in each) for each in self.products]

    @property
    def labels(self) -> list[str]:
        return [":".join(term) or INTERCEPT for term in self.sources]

    def matrix(self, columns: Columns, rows: int) -> Floats:
        if not rows:
            return np.empty((0, len(self.products)))
        variables = Variables(self.terms.variables, as_kinds(columns, self.kinds), self.state)
        return _finite(variables.matrix(self.products, rows), self.names)

    def offset(self, columns: Columns, rows: int) -> Floats:
        total = np.zeros(rows)
        for node in self.terms.offsets if rows else ():
            total += numeric(node, as_kinds(columns, self.kinds), self.state)
        return total


def encode(terms: Terms, columns: Columns, rows: int) -> tuple[Floats, Encoding]:
    state: State = {}
    variables = Variables(terms.variables, columns, state)
    encoding = Encoding(terms, variables.products(terms), kinds_of(columns, terms.columns), state)
    return _finite(variables.matrix(encoding.products, rows), encoding.names), encoding


def name_of(column: Product) -> str:
    return ":".join(label + part for label, part in column) or INTERCEPT


class Variables:
    """A formula's variables on some rows. What `state` lacks is learnt from these rows."""

    def __init__(
        self,
        nodes: Mapping[str, ast.expr],
        columns: Columns,
        state: State,
        functions: Mapping[str, Callable[..., Any]] = LEARNT,
    ) -> None:
        evaluate = Evaluator(columns, state, functions)
        self._values = {label: _variable(label, node, evaluate) for label, node in nodes.items()}
        self._logical = {label for label, node in nodes.items() if evaluate.is_logical(node)}
        self._parts = {label: _parts(values) for label, values in self._values.items()}

    def products(self, terms: Terms) -> list[Product]:
        """The columns of R's `model.matrix`.

        A category loses its first level where an earlier term holds the rest of this one. Without an intercept, the
        first category of all keeps every level.
        """
        found: list[Product] = []
        earlier, has_level = [set[str]()], () in terms.reads
        for term in terms.reads:
            choices = []
            for label in term:
                contrasts, levels = self._codings(label)
                whole = contrasts != levels and not (has_level and any({*term} - {label} <= each for each in earlier))
                has_level |= contrasts != levels
                choices.append([(label, part) for part in (levels if whole else contrasts)])
            if math.prod(len(getattr(self._values[label], "categories", [None])) for label in term) > MAX_CATEGORIES:
                raise FitError(
                    f"The term {':'.join(term)} has over {MAX_CATEGORIES} categories. Is it an id, or numbers as text?"
                )
            found += [each[::-1] for each in product(*choices[::-1])]
            earlier.append({*term})
        return found

    def named(self, name: str) -> Iterator[Product]:
        """The columns that have this name, whichever rule chose them. A label or a level may itself hold a colon."""
        if name == INTERCEPT:
            yield ()
        for label in filter(name.startswith, self._parts):
            for part in self._parts[label]:
                if name == label + part:
                    yield ((label, part),)
                elif name.startswith(start := f"{label}{part}:"):
                    yield from (((label, part), *rest) for rest in self.named(name.removeprefix(start)))

    def matrix(self, products: Sequence[Product], rows: int) -> Floats:
        matrix = np.ones((len(products), rows))
        with np.errstate(all="ignore"):
            for column, factors in zip(matrix, products, strict=True):
                for label, part in factors:
                    column *= self._parts[label][part]()
        return matrix.T

    def _codings(self, label: str) -> tuple[list[str], list[str]]:
        """A variable's parts without its first level, and with it. A number has no levels, so both are the same."""
        if isinstance(values := self._values[label], pd.Categorical):
            return [f"[T.{each}]" for each in values.categories[1:]], [f"[{each}]" for each in values.categories]
        if label in self._logical:
            return [""], ["[False]", "[True]"]
        parts = [""] if "" in self._parts[label] else list(self._parts[label])
        return parts, parts


def _parts(values: Any) -> dict[str, Callable[[], Any]]:
    """Every column that a variable can give, by the ending of its name. Each is made only when it is needed."""
    if isinstance(values, pd.Categorical):
        levels = enumerate(values.categories)
        return {f"[{mark}{each}]": partial(np.equal, values.codes, at) for at, each in levels for mark in ("T.", "")}
    if isinstance(columns := as_columns(values), dict):
        return {f"[{key}]": partial(np.asarray, column) for key, column in columns.items()}
    return {"": lambda: np.asarray(values), "[False]": lambda: 1 - values, "[True]": lambda: values}


def numeric(node: ast.expr, columns: Columns, state: State) -> Floats:
    """One finite number a row, as an outcome or an offset must be."""
    name = ast.unparse(node)
    values = _variable(name, node, Evaluator(columns, state, LEARNT))
    if not isinstance(values, np.ndarray) or values.ndim > 1:
        raise FitError(f"{name} must be numbers or true/false, as in I(result == 'yes').")
    return _finite(values.reshape(-1, 1), [name])[:, 0]


def _variable(name: str, node: ast.expr, evaluate: Evaluator) -> Any:
    try:
        with np.errstate(all="ignore"):
            values = evaluate(node)
            if isinstance(values, pd.Categorical):
                return categories(values, _state=evaluate.state.setdefault(f"levels of {name}", {}))
            return as_numbers(values) if type(values) is np.ndarray else values
    except UnseenCategoryError:
        raise FitError(f"The term {name} has a category that the model has not seen.") from None
    except (FormulaicError, ValueError, TypeError, IndexError):  # Their messages can quote a patient's values.
        raise UnusableTermError(
            f"Cannot evaluate {name} on this data. Check its arguments, and look for text or categories where numbers "
            "belong, or a value outside the range of bs(); ns() extends beyond its range."
        ) from None


def _finite(matrix: Floats, names: list[str]) -> Floats:
    if not np.isfinite(matrix).all():
        name = names[np.isfinite(matrix).all(axis=0).argmin()]
        raise FitError(f"The term {name} is infinite or undefined in some rows, as the log of zero would be.")
    return matrix
