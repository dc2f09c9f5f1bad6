"""Expands the operators between a formula's variables into terms, by the rules and precedence of R's `terms`."""

import ast
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain

from ivfml.errors import UsageError
from ivfml.stats.formulas.functions import MAX_DEGREE
from ivfml.stats.formulas.syntax import label_of

MAX_TERMS = 2000
Term = tuple[str, ...]
"""The labels of the variables that are multiplied. The intercept has none."""

_MISPLACED = "check its brackets, and that one operator stands between each two terms"


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[str], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    if not (left and right):
        raise UsageError("A term cannot hold a number or a sign outside I(). To multiply, write I(2 * x).")
    if len(left) * len(right) > MAX_TERMS:
        raise UsageError(f"The formula expands to more than {MAX_TERMS} terms. Name the interactions you need.")
    return _distinct(tuple(dict.fromkeys(one + other)) for one in left for other in right)


def _together(terms: list[Term]) -> list[Term]:
    return [tuple(chain(*terms))] if terms else []


# From the weakest to the strongest, between `+` and `^`.
_PRODUCTS: tuple[dict[str, Callable[[list[Term], list[Term]], list[Term]]], ...] = (
    {"*": lambda a, b: _distinct(a + b + _crossed(a, b)), "/": lambda a, b: _distinct(a + _crossed(_together(a), b))},
    {"%in%": lambda a, b: _crossed(a, _together(b))},
    {":": _crossed},
)


def expand_operators(pieces: Iterable[ast.expr | str]) -> list[Term]:
    """The terms of a right-hand side, those of fewest variables first. Raises `SyntaxError` or `UsageError`."""
    expander = _Expander(pieces)
    terms = expander.sum(adding=True)
    if expander.pieces:
        raise SyntaxError(_MISPLACED)
    if len(terms) > MAX_TERMS:
        raise UsageError(f"The formula expands to more than {MAX_TERMS} terms. Name the interactions you need.")
    return [()] * expander.intercept + sorted(terms, key=len)


class _Expander:
    """A 0 or a 1 is no term: wherever it stands, the last one decides the intercept."""

    def __init__(self, pieces: Iterable[ast.expr | str]) -> None:
        self.pieces, self.intercept = deque(pieces), True

    def sum(self, adding: bool) -> list[Term]:
        terms = self._product(adding)
        while sign := self._take("+", "-"):
            if sign == "+":
                terms = _distinct(terms + self._product(adding))
            else:
                removed = set(map(frozenset, self._product(not adding)))
                terms = [term for term in terms if frozenset(term) not in removed]
        return terms

    def _product(self, adding: bool, strength: int = 0) -> list[Term]:
        if strength == len(_PRODUCTS):
            return self._power(adding)
        terms = self._product(adding, strength + 1)
        while operator := self._take(*_PRODUCTS[strength]):
            terms = _PRODUCTS[strength][operator](terms, self._product(adding, strength + 1))
        return terms

    def _power(self, adding: bool) -> list[Term]:
        terms = base = self._operand(adding)
        if self._take("^", "**"):
            if len(base) == 1:
                raise SyntaxError("outside I(), a power means interactions. For a square, write I(x^2)")
            if not (power := self._take(*map(str, range(1, MAX_DEGREE + 1)))):
                raise SyntaxError(f"a power of terms must be a whole number from 1 to {MAX_DEGREE}")
            for _ in range(int(power) - 1):
                terms = _crossed(terms, base)
        return terms

    def _operand(self, adding: bool) -> list[Term]:
        match self.pieces.popleft() if self.pieces else None:
            case ast.expr() as variable:
                return [(label_of(variable),)]
            case "+":
                return self._power(adding)
            case "-":
                self._power(not adding)
                return []
            case "0" | "1" as number:
                self.intercept = adding == (number == "1")
                return []
            case "(":
                terms = self.sum(adding)
                if self._take(")"):
                    return terms
            case str(number) if number.isdecimal():
                raise UsageError("A term cannot hold a number outside I(). To multiply, write I(2 * x).")
        raise SyntaxError(_MISPLACED)

    def _take(self, *symbols: str) -> str:
        return str(self.pieces.popleft()) if self.pieces and self.pieces[0] in symbols else ""
