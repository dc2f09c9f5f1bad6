"""Everything that writes to a workspace's git history."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from importlib.resources import files
from pathlib import Path, PurePosixPath

from ivfml.data.read.source import Source
from ivfml.errors import UsageError, WorkspaceError
from ivfml.workspace import (
    applied_trial,
    earlier_exports,
    folder,
    git,
    params,
    privacy,
    services,
    store,
    working_copies,
)
from ivfml.workspace.folder import DATA, EARLIER, EXPORTS, METRICS, SUITES
from ivfml.workspace.manifest import Sent, data_path, is_layout, is_part_of_export, pointed_at, stored_as
from ivfml.workspace.snapshot import VERSIONED, is_suite

CLINIC_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
STARTER = (params.FILE, services.FILE, "dvc.yaml")


def create(root: Path) -> None:
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UsageError(f"{root} is already there and is not an empty folder. Name a new one.")
    # On Windows, which ignores chmod, this mode is what closes the folder to other users.
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    git.create(root)
    store.create(root, folder.state(root) / "dvc")
    contents = {name: (files("ivfml.workspace") / "starter" / name).read_text(encoding="utf-8") for name in STARTER}
    contents |= _renewed(root) | {f"{EXPORTS}/.gitkeep": ""}
    contents[folder.MARKER] = f"{folder.FORMAT}\n"
    for name, text in contents.items():
        folder.write_whole(root / name, text.encode())
    privacy.close(root)
    git.commit(root, [*contents, ".dvc/config", ".dvc/.gitignore", ".dvcignore"], "Start the workspace")


def _renewed(root: Path) -> dict[str, str]:
    """The files that each release brings up to date, with whatever a team has added to them."""
    from ivfml.expectations import suite

    def present(path: str) -> str:
        return (root / path).read_text(encoding="utf-8-sig") if (root / path).exists() else ""

    return {
        privacy.GITIGNORE: privacy.gitignore(present(privacy.GITIGNORE)),
        ".gitattributes": present(".gitattributes") or "* text=auto\n",
        f"{SUITES}/{suite.FILE}": suite.saved(present(f"{SUITES}/{suite.FILE}")),
    }


def check_name(clinic: str) -> None:
    if not CLINIC_NAME.fullmatch(clinic):
        slug = re.sub(r"[^a-z0-9]+", "-", clinic.lower()).strip("-")[:40] or "north-2"
        raise UsageError(f"A clinic's name is up to 40 small letters, digits, - and _, such as '{slug}'.")


def add_export(root: Path, clinic: str, sources: Sequence[Source], layout: str, as_of: date | None) -> bool:
    """Make these files the clinic's whole export, unchecked. False if they already were.

    `layout` is a built-in layout's name or a layout's YAML.
    """
    check_name(clinic)
    sent = Sent(clinic=clinic, files=stored_as(sources), layout=layout, as_of=as_of)
    return set_exports(root, store.Store.of(root), {clinic: sent}, f"Add an export of {clinic}", sources)


def set_exports(
    root: Path,
    files: store.Store,
    exports: Mapping[str, Sent | None],
    message: str,
    incoming: Sequence[Source] = (),
    settings: Mapping[str, str] | None = None,
) -> bool:
    """Make the clinics' folders hold these exports, or with None nothing, in one commit. False if they already did.

    Files that are not `incoming` come from the store. `settings` are further files to write, by path. If this fails
    or is killed, the folders go back to what they were.
    """
    with writing(root) as mark:
        _commit_settings(root)
        folder.require_space(root, 2 * sum(len(source.data) for source in incoming))
        for clinic in exports:
            working_copies.keep_edited(root, files, clinic, incoming)
        for source in incoming:
            files.keep(*source)
        texts = dict(settings or {})
        copies: dict[str, tuple[str, store.StoredFile]] = {}
        for clinic, sent in exports.items():
            texts |= sent.texts() if sent else {}
            copies |= (
                {data_path(clinic, file.name): (clinic, files.current(file)) for file in sent.all_files} if sent else {}
            )
        pointers = [f"{path}.dvc" for path in copies]
        tracked = earlier_exports.tracked(root)
        earlier = earlier_exports.wanted(root, files, tracked, exports)
        files.protect(map(files.current, (*tracked.values(), *earlier.values())))
        for path, file in earlier.items():
            texts[f"{path}.dvc"] = earlier_exports.pointer(file)
            copies |= {path: (EARLIER, file)} if files.has(file) and not (root / path).exists() else {}
        _, committed = git.read(root, "HEAD", [f"{EXPORTS}/{clinic}/" for clinic in (*exports, EARLIER)])
        gone = [path for path in committed if is_part_of_export(path) and path not in (*texts, *pointers)]
        gone_copies = [path.removesuffix(".dvc") for path in gone if path.endswith(".dvc")]

        # Where case is ignored, a file that goes may share its name with one that comes. So it goes first.
        going = {path.casefold() for path in gone_copies}
        stale = [
            path
            for path, (_, file) in copies.items()
            if path.casefold() in going or not working_copies.holds(root / path, file)
        ]
        folder.write_whole(mark, "\n".join([*texts, *pointers, *gone, *gone_copies, *stale]).encode())
        for path in (*gone, *gone_copies):
            folder.remove(root / path)
        for path in stale:
            folder.write_whole(root / path, files.fetch(*copies[path]))
        for path, text in texts.items():
            folder.write_whole(root / path, text.encode())
        if untracked := [
            root / path for path, (_, file) in copies.items() if not _points_at(root / f"{path}.dvc", file)
        ]:
            store.track(root, folder.state(root) / "dvc", untracked)
        privacy.close_exports(root)
        changed = git.commit(root, [*texts, *pointers], message, gone)
        for clinic in (*exports, EARLIER):
            for empty in (root / EXPORTS / clinic / DATA, root / EXPORTS / clinic):
                with suppress(OSError):
                    empty.rmdir()
        return changed


def _points_at(path: Path, file: store.StoredFile) -> bool:
    return path.is_file() and pointed_at(file.name, path.read_text(encoding="utf-8")) == file


def remove_erased(root: Path, files: store.Store, *, remote: bool) -> None:
    with writing(root):
        working_copies.replace_erased(root, files)
        files.remove_replaced(remote=remote)


def commit_settings(root: Path) -> bool:
    """Commit edited parameters, layouts and suites, so that a revision pins all that a result depends on."""
    with writing(root):
        return _commit_settings(root)


def renew(root: Path, files: store.Store) -> None:
    """Bring the files that ivfml keeps in a workspace up to this release."""
    set_exports(root, files, {}, "Bring the workspace's own files up to date", settings=_renewed(root))


def commit_edits(root: Path, texts: Mapping[str, str]) -> None:
    """Write and commit these files. The settings need not be valid before."""
    with writing(root):
        git.require_branch(root)
        applied_trial.settle(root)
        for path, text in texts.items():
            folder.write_whole(root / path, text.encode())
        git.commit(root, texts, "Make the edits that this release calls for")


def commit_metrics(root: Path, text: str) -> None:
    with writing(root):
        (root / METRICS).write_text(text, encoding="utf-8")
        git.commit(root, [METRICS], "Record the latest validation results")


def commit_services(root: Path, addresses: services.Services) -> None:
    with writing(root):
        git.require_branch(root)
        addresses.save_addresses(root)
        git.commit(root, [services.FILE], "Move to the team's services")


def _commit_settings(root: Path) -> bool:
    git.require_branch(root)
    applied_trial.settle(root)
    if (root / folder.MARKER).read_text(encoding="utf-8").strip() != str(folder.FORMAT):
        # Every file of an earlier format is valid in this one. The mark stops an earlier release from misreading ours.
        folder.write_whole(root / folder.MARKER, f"{folder.FORMAT}\n".encode())
    git.commit(root, [folder.MARKER], f"Upgrade the workspace to format {folder.FORMAT}")
    return git.commit(root, settings_on_disk(root, git.read(root, "HEAD", VERSIONED)[1]), "Change the settings")


def settings_on_disk(root: Path, committed: Iterable[str]) -> dict[str, bytes | None]:
    """The parameters, the files that they name, the layouts and the suites. None stands for a deleted suite."""
    _, named = params.Params.on_disk(root)
    suites = {*committed, *_relative(root, list((root / SUITES).glob("*")))}
    layouts = [path for path in committed if is_layout(path) and (root / path).exists()]
    return git.on_disk(root, [*named, *layouts, *(path for path in suites if is_suite(PurePosixPath(path)))])


def _relative(root: Path, paths: Sequence[Path]) -> list[str]:
    return [path.relative_to(root).as_posix() for path in paths]


@contextmanager
def writing(root: Path) -> Iterator[Path]:
    """Hold the write lock, and yield a file. Paths listed in it are restored if the write does not finish.

    First it mends what a killed writer, or git's and DVC's own commands, have left.
    """
    from filelock import FileLock

    mark = folder.state(root) / "git.writing"
    with FileLock(folder.state(root) / "git.lock"):
        if mark.exists():
            # Git's own locks outlive a killed process.
            git.unlock(root)
        git.join_index(root)
        store.recover(root)
        if mark.exists():
            _put_back(root, mark)
        if outdated := applied_trial.outdated(root):
            folder.write_whole(mark, "\n".join(outdated).encode())
            _put_back(root, mark)
        mark.touch()
        try:
            yield mark
        except BaseException:
            # On a full disk this may fail too. The mark then stays, and the next writer tries again.
            with suppress(OSError, WorkspaceError):
                _put_back(root, mark)
            raise
        mark.unlink()


def _put_back(root: Path, mark: Path) -> None:
    """Make the listed paths what the last commit says, and remove the list."""
    if paths := mark.read_text(encoding="utf-8").splitlines():
        _, committed = git.read(root, "HEAD", paths)
        for path in paths:
            folder.remove((root / path).with_name(f".{Path(path).name}{folder.UNFINISHED}"))
            if path not in committed:
                folder.remove(root / path)
        cache = store.Store.of(root).cache
        for path in paths:
            if path in committed:
                folder.write_whole(root / path, committed[path])
            elif pointer := committed.get(f"{path}.dvc"):
                with suppress(FileNotFoundError):
                    folder.write_whole(root / path, (cache / pointed_at(path, pointer.decode()).address).read_bytes())
        git.stage(
            root, [path for path in paths if path in committed], [path for path in paths if path not in committed]
        )
        privacy.close_exports(root)
    mark.unlink()
