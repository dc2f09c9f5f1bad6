"""Times `ivfml check` against plain pandas.read_csv plus a bare Great Expectations run, on a simulated clinic.

    python -m benchmarks.check [ROWS ...]

Each measurement has a process of its own, and leaves out its imports. Times are CPU seconds, the best of three.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

REPEATS = 3


def write_export(path: Path, rows: int) -> None:
    from ivfml.simulate.clinic import Clinic, simulate

    table = simulate(Clinic(name="large", patients=rows // 2 + 100, dirty=0.01), seed=0).table()
    assert len(table) >= rows
    table.head(rows).to_csv(path, index=False)


def ivfml_check(path: Path) -> Callable[[], None]:
    import ivfml.expectations.check
    import ivfml.families.cohort  # noqa: F401
    from ivfml.operations.exports.checking import check_files

    def run() -> None:
        assert check_files([path]).quality.accepted

    return run


def bare(path: Path) -> Callable[[], None]:
    """Only what the schema says of each column: no spellings, no rules across columns or rows, no report."""
    import great_expectations as gx
    import pandas as pd
    from great_expectations import expectations
    from great_expectations.data_context.types.base import ProgressBarsConfig

    from ivfml.data.schema import COLUMNS

    def run() -> None:
        frame = pd.read_csv(path, low_memory=False)
        suite = [expectations.ExpectColumnValuesToBeUnique(column="cycle_id")]
        for name in frame:
            column = COLUMNS[name]
            if column.required and name != "live_births":
                suite.append(expectations.ExpectColumnValuesToNotBeNull(column=name))
            if column.codes:
                suite.append(expectations.ExpectColumnValuesToBeInSet(column=name, value_set=list(column.codes)))
            elif column.high is not None and frame[name].dtype.kind in "if":
                ends = {"min_value": column.low, "max_value": column.high}
                suite.append(expectations.ExpectColumnValuesToBeBetween(column=name, **ends))
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("bare").add_dataframe_asset("cycles")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        result = batch.validate(gx.ExpectationSuite(name="bare", expectations=suite), result_format="COMPLETE")
        assert result.statistics["evaluated_expectations"] == len(suite)

    return run


def read_csv(path: Path) -> Callable[[], object]:
    import pandas as pd

    return lambda: pd.read_csv(path, low_memory=False)


def read_new_patients(path: Path) -> Callable[[], object]:
    from ivfml.data.patients import draft_of_files, judged
    from ivfml.data.read.source import read_sources

    return lambda: judged(draft_of_files(read_sources([path]), None, ()))


def measure(prepare: Callable[[Path], Callable[[], object]], path: Path) -> tuple[float, float]:
    """CPU seconds, and the process's peak memory in GB."""
    run = prepare(path)
    start = time.process_time()
    run()
    seconds = time.process_time() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main(sizes: list[int]) -> None:
    print("| Rows | `check` | read_csv + bare GX | Ratio | `check`, peak memory | New patients | read_csv |")
    print("|---:|---:|---:|---:|---:|---:|---:|")
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for rows in sizes:
            path = Path(folder, f"{rows}.csv")
            pool.apply(write_export, (path, rows))
            (ours, memory), (peer, _), (patients, _), (plain, _) = (
                min(pool.apply(measure, (prepare, path)) for _ in range(REPEATS))
                for prepare in (ivfml_check, bare, read_new_patients, read_csv)
            )
            cells = (
                f"{ours:.2f} s | {peer:.2f} s | {ours / peer:.2f} | {memory:.2f} GB | {patients:.2f} s | {plain:.2f} s"
            )
            print(f"| {rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [100_000, 1_000_000])
