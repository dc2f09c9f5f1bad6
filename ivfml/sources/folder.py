"""A folder into which a clinic drops files. Only whole files are read from it."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from ivfml.data.read.files import OLD_EXCEL, PARQUET, read_sheets
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import GZIP, ZIP, read_sources
from ivfml.data.read.spelling import Wanted
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError, UsageError
from ivfml.sources.stops import Stop, StoppedError

STILL_SECONDS, ABANDONED_SECONDS = 2.0, 3600
PLAIN = (".csv", ".tsv", ".tab", ".txt", ".dat")
PACKED = (".zip", ".xlsx", ".xls", ".xlsb", ".xlsm", ".ods")
"""These may hold several tables."""
_TABLES = (*PLAIN, *PACKED, ".gz", ".parquet")
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp")


class Dropped(NamedTuple):
    path: Path
    size: int
    modified: float

    @classmethod
    def at(cls, path: Path) -> Self:
        found = path.stat()
        return cls(path, found.st_size, found.st_mtime)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def recent(self) -> bool:
        return time.time() - self.modified < ABANDONED_SECONDS

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()

    def ends_its_line(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(self.size - 2, 0))
            return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))

    def sheets(self, wanted: Wanted, limits: Limits, encoding: str, beside: Sequence["Dropped"] = ()) -> list[Sheet]:
        """Its tables. `beside` are other files from the same system, which would end as this one does."""
        if not self.size:
            raise self._unfinished("is empty", Stop.EMPTY)
        try:
            (source,) = read_sources([self.path], limits)
        except UsageError as error:
            raise StoppedError(Stop.DOWN, str(error)) from None
        try:
            sheets = read_sheets([source], wanted, limits, encoding)
        except ExportRefusedError as error:
            if self.recent and source.data.startswith((GZIP, ZIP, PARQUET, OLD_EXCEL)):
                raise StoppedError(Stop.WAITING, f"It may still be being written: {error}") from None
            raise
        if self.suffix in PLAIN and not self.ends_its_line():
            others = [each.ends_its_line() for each in beside if each != self and each.suffix in PLAIN]
            if sheets[0].ragged_rows[-1:].any() or (self.recent and others and all(others)):
                raise self._unfinished("ends in the middle of a row", Stop.REFUSED)
        return sheets

    def _unfinished(self, how: str, otherwise: Stop) -> StoppedError:
        if self.recent:
            return StoppedError(Stop.WAITING, f"{self.path.name} {how}, and may still be being written.")
        return StoppedError(otherwise, f"{self.path.name} {how}. Ask the clinic to send it again.")


def settled(folder: Path) -> list[Dropped]:
    """The folder's files, oldest first, once none has changed for a moment."""
    files = _listed(folder)
    if not files:
        raise StoppedError(Stop.EMPTY, f"{folder} holds no table.")
    time.sleep(min(max(files[-1].modified + STILL_SECONDS - time.time(), 0), STILL_SECONDS))
    require_unchanged(folder, files)
    return files


def tables_in(folder: Path) -> list[Path]:
    return sorted(each.path for each in _listed(folder))


def require_unchanged(folder: Path, files: Sequence[Dropped]) -> None:
    if changed := set(files) ^ set(_listed(folder)):
        raise StoppedError(Stop.WAITING, f"{min(changed).path.name} is still being written.")


def _listed(folder: Path) -> list[Dropped]:
    try:
        files = [Dropped.at(path) for path in folder.iterdir() if not path.name.startswith("~$") and path.is_file()]
    except OSError as error:
        raise StoppedError(Stop.DOWN, f"Cannot read {folder}: {error.strerror}.") from None
    for file in files:
        if file.suffix in _UNFINISHED and file.recent:
            raise StoppedError(Stop.WAITING, f"{file.path.name} is still being written.")
    tables = (file for file in files if file.suffix in _TABLES and not file.path.name.startswith("."))
    return sorted(tables, key=lambda file: (file.modified, file.path))
