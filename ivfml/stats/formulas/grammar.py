"""Parse and check a formula.

`syntax` reads the variables, and `operators` expands them into terms. No part of a formula is ever run as Python.
"""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ivfml.errors import UsageError
from ivfml.stats.formulas.expressions import columns_in
from ivfml.stats.formulas.operators import Term, expand_operators
from ivfml.stats.formulas.syntax import FormulaReader, label_of, quoted

MAX_LENGTH = 2000


@dataclass(frozen=True, eq=False)
class Terms:
    """The right-hand side of a checked formula."""

    variables: dict[str, ast.expr]
    """The expression behind each label in a term."""
    reads: dict[Term, frozenset[str]]
    """The terms in order, and the columns that each reads."""
    offsets: tuple[ast.expr, ...] = ()

    @property
    def columns(self) -> list[str]:
        return sorted(frozenset().union(*self.reads.values(), *map(columns_in, self.offsets)))

    def only(self, terms: Iterable[Term]) -> "Terms":
        reads = {term: self.reads[term] for term in terms}
        used = set().union(*reads)
        return replace(
            self, variables={name: node for name, node in self.variables.items() if name in used}, reads=reads
        )


@dataclass(frozen=True, eq=False)
class Response:
    """The left-hand side of a checked formula."""

    label: str
    values: ast.expr
    failures: ast.expr | None
    """Set by `cbind(successes, failures)`."""

    @property
    def columns(self) -> list[str]:
        return sorted(columns_in(self.values) | (columns_in(self.failures) if self.failures else set()))


@lru_cache(maxsize=256)
def parse_model(text: str) -> tuple[Response, Terms]:
    """The outcome and the terms of `outcome ~ terms`. Raises `UsageError`."""
    outcome, terms = _parse(text)
    if len(outcome) != 1 or isinstance(node := outcome[0], str):
        raise UsageError(f"Write the formula as 'outcome ~ term + term', not {text!r}.")
    match node:
        case ast.Call(ast.Name("cbind"), [successes, failures], []):
            response = Response(label_of(node), successes, failures)
        case _:
            response = Response(label_of(node), node, None)
    if not response.columns:
        raise UsageError(f"The outcome of {text!r} names no column.")
    return response, terms


@lru_cache(maxsize=256)
def parse_terms(text: str) -> Terms:
    """The terms of `term + term`, with no outcome and no offset. Raises `UsageError`."""
    outcome, terms = _parse(text)
    if outcome:
        raise UsageError(f"Write these terms as 'term + term', with no outcome, not {text!r}.")
    return without_offset(terms)


def without_offset(terms: Terms) -> Terms:
    if terms.offsets:
        raise UsageError("This model takes no offset.")
    return terms


def as_term(column: str) -> str:
    """A column's name, written so that a formula reads it as that column."""
    if "`" in column:
        raise UsageError(f"The column {column!r} cannot go in a formula. Rename it without backticks.")
    return quoted(column)


def _parse(text: str) -> tuple[list[ast.expr | str], Terms]:
    """What stands before any `~`, and the terms after it."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"A formula may have at most {MAX_LENGTH} characters.")
    reader, pieces = FormulaReader(text), []
    try:
        while reader.tokens:
            if (piece := reader.next_piece()) == "|":
                raise SyntaxError("for (1 | patient), use mixed_logit and its argument patient=")
            if isinstance(piece, str) and not (piece.isdecimal() or piece in ("**", "%in%", *"~+-*/:^()")):
                raise SyntaxError(f"{piece} is unexpected. Put arithmetic in I(), and unusual names in backticks")
            pieces.append(piece)
        start = pieces.index("~") + 1 if "~" in pieces else 0
        return [each for each in pieces[:start] if each not in ("~", "(", ")")], _terms(pieces[start:] or ["1"])
    except SyntaxError as error:
        raise UsageError(f"Cannot read the formula {text!r}: {error}.") from None
    except RecursionError:
        raise UsageError("The formula is nested too deeply.") from None


def _terms(pieces: Sequence[ast.expr | str]) -> Terms:
    variables = {label_of(piece): piece for piece in pieces if isinstance(piece, ast.expr)}
    offsets = {}
    for label, node in variables.items():
        match node:
            case ast.Call(ast.Name("offset"), [offset], []):
                offsets[label] = offset
    terms = [term for term in expand_operators(pieces) if not (len(term) == 1 and term[0] in offsets)]
    columns = {label: columns_in(variables[label]) for label in set().union(*terms)}
    for label, names in (*columns.items(), *((label, columns_in(node)) for label, node in offsets.items())):
        if not names:
            raise UsageError(f"The term {label} names no column.")
    reads = {term: frozenset[str]().union(*map(columns.__getitem__, term)) for term in terms}
    return Terms(variables, reads, tuple(offsets.values())).only(terms)
