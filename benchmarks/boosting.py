"""Boosted trees on the UK register beside R's gbm: the same table, number and size of trees, and step.

    python -m benchmarks.boosting

Needs the register in ../shared, and R with gbm.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from ivfml.data.accepted import read_export
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import read_sources
from ivfml.families.boosting import SETTINGS
from ivfml.families.cohort import build_cohort
from ivfml.families.family import CATEGORY
from ivfml.families.live_birth.definition import FAMILY
from ivfml.models.options import Options
from ivfml.models.predictors.encoding import variables
from ivfml.models.predictors.features import everything
from ivfml.models.predictors.trees import tree_table
from ivfml.training.split import split_cohort

HERE = Path(__file__).parent
REGISTER = HERE.parents[1] / "shared" / "data" / "hfea" / "ar-2017-2018.csv.gz"
TREES, SPLITS = 300, 5


def main() -> None:
    export = read_export(read_sources([REGISTER]), load_layout("hfea"))
    split = split_cohort(build_cohort(FAMILY, export, Options()), Options(), 0)
    encoded = variables(split.training.rows, everything(split.training.inputs))
    tables = [pd.DataFrame(tree_table(encoded, rows)) for rows in (split.training.rows, split.validation)]
    births = [rows[CATEGORY].to_numpy() for rows in (split.training.rows, split.validation)]

    settings = SETTINGS | {"num_leaves": SPLITS + 1}
    times = []
    for _ in range(3):
        start = time.process_time()
        booster = lightgbm.train(settings, lightgbm.Dataset(tables[0].to_numpy(), births[0], params=settings), TREES)
        times.append(time.process_time() - start)
    chance = booster.predict(tables[1].to_numpy())
    loss = -np.log(np.where(births[1] == 1, chance, 1 - chance)).mean()

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("train.csv", "test.csv")]
        for path, table, born in zip(paths, tables, births, strict=True):
            table.set_axis(pd.Index(born, name="birth")).to_csv(path)
        command = ["Rscript", HERE / "peers" / "gbm.R", *paths, TREES, SPLITS, SETTINGS["learning_rate"]]
        printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    peer_seconds, peer_loss = map(float, printed.split())

    seconds = float(np.median(times))
    print("| Work | ivfml, CPU s | R gbm, CPU s | Ratio | Log loss on 2018, ivfml | gbm |\n|---|---|---|---|---|---|")
    print(
        f"| {TREES} trees of {SPLITS} splits on {len(tables[0]):,} rows and {len(encoded)} variables | {seconds:.2f} "
        f"| {peer_seconds:.2f} | {peer_seconds / seconds:.1f}x | {loss:.4f} | {peer_loss:.4f} |"
    )


if __name__ == "__main__":
    main()
