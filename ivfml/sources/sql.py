"""What can be told from a query's text, in any dialect. Only the database itself parses it."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import pyarrow as pa

from ivfml.data.settings import MEGABYTE, Limits
from ivfml.errors import UsageError
from ivfml.sources.stops import Stop, StoppedError

PATIENCE_SECONDS, BATCH_ROWS = 1800, 50_000
TOO_SLOW = f"The query did not finish in {PATIENCE_SECONDS // 60} minutes. Look for a join that lacks a condition."
ONLY_READS = "A query must be one SELECT, and can only read its own source's tables."
WITHHELD = "Its message is withheld, as it may quote patient data. Look for a cast of text that is no number or date."

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|(?P<text>'(?:[^']|'')*')|(?P<quoted>"(?:[^"]|"")*"|`[^`]*`|\[[^\W\d][\w ]*])"""
    r"|(?P<word>\w+)|(?P<sign>\S)",
    re.DOTALL,
)
_AFTER_WHERE = {"group", "having", "order", "limit", "window", "qualify", "union", "except", "intersect", "fetch"}
_NO_ALIAS = {
    *_AFTER_WHERE,
    "where",
    "on",
    "using",
    "join",
    "left",
    "right",
    "inner",
    "full",
    "cross",
    "natural",
    "asof",
}
# For a database that has no read-only mode which we can set.
_ACTS = {
    *(
        "insert",
        "update",
        "delete",
        "merge",
        "into",
        "create",
        "alter",
        "drop",
        "truncate",
        "grant",
        "revoke",
        "commit",
    ),
    *("exec", "execute", "call", "attach", "pragma", "openrowset", "openquery", "opendatasource", "load_file"),
}


class Tables(Protocol):
    """A source's tables, for as long as it is open."""

    def headers(self, table: str) -> list[str]:
        """Empty if there is no such table. Its name is written as in a query."""

    def select(self, query: str, *, last: bool = False) -> pa.Table:
        """Raises `StoppedError`, whose message holds no value from a row. After the `last`, no table is needed."""


class Token(NamedTuple):
    kind: str
    written: str
    start: int
    depth: int
    """Within how many brackets it stands."""

    @property
    def word(self) -> str:
        """A keyword or a sign. A quoted name is neither."""
        return self.written.lower() if self.kind in ("word", "sign") else ""

    @property
    def name(self) -> str:
        return self.written[1:-1].replace('""', '"') if self.kind == "quoted" else self.written * (self.kind == "word")


class Use(NamedTuple):
    """A table where the query names it."""

    table: str
    """As it is written, with its schema."""
    name: str
    alias: str
    where: str
    """The WHERE clause of the SELECT that names it."""
    inner: bool
    """The outermost SELECT joins it so that a row without a match is dropped."""


def tokens(query: str) -> list[Token]:
    found, depth = [], 0
    for each in _TOKEN.finditer(query):
        if each.lastgroup:
            depth -= each[0] == ")"
            found.append(Token(each.lastgroup, each[0], each.start(), depth))
            depth += each[0] == "("
    return found


def one_select(query: str) -> str:
    """The query without its final semicolon. Raises `UsageError` if it is anything but one SELECT."""
    found = tokens(query)
    while found and found[-1].word == ";":
        query = query[: found.pop().start]
    words = [each.word for each in found if each.word != "("]
    if not words or words[0] not in ("select", "with", "from") or ";" in words:
        raise UsageError(ONLY_READS)
    if acts := sorted(_ACTS.intersection(words)):
        raise UsageError(f'{ONLY_READS} This one says {acts[0].upper()}. If that is a column, write it as "{acts[0]}".')
    return query


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def names(query: str) -> set[str]:
    return {each.name.casefold() for each in tokens(query)} - {""}


def takes_every_column(query: str) -> bool:
    words = [each.word for each in tokens(query)]
    starred = any(word == "*" and before in ("select", "distinct", ".", ",") for before, word in pairwise(words))
    return starred or words[0] == "from" or bool({"natural", "columns", "pivot", "unpivot"} & set(words))


def uses(query: str) -> Iterator[Use]:
    found = [*tokens(query), *[Token("sign", ";", len(query), -1)] * 3]
    clauses: dict[int, str] = {}
    for at, token in enumerate(found[:-3]):
        if token.word in ("select", "from", "where", *_AFTER_WHERE):
            clauses[token.depth] = token.word
        clauses.pop(token.depth + 1, None)
        listed = token.word == "," and clauses.get(token.depth) == "from"
        if (listed or token.word in ("from", "join")) and found[at + 1].name:
            end = at + 1
            while found[end + 1].word == ".":
                end += 2
            after = found[end + 1 + (found[end + 1].word == "as")]
            alias = after if after.name and after.word not in _NO_ALIAS else found[end]
            inner = token.word != "from" and not token.depth and found[at - 1].word not in ("left", "outer", "full")
            table = "".join(each.written for each in found[at + 1 : end + 1])
            yield Use(table, found[end].name, alias.written, _where(query, found[at:]), inner)


def _where(query: str, rest: Sequence[Token]) -> str:
    level = rest[0].depth
    end = next(each for each in rest if each.depth < level or (each.depth == level and each.word in _AFTER_WHERE))
    starts = (each.start for each in rest if each.depth == level and each.word == "where" and each.start < end.start)
    return query[next(starts, end.start) : end.start]


def steps(query: str) -> tuple[dict[str, str], str]:
    """The named parts of a plain WITH, and the SELECT that follows. Any other query is given back whole."""
    outer, found = [each for each in tokens(query) if not each.depth], {}
    for at in range(0, len(outer) - 5, 5):
        lead, name, naming, opening, closing, then = outer[at : at + 6]
        if [each.word for each in (lead, naming, opening, closing)] != ["," if at else "with", "as", "(", ")"]:
            break
        found[name.name] = query[opening.start + 1 : closing.start]
        if then.word == "select":
            return found, query[then.start :]
    return {}, query


def origins(query: str, header: str) -> list[str]:
    """The columns that the query calls `header`, or else that name itself."""
    found = tokens(query)
    named = (
        at for at, each in enumerate(found) if each.name.casefold() == header.casefold() and found[at - 1].word == "as"
    )
    for at in reversed(list(named)):
        start = at - 2
        while start and not (
            found[start].depth <= found[at].depth and found[start].word in (",", "select", "distinct")
        ):
            start -= 1
        parts = zip(found[start + 1 : at - 1], found[start + 2 : at], strict=True)
        return [each.name for each, then in parts if each.name and then.word not in (".", "(")]
    return [header]


def gathered(batches: Iterator[pa.Table], limits: Limits) -> list[pa.Table]:
    """A result's parts, unless together they pass the limit."""
    parts, size = [], 0
    for part in batches:
        parts.append(part)
        if (size := size + part.nbytes) > limits.unpacked_megabytes * MEGABYTE:
            raise StoppedError(
                Stop.REFUSED,
                f"The query's result is larger than the limit of {limits.unpacked_megabytes:g} MB. Look for a join "
                "that multiplies cycles, or raise checks.limits.unpacked_megabytes.",
            )
    return parts


def misfit(said: str) -> StoppedError:
    """For an error that arose before any row was read, and so quotes only the query and the tables' headers."""
    return StoppedError(Stop.CHANGED, f"The query does not fit the source: {said.strip().rstrip('.')}.")
