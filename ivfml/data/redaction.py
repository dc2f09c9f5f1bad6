"""Finding a patient in a clinic's files, in any format and layout, and taking her out of them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from ivfml.arrays import Mask
from ivfml.data.layouts.column_mapping import ColumnMapping
from ivfml.data.layouts.layout import Layout
from ivfml.data.layouts.mapper import AbsentHeaderError, Mapper
from ivfml.data.read import rewriting
from ivfml.data.read.cells import Array, Cells, Values, known
from ivfml.data.read.files import read_sheets
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import Source, Sources
from ivfml.data.read.spelling import Wanted
from ivfml.data.recognition import DESCRIBING, IDS, Roster, id_key, recognise
from ivfml.data.schema import COLUMNS
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError, WorkspaceError

_LEAST_WITH_A_LETTER, _LEAST_DIGITS = 4, 9
_LONGER_THAN_A_DOSE, _DISTINCT_LIKE_AN_ID = 6, 0.2


def cycle_key(text: str) -> str:
    """As `id_key`, and never equal to a patient's."""
    return f"\0{id_key(text)}"


def exact_key(text: str) -> str:
    """As `id_key`, for this spelling alone."""
    return f"\1{text}"


def is_distinctive(text: str) -> bool:
    """Whether an id can be searched for as a word. A short number could as well be an age or a dose."""
    return len(text) >= (_LEAST_WITH_A_LETTER if re.search(r"[^\W\d]", text) else _LEAST_DIGITS)


def is_long(text: str) -> bool:
    """Whether a cell that holds just this id can be nothing else."""
    return is_distinctive(text) or len(id_key(text)) >= _LONGER_THAN_A_DOSE


@dataclass(frozen=True)
class Traces:
    """The ids by which some patients, and their cycles, appear in one export."""

    ids: frozenset[str] = frozenset()
    cycle_ids: frozenset[str] = frozenset()
    everyone: Roster | None = None
    """The export's patients, of whom the others must stay."""

    @classmethod
    def of(cls, ids: Set[str], roster: Roster) -> "Traces":
        theirs = roster.cycles["patient_id"].isin(list(ids))
        own, others = (set(roster.cycles.loc[rows, "cycle_id"]) - {""} for rows in (theirs, ~theirs))
        keys = set(map(id_key, own))
        respelt = {each for each in roster.cycle_ids - others if id_key(each) in keys}
        return cls(frozenset(ids), frozenset(respelt), roster)

    def is_hers(self, text: str) -> bool:
        """In another spelling too, unless the export tells patients apart by that."""
        return text.strip() in self.ids or (id_key(text) in self.keys and not self._shared(id_key(text)))

    def _shared(self, key: str) -> bool:
        return bool(self.everyone and self.everyone.spellings.get(key, set()) - self.ids)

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
        exact = any(map(self._shared, self.keys))
        listed = "|".join(map(re.escape, sorted(filter(is_distinctive, self.ids | self.telling_cycles)))) or "(?!)"
        return re.compile(rf"(?<![\w-])(?:{listed})(?![\w-]|[./]\w)", re.NOFLAG if exact else re.IGNORECASE)


class _Table:
    """A sheet's ids, by the first of the layouts that can read them."""

    def __init__(self, sheet: Sheet, layouts: Sequence[Layout]) -> None:
        self.sheet, self._layouts = sheet, layouts
        self.patients, self.cycles = self.column("patient_id"), self.column("cycle_id")
        self._unread = self.patients is None and self.cycles is None and self.column("cycle_date") is None

    def column(self, name: str) -> Array | None:
        for layout in self._layouts:
            long = (getattr(table, name, None) for table in (layout.embryos, layout.hcg))
            mappings: Iterable[ColumnMapping] = filter(None, (layout.columns.get(name), *long))
            for mapping in mappings:
                with suppress(AbsentHeaderError, ExportRefusedError):
                    return Mapper(self.sheet, layout).values(mapping, COLUMNS[name]).data
        return None

    def described(self) -> pd.DataFrame:
        """Its rows' `DESCRIBING` columns, blank where it has none. If no layout reads it, what it has `listed`."""
        if self._unread and self.sheet.cells:
            varied = [
                each
                for each in map(Cells.texts, self.sheet.cells)
                if len(each) > _DISTINCT_LIKE_AN_ID * len(self.sheet.rows)
            ]
            return pd.DataFrame(
                {"listed": [text.strip() for texts in varied for text in texts if is_long(text)]}, dtype=str
            )
        columns = {}
        for name in DESCRIBING:
            data = self.column(name)
            data = Values.blank(COLUMNS[name], len(self.sheet.rows)).data if data is None else data
            columns[name] = data if isinstance(data, np.ndarray) else pa.array(data).to_pandas()
        return pd.DataFrame(columns).assign(listed="")

    def _id_columns(self, traces: Traces) -> list[Cells]:
        """In a table that no layout reads, a short id counts only in the column that lists most patients."""
        if self.patients is not None:
            return [Cells(self.patients)]
        if not (self._unread and traces.everyone):
            return []
        if all(map(is_long, traces.ids)):
            return self.sheet.cells
        everyone = traces.everyone.spellings
        counts = [len({id_key(text) for text in cells.texts() if text} & everyone.keys()) for cells in self.sheet.cells]
        best = max(counts, default=0)
        return [self.sheet.cells[counts.index(best)]] if 2 * best > len(everyone) and counts.count(best) == 1 else []

    def rows_of(self, traces: Traces) -> Mask:
        rows = _holding(self._id_columns(traces), len(self.sheet.rows), traces.is_hers)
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

    def roster(self, sources: Sources) -> Roster:
        """An unreadable file raises `ExportRefusedError`."""
        return joined(self.described(sources))

    def described(self, sources: Sources) -> list[pd.DataFrame]:
        return [table.described() for table in self._tables(sources)]

    def without_erased(
        self, sources: Sequence[Source], present: Roster, was_erased: Callable[[str], bool]
    ) -> tuple[list[Source], list[str]]:
        """Newly sent files without the patients who were erased, and what to warn of.

        `was_erased` is asked about each `id_key`, `exact_key` and `cycle_key`. Whoever is in the `present` export was
        not erased, whatever id she has now.
        """
        sent = self.roster(sources)
        latest = present.cycles["cycle_date"].max()
        # A delivery shares too few patients with the history to show who is who.
        whole = 2 * (sent.cycles["cycle_date"] <= latest).sum() > len(present.cycles)
        renumbered = whole and not sent.numbers_like(present)
        ids = {each for each in sent.listed - sent.ids - present.listed if was_erased(id_key(each))}
        suspects = (spellings for key, spellings in sent.spellings.items() if was_erased(key))
        for each in chain.from_iterable(
            {one for one in some if was_erased(exact_key(one))} or some for some in suspects
        ):
            is_new = renumbered and sent.of([each])["cycle_date"].min() > latest
            is_there = (whole and recognise({each}, sent, present)[0]) or (each in present.ids and not renumbered)
            ids |= set() if is_new or is_there else {each}
        # A later delivery may name her by no more than a cycle, to delete it or to add a result.
        cycles = {each for each in sent.cycle_ids - present.cycle_ids if was_erased(cycle_key(each))}
        traces = Traces(frozenset(ids), Traces.of(ids, sent).cycle_ids | cycles, sent)
        warnings = (
            [f"Dropped {len(traces.keys)} erased patient(s). Ask the clinic to stop sending them."] if ids else []
        )
        if renumbered:
            warnings.append(
                "The patients have new ids, by which those who were erased cannot be recognised. If the clinic still "
                "sends them, erase them again by their new ids."
            )
        return [Source(each.name, self.redact(each, traces)) if ids or cycles else each for each in sources], warnings

    def redact(self, source: Source, traces: Traces) -> bytes:
        """The file without her rows, and without her id in anyone else's. Its own bytes, if it has neither."""
        return rewriting.rewrite_within(source, lambda plain: self._redact(plain, traces))

    def _redact(self, source: Source, traces: Traces) -> bytes:
        try:
            tables = list(self._tables([source]))
        except ExportRefusedError:
            # Not a table, such as a letter in an archive.
            named = traces.words.search(re.sub(r"[_./]", " ", source.name))
            return b"" if named or rewriting.mentions(source, traces.words) else source.data
        rows = {table.sheet.tab: table.sheet.rows[table.rows_of(traces)].tolist() for table in tables}
        ragged = any(table.sheet.ragged_rows.any() for table in tables)
        if not (any(rows.values()) or rewriting.mentions(source, traces.words) or (ragged and traces.ids)):
            return source.data

        def is_suspect(cells: Sequence[str]) -> bool:
            return any(traces.is_hers(cell) or traces.words.search(cell) for cell in cells if cell)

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


def joined(described: Iterable[pd.DataFrame]) -> Roster:
    """The roster of an export, from what `Redactor.described` gives for each of its files."""
    rows = pd.concat([_Table(Sheet("", [], [], np.arange(0)), ()).described(), *described], ignore_index=True)
    rows = rows.fillna(dict.fromkeys((*IDS, "listed"), ""))
    texts = (frozenset(rows[name].unique()) - {""} for name in (*IDS, "listed"))
    return Roster(rows[(rows["patient_id"] != "") & rows["cycle_date"].notna()], *texts)
