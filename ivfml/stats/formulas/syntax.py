"""Reads the variables of a formula, such as `age` or `log(dose + 1)`, with R's operators and their precedence.

Python's own parser would not do: it reads `x^2` as exclusive-or, binds `&` tighter than `>`, and rewrites µ and ² in
names. The result is a Python syntax tree, which is only ever interpreted, never run.
"""

import ast
import re
from collections import deque
from typing import NamedTuple

MAX_DEPTH = 40

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<text>"[^"\\]*"|'[^'\\]*')
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?:splines::)?(?P<name>`[^`]+`|[^\W\d][\w.]*)
    | (?P<symbol>%in%|%/%|%%|\*\*|&&|\|\||[<>=!]=|\S)
    )""",
    re.VERBOSE,
)
_NOT, _SIGN, _POWER = 3, 8, 9
# Each operator's precedence, as in R's ?Syntax, and its node.
_BINARY: dict[str, tuple[int, type[ast.operator] | type[ast.cmpop]]] = {
    **dict.fromkeys(("|", "||"), (1, ast.BitOr)),
    **dict.fromkeys(("&", "&&"), (2, ast.BitAnd)),
    "==": (4, ast.Eq),
    "!=": (4, ast.NotEq),
    "<": (4, ast.Lt),
    "<=": (4, ast.LtE),
    ">": (4, ast.Gt),
    ">=": (4, ast.GtE),
    "+": (5, ast.Add),
    "-": (5, ast.Sub),
    "*": (6, ast.Mult),
    "/": (6, ast.Div),
    "%%": (7, ast.Mod),
    "%/%": (7, ast.FloorDiv),
    "%in%": (7, ast.In),
    **dict.fromkeys(("^", "**"), (_POWER, ast.Pow)),
}
_UNARY: dict[str, tuple[int, type[ast.unaryop]]] = {
    **dict.fromkeys("!~", (_NOT, ast.Invert)),
    "-": (_SIGN, ast.USub),
    "+": (_SIGN, ast.UAdd),
}
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_SPELLINGS = {"and": "&", "or": "|", "not": "!", "in": "%in%", "%": "%%", "=": "==", ":": "c(1, 2, 3) for a list"}


class Token(NamedTuple):
    kind: str
    text: str


def column_name(node: ast.Name) -> str:
    return node.id.strip("`")


def label_of(node: ast.expr) -> str:
    return column_name(node) if isinstance(node, ast.Name) else ast.unparse(node)


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) and name not in _TRUTHS else f"`{name}`"


class FormulaReader:
    """Reads a formula from left to right. Raises `SyntaxError`."""

    def __init__(self, text: str) -> None:
        self.tokens = deque(Token(kind, found[kind]) for found in _TOKEN.finditer(text) if (kind := found.lastgroup))
        self.depth = 0

    def next_piece(self) -> ast.expr | str:
        """The next variable, or else the next operator, bracket or number that joins variables into terms."""
        if self.tokens[0].kind == "name":
            return self._operand()
        if self._skip("{"):
            return self._items("}")[0]
        return self.tokens.popleft().text

    def _expression(self, weakest: int = 0) -> ast.expr:
        """Operands joined by operators whose precedence is at least `weakest`."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise SyntaxError(f"it is nested more than {MAX_DEPTH} deep")
        left, compared = self._operand(), False
        while self.tokens and self.tokens[0].text in _BINARY and _BINARY[self.tokens[0].text][0] >= weakest:
            precedence, operator = _BINARY[self.tokens.popleft().text]
            right = self._expression(precedence + (precedence != _POWER))
            if not issubclass(operator, ast.cmpop):
                left = ast.BinOp(left, operator(), right)
            elif compared and operator is not ast.In:
                raise SyntaxError("write a range as (low < x) & (x < high)")
            else:
                left, compared = ast.Compare(left, [operator()], [right]), operator is not ast.In
        self.depth -= 1
        return left

    def _operand(self) -> ast.expr:
        if not self.tokens:
            raise SyntaxError("it ends too soon")
        kind, text = self.tokens[0]
        if kind == "symbol" and text not in (*_UNARY, "(", "["):
            raise self._unexpected()
        self.tokens.popleft()
        if kind == "number":
            return ast.Constant(int(text) if text.isdecimal() and len(text) < 16 else float(text))
        if kind == "text":
            return ast.Constant(text[1:-1])
        if text in _UNARY:
            precedence, operator = _UNARY[text]
            return ast.UnaryOp(operator(), self._expression(precedence))
        if text == "(":
            items = self._items(")")
            return items[0] if len(items) == 1 else ast.Tuple(items)
        if text == "[" or (text == "c" and self._skip("(")):
            return ast.List(self._items("]" if text == "[" else ")"))
        if text in _TRUTHS:
            return ast.Constant(_TRUTHS[text])
        if not text.startswith("`") and self._skip("("):
            return self._call(text)
        return ast.Name(quoted(text.strip("`")))

    def _call(self, function: str) -> ast.Call:
        call = ast.Call(ast.Name(function), [], [])
        while not self._skip(")"):
            if (call.args or call.keywords) and not self._skip(","):
                raise self._unexpected()
            if len(self.tokens) > 1 and self.tokens[1].text == "=":
                name, _ = self.tokens.popleft(), self.tokens.popleft()
                value = self._expression()
                if isinstance(value, ast.Name) and value.id in ("T", "F"):
                    value = ast.Constant(value.id == "T")
                call.keywords.append(ast.keyword(name.text, value))
            else:
                call.args.append(self._expression())
        return call

    def _items(self, closing: str) -> list[ast.expr]:
        items = [self._expression()]
        while closing != "}" and self._skip(","):
            items.append(self._expression())
        if not self._skip(closing):
            raise self._unexpected()
        return items

    def _skip(self, symbol: str) -> bool:
        found = bool(self.tokens) and self.tokens[0].text == symbol
        if found:
            self.tokens.popleft()
        return found

    def _unexpected(self) -> SyntaxError:
        if not self.tokens:
            return SyntaxError("a bracket is not closed")
        text = self.tokens[0].text
        return SyntaxError(f"{text} is unexpected" + (f"; write {_SPELLINGS[text]}" if text in _SPELLINGS else ""))
