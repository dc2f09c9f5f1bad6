"""The edits to a team's own files that a release calls for. To add one, write a function and list it in `EDITS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from ivfml.candidates.settings import REPLACED_BY_THE_JOURNEY
from ivfml.data.schema import DETAIL
from ivfml.errors import UsageError
from ivfml.families.catalogue import BUILT_IN
from ivfml.settings_errors import load_yaml
from ivfml.workspace import folder, git, params
from ivfml.workspace.manifest import is_layout
from ivfml.workspace.params_text import Keys, found, with_entry_before, with_list, without

DVC = "dvc.yaml"
MADE = ".ivfml-upgraded"
"""Holds the format up to which the edits were made, so that none is made again over a team's later choice."""
_FIRST_FAMILIES = {"live_birth", "next_cycle", "pre_treatment", "multi_cycle", "embryo_uterus", "transfer", "ectopic"}


@dataclass
class Files:
    """The files that edits may change, by path, and what there is to tell of them."""

    texts: dict[str, str]
    changed: dict[str, str] = field(default_factory=dict)
    done: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What only the team can do."""

    def find(self, path: str, *pattern: str) -> list[tuple[Keys, object]]:
        return found(self.texts.get(path, ""), *pattern)

    def settings(self, *pattern: str) -> list[tuple[Keys, object]]:
        """The network's and each clinic's."""
        return [*self.find(params.FILE, *pattern), *self.find(params.FILE, "clinics", "*", *pattern)]

    def change(self, path: str, edit: Callable[..., str], keys: Keys, *values: object, told: str) -> None:
        """`edit` is one of `params_text`. `told` says what it did and why."""
        where = f"{path}: {'.'.join(keys)}"
        try:
            text = edit(self.texts[path], keys, *values)
            yaml.safe_load(text)
        except (yaml.YAMLError, ValueError):
            raise UsageError(
                f"{where} has to change, and a YAML anchor is in the way. Write the value out, and upgrade again."
            ) from None
        self.texts[path] = self.changed[path] = text
        self.done.append(f"{path}: {told}")

    def extra_columns(self) -> Iterator[tuple[str, Keys, object]]:
        declared = {path: self.find(path, "extra_columns", "*") for path in self.texts if is_layout(path)}
        for path, each in {params.FILE: self.settings("extra_columns", "*"), **declared}.items():
            yield from ((path, keys, column) for keys, column in each)


def _replacement_alpha(files: Files) -> None:
    for keys, value in files.settings("gate", "*", "replacement_alpha"):
        if value == 0.005:
            told = f"deleted {'.'.join(keys)}. It now guards against a worse model, and 0.005 would delay a better one."
            files.change(params.FILE, without, keys, told=told)


def _yield_families(files: Files) -> None:
    """A team that chose its own families keeps them."""
    for keys, names in files.find(params.FILE, "families"):
        if isinstance(names, list) and set(map(str, names)) == _FIRST_FAMILIES:
            told = "added oocyte_yield and embryo_yield to families, as in a new workspace."
            files.change(params.FILE, with_list, keys, [*names, "oocyte_yield", "embryo_yield"], told=told)


def _stage_always_runs(files: Files) -> None:
    for keys, stage in files.find(DVC, "stages", "retrain"):
        if isinstance(stage, dict) and "cmd" in stage and "always_changed" not in stage:
            told = "added always_changed to the stage, since what is due also depends on the promotion record."
            files.change(DVC, with_entry_before, (*keys, "cmd"), "always_changed: true", told=told)


def _own_journey(files: Files) -> None:
    for keys, _ in files.settings("candidates", "*", "journey"):
        if keys[-2] in BUILT_IN and keys[-2] != "ectopic":
            files.left.append(f"{params.FILE}: {'.'.join(keys)} now has the name of a built-in candidate. Rename it.")


def _columns_now_native(files: Files) -> None:
    for path, keys, column in files.extra_columns():
        if keys[-1] in ("previous_oocytes", "previous_embryos"):
            files.change(path, without, keys, told=f"deleted {'.'.join(keys)}, which is now a native column.")
        elif keys[-1] in DETAIL and isinstance(column, dict) and column.get("type") == "category":
            files.left.append(
                f"{path}: {'.'.join(keys)} now has the name of a native column. Rename it here and in the export."
            )


def _journey_competes(files: Files) -> None:
    for keys, names in files.settings("compete", "*"):
        listed = list(map(str, names if isinstance(names, list) else [names]))
        if keys[-1] in BUILT_IN and (gone := [name for name in listed if name in REPLACED_BY_THE_JOURNEY]):
            now = list(dict.fromkeys("journey" if name in gone else name for name in listed))
            told = f"put journey in {'.'.join(keys)}, in place of {', '.join(gone)}, which it has replaced."
            files.change(params.FILE, with_list, keys, now, told=told)


EDITS: list[tuple[int | None, Callable[[Files], None]]] = [
    (2, _replacement_alpha),
    (2, _yield_families),
    (2, _stage_always_runs),
    (None, _columns_now_native),
    (None, _journey_competes),
    (None, _own_journey),
]
"""Each with the format that first called for it. None is for one that mends what no later release accepts."""


def due(root: Path) -> Files:
    """The workspace's files with every edit that is due. Nothing is written."""
    paths = (path for path in (params.FILE, DVC, *filter(is_layout, git.tracked(root))) if (root / path).is_file())
    files = Files({path: (root / path).read_text("utf-8-sig", "surrogateescape") for path in paths})
    for path, text in files.texts.items():
        load_yaml(text, path)
    made = int((root / MADE).read_bytes() if (root / MADE).is_file() else git.first_content(root, folder.MARKER))
    for since, edit in EDITS:
        if since is None or made < since:
            edit(files)
    if made < folder.FORMAT:
        files.changed[MADE] = f"{folder.FORMAT}\n"
    return files
