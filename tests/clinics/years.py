"""Two simulated clinics over the years, and a retraining by the flow's own steps, without starting Prefect."""

import gzip
import io
import tarfile
import zipfile
from contextlib import chdir
from datetime import date
from functools import cache

import pyarrow.parquet
from typer.testing import CliRunner

from ivfml.cli.app import app
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import running
from ivfml.operations.retraining.planning import Request
from ivfml.simulate.clinic import Clinic, simulate

FIRST, LATER = date(2024, 6, 30), date(2026, 6, 30)
MODEL = "harbour", "multi_cycle"
LATEST = ["note", "last_decision"]
"""The columns of the status that tell of the latest decision."""
PARAMS = """\
families: [multi_cycle]
methods: {folds: 2, borrowing: {clinics: 0}}
clinics:
  harbour: {share: false}  # a comment
  lakeside: {families: []}
"""
# Erases a patient, and dies as soon as the step that is named has been done once.
KILLED = """
import os, sys, pkgutil
from ivfml import Workspace
root, her, owner, name = sys.argv[1:]
owner = pkgutil.resolve_name(owner)
step = getattr(owner, name)
setattr(owner, name, lambda *arguments, **terms: (step(*arguments, **terms), os._exit(9)))
Workspace.open(root).erase("harbour", her, reason="Consent")
"""


@cache
def _history(clinic):
    return simulate(Clinic(clinic, 1500), seed=len(clinic))


@cache
def _table(clinic, as_of):
    table = _history(clinic).table(as_of)
    for name in ("patient_id", "cycle_id", "source_cycle_id"):
        table[name] = f"{clinic[:2]}-" + table[name].mask(table[name] == "")
    return table


def export(clinic, as_of=LATER):
    return _table(clinic, as_of).copy()


def delivery(before, after):
    """The new and changed rows."""
    had = set(before.to_csv(index=False, header=False).splitlines())
    return after[[line not in had for line in after.to_csv(index=False, header=False).splitlines()]]


def retrain(workspace, **request):
    """The first model's result."""
    opened = OpenWorkspace.open(workspace.root, catch_up=False)
    return next(iter(running.retrain(opened, Request(**request), servers=False)), None)


def command(workspace, *arguments):
    """In this process, which has imported MLflow already."""
    with chdir(workspace.root):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def champions(workspace):
    record = OpenWorkspace.open(workspace.root, catch_up=False).record
    return {each.name: each.champion for each in record.standings() if each.champion}


def holds(data, word):
    """Whether the bytes hold the word, in any archive or encoding, by other means than the product's."""
    if data.startswith(b"\x1f\x8b"):
        return holds(gzip.decompress(data), word)
    if data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            return any(holds(tar.extractfile(each).read(), word) for each in tar if each.isfile())
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return any(holds(archive.read(name), word) for name in archive.namelist())
    if data.startswith(b"PAR1"):
        data = pyarrow.parquet.read_table(io.BytesIO(data)).to_pandas().to_csv().encode()
    return word.lower().encode() in data.replace(b"\0", b"").lower()


def files_with(word, *folders):
    paths = (path for folder in folders for path in ([folder] if folder.is_file() else folder.rglob("*")))
    return [path for path in paths if path.is_file() and holds(path.read_bytes(), word)]
