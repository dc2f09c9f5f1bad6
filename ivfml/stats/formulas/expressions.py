"""Check and evaluate one variable of a formula. Operators mean what they mean in R, whatever a column's dtype."""

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ivfml.errors import UsageError
from ivfml.stats.formulas.columns import Columns, as_numbers, label_key
from ivfml.stats.formulas.functions import ELEMENTWISE, LEARNT, MAX_DEGREE, SYNONYMS, State
from ivfml.stats.formulas.syntax import column_name

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_TREATMENT = ("Treatment", "contr.treatment")
_INSTEAD = {
    **dict.fromkeys(("s", "rcs", "spline", "pspline"), "ns(x, df=3)"),
    **dict.fromkeys(("ordered", "strata", "as.character", "Categorical"), "factor(x)"),
    "ln": "log(x)",
    "Q": "`the name` in backticks",
    "min": "pmin(x, y)",
    "max": "pmax(x, y)",
    "offset": "offset(x) as a term of its own",
    "cbind": "cbind(successes, failures) as the outcome",
}


def columns_in(node: ast.expr) -> set[str]:
    """The columns that an expression reads. Raises `UsageError` if it holds anything that is not allowed."""
    parts: Iterable[ast.expr]
    match node:
        case ast.Name():
            return {column_name(node)}
        case ast.Constant(int() | float()):
            parts = []
        case ast.UnaryOp(_, operand):
            parts = [operand]
        case ast.BinOp(left, _, right):
            parts = [left, right]
        case ast.Compare(left, [ast.In()], [right]):
            _option(right)
            parts = [left]
        case ast.Compare(left, _, [right]):
            parts = [side for side in (left, right) if not isinstance(side, ast.Constant)]
        case ast.Call(_, [first, *rest]) if _function(node) in LEARNT:
            _options(node)
            parts = [first]
        case ast.Call(_, [first, *rest], keywords):
            parts = [first, *rest, *(keyword.value for keyword in keywords)]
        case _:
            raise UsageError(f"{ast.unparse(node)} is not allowed at that place in a formula.")
    return set().union(*map(columns_in, parts))


@dataclass(frozen=True)
class Evaluator:
    """Evaluates checked expressions on columns. Raises `TypeError` or `ValueError` where the values do not suit."""

    columns: Columns
    state: State
    functions: Mapping[str, Callable[..., Any]]

    def __call__(self, node: ast.expr) -> Any:
        match node:
            case ast.Name():
                return self.columns[column_name(node)]
            case ast.UnaryOp(operator, operand):
                return _apply(operator, self(operand))
            case ast.BinOp(left, operator, right):
                return _apply(operator, self(left), self(right))
            case ast.Compare(left, [ast.In()], [right]):
                values, among = self(left), _option(right)
                matches = [_compare(ast.Eq(), values, one) for one in (among if isinstance(among, list) else [among])]
                return np.max(matches, axis=0)
            case ast.Compare(left, [operator], [right]):
                return _compare(operator, self(left), self(right))
            case ast.Call(_, [first, *_]) if _function(node) in LEARNT:
                arguments, keywords = _options(node)
                state = self.state.setdefault(ast.unparse(node), {})
                values = self(first) if _function(node) == "C" else as_numbers(self(first))
                return self.functions[_function(node)](values, *arguments, _state=state, **keywords)
            case ast.Call(_, [only], []) if _function(node) == "I":
                return self(only)
            case ast.Call(_, parts, named):
                keywords = {str(keyword.arg): as_numbers(self(keyword.value)) for keyword in named}
                return ELEMENTWISE[_function(node)](*(as_numbers(self(part)) for part in parts), **keywords)
        return _option(node)

    def is_logical(self, node: ast.expr) -> bool:
        """Whether R would hold it as true or false, which in a term is a category and not a number."""
        match node:
            case ast.Name():
                return bool(self.columns[column_name(node)].dtype == bool)
            case ast.Call(ast.Name("I"), [*parts], []) | ast.Call(ast.Name("ifelse"), [_, *parts], []):
                return all(map(self.is_logical, parts))
            case ast.Compare() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(ast.Invert()):
                return True
        return isinstance(node, ast.Constant) and isinstance(node.value, bool)


def _function(call: ast.Call) -> str:
    written = ast.unparse(call.func)
    name = SYNONYMS.get(written, written.removeprefix("np."))
    if name in ELEMENTWISE or name in LEARNT:
        return name
    remedy = f"Write {_INSTEAD[name]}" if name in _INSTEAD else f"Use {', '.join(sorted([*ELEMENTWISE, *LEARNT]))}"
    raise UsageError(f"The function {written}() is not allowed here. {remedy}.")


def _options(call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of a learnt function after the first, which must be constants."""
    arguments = [_option(node) for node in call.args[1:]]
    keywords = {str(keyword.arg): _option(keyword.value) for keyword in call.keywords}
    if any(name.startswith("_") for name in keywords):
        raise UsageError(f"{ast.unparse(call)} is not allowed: no argument starts with an underscore.")
    if "contrasts" in keywords:
        arguments.append(keywords.pop("contrasts"))
    if _function(call) == "C" and arguments and isinstance(arguments[0], list):
        keywords["levels"] = arguments.pop(0)
    if _function(call) in ("bs", "cr", "ns", "poly"):
        try:
            if "Boundary.knots" in keywords:
                keywords["lower_bound"], keywords["upper_bound"] = _ascending(keywords.pop("Boundary.knots"))
            if "knots" in keywords:
                keywords["knots"] = _ascending(keywords["knots"])
        except ValueError:
            raise UsageError(f"In {ast.unparse(call)}, knots must be numbers, and Boundary.knots two.") from None
        sizes = [*arguments, keywords.get("df", 1), keywords.get("degree", 1)]
        if not all(isinstance(size, int) and 0 <= size <= MAX_DEGREE for size in sizes):
            raise UsageError(f"In {ast.unparse(call)}, a degree or df must be a whole number up to {MAX_DEGREE}.")
    return arguments, keywords


def _ascending(numbers: Any) -> list[float]:
    return sorted(np.array(numbers, dtype=float).ravel().tolist())


def _option(node: ast.expr) -> Any:
    """A constant or a list of constants. A treatment contrast stands for its reference level, or None."""
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_option(item) for item in items]
        case ast.Name(name) | ast.Call(ast.Name(name), [], []) if name in _TREATMENT:
            return None
        case ast.Call(ast.Name(name), [base], []) | ast.Call(ast.Name(name), [], [ast.keyword(value=base)]) if (
            name in _TREATMENT
        ):
            return _option(base)
    raise UsageError(f"{ast.unparse(node)} is not allowed as an option. Give a number, quoted text or a list of them.")


def _apply(operator: ast.AST, *operands: Any) -> Any:
    numbers = [as_numbers(operand) for operand in operands]
    result = _OPERATORS[type(operator)](*numbers)
    # A comparison with an undefined value, such as log(-1), is undefined too. NumPy would call it false.
    undefined = np.isnan(numbers[0]) | np.isnan(numbers[-1])
    return np.where(undefined, np.nan, result) if undefined.any() else result


def _compare(operator: ast.cmpop, left: Any, right: Any) -> Any:
    categories = [side for side in (left, right) if isinstance(side, pd.Categorical)]
    if not categories:
        return _apply(operator, left, right)
    if isinstance(operator, ast.Eq | ast.NotEq):
        return _OPERATORS[type(operator)](_keys(left), _keys(right))
    if not categories[0].ordered:
        raise TypeError("Categories without an order cannot be ranked.")
    order = pd.Index(map(label_key, categories[0].categories))
    ranks = [order.get_indexer(_keys(side)) for side in (left, right)]
    return _apply(operator, *(np.where(rank < 0, np.nan, rank) for rank in ranks))


def _keys(values: Any) -> Any:
    labels = values if isinstance(values, pd.Categorical) else pd.Categorical(np.atleast_1d(values))
    return np.array([label_key(label) for label in labels.categories], dtype=object)[labels.codes]
