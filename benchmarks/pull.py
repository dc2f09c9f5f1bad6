"""`ivfml pull` of six tables against `ivfml add` of the flat file. `python -m benchmarks.pull`; the data is simulated.

Each is the whole command. The query is the drafted one, and the flat file is the simulated clinic's native export.
"""

import argparse
import os
import shutil
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.record_system import six_tables
from benchmarks.timing import Timing, ivfml, print_table
from ivfml.environment import go_offline
from ivfml.operations.exports.checking import suggest
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.history import History
from ivfml.workspace import changes

MAY, JUNE = date(2025, 5, 31), date(2025, 6, 30)
CYCLES_A_PATIENT = 2.2


def write(table: pd.DataFrame, path: Path) -> None:
    dates = {name: pd.Categorical(table[name]) for name in table.select_dtypes("datetime")}
    dates = {name: days.rename_categories(days.categories.strftime("%d/%m/%Y")) for name, days in dates.items()}
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table.assign(**dates), preserve_index=False), path, options)
    os.utime(path, (time.time() - 60,) * 2)


def drop(history: History, as_of: date, folder: Path) -> int:
    """Write the six tables and, beside their folder, the flat file. Returns the number of cycles."""
    flat = history.table(as_of)
    folder.mkdir(parents=True, exist_ok=True)
    write(flat, folder.with_suffix(".csv"))
    for name, table in six_tables(flat).items():
        write(table, folder / f"{name}.csv")
    return len(flat)


def measure(home: Path, cycles: int, draft: Path) -> list[object]:
    history = simulate(Clinic("meadow", round(cycles / CYCLES_A_PATIENT)), seed=1)
    made = drop(history, MAY, home / "may")
    drop(history, JUNE, home / "june")
    del history
    changes.create(home / "added")
    shutil.copytree(home / "added", home / "pulled")

    def pull(month: str, as_of: date) -> Timing:
        ivfml(home / "pulled", "source", "meadow", "--folder", home / month, "--layout", draft)
        return ivfml(home / "pulled", "pull", "--as-of", as_of)

    def add(month: str, as_of: date) -> Timing:
        return ivfml(home / "added", "add", "meadow", home / f"{month}.csv", "--as-of", as_of)

    added, pulled = add("may", MAY), pull("may", MAY)
    later = add("june", JUNE), pull("june", JUNE), pull("june", JUNE)
    return [f"{made:,}", added, pulled, f"{pulled.seconds / added.seconds:.2f}", *later]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, action="append")
    go_offline()
    with TemporaryDirectory(prefix="ivfml-pull-") as scratch:
        home = Path(scratch)
        drop(simulate(Clinic("meadow", 500), seed=1), MAY, home / "sample")
        (home / "draft.yaml").write_text(suggest([home / "sample"]), encoding="utf-8")
        sizes = parser.parse_args().cycles or [20_000, 1_000_000]
        headers = ["Cycles", "`add`", "`pull`", "Ratio", "`add`, a month on", "`pull`, a month on", "Nothing new"]
        print_table(headers, (measure(home / str(size), size, home / "draft.yaml") for size in sizes))


if __name__ == "__main__":
    main()
