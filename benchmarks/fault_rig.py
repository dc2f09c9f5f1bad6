"""A small simulated workspace with work to do, and what must hold of it after any fault."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.runs import COMMAND, Run, succeed
from infra import plain
from infra.settings import EXPORTS, SERVICES, Stack
from ivfml.data.patients import patients_from
from ivfml.data.read.source import Source
from ivfml.operations.champions import serving
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.upkeep.mlflow_agreement import disagreements
from ivfml.registry.tracking import FINGERPRINT, Tracker
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes, git

EARLIER, LATER = date(2025, 6, 30), date(2026, 6, 30)
PARAMS = """\
families: [multi_cycle, transfer]
methods: {folds: 2, borrowing: {rows: 1000}}
gate: {transfer: {approval_required: true}}
"""
PATIENT = {"age": 34, "cycle_type": "fresh", "embryo_day": 5, "embryos_transferred": 1, "embryo1_grade": "4AA"}
PATIENT |= {"amh": 2.5, "bmi": 24, "afc": 14, "endometrium_mm": 9, "gonadotropin_iu": 2200}
PATIENT |= {"oocytes": 12, "fertilized": 8, "eight_cell_embryos": 5, "blastocysts": 4, "embryos_frozen": 3}


def export(clinic: str, as_of: date) -> bytes:
    return simulate(Clinic(clinic, 2500), seed=len(clinic)).table(as_of).to_csv(index=False).encode()


def add(root: Path, clinic: str, as_of: date) -> None:
    changes.add_export(root, clinic, [Source("cycles.csv", export(clinic, as_of))], "native", as_of)


def open_network(root: Path) -> OpenWorkspace:
    """Without catching up, so that looking repairs nothing."""
    return OpenWorkspace.open(root, catch_up=False)


def state(root: Path) -> dict[str, object]:
    """All that a retraining leaves behind, but for its times."""
    record, found = open_network(root).record, {}
    for standing in record.standings():
        models = [record.version(standing.clinic, standing.family, number) for number in standing.versions]
        decisions = [(each.action, each.version, each.champion, each.challenger) for each in standing.decisions]
        found[standing.name] = decisions, [each and each.model for each in models]
    return found | {"metrics": json.loads(git.read(root, "HEAD", [changes.METRICS])[1][changes.METRICS])}


def versions(root: Path) -> Counter[str]:
    """How many fitted versions each model has. An export may also move its champion to a new level, once."""
    record, fitted = open_network(root).record, Counter[str]()
    for standing in record.standings():
        results = record.trained(standing.clinic, standing.family).values()
        levels = [(each.updates, each.as_of) for each in results if each.updates]
        assert len(set(levels)) == len(levels), f"{standing.name} was moved to one level twice."
        fitted[standing.name] = len(results) - len(levels)
    return fitted


def champions_serve(root: Path) -> None:
    network = open_network(root)
    standings = [each for each in network.record.standings() if each.champion]
    assert "harbour.multi_cycle" in [each.name for each in standings], "The champion is gone."
    for each in standings:
        answer = serving.champion(network, each.clinic, each.family).answer(patients_from([PATIENT])).table
        assert 0 < answer["p_live_birth"].item() < 1, f"{each.name} gives no number."


def nothing_is_half_registered(root: Path) -> None:
    """Each version is whole in the record. MLflow may lag, but whatever it has is whole, and is there once."""
    network = open_network(root)
    tracker = Tracker(network.mlflow.uri)
    for standing in network.record.standings():
        trained = network.record.trained(standing.clinic, standing.family)
        assert [each.version for each in trained.values()] == standing.versions, standing.name
        copies = tracker.versions(standing.name)
        assert len({each.tags[FINGERPRINT] for each in copies}) == len(copies), f"{standing.name} is doubled."
        for each in copies:
            number = trained[each.tags[FINGERPRINT]].version or 0
            stored = network.version(standing.clinic, standing.family, number).model
            assert tracker.model(standing.name, str(each.version)) == stored, f"{standing.name} lacks its files."
            run = tracker.client.get_run(each.run_id or "").info
            assert len(tracker.client.search_runs([run.experiment_id], f"run_name = '{run.run_name}'")) == 1


def recover(root: Path, wanted: Counter[str], *faulty: Run) -> str:
    """Check the workspace as the fault left it, run again, and check that just the rest of the work was done."""
    for run in faulty:
        run.leaves_no_orphan()
    champions_serve(root)
    nothing_is_half_registered(root)
    network = open_network(root)
    decided, left = network.record.decisions(), wanted - versions(root)
    again = succeed(root)
    again.leaves_no_orphan()
    assert {name for name, row in again.results.items() if row["due"]} == set(left), "Work was redone or skipped."
    assert versions(root) == wanted, f"A version was lost or doubled: {versions(root)}, not {wanted}."
    assert network.record.decisions()[: len(decided)] == decided, "A decision was lost."
    assert not network.mlflow.behind, again.said
    assert not disagreements(network), disagreements(network)
    nothing_is_half_registered(root)
    champions_serve(root)
    return f"{len(left)} of {len(again.results)}"


@dataclass
class Rig:
    home: Path

    @cached_property
    def trained(self) -> Path:
        """harbour has a `multi_cycle` champion, and a `transfer` model that awaits approval."""
        root = self.home / "trained"
        changes.create(root)
        (root / "params.yaml").write_text(PARAMS, encoding="utf-8")
        add(root, "harbour", EARLIER)
        succeed(root)
        return root

    @cached_property
    def due(self) -> Path:
        """The same with a later export and a new clinic, so four models are due."""
        root = Path(shutil.copytree(self.trained, self.home / "due"))
        add(root, "harbour", LATER)
        add(root, "lakeside", LATER)
        return root

    @cached_property
    def undisturbed(self) -> tuple[Path, Run]:
        root = Path(shutil.copytree(self.due, self.home / "undisturbed"))
        return root, succeed(root)

    @contextmanager
    def copy(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.home) as scratch:
            yield Path(shutil.copytree(self.due, Path(scratch) / "workspace"))

    def recover(self, root: Path, *faulty: Run) -> str:
        """As `recover`, and the end is exactly that of a run that nothing disturbed."""
        left = recover(root, versions(self.undisturbed[0]), *faulty)
        assert state(root) == state(self.undisturbed[0]), "The result differs from an undisturbed run's."
        return left

    @contextmanager
    def team(self, names: tuple[str, ...] = SERVICES) -> Iterator[tuple[Path, plain.Running]]:
        """The trained workspace, moved to a new stack as the manual says, with that stack's variables set."""
        root = Path(shutil.copytree(self.trained, self.home / "team"))
        # Not under `home`: as root, PostgreSQL needs a folder that another user can reach.
        with (
            TemporaryDirectory(prefix="ivfml-stack-") as folder,
            plain.running(Stack(Path(folder), plain.free_ports()), names) as services,
            patch.dict(os.environ, services.stack.client(), PREFECT_HOME=str(self.home / "prefect")),
        ):
            dvc = [*COMMAND[:2], "dvc", "remote"]
            succeed(root, *dvc, "add", "--default", "team", f"s3://{EXPORTS}")
            succeed(root, *dvc, "modify", "team", "endpointurl", os.environ["AWS_ENDPOINT_URL"])
            git.commit(root, [".dvc/config"], "Add the team's DVC remote")
            succeed(root, *COMMAND, "move")
            yield root, services
