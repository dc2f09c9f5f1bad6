"""DVC's store of exports: the only place, beside their working copies, that holds patients' rows."""

import hashlib
import io
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from ivfml import environment
from ivfml.errors import WorkspaceError
from ivfml.frozen import Frozen
from ivfml.workspace.folder import UNFINISHED, remove, write_whole

_CACHE, _OBJECTS, _MD5 = ".dvc/cache", "files/md5", "[0-9a-f]" * 32
_SPARES = "spares"
"""A folder of the cache with a second name for each export's file, which `dvc gc` leaves alone."""
_WHERE_A_REMOTE_IS = (
    *("url", "endpointurl", "region", "use_ssl", "ssl_verify", "listobjects", "version_aware"),
    *("account_name", "projectname", "port", "user"),
)


class UnavailableError(WorkspaceError):
    """A fault that may pass, such as a service that is down or a lost worker. Only these are retried."""


class StoredFile(Frozen):
    name: str
    md5: str
    size: int

    @classmethod
    def of(cls, name: str, content: bytes) -> Self:
        return cls(name=name, md5=hashlib.md5(content, usedforsecurity=False).hexdigest(), size=len(content))

    @property
    def address(self) -> str:
        """Where DVC keeps this content, in its cache and on a remote alike."""
        return f"{_OBJECTS}/{self.md5[:2]}/{self.md5[2:]}"

    def matches(self, content: bytes) -> bool:
        return self.of(self.name, content).md5 == self.md5


def current(file: StoredFile, replaced: Mapping[str, StoredFile]) -> StoredFile:
    """The file as it is after every erasure. Git's history goes on naming the original."""
    while replacement := replaced.get(file.md5):
        file = replacement.model_copy(update={"name": file.name})
    return file


class Store(Frozen):
    """Finds a file by its hash. It can be sent to a worker that has no workspace, and then reads the remote."""

    cache: Path
    remote: dict[str, Any] | None
    replaced: dict[str, StoredFile] = {}
    """By the MD5 of a file from which a patient was erased: the file without her."""

    @classmethod
    def of(cls, root: Path, replaced: dict[str, StoredFile] | None = None) -> Self:
        config = _config(root)
        name = config["core"].get("remote")
        return cls(
            cache=config["cache"].get("dir") or root / _CACHE,
            remote=dict(config["remote"][name]) if name in config["remote"] else None,
            replaced=replaced or {},
        )

    def at_other_remotes(self, root: Path) -> dict[str, Self]:
        """This store with each remote but the default, by its name."""
        remotes = {name: dict(each) for name, each in _config(root)["remote"].items()}
        return {name: self.model_copy(update={"remote": each}) for name, each in remotes.items() if each != self.remote}

    def current(self, file: StoredFile) -> StoredFile:
        return current(file, self.replaced)

    def fetch(self, clinic: str, file: StoredFile) -> bytes:
        """The file's bytes, verified: DVC itself hands back a damaged object without complaint."""
        file = self.current(file)
        cached = self.cache / file.address
        for copy in (cached, self.cache / _SPARES / file.md5):
            if copy.is_file() and file.matches(content := copy.read_bytes()):
                return content
        fault = "is damaged in DVC's cache" if cached.exists() else "is not in DVC's cache"
        if self.remote:
            if (remote := self._download(clinic, file)) is None:
                fault += " and is not on the remote (has `dvc push` been run?)"
            elif file.matches(remote):
                return remote
            else:
                fault += " and is damaged on the remote"
        raise WorkspaceError(
            f"{clinic}: {file.name} (MD5 {file.md5}) {fault}. Give the same file to `ivfml add` again to restore it."
        )

    def has(self, file: StoredFile) -> bool:
        """Whether it is in this machine's cache."""
        return (self.cache / file.address).is_file() or (self.cache / _SPARES / file.md5).is_file()

    def without_credentials(self) -> Self:
        """For a worker on another machine, which reaches the remote with credentials of its own."""
        if not self.remote:
            return self
        remote = {name: value for name, value in self.remote.items() if name in _WHERE_A_REMOTE_IS}
        return self.model_copy(update={"remote": remote | {"url": re.sub(r"(://[^:/@]*):.*@", r"\1@", remote["url"])}})

    def keep(self, name: str, content: bytes) -> StoredFile:
        """Put content into the cache, whole or not at all. A damaged copy is replaced."""
        file = StoredFile.of(name, content)
        cached = self.cache / file.address
        if not (cached.is_file() and file.matches(cached.read_bytes())):
            write_whole(cached, content)
            remove(self.cache / _SPARES / file.md5)
        self.protect([file])
        return file

    def protect(self, files: Iterable[StoredFile]) -> None:
        """Put these beyond the reach of `dvc gc`."""
        for file in files:
            _link(self.cache / file.address, self.cache / _SPARES / file.md5)

    def is_pushed(self, clinic: str, file: StoredFile) -> bool:
        file = self.current(file)
        content = self._download(clinic, file)
        return content is not None and file.matches(content)

    def push(self, clinic: str, file: StoredFile) -> None:
        """Unlike `dvc push`, this also replaces a damaged copy."""
        file = self.current(file)
        if not self.is_pushed(clinic, file):
            content = self.fetch(clinic, file)
            with self._on_remote(f"{clinic}'s {file.name}", file.address) as (filesystem, path):
                filesystem.makedirs(filesystem.parent(path), exist_ok=True)
                filesystem.upload_fobj(io.BytesIO(content), path, size=file.size)

    def objects(self) -> list[StoredFile]:
        """Everything in the cache and on the remote, whether or not a revision names it."""
        paths = [path.as_posix() for path in self.cache.glob(f"{_OBJECTS}/*/*")]
        if self.remote:
            with self._on_remote("its list of files", _OBJECTS) as (filesystem, folder):
                paths += (
                    [path.replace("\\", "/") for path in filesystem.find(folder)] if filesystem.exists(folder) else []
                )
        hashes = {"".join(path.split("/")[-2:]) for path in paths}
        return [_unnamed(md5) for md5 in sorted(hashes) if re.fullmatch(_MD5, md5)]

    def remove_replaced(self, *, remote: bool) -> None:
        """Delete the originals of the replaced files, and what a killed writer left in the cache.

        A remote gets the replacement of each original that it has, and no other.
        """
        originals = list(map(_unnamed, self.replaced))
        spares = [path for path in self.cache.glob(f"*/{_MD5}") if path.name in self.replaced]
        for copy in (*spares, *(self.cache / file.address for file in originals), *self.cache.rglob(f"*{UNFINISHED}")):
            remove(copy)
        for file in originals if remote and self.remote else ():
            with self._on_remote("an erasure", file.address) as (filesystem, path):
                if filesystem.exists(path):
                    if self.has(self.current(file)):
                        self.push("An erasure", file)
                    filesystem.rm_file(path)

    def _download(self, clinic: str, file: StoredFile) -> bytes | None:
        with (
            self._on_remote(f"{clinic}'s {file.name}", file.address) as (filesystem, path),
            suppress(FileNotFoundError),
        ):
            return bytes(filesystem.cat_file(path))
        return None

    @contextmanager
    def _on_remote(self, what: str, address: str) -> Iterator[tuple[Any, str]]:
        from dvc.fs import get_cloud_fs

        try:
            with environment.offline():
                kind, settings, folder = get_cloud_fs({}, **self.remote or {})
                filesystem = kind(**settings)
                yield filesystem, filesystem.join(folder, address)
        except Exception as error:  # Each kind of remote has errors of its own.
            raise UnavailableError(f"The DVC remote cannot be used for {what} ({type(error).__name__}).") from None


def recover(root: Path) -> None:
    """Bring back what `dvc gc` has deleted, so that DVC's own commands find it too."""
    # DVC is slow to import, so it is asked only about a cache that is not in the usual place.
    cache = root / _CACHE if (root / _CACHE / _SPARES).is_dir() else Store.of(root).cache
    for spare in cache.glob(f"{_SPARES}/{_MD5}"):
        _link(spare, cache / _unnamed(spare.name).address)


def _config(root: Path) -> Any:
    from dvc.config import Config

    return Config(str(root / ".dvc"))


def _unnamed(md5: str) -> StoredFile:
    return StoredFile(name=md5, md5=md5, size=0)


def _link(source: Path, target: Path) -> None:
    """A hard link takes no room. A disk that has none gets a copy."""
    if source.is_file() and not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(source)
        except OSError:
            write_whole(target, source.read_bytes())


def create(root: Path, site: Path) -> None:
    with _repo_class(site) as dvc, dvc.init(str(root)) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)


def track(root: Path, site: Path, paths: Sequence[Path]) -> None:
    """Write these files' .dvc pointers."""
    from dvc.exceptions import DvcException

    try:
        with _repo_class(site) as dvc, dvc(str(root)) as repo, repo.scm_context(quiet=True):
            repo.add([str(path) for path in paths])
    except DvcException as error:
        raise WorkspaceError(f"DVC could not store the export: {error}") from None


@contextmanager
def _repo_class(site: Path) -> Iterator[Any]:
    """DVC, silent, and with its scratch files in the workspace rather than in a folder that all users share."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    with environment.temporarily({"DVC_SITE_CACHE_DIR": str(site)}):
        yield Repo
