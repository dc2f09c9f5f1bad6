"""exports/_earlier: the files of earlier exports, which DVC goes on tracking.

What no pointer in the checkout names is left out of a plain `dvc push`, and deleted from the remote by `dvc gc -w -c`.
"""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import yaml

from ivfml.workspace import git, history
from ivfml.workspace.folder import EARLIER, EXPORTS
from ivfml.workspace.manifest import Sent, data_path, is_part_of_export, pointed_at
from ivfml.workspace.store import Store, StoredFile


def tracked(root: Path) -> dict[str, StoredFile]:
    """Every file that the last commit points at, current or earlier, by its path."""
    _, committed = git.read(root, "HEAD", [f"{EXPORTS}/"])
    pointers = {path.removesuffix(".dvc"): text for path, text in committed.items() if is_part_of_export(path)}
    return {
        path: pointed_at(PurePosixPath(path).name, text.decode())
        for path, text in pointers.items()
        if f"{path}.dvc" in committed
    }


def wanted(
    root: Path, store: Store, tracked_now: Mapping[str, StoredFile], changed: Mapping[str, Sent | None]
) -> dict[str, StoredFile]:
    """The earlier files, by path, once these clinics' exports have changed. One that is already lost is left out."""
    before = {path: store.current(file) for path, file in tracked_now.items()}
    current = {file.md5 for path, file in before.items() if path.split("/")[1] not in (*changed, EARLIER)}
    current |= {store.current(file).md5 for sent in changed.values() if sent for file in sent.all_files}
    ever = (store.current(file) for sent, _ in history.exports(root) for file in sent.all_files)
    kept = [*before.values(), *(file for file in ever if store.has(file))]
    named = (file.model_copy(update={"name": file.md5}) for file in kept if file.md5 not in current)
    return {data_path(EARLIER, file.name): file for file in named}


def pointer(file: StoredFile) -> str:
    """The text of its .dvc file. DVC would need the content to write this, and a clone may not have it."""
    out = {"md5": file.md5, "size": file.size, "hash": "md5", "path": file.name}
    return yaml.safe_dump({"outs": [out]}, sort_keys=False)
