"""The files in exports/CLINIC/data/. They are copies for people to look at: models learn from the store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ivfml.data.read.source import Source
from ivfml.errors import UsageError, WorkspaceError
from ivfml.workspace import folder, git, history
from ivfml.workspace.folder import DATA, EARLIER, EXPORTS, MANIFEST
from ivfml.workspace.manifest import pointed_at
from ivfml.workspace.store import Store, StoredFile


def holds(path: Path, file: StoredFile) -> bool:
    return path.is_file() and path.stat().st_size == file.size and file.matches(path.read_bytes())


def keep_edited(root: Path, store: Store, clinic: str, incoming: Sequence[Source]) -> None:
    """Refuse to go on if a file's content is neither in the store nor being added."""
    for path in _copies(root, clinic):
        file = StoredFile.of(path.name, content := path.read_bytes())
        stored = file.md5 in store.replaced or store.has(file)
        # Release 0.1.0 left the first part of a file here when the disk was full.
        if not stored and not any(source.data.startswith(content) for source in incoming):
            raise UsageError(
                f"{path.relative_to(root)} is not in DVC's store: it was edited, or put there by hand. "
                "Move it elsewhere first, so that it is not lost."
            )


def require_unedited(root: Path, replaced: dict[str, StoredFile]) -> None:
    """Refuse a file that was put here by hand and only looks added. An earlier version, after `git pull`, passes."""
    _, committed = git.read(root, "HEAD", [f"{EXPORTS}/"])
    unknown = {}
    for path in (each for each in _copies(root) if each.parents[1].name != EARLIER):
        pointer = committed.get(f"{path.relative_to(root).as_posix()}.dvc")
        if not (pointer and holds(path, pointed_at(path.name, pointer.decode()))):
            unknown[path] = StoredFile.of(path.name, path.read_bytes()).md5
    if unknown:
        store = Store.of(root, replaced)
        added = {(sent.clinic, file) for sent, _ in history.exports(root) for file in sent.all_files}
        known = {(clinic, each.md5) for clinic, file in added for each in (file, store.current(file))}
        for path, md5 in unknown.items():
            if (clinic := path.parents[1].name, md5) not in known:
                name = path.relative_to(root).as_posix()
                raise WorkspaceError(
                    f"{name} was changed or put there by hand, so it is not part of {clinic}'s export. To use it, run "
                    f"`ivfml add {clinic} {name}`. Otherwise move it away; `dvc checkout` brings back the added file."
                )
    for path in root.glob(f"{EXPORTS}/*/{MANIFEST}"):
        name = path.relative_to(root).as_posix()
        if path.read_bytes().split() != committed.get(name, b"").split():
            raise WorkspaceError(
                f"{name} was changed by hand, which has no effect. Put it back with `git restore {name}`, and give the "
                "files, layout or date to `ivfml add`."
            )


def erased(root: Path, store: Store) -> dict[Path, StoredFile]:
    """The copies that still hold a patient who was erased, as on another machine."""
    files = {path: StoredFile.of(path.name, path.read_bytes()) for path in (_copies(root) if store.replaced else ())}
    return {path: file for path, file in files.items() if file.md5 in store.replaced}


def replace_erased(root: Path, store: Store) -> None:
    for path, file in erased(root, store).items():
        if (clinic := path.parents[1].name) == EARLIER:
            folder.remove(path)
        else:
            folder.write_whole(path, store.fetch(clinic, file))


def _copies(root: Path, clinic: str = "*") -> Iterator[Path]:
    for path in sorted(root.glob(f"{EXPORTS}/{clinic}/{DATA}/*")):
        # Spreadsheets and file managers keep files of their own beside those that they show.
        ours = not path.name.startswith((".", "~$")) and path.name not in ("Thumbs.db", "desktop.ini")
        if path.is_file() and path.suffix != ".dvc" and ours:
            yield path
