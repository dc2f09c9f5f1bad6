"""Finding a workspace, and the names of its parts."""

import shutil
from contextlib import suppress
from pathlib import Path

from ivfml.errors import UsageError, WorkspaceError

FORMAT = 3
MARKER = ".ivfml-version"
STATE = ".ivfml"
LEAST_FREE_BYTES = 8 * 2**20
METRICS, MLFLOW = "metrics.json", "mlflow.db"
EXPORTS, SUITES = "exports", "expectations"
MANIFEST, LAYOUT, DATA = "export.yaml", "layout.yaml", "data"
UNFINISHED = ".tmp"
"""The ending of a file that is still being written, for DVC too."""
EARLIER = "_earlier"
"""In exports/, beside the clinics, whose names cannot begin so."""


def find(start: Path) -> Path:
    """The workspace that holds `start`."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / MARKER).is_file():
            written = (folder / MARKER).read_text(encoding="utf-8").strip()
            if written not in map(str, range(1, FORMAT + 1)):
                raise WorkspaceError(
                    f"This workspace has format {written}, and this ivfml knows format {FORMAT}. Upgrade ivfml."
                )
            return folder
    raise UsageError(f"{start} is not in a workspace. Change to one, or make one with `ivfml init DIR`.")


def state(root: Path) -> Path:
    """The folder of what git does not keep: the record, MLflow's artefacts, Prefect's database and the locks."""
    (root / STATE).mkdir(mode=0o700, exist_ok=True)
    return root / STATE


def require_space(path: Path, needed: int = 0) -> None:
    """Raise a clear error if the disk lacks this much room. Libraries report a full disk in many unclear ways."""
    if shutil.disk_usage(path).free < needed + LEAST_FREE_BYTES:
        raise WorkspaceError("The workspace's disk is full. Free some space and run again; finished work is kept.")


def write_whole(path: Path, content: bytes) -> None:
    """Write a file atomically: after a kill or a full disk it is the old one or the new one, never a part."""
    unfinished = path.with_name(f".{path.name}{UNFINISHED}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        unfinished.write_bytes(content)
        with suppress(FileNotFoundError):
            unfinished.chmod(path.stat().st_mode | 0o200)
            path.chmod(0o600)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a file even if it is read-only, as DVC's are. Windows would otherwise refuse."""
    with suppress(FileNotFoundError):
        path.chmod(0o600)
        path.unlink()
