"""An export's files, held in memory so that no patient data touches a temporary file."""

import gzip
import io
import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ivfml.data.settings import DEFAULT_CHECKS, MEGABYTE, Limits
from ivfml.errors import ExportRefusedError, UsageError

ZIP, GZIP = b"PK\x03\x04", b"\x1f\x8b"
_MAX_NESTING = 2
WESTERN = "cp1252"
DAMAGED_ARCHIVE = (OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile)


class Source(NamedTuple):
    name: str
    data: bytes


Sources = Iterable[tuple[str, bytes]]
File = Path | Source
"""On disk, or already in memory."""


def read_sources(paths: Iterable[File], limits: Limits = DEFAULT_CHECKS.limits) -> list[Source]:
    sources = []
    for path in paths:
        if isinstance(path, Source):
            sources.append(path)
            continue
        try:
            _check_size(path.name, path.stat().st_size, limits)
            sources.append(Source(path.name, path.read_bytes()))
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    return sources


def decode(source: Source) -> str:
    return as_utf8(source).decode()


def as_utf8(source: Source, encoding: str = WESTERN) -> bytes:
    """`encoding` is that of a file which is not Unicode. A clinic that moves to UTF-8 then needs no new layout."""
    from charset_normalizer import from_bytes

    # A table is no prose, and the library picks wrong code pages if it is given a choice of them, or text to judge.
    allowed = ["utf_8", "utf_16", encoding]
    match = from_bytes(
        source.data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    if match is None:
        raise ExportRefusedError(
            f"{source.name} is not text in UTF-8, UTF-16 or {encoding}. Save it as CSV UTF-8, or name its `encoding` "
            "in a layout file."
        )
    utf8 = str(match).encode()
    # A large file is not held twice.
    return source.data if utf8 == source.data else utf8


def unpack(sources: Sources, limits: Limits) -> list[Source]:
    """The files themselves, with every gzip and zip opened. Workbooks stay whole but count at their unpacked size."""
    unpacker = _Unpacker(limits)
    files: list[Source] = []
    seen: Counter[str] = Counter()
    for given, data in sources:
        seen[given] += 1
        name = given if seen[given] == 1 else f"{given} ({seen[given]})"
        _check_size(name, len(data), limits)
        try:
            files.extend(unpacker.open(Source(name, data)))
        except DAMAGED_ARCHIVE:
            raise ExportRefusedError(f"{name} is a damaged or incomplete archive. Copy it again.") from None
    return files


def is_workbook(source: Source) -> bool:
    """Of a zip file: whether it is a spreadsheet rather than an archive of files."""
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        return bool({"[Content_Types].xml", "mimetype"} & set(archive.namelist()))


def _check_size(name: str, size: int, limits: Limits) -> None:
    if size > limits.file_megabytes * MEGABYTE:
        raise ExportRefusedError(
            f"{name} is larger than the limit of {limits.file_megabytes:g} MB. "
            "Leave out unused columns, or raise checks.limits.file_megabytes."
        )


class _Unpacker:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.room = int(limits.unpacked_megabytes * MEGABYTE)
        self.files = 0

    def open(self, source: Source, depth: int = 0) -> Iterator[Source]:
        name, data = source
        if depth > _MAX_NESTING:
            raise ExportRefusedError(f"{name} lies inside more than {_MAX_NESTING} archives. Unpack it first.")
        if data.startswith(GZIP):
            yield from self.open(Source(name, self._gunzip(source)), depth + 1)
        elif data.startswith(ZIP):
            yield from self._unzip(source, depth)
        else:
            self._count(name, len(data))
            yield source

    def _gunzip(self, source: Source) -> bytes:
        unpacked = io.BytesIO()
        with gzip.open(io.BytesIO(source.data)) as stream:
            while block := stream.read(4 * MEGABYTE):
                unpacked.write(block)
                self._must_fit(source.name, unpacked.tell())
        return unpacked.getvalue()

    def _unzip(self, source: Source, depth: int) -> Iterator[Source]:
        with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
            # zipfile never reads past a member's declared size, so the declared sizes can be trusted.
            size = sum(member.file_size for member in archive.infolist())
            if is_workbook(source):
                self._count(source.name, size)
                yield source
                return
            self._must_fit(source.name, size)
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                parts = PurePosixPath(member.filename).parts
                if member.is_dir() or any(part.startswith((".", "__MACOSX", "~$")) for part in parts):
                    continue
                if member.flag_bits & 1:
                    raise ExportRefusedError(f"{source.name} needs a password. Unpack it first.")
                yield from self.open(Source(f"{source.name}/{member.filename}", archive.read(member)), depth + 1)

    def _must_fit(self, name: str, size: int) -> None:
        if size > self.room:
            raise too_large_unpacked(name, self.limits)

    def _count(self, name: str, size: int) -> None:
        self._must_fit(name, size)
        self.room -= size
        self.files += 1
        if self.files > self.limits.files:
            raise ExportRefusedError(
                f"The export has more than {self.limits.files} files. Join them, or raise checks.limits.files."
            )


def too_large_unpacked(name: str, limits: Limits) -> ExportRefusedError:
    return ExportRefusedError(
        f"With {name} the export unpacks to more than the limit of {limits.unpacked_megabytes:g} MB. "
        "Leave out unused columns, or raise checks.limits.unpacked_megabytes."
    )
