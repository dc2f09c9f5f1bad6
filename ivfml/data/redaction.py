"""Finding a patient in a clinic's files, in any format and layout, and taking her out of them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivfml.arrays import Mask
from ivfml.data.layouts.column_mapping import ColumnMapping
from ivfml.data.layouts.layout import Layout
from ivfml.data.layouts.mapper import AbsentHeaderError, Mapper
from ivfml.data.read import rewriting
from ivfml.data.read.cells import Array, Cells, known
from ivfml.data.read.files import read_sheets
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import Source, Sources
from ivfml.data.read.spelling import Wanted
from ivfml.data.schema import COLUMNS
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError, WorkspaceError

_LEAST_WITH_A_LETTER, _LEAST_DIGITS = 4, 9
_DISTINCT_LIKE_AN_ID = 0.2


def id_key(text: str) -> str:
    """One spelling of an id, since a spreadsheet may have changed its capitals or dropped its leading zeros."""
    return text.strip().casefold().removesuffix(".0").lstrip("0") or text.strip()


def cycle_key(text: str) -> str:
    """As `id_key`, and never equal to a patient's."""
    return f"\0{id_key(text)}"


def is_distinctive(text: str) -> bool:
    """Whether an id can be searched for as a word. A short number could as well be an age or a dose."""
    return len(text) >= (_LEAST_WITH_A_LETTER if re.search(r"[^\W\d]", text) else _LEAST_DIGITS)


@dataclass(frozen=True)
class Traces:
    """The ids by which some patients, and their cycles, appear in a clinic's files."""

    ids: frozenset[str] = frozenset()
    """As the files spell them."""
    cycle_ids: frozenset[str] = frozenset()
    visits: frozenset[tuple[str, str, str]] = frozenset()
    """Id, date and age. They tell her from a patient with the same number at another clinic."""

    def __or__(self, other: "Traces") -> "Traces":
        return Traces(self.ids | other.ids, self.cycle_ids | other.cycle_ids, self.visits | other.visits)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(id_key, self.ids))

    @cached_property
    def telling_cycles(self) -> frozenset[str]:
        """The ids of her cycles that contain her patient id."""
        return frozenset(
            each for each in self.cycle_ids if any(key in each.casefold() for key in self.keys if is_distinctive(key))
        )

    @cached_property
    def words(self) -> re.Pattern[str]:
        """Her ids where they stand as whole words, and not as the start of someone else's.

        Other patients' rows may name one of her cycles as the source of donated eggs. That stays, unless it is telling.
        """
        listed = "|".join(map(re.escape, sorted(filter(is_distinctive, self.ids | self.telling_cycles)))) or "(?!)"
        return re.compile(rf"(?<![\w-])(?:{listed})(?![\w-]|[./]\w)", re.IGNORECASE)


class _Table:
    """A sheet's ids, by the first of the layouts that can read them."""

    def __init__(self, sheet: Sheet, layouts: Sequence[Layout]) -> None:
        self.sheet, self._layouts = sheet, layouts
        self.patients, self.cycles = self.column("patient_id"), self.column("cycle_id")

    def column(self, name: str) -> Array | None:
        for layout in self._layouts:
            long = (getattr(table, name, None) for table in (layout.embryos, layout.hcg))
            mappings: Iterable[ColumnMapping] = filter(None, (layout.columns.get(name), *long))
            for mapping in mappings:
                with suppress(AbsentHeaderError, ExportRefusedError):
                    return Mapper(self.sheet, layout).values(mapping, COLUMNS[name]).data
        return None

    @cached_property
    def id_columns(self) -> list[Cells]:
        """Where a patient's id may stand. In a table that no layout reads, that is any column of varied values."""
        if self.patients is not None:
            return [Cells(self.patients)]
        if self.cycles is not None or self.column("cycle_date") is not None:
            return []
        return [cells for cells in self.sheet.cells if len(cells.texts()) > _DISTINCT_LIKE_AN_ID * len(self.sheet.rows)]

    def rows_of(self, traces: Traces) -> Mask:
        rows = _holding(self.id_columns, len(self.sheet.rows), lambda text: id_key(text) in traces.keys)
        unnamed = np.ones(len(rows), bool) if self.patients is None else ~known(self.patients)
        if self.cycles is not None:
            rows |= unnamed & _holding([Cells(self.cycles)], len(rows), traces.cycle_ids.__contains__)
        if self.patients is None:
            rows |= _holding(self.sheet.cells, len(rows), lambda text: bool(traces.words.search(text)))
        return rows


def _holding(columns: Iterable[Cells], rows: int, test: Callable[[str], bool]) -> Mask:
    found = np.zeros(rows, bool)
    for cells in columns:
        found |= np.array([bool(text) and test(text) for text in cells.texts()], bool)[cells.distinct[1]]
    return found


@dataclass(frozen=True)
class Redactor:
    layouts: Sequence[Layout]
    """The files' own layout first, and then others that they may really be in."""
    limits: Limits

    def find(self, sources: Sources, is_wanted: Callable[[str], bool]) -> Traces:
        """`is_wanted` is asked about each `id_key` and `cycle_key`. An unreadable file raises `ExportRefusedError`."""
        traces = Traces()
        for table in self._tables(sources):
            texts = (text.strip() for cells in table.id_columns for text in cells.texts())
            found = Traces(frozenset(text for text in texts if text and is_wanted(id_key(text))))
            if found.ids and table.patients is not None:
                hers = np.flatnonzero(_holding(table.id_columns, len(table.patients), found.ids.__contains__))
                ids, cycles, days, ages = (
                    _texts(table.column(name), hers) for name in ("patient_id", "cycle_id", "cycle_date", "age")
                )
                visits = frozenset(zip(map(id_key, ids), days, ages, strict=False))
                found = Traces(found.ids, frozenset(filter(None, cycles)), visits)
            if table.cycles is not None:
                # A later delivery may name her by no more than a cycle, to delete it or to add a result.
                named = filter(None, Cells(table.cycles).texts())
                found |= Traces(cycle_ids=frozenset(text for text in named if is_wanted(cycle_key(text))))
            traces |= found
        return traces

    def redact(self, source: Source, traces: Traces) -> bytes:
        """The file without her rows, and without her id in anyone else's. Its own bytes, if it has neither."""
        return rewriting.rewrite_within(source, lambda plain: self._redact(plain, traces))

    def _redact(self, source: Source, traces: Traces) -> bytes:
        try:
            tables = list(self._tables([source]))
        except ExportRefusedError:
            # Not a table, such as a letter in an archive.
            return b"" if rewriting.mentions(source, traces.words) else source.data
        rows = {table.sheet.tab: table.sheet.rows[table.rows_of(traces)].tolist() for table in tables}
        ragged = any(table.sheet.ragged_rows.any() for table in tables)
        if not (any(rows.values()) or rewriting.mentions(source, traces.words) or (ragged and traces.ids)):
            return source.data

        def is_suspect(cells: Sequence[str]) -> bool:
            return any(id_key(cell) in traces.keys or traces.words.search(cell) for cell in cells if cell)

        sheets = [table.sheet for table in tables]
        redacted = Source(
            source.name, rewriting.without(source, rewriting.Removal(sheets, rows, traces.words, is_suspect))
        )
        self._verify(tables, redacted, traces)
        return redacted.data

    def _verify(self, before: Sequence[_Table], redacted: Source, traces: Traces) -> None:
        """Check that the redacted copy lacks her rows and no others, since the original is about to be destroyed."""

        def others(tables: Iterable[_Table]) -> list[object]:
            ids = (each.patients.filter(~each.rows_of(traces)) for each in tables if each.patients is not None)
            return [patient for column in ids for patient in column.drop_null().to_pylist()]

        after = list(self._tables([redacted]))
        if any(table.rows_of(traces).any() for table in after) or others(after) != others(before):
            raise WorkspaceError(f"{redacted.name} could not be rewritten without the patient. Nothing was changed.")

    def _tables(self, sources: Sources) -> Iterator[_Table]:
        layouts = [edition for layout in self.layouts for edition in layout.in_each_edition()]
        long = (table for layout in layouts for table in (layout.embryos, layout.hcg) if table)
        wanted = Wanted(header for each in (*layouts, *long) for header in each.headers())
        return (_Table(sheet, layouts) for sheet in read_sheets(sources, wanted, self.limits, layouts[0].encoding))


def _texts(values: Array | None, rows: Array) -> list[str]:
    if values is None:
        return []
    taken = values.take(rows)
    return [str(each or "") for each in (taken.tolist() if isinstance(taken, np.ndarray) else taken.to_pylist())]
