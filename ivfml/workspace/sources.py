"""sources/<clinic>/: where a clinic's data comes from, the query that joins its tables, and the result's layout."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import yaml
from pydantic import Field, model_validator

from ivfml.data.layouts.layout import BUILT_IN
from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.settings_errors import parse_yaml
from ivfml.workspace import changes, folder, git

SOURCES, SOURCE, QUERY = "sources", "source.yaml", "query.sql"


class Origin(Frozen):
    """What source.yaml holds."""

    database: str | None = None
    folder: str | None = None
    layout: str = "native"
    """A built-in layout's name. A layout.yaml beside this file takes its place."""
    quiet_after_days: int = Field(default=62, gt=0)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.database is None) == (self.folder is None):
            raise ValueError("give either a database or a folder")
        return self


class ClinicSource(Origin):
    """Here `layout` is a built-in layout's name or a layout's YAML."""

    query: str | None = None

    def texts(self) -> dict[str, str | None]:
        own = self.layout not in BUILT_IN
        origin = self.model_dump(exclude={"query", "layout"} if own else {"query"}, exclude_none=True)
        return {SOURCE: yaml.safe_dump(origin), QUERY: self.query, folder.LAYOUT: self.layout if own else None}


def clinics(root: Path) -> list[str]:
    return sorted(path.parent.name for path in root.glob(f"{SOURCES}/*/{SOURCE}"))


def read(root: Path, clinic: str) -> ClinicSource | None:
    """As it is on disk, where a person may have edited it."""
    if clinic not in clinics(root):
        return None
    try:
        origin, query, layout = (
            None if data is None else data.decode("utf-8-sig") for data in git.on_disk(root, _paths(clinic)).values()
        )
    except UnicodeDecodeError:
        raise UsageError(f"Save the files in {SOURCES}/{clinic} as UTF-8.") from None
    found = parse_yaml(Origin, origin or "", _paths(clinic)[0])
    return ClinicSource(**found.model_dump() | {"query": query, "layout": layout or found.layout})


def write(root: Path, sources: Mapping[str, ClinicSource | None], message: str) -> bool:
    """Set these clinics' sources, or with None remove them, in one commit. False if nothing changed."""
    texts = {
        path: source.texts()[Path(path).name] if source else None
        for clinic, source in sources.items()
        for path in _paths(clinic)
    }
    with changes.writing(root) as mark:
        git.require_branch(root)
        folder.write_whole(mark, "\n".join(texts).encode())
        for path, text in texts.items():
            if text is None:
                folder.remove(root / path)
            else:
                folder.write_whole(root / path, text.encode())
        for clinic in sources:
            with suppress(OSError):
                (root / SOURCES / clinic).rmdir()
        return git.commit(root, texts, message)


def commit_edits(root: Path, clinic: str, check: Callable[[ClinicSource], object]) -> ClinicSource:
    """The clinic's source, with any edit committed once `check` has passed it, so that a revision pins the query."""
    with changes.writing(root):
        if (source := read(root, clinic)) is None:
            raise UsageError(f"{clinic} has no source. Give it one with `ivfml source {clinic}`.")
        check(source)
        git.require_branch(root)
        git.commit(root, _paths(clinic), f"Change the source of {clinic}")
        return source


def _paths(clinic: str) -> list[str]:
    return [f"{SOURCES}/{clinic}/{name}" for name in (SOURCE, QUERY, folder.LAYOUT)]
