"""Back-ups. Embedded or a team's, a workspace is saved as an embedded one that needs no service to be restored."""

import io
import os
import shutil
import tarfile
import zlib
from gzip import BadGzipFile
from pathlib import Path

from ivfml.errors import IvfmlError, UsageError, WorkspaceError
from ivfml.frozen import Frozen
from ivfml.operations import events
from ivfml.operations.exports import versions
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry import copying
from ivfml.registry.database import EMBEDDED_FILE
from ivfml.registry.record import PromotionRecord
from ivfml.workspace import changes, earlier_exports, folder, git, privacy, record_position, upstream
from ivfml.workspace.folder import MLFLOW
from ivfml.workspace.store import Store, current

CACHE = ".dvc/cache"


class Contents(Frozen):
    versions: int
    decisions: int
    files: int
    """The number of exports' files, over the whole history."""
    gaps: list[str]
    """What could not be found."""
    notes: list[str] = []


def back_up(workspace: OpenWorkspace, archive: Path) -> Contents:
    """Write a back-up. A retraining may run meanwhile: the record is copied first, so all that it names is saved."""
    root, gaps = workspace.root, []
    if archive.exists():
        raise UsageError(f"{archive} is already there. Name a new file.")
    if archive.resolve().is_relative_to(root):
        raise UsageError("Put the back-up outside the workspace, so that the two are not lost together.")
    if not archive.parent.is_dir():
        raise UsageError(f"There is no folder {archive.parent}.")
    with (
        # An erasure meanwhile would leave her in the back-up, and not in its record.
        workspace.record.lock("exports"),
        privacy.backup_scratch(workspace.state, archive) as scratch,
        privacy.unfinished(archive) as unfinished,
        unfinished.open("wb") as stream,
    ):
        unfinished.chmod(0o600)
        with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=3, dereference=True) as tar:
            saved = _add_databases(tar, workspace, scratch)
            try:
                upstream.pull(root)
            except IvfmlError as error:
                gaps.append(f"The team's latest commits are missing. {error}")
            with changes.writing(root):
                tar.add(root / ".git", ".git")
                for path in git.tracked(root):
                    if (root / path).is_file():
                        tar.add(root / path, path)
                files = versions.stored_files(root, workspace.record)
            store, missing = workspace.store, []
            for clinic, file in files:
                try:
                    content = store.fetch(clinic, file)
                except WorkspaceError as error:
                    missing.append(str(error))
                    continue
                member = tarfile.TarInfo(f"{CACHE}/{file.address}")
                member.size = file.size
                tar.addfile(member, io.BytesIO(content))
        stream.flush()
        os.fsync(stream.fileno())
        return _contents(saved, len(files) - len(missing), gaps + missing)


def restore(archive: Path, root: Path) -> Contents:
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UsageError(f"{root} is already there and is not an empty folder. Name a new one.")
    root.parent.mkdir(parents=True, exist_ok=True)
    with privacy.unfinished(root) as unfinished:
        unfinished.mkdir(mode=0o700)
        try:
            with tarfile.open(archive, "r:gz") as tar:
                tar.extractall(unfinished, filter="data")
                # The checksum is at the very end.
                assert tar.fileobj
                tar.fileobj.read(archive.stat().st_size)
        except (tarfile.TarError, BadGzipFile, EOFError, zlib.error):
            raise WorkspaceError(f"{archive} is damaged, or is not a back-up. Nothing was restored.") from None
        if not all((unfinished / path).is_file() for path in (folder.MARKER, f"{folder.STATE}/{EMBEDDED_FILE}")):
            raise WorkspaceError(f"{archive} is not a back-up made by `ivfml backup`. Nothing was restored.")
        folder.find(unfinished)
        (unfinished / folder.STATE).chmod(0o700)
        # Git's folder was saved after the record, and may have seen more of it.
        record_position.forget(unfinished)
        record = PromotionRecord(None, unfinished / folder.STATE)
        record_position.save(unfinished, record.position())
        replaced, files = events.replaced_files(record), versions.stored_files(unfinished, record)
        missing = [(clinic, file) for clinic, file in files if not (unfinished / CACHE / file.address).is_file()]
        for path, file in earlier_exports.tracked(unfinished).items():
            if (stored := unfinished / CACHE / current(file, replaced).address).is_file():
                shutil.copyfile(stored, unfinished / path)
        Store(cache=unfinished / CACHE, remote=None).protect(file for _, file in files)
        privacy.close(unfinished)
        gaps = [f"{clinic}: {file.name} (MD5 {file.md5}) is not in the back-up." for clinic, file in missing]
        return _contents(record, len(files) - len(missing), gaps)


def _add_databases(tar: tarfile.TarFile, workspace: OpenWorkspace, scratch: Path) -> PromotionRecord:
    saved = PromotionRecord(None, scratch)
    # Under this lock, MLflow holds exactly what the record says it has been told.
    with workspace.record.lock("mlflow"):
        copying.copy(workspace.record, saved)
        tar.add(scratch / EMBEDDED_FILE, f"{folder.STATE}/{EMBEDDED_FILE}")
        if not workspace.services.mlflow_uri and (workspace.root / MLFLOW).exists():
            copying.copy_sqlite(workspace.root / MLFLOW, scratch / MLFLOW)
            tar.add(scratch / MLFLOW, MLFLOW)
            if (artifacts := workspace.state / "artifacts").exists():
                tar.add(artifacts, f"{folder.STATE}/artifacts")
    return saved


def _contents(record: PromotionRecord, files: int, gaps: list[str]) -> Contents:
    standings, notes = record.standings(), events.erasure_notes(events.erasures(record))
    record.engine.dispose()
    models, decisions = (sum(len(getattr(each, name)) for each in standings) for name in ("versions", "decisions"))
    return Contents(versions=models, decisions=decisions, files=files, gaps=gaps, notes=notes)
