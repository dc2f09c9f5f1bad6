"""Retraining, cold starts, batch prediction and the analyses, each beside its peer.

    python -m benchmarks.pipeline

Needs the simulated network in ../shared, and a clone with its history, from which it unpacks release 0.1.0.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import pandas as pd

from benchmarks.deliveries import month_by_month
from benchmarks.peers import plain_models
from benchmarks.timing import NETWORK, Timing, in_turns, ivfml, print_table, python, unpacked
from ivfml.environment import go_offline
from ivfml.operations.champions import serving
from ivfml.operations.opening import OpenWorkspace
from ivfml.simulate.clinic import Clinic, simulate

PEERS = Path(__file__).parent / "peers"
RELEASE = "6386616"
FIRST_FAMILIES = "[pre_treatment, live_birth, next_cycle, multi_cycle, transfer, embryo_uterus, ectopic]"
EXPORTS = {path.name.partition(".")[0]: path for path in NETWORK}
AS_OF = "2026-06-30"
LARGEST, MIDDLE = "harbour", "ridge"
BATCH_ROWS = 1_000_000

Compared = Iterator[tuple[str, Timing, str, Timing]]


def network(root: Path, exports: dict[str, tuple[Path, str]]) -> Path:
    ivfml(root.parent, "init", root)
    (root / "params.yaml").write_text(f"families: {FIRST_FAMILIES}\n", encoding="utf-8")
    for clinic, (path, as_of) in exports.items():
        ivfml(root, "add", clinic, path, "--as-of", as_of)
    return root


def retraining(folder: Path, root: Path) -> Compared:
    (folder / "tutorial").mkdir()
    full = ivfml(root, "retrain")
    tutorial = python(folder / "tutorial", PEERS / "tutorial.py")
    yield "Full retrain, first run of a workspace", full, "The tutorial pipeline", tutorial
    yield "Retrain with nothing changed", ivfml(root, "retrain", repeats=3), "The full retrain", full

    behind = {clinic: list(month_by_month(EXPORTS[clinic], AS_OF, 1, folder)) for clinic in (LARGEST, MIDDLE)}
    exports = {clinic: (path, AS_OF) for clinic, path in EXPORTS.items()}
    monthly = network(folder / "monthly", exports | {name: sent[0] for name, sent in behind.items()})
    ivfml(monthly, "retrain")
    for clinic, (_, delivery) in behind.items():
        ivfml(monthly, "add", clinic, delivery.file, "--update", "--as-of", AS_OF)
        yield f"Retrain after a month's delivery from {clinic}", ivfml(monthly, "retrain"), "The full retrain", full


def predicting(folder: Path, root: Path) -> Compared:
    table = simulate(Clinic("new", BATCH_ROWS // 2), seed=9).table().head(BATCH_ROWS)
    patients = table.drop(columns=["hcg14", "hcg21", "pregnancy", "heartbeats", "live_births"])
    assert len(patients) == BATCH_ROWS
    one, many, plain = folder / "one.csv", folder / "many.csv", folder / "plain.joblib"
    patients[patients["embryos_transferred"] > 0].head(1).to_csv(one, index=False)
    patients.to_csv(many, index=False)
    learnt = pd.read_csv(many, nrows=20_000).assign(live_births=table["live_births"].head(20_000).to_numpy())
    del table, patients

    mlflow = python(folder, "-c", "import mlflow.pyfunc", repeats=5)
    for name, command in (
        ("`--help`", ["--help"]),
        ("`status`", ["status"]),
        ("`predict`, one row", ["predict", LARGEST, "live_birth", one]),
    ):
        yield name, ivfml(root, *command, repeats=5), "`import mlflow.pyfunc`", mlflow
    for family in ("live_birth", "embryo_uterus"):
        inputs = serving.champion(OpenWorkspace.open(root), LARGEST, family).model.inputs
        joblib.dump(plain_models.fit(learnt, [each.column.name for each in inputs], "scikit-learn"), plain)
        ours, script = in_turns(
            (root, "-m", "ivfml", "predict", LARGEST, family, many), (folder, PEERS / "plain_models.py", plain, many)
        )
        yield f"`predict` {family}, {BATCH_ROWS:,} rows", ours, "`read_csv`, a logistic regression, `to_csv`", script


def analysing(folder: Path, root: Path) -> Compared:
    source, earlier = unpacked(RELEASE, folder / "release"), folder / "earlier"
    release = "-c", f"import sys; sys.path.insert(0, {str(source)!r}); from ivfml.cli import main; main()"
    python(folder, *release, "init", earlier)
    python(earlier, *release, "add", LARGEST, EXPORTS[LARGEST], "--as-of", AS_OF)
    # Its first run also compiles its modules.
    python(earlier, *release, "analyse", LARGEST, "--family", "transfer")
    ours, theirs = in_turns((root, "-m", "ivfml", "analyse", LARGEST), (earlier, *release, "analyse", LARGEST))
    yield f"`analyse` of {LARGEST}", ours, "Release 0.1.0", theirs


def main() -> None:
    go_offline()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        root = network(folder / "network", {clinic: (path, AS_OF) for clinic, path in EXPORTS.items()})
        compared = (row for part in (retraining, predicting, analysing) for row in part(folder, root))
        print_table(
            ["Work", "ivfml", "Peer", "Its time", "Times as fast"],
            ((work, ours, peer, its, f"{its.seconds / ours.seconds:.2f}") for work, ours, peer, its in compared),
        )


if __name__ == "__main__":
    main()
