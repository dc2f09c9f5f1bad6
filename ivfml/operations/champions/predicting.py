"""Predictions for a file or DataFrame of patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ivfml.data.layouts.draft import Draft
from ivfml.data.layouts.layout import BUILT_IN, Layout, layout_text, load_layout
from ivfml.data.patients import Patients, draft_of_files, draft_of_rows, judged
from ivfml.data.read.cells import NO_TEXT, TEXT, Array, Coded
from ivfml.data.read.source import read_sources
from ivfml.data.read.units import find_unit
from ivfml.data.schema import Column
from ivfml.errors import ExportRefusedError, PluginError, UsageError
from ivfml.families.answers import stacked
from ivfml.operations.champions.serving import Champion
from ivfml.operations.opening import OpenWorkspace
from ivfml.reports.spreadsheets import inert
from ivfml.workspace.folder import EXPORTS
from ivfml.workspace.privacy import unfinished
from ivfml.workspace.snapshot import Snapshot


@dataclass(frozen=True)
class Predicted:
    """One row for each input row, in order, led by whichever ids the input gives. Blank text is missing."""

    champion: Champion
    patients: Patients
    explain: bool
    index: pd.Index | None

    @property
    def warnings(self) -> list[str]:
        """What the user must know about the whole table."""
        override = f"This model serves because the gate was overridden by {self.champion.override}"
        return [*self.patients.warnings, *[override] * bool(self.champion.override)]

    @property
    def table(self) -> pd.DataFrame:
        table = stacked(self.patients.in_parts(lambda part: self._table(part).to_pandas()))
        return table.set_axis(pd.RangeIndex(len(table)) if self.index is None else self.index)

    def save(self, path: Path) -> int:
        """As Parquet if the name ends so, and for its owner alone. Returns how many rows have no number."""
        try:
            with unfinished(path) as place, place.open("wb") as stream:
                place.chmod(0o600)
                if path.suffix.lower() != ".parquet":
                    return self.write_csv(stream)
                table = self.table
                # Hardly two chances are alike, so a dictionary of them would only cost time.
                table.to_parquet(stream, index=False, use_dictionary=False)
                return int(table["reason"].count())
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None

    def write_csv(self, stream: BinaryIO) -> int:
        """Returns how many rows have no number."""

        def written(part: Patients) -> tuple[list[str], pa.Buffer, int]:
            table, lines = self._table(part, _inert), pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, lines, pyarrow.csv.WriteOptions(include_header=False))
            return table.column_names, lines.getvalue(), len(table) - table["reason"].null_count

        unscored, header = 0, None
        for names, lines, refused in self.patients.in_parts(written):
            if header is None:
                header = names
                stream.write(f"{','.join(header)}\n".encode())
            elif names != header:
                raise PluginError(
                    f"{self.champion.family} adds other columns for some patients than for others, so they would stand "
                    "under the wrong headers. Its plug-in must always add the same columns, even for no rows."
                )
            stream.write(lines)
            unscored += refused
        return unscored

    def _table(self, part: Patients, safe: Callable[[Array], Array] = lambda texts: texts) -> pa.Table:
        def as_arrow(values: Array) -> Array:
            if isinstance(values, np.ndarray) and values.dtype == object:
                values = pa.array(pd.array(values, dtype="str"), TEXT)
            if isinstance(values, np.ndarray):
                return pa.array(values, from_pandas=True)
            if isinstance(values, Coded):
                return safe(pa.array([text or None for text in values.texts], TEXT)).take(values.positions)
            empty = pc.equal(pc.binary_length(values), 0)
            return safe(pc.if_else(empty, NO_TEXT, values) if empty.true_count else values)

        columns = part.ids | self.champion.answer(part, explain=self.explain).columns
        columns["model_version"] = np.full(len(part.typed), self.champion.version)
        return pa.table({name: as_arrow(values) for name, values in columns.items()})


def predict(
    workspace: OpenWorkspace,
    champion: Champion,
    rows: Path | pd.DataFrame,
    layout: str | None = None,
    *,
    explain: bool = False,
) -> Predicted:
    index = None if isinstance(rows, Path) else rows.index
    draft = read_patients(workspace, champion.clinic, champion.model.extra_columns, rows, layout)
    return Predicted(champion, judged(draft), explain, index)


def _inert(texts: Array) -> Array:
    """Only text that begins with neither a letter nor a digit can be a formula."""
    if not pc.ascii_is_alnum(pc.utf8_slice_codeunits(texts, 0, 1)).false_count:
        return texts
    return pa.array([text and inert(text) for text in texts.to_pylist()], TEXT)


def clinic_units(workspace: OpenWorkspace, clinic: str) -> dict[str, str]:
    """The unit in which a clinic records each column, where its layout states one."""
    export = Snapshot.at(workspace.root).exports.get(clinic)
    layout = load_layout(export.layout if export else None)
    schema = layout.schema_with()
    return {
        name: unit
        for name, mapping in layout.columns.items()
        for part in (*(mapping.first or ())[::-1], mapping)
        if part.unit and (unit := find_unit(part.unit, schema[name].unit))
    }


def read_patients(
    workspace: OpenWorkspace, clinic: str, extras: Sequence[Column], rows: Path | pd.DataFrame, layout: str | None
) -> Draft:
    """Read the patients. By default the layout is the native or the clinic's, whichever knows more of the headers."""
    sources = read_sources([rows]) if isinstance(rows, Path) else []

    def read(mapping: Layout | None = None) -> Draft:
        return draft_of_files(sources, mapping, extras) if sources else draft_of_rows(rows, mapping, extras)

    if layout:
        return read(load_layout(layout_text(layout), layout))
    export = Snapshot.at(workspace.root).exports.get(clinic)
    if export is None or (own := export.latest_layout) == "native":
        return read()
    readings, refusals = [], []
    for text in ("native", own):
        try:
            readings.append(read(load_layout(text)))
        except ExportRefusedError as refusal:
            refusals.append(refusal)
    if not readings:
        raise refusals[0]
    first, last = readings[0], readings[-1]
    # A layout may keep a native header and change its unit or codes.
    if len(first.unused_headers) == len(last.unused_headers) and not first.frame().equals(last.frame()):
        own = own if own in BUILT_IN else f"{EXPORTS}/{clinic}/{export.layout_files()[own]}"
        raise UsageError(
            f"The table fits both the native layout and that of {clinic}, and they read it differently. "
            f"Give --layout native or --layout {own}."
        )
    return min(readings, key=lambda draft: len(draft.unused_headers))
