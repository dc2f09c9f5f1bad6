"""Finding a workspace, and the names of its parts."""

import shutil
from pathlib import Path

from ivfml.errors import UsageError, WorkspaceError

FORMAT = 1
MARKER = ".ivfml-version"
STATE = ".ivfml"
LEAST_FREE_BYTES = 8 * 2**20
EXPORTS, SUITES = "exports", "expectations"
MANIFEST, LAYOUT, DATA = "export.yaml", "layout.yaml", "data"


def find(start: Path) -> Path:
    """The workspace that holds `start`."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / MARKER).is_file():
            written = (folder / MARKER).read_text(encoding="utf-8").strip()
            if written != str(FORMAT):
                raise WorkspaceError(
                    f"This workspace has format {written}, and this ivfml knows format {FORMAT}. Upgrade ivfml."
                )
            return folder
    raise UsageError(f"{start} is not in a workspace. Change to one, or make one with `ivfml init DIR`.")


def state(root: Path) -> Path:
    """The folder of what git does not keep: the record, MLflow's artefacts, Prefect's database and the locks."""
    (root / STATE).mkdir(mode=0o700, exist_ok=True)
    return root / STATE


def require_space(path: Path) -> None:
    """Libraries tell of a full disk in many ways, few of them clear."""
    if shutil.disk_usage(path).free < LEAST_FREE_BYTES:
        raise WorkspaceError("The workspace's disk is full. Free some space and run again; finished work is kept.")
