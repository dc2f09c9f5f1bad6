"""Predictions for a file of patients, as CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.csv

from ivfml.data.layout import layout_text, load_layout
from ivfml.data.patients import read_patients
from ivfml.data.source import read_sources
from ivfml.errors import ExportRefusedError
from ivfml.operations.serving import Champion
from ivfml.reports.spreadsheets import inert


class Predicted(NamedTuple):
    table: pa.Table
    unscored: int
    ignored: Sequence[str]
    """Headers that matched no column."""

    def write_csv(self, stream: BinaryIO) -> None:
        pyarrow.csv.write_csv(self.table, stream, pyarrow.csv.WriteOptions(quoting_header="none"))


def predict_file(champion: Champion, path: Path, layout: str | None = None, *, explain: bool = False) -> Predicted:
    """One row for each of the file's, in order, led by whichever ids it gives."""
    mapping = load_layout(layout_text(layout), layout) if layout else None
    patients = read_patients(read_sources([path]), mapping, champion.model.extra_columns)
    if not patients.given:
        raise ExportRefusedError(f"{path.name} has none of the expected columns. If it is not native, give --layout.")
    answers = champion.predict(patients, explain=explain)
    unscored = int((answers["reason"] != "").sum())
    for name in ("cycle_id", "patient_id"):
        if name in patients.given:
            answers.insert(0, name, patients.cycles[name])
    for name in answers.select_dtypes(exclude="number"):
        text = answers[name].astype("str")
        suspect = text.str.match(r"\W", na=False)
        text[suspect] = text[suspect].map(inert)
        answers[name] = text.mask(text == "")
    return Predicted(pa.Table.from_pandas(answers, preserve_index=False), unscored, patients.ignored)
