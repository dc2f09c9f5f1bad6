"""Guesses what a record system's tables and columns hold, and which keys tie them together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ivfml.data import grades
from ivfml.data.layouts.header_roles import ROLES, Match, match_headers, vocabulary, words_of
from ivfml.data.layouts.suggestion import MAX_CODES, RARE
from ivfml.data.read.cells import TEXT, Array
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.spelling import header_key, label, tidy
from ivfml.data.schema import COLUMNS, Kind
from ivfml.sources.typed import is_id

_NEARLY_ALL, _MOST = 0.98, 0.6
_BY_VALUES = ("cycle_type", "pregnancy", "diagnosis", "protocol")
_KINDS = ("outcomes", "transfers", "embryos", "results", "cycles", "patients")
"""A name such as embryo_transfers is of the first of these that it mentions."""
Coded = tuple[str, dict[str, list[str]]]
"""A column of words, and its values by their meaning."""


def kinds_named(name: str) -> list[str]:
    """The kind of table that each word of a name suggests."""
    starts = vocabulary()["tables"]
    return [
        kind
        for word in words_of(name)
        for kind in _KINDS
        if any(word.removeprefix("tbl").startswith(each) if len(each) > 2 else word == each for each in starts[kind])
    ]


@dataclass(eq=False)
class Table:
    name: str
    sheet: Sheet
    data: pa.Table
    """With a type for each column, as our reader finds it."""
    stored: pa.Schema
    """The types that the query will meet."""
    _values: dict[str, dict[str, int]] = field(default_factory=dict)

    @cached_property
    def named(self) -> str | None:
        return min(kinds_named(self.name), key=_KINDS.index, default=None)

    @cached_property
    def dates(self) -> list[str]:
        return [each.name for each in self.data.schema if pa.types.is_date(each.type)]

    def is_text(self, header: str) -> bool:
        return bool(pa.types.is_dictionary(self.data.schema.field(header).type))

    def texts(self, header: str) -> Array:
        return self.data[header].combine_chunks().cast(TEXT).drop_null()

    def is_unique(self, header: str) -> bool:
        texts = self.texts(header)
        return len(texts) > 0 and len(texts.unique()) >= _NEARLY_ALL * len(texts)

    def values(self, header: str) -> dict[str, int]:
        """How often each value of a column of words occurs. Empty for any other column."""
        if header not in self._values:
            counts = self.texts(header).value_counts() if self.is_text(header) and not is_id(header) else []
            self._values[header] = {} if len(counts) > 1000 else {each[0].as_py(): each[1].as_py() for each in counts}
        return self._values[header]

    def common(self, header: str) -> list[str]:
        """The values that can be shown, since they are codes and no note about one patient."""
        values = self.values(header)
        return sorted(value for value, count in values.items() if count >= RARE) if len(values) <= MAX_CODES else []

    def coded(self, meanings: Mapping[str, Sequence[str]]) -> Coded | None:
        """The column most of whose values have one of these meanings, and its values by meaning."""
        meant = {header_key(word): meaning for meaning, words in meanings.items() for word in (meaning, *words)}
        best: tuple[int, str, dict[str, list[str]]] | None = None
        for header in self.data.column_names:
            values, found = self.values(header), dict[str, list[str]]()
            for value in sorted(values):
                if meaning := meant.get(header_key(value)):
                    found.setdefault(meaning, []).append(value)
            matched = sum(values[value] for each in found.values() for value in each)
            if matched > _MOST * sum(values.values()) and (best is None or len(found) > best[0]):
                best = len(found), header, found
        return best and best[1:]

    @cached_property
    def graded(self) -> str | None:
        """The first column that holds embryos' grades."""
        for header in self.data.column_names:
            values = self.values(header)
            if sum(count for value, count in values.items() if grades.spell(tidy(value))) > _MOST * sum(
                values.values()
            ):
                return None if set(map(tidy, values)) <= {"m", "f"} else str(header)
        return None

    @cached_property
    def assays(self) -> Coded | None:
        """In a table with a row for each result: the column that names the test, and its names by test."""
        for header in self.data.column_names:
            found = {
                test: names
                for test, words in vocabulary()["assays"].items()
                if (names := [value for value in sorted(self.values(header)) if set(words_of(value)) & set(words)])
            }
            if found and self.dates and 5 * len(self.values(header)) < len(self.data):
                return header, found
        return None

    def roles(self, kind: str | None) -> dict[str, Match]:
        """What its columns mean if it is a table of this kind: by their headers, and failing that by their values."""
        found = {role: match for role, match in self._matches.items() if self._can_be(role, match.header)}
        for role, names in vocabulary()["within"].get(kind, {}).items():
            for header in self.data.column_names:
                # The table's own name adds nothing, as in transfer_day.
                plain = "".join(word for word in words_of(header) if kind not in kinds_named(word))
                fits = {plain, header_key(header)} & set(map(header_key, names)) and self._can_be(role, header)
                if fits and not (role in found and found[role].sure):
                    found = {other: each for other, each in found.items() if each.header != header}
                    found[role] = Match(header, None, True)
        for role in _BY_VALUES if kind not in ("embryos", "results") else ():
            meanings = {code: vocabulary()["codes"].get(code, ()) for code in COLUMNS[role].codes}
            if not (role in found and found[role].sure) and (coded := self.coded(meanings)) and len(coded[1]) > 1:
                found = {other: each for other, each in found.items() if each.header != coded[0]}
                found[role] = Match(coded[0], None, True)
        dated = {"cycles": "cycle_date", "transfers": "transfer_date", "patients": "born"}.get(kind or "", "date")
        if dated not in found and self.dates:
            taken = {each.header for role, each in found.items() if each.sure and role != "date"}
            if free := [header for header in self.dates if header not in taken]:
                found[dated] = Match(free[0], None, len(free) == 1 and kind != "patients")
        return found

    @cached_property
    def _matches(self) -> dict[str, Match]:
        return match_headers(self.sheet)

    def _can_be(self, role: str, header: str) -> bool:
        kind = ROLES[role].kind if role in ROLES else Kind.NUMBER
        return (kind is Kind.DATE) == (header in self.dates) and (kind is Kind.TEXT or not is_id(header))

    def key(self, kind: str) -> str | None:
        """The column that tells its rows apart."""
        headers = [each for at, each in enumerate(self.data.column_names) if is_id(each) or at == 0]
        own = [each for each in headers if each not in self.dates and self.is_unique(each)]
        return max(own, key=lambda each: (_affinity(each, kind, self), is_id(each)), default=None)


class Link(NamedTuple):
    """A column whose values are another table's keys."""

    header: str
    respelt: bool
    """They match only without regard to capitals and leading zeros."""
    sure: bool


def links(child: Table, parent: Table, key: str, kind: str) -> list[Link]:
    """The columns of `child` that point to `parent`, which is of this `kind`. The likeliest come first."""
    keys, found = parent.texts(key).unique(), []
    for header in child.data.column_names:
        if header in child.dates or (child is parent and header == key) or not len(own := child.texts(header).unique()):
            continue
        affinity = _affinity(header, kind, parent) + (header_key(header) == header_key(key) and not _is_bare(key))
        exact, loose = (pc.is_in(*pair).true_count / len(own) for pair in ((own, keys), (_plain(own), _plain(keys))))
        # Any small whole numbers are among others, so for those the header must agree, or the match be close.
        numbers = pc.utf8_is_decimal(own).true_count == len(own)
        spans = (
            is_id(header)
            and not _is_bare(header)
            and affinity == 0
            and loose > _NEARLY_ALL
            and 2 * len(own) > len(keys)
        )
        if loose > 0.5 and (not numbers or spans or (affinity > 0 and (is_id(header) or len(own) > MAX_CODES * 5))):
            link = Link(header, loose > exact + 0.01, affinity > 0 or not numbers)
            found.append(((link.sure, len(child.texts(header))), link))
    return [link for _, link in sorted(found, key=lambda each: each[0], reverse=True)]


def _plain(ids: Array) -> Array:
    return pc.utf8_ltrim(pc.utf8_upper(ids), "0")


def _is_bare(header: str) -> bool:
    return header_key(header) in vocabulary()["keys"]


def _affinity(header: str, kind: str, table: Table) -> int:
    """1 if a header names this table or its kind, and -1 if it names another kind."""
    named, stem = kinds_named(header), header_key(table.name).removeprefix("tbl").rstrip("s")
    if named:
        return 1 if named[-1] == kind else -1
    return int(len(stem) > 2 and stem in header_key(header))


def table_of_cycles(tables: Sequence[Table]) -> Table | None:
    def score(table: Table) -> int:
        roles = table.roles("cycles")
        own = sum(role in roles and roles[role].sure for role in ("cycle_date", "cycle_type", "oocytes", "fertilized"))
        return own + (3 if table.named == "cycles" else -2 * bool(table.named))

    dated = (table for table in tables if table.dates and table.key("cycles") and not table.assays)
    best = max(dated, key=score, default=None)
    return best if best and score(best) > 1 else None


def frozen_values(table: Table, header: str) -> Iterator[tuple[str, str]]:
    """Each value of a column of cycle types that is known, with `fresh` or `frozen`."""
    column, words = COLUMNS["cycle_type"], vocabulary()["codes"]
    for value in sorted(table.values(header)):
        meant = (code for code in column.codes if header_key(value) in map(header_key, words[code]))
        if kind := label(value, column) or next(meant, None):
            yield value, kind
