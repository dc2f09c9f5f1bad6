"""Notices that the promotion record is lost, or has been replaced by an older copy.

Without its record a workspace would start afresh, and promote again what people had withdrawn. So how far the record
had come is kept apart from it, in git's own folder.
"""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from ivfml.errors import WorkspaceError
from ivfml.workspace.folder import METRICS, MLFLOW, write_whole

FILE = ".git/ivfml-record"


def save(root: Path, position: int) -> None:
    # A server may have the folder only to read.
    with suppress(OSError):
        if position > _seen(root) and (root / FILE).parent.is_dir():
            write_whole(root / FILE, f"{position}\n".encode())


def forget(root: Path) -> None:
    (root / FILE).unlink(missing_ok=True)


def require_whole(root: Path, position: Callable[[], int], *, shared: bool) -> None:
    """Raise if the record is missing or has gone back in time. A new clone passes, since it never had the record."""
    # The mark is read before the record, or a write in between would look like a loss.
    seen, trained = _seen(root), has_results(root)
    reached = position()
    signs = [FILE] if reached < seen else []
    # Release 0.1.0 kept no count, but its retrainings left these.
    if not reached and trained and (shared or _has_models(root / MLFLOW)):
        signs.append(METRICS if shared else MLFLOW)
    if signs:
        raise WorkspaceError(
            f"The promotion record is {'older than it was' if reached else 'lost'}, and with it who withdrew which "
            "model and who was erased. Nothing will run until it is back. Put back the folder .ivfml or check "
            "record_url, or run `ivfml restore BACKUP DIR` with your latest back-up and add the later exports there. "
            f"Only if there is no back-up: delete {' and '.join(signs)}, and repeat every withdrawal and erasure."
        )
    save(root, reached)


def has_results(root: Path) -> bool:
    """Whether a retraining has committed results, here or in the workspace that this was cloned from."""
    with suppress(OSError, ValueError):
        return bool(json.loads((root / METRICS).read_bytes()))
    return False


def _has_models(database: Path) -> bool:
    """An empty one is no sign: `doctor` and MLflow's own commands make one in a fresh clone."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        return bool(connection.execute("SELECT 1 FROM model_versions LIMIT 1").fetchone())
    return False


def _seen(root: Path) -> int:
    with suppress(OSError, ValueError):
        return int((root / FILE).read_bytes())
    return 0
