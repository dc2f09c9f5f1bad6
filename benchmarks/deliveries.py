"""Splits a native export into what it was some months earlier, and the deliveries that bring it up to date."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ivfml.data.native import native_csv
from ivfml.operations.exports.checking import check_files
from ivfml.replay.hiding import export_on


class Sent(NamedTuple):
    file: Path
    as_of: str


def month_by_month(path: Path, as_of: str, months: int, folder: Path) -> Iterator[Sent]:
    """The whole export of `months` earlier, and then each month's new and changed rows."""
    now, known = check_files([path], as_of=pd.Timestamp(as_of).date()).accepted(), set[bytes]()
    for day in pd.date_range(end=as_of, periods=months + 1, freq="ME").date:
        header, *lines = native_csv(export_on(now, day) if day < now.as_of else now).splitlines()
        file = folder / f"{path.name.partition('.')[0]}-{day}.csv"
        file.write_bytes(b"\n".join([header, *(line for line in lines if line not in known)]) + b"\n")
        known = set(lines)
        yield Sent(file, str(day))
