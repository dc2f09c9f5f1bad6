"""Run a peer of estimators.R on a table. Needs R with geepack, glmmTMB, TMB and jsonlite, and a C++ compiler."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).parent
# Kept between runs, since TMB takes most of a minute to compile.
BUILD = HERE.parents[1] / "build" / "tmb"


def run_peer(peer: str, table: pd.DataFrame, repeats: int) -> dict[str, Any]:
    """The median CPU `seconds` of a fit, after a warm-up if it is repeated, and what the fit found."""
    BUILD.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        table.to_csv(path, index=False)
        command = ["Rscript", str(HERE / "estimators.R"), peer, str(path), str(repeats), str(BUILD)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    result: dict[str, Any] = json.loads(output.splitlines()[-1])
    return result
