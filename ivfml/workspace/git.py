"""A workspace's git history. It needs neither a git program nor a configured identity."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from dulwich.errors import NotTreeError
from dulwich.file import FileLocked
from dulwich.object_store import commit_tree_changes, iter_tree_contents
from dulwich.objects import Blob, ObjectID, Tree
from dulwich.objectspec import AmbiguousShortId, parse_commit, parse_object
from dulwich.refs import HEADREF
from dulwich.repo import Repo, get_user_identity

from ivfml.errors import UsageError, WorkspaceError

REGULAR_FILE = 0o100644


def create(root: Path) -> None:
    Repo.init(root, default_branch=b"main").close()


def identity(root: Path) -> str:
    """The current user's name: git's where one is configured, else the login name."""
    with Repo(root) as repo:
        return get_user_identity(repo.get_config_stack()).decode()


def read(root: Path, revision: str, wanted: Iterable[str]) -> tuple[str, dict[str, bytes]]:
    """The commit that `revision` names, and its files whose paths start with one of `wanted`."""
    prefixes = tuple(prefix.encode() for prefix in wanted)
    with Repo(root) as repo:
        try:
            # Only parse_commit takes a short id, and only parse_object takes ~ and ^.
            name, steps = re.split(r"(?=[~^])|$", revision, maxsplit=1)
            found = parse_commit(repo, parse_object(repo, parse_commit(repo, name).id + steps.encode()).id)
        except (KeyError, ValueError, IndexError, AmbiguousShortId, NotTreeError):
            raise UsageError(f"This workspace has no revision '{revision}'. `git log --oneline` lists them.") from None
        entries = iter_tree_contents(repo.object_store, found.tree)
        return found.id.decode(), {
            entry.path.decode(): repo[entry.sha].as_raw_string() for entry in entries if entry.path.startswith(prefixes)
        }


def first_content(root: Path, path: str) -> bytes:
    """A file as the oldest commit that has it holds it. One that was never committed is read from disk."""
    with Repo(root) as repo:
        for entry in repo.get_walker(reverse=True):
            if (content := read(root, entry.commit.id.decode(), [path])[1].get(path)) is not None:
                return content
    return (root / path).read_bytes()


def tracked(root: Path) -> list[str]:
    with Repo(root) as repo:
        return [os.fsdecode(path) for path in repo.open_index()]


def require_branch(root: Path) -> None:
    with Repo(root) as repo:
        if len(repo.refs.follow(HEADREF)[0]) == 1:
            branches = sorted(name.decode() for name in repo.refs.keys(b"refs/heads/"))  # type: ignore[arg-type]
            raise WorkspaceError(
                "An earlier revision is checked out (git's HEAD is detached), so a change made here would be lost. "
                f"Go back with `git switch {'main' if 'main' in branches or not branches else branches[0]}`. "
                "To refit from an earlier revision, use `ivfml retrain --rev`."
            )


def stage(root: Path, paths: Iterable[str], removed: Iterable[str] = ()) -> None:
    """The `removed` are not looked for on disk. Where case is ignored, another file may answer to the name."""
    with Repo(root) as repo:
        repo.get_worktree().stage([path.encode() for path in paths])
        index = repo.open_index()
        if listed := [path.encode() for path in removed if path.encode() in index]:
            for path in listed:
                del index[path]
            index.write()


def join_index(root: Path) -> None:
    """Neither dulwich nor DVC reads a split index. Only the git program makes one, so it is there to undo that."""
    if any((root / ".git").glob("sharedindex.*")):
        with suppress(FileNotFoundError):
            joining = ["git", "-c", "core.splitIndex=false", "update-index", "--no-split-index"]
            subprocess.run(joining, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def unlock(root: Path) -> None:
    for lock in (root / ".git").rglob("*.lock"):
        lock.unlink()


def on_disk(root: Path, paths: Iterable[str]) -> dict[str, bytes | None]:
    """As git keeps these text files, whatever line endings an editor or a checkout gave them. None if one is absent."""
    return {
        path: (root / path).read_bytes().replace(b"\r\n", b"\n") if (root / path).is_file() else None for path in paths
    }


def commit(root: Path, paths: Iterable[str], message: str, removed: Iterable[str] = ()) -> bool:
    """Commit these paths as they are on disk, and nothing else that is staged. False if none had changed."""
    with Repo(root) as repo:
        contents = on_disk(root, paths) | dict.fromkeys(removed)
        tree, changed = _changed_tree(repo, repo.refs.follow(HEADREF)[1], contents)
        if not changed:
            return False
        try:
            gone = [path for path in changed if contents[path] is None]
            stage(root, [path for path in changed if contents[path] is not None], gone)
            repo.get_worktree().commit(f"{message}\n".encode(), tree=tree, no_verify=True, sign=False)
        except FileLocked as locked:
            lock = os.fsdecode(locked.lockfilename)
            raise WorkspaceError(f"Git is locked. If no git command is running, delete {lock} and try again.") from None
        return True


def draft(root: Path, base: str, contents: Mapping[str, bytes | None]) -> str:
    """A commit with these files changed that is on no branch, so that git will in time forget it."""
    with Repo(root) as repo:
        parent = parse_commit(repo, base).id
        tree, _ = _changed_tree(repo, parent, contents)
        made = repo.get_worktree().commit(
            b"Try other settings\n", tree=tree, ref=None, merge_heads=[parent], no_verify=True, sign=False
        )
        return made.decode()


def _changed_tree(
    repo: Repo, base: ObjectID | None, contents: Mapping[str, bytes | None]
) -> tuple[ObjectID, list[str]]:
    store = repo.object_store
    parent = store[parse_commit(repo, base).tree] if base else Tree()
    assert isinstance(parent, Tree)
    before = {entry.path: entry.sha for entry in iter_tree_contents(store, parent.id)} if len(parent) else {}
    changes = []
    for path, content in sorted(contents.items()):
        blob = None if content is None else Blob.from_string(content)
        if before.get(path.encode()) != (blob.id if blob else None):
            if blob:
                store.add_object(blob)
            changes.append((path.encode(), REGULAR_FILE if blob else None, blob.id if blob else None))
    tree = commit_tree_changes(store, parent, changes) if changes else parent.id
    return tree, [path.decode() for path, _, _ in changes]
