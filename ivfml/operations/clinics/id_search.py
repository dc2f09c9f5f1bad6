"""Where an erased patient's id still stands, outside the exports: git's history, the record and people's own files.

An erasure changes none of these, so it names them.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dulwich.objects import Blob, Commit, Tree
from dulwich.repo import Repo

from ivfml.data.read.rewriting import mentions, rewrite_within
from ivfml.data.read.source import DAMAGED_ARCHIVE, Source
from ivfml.data.redaction import Traces, is_distinctive
from ivfml.operations import events
from ivfml.operations.champions.alerts import ACKNOWLEDGED, Acknowledgement
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.database import EMBEDDED_FILE
from ivfml.workspace.folder import MLFLOW, STATE

_NAMED = 5


def places_with_id(workspace: OpenWorkspace, traces: Traces) -> list[str]:
    """A sentence for each place. It may quote a file's name, so pass it through `without_ids`."""
    words = _any_of(traces)
    chance = "" if all(map(is_distinctive, traces.ids)) else " So short an id can also match by chance."
    found = []
    if places := _in_git(workspace.root, words):
        found.append(
            f"Git's history still has the id, in {_some(places)}. Clones and back-ups get it too, until you rewrite "
            f"that history.{chance}"
        )
    if places := _in_record(workspace, words):
        found.append(
            f"The promotion record still has the id, in {_some(places)}. The record cannot be changed, and MLflow has "
            f"a copy of each decision's reason.{chance}"
        )
    return [*found, *_in_files(workspace.root, traces)]


def without_ids(text: str, traces: Traces) -> str:
    return _any_of(traces).sub("[id]", text)


def _any_of(traces: Traces) -> re.Pattern[str]:
    """Wider than `Traces.words`, which decides what is cut from exports: short ids count, and parts of file names."""
    listed = "|".join(map(re.escape, sorted(traces.ids | traces.telling_cycles, key=len, reverse=True)))
    return re.compile(rf"(?<![^\W_])(?<!\d[.,:-])(?:{listed})(?![^\W_]|(?<=\d)[.,:-]\d)", re.IGNORECASE)


def _in_git(root: Path, words: re.Pattern[str]) -> list[str]:
    """Every object is read, so other branches, stashes and amended commits count."""
    places, holding, names = set[str](), set[bytes](), dict[bytes, str]()
    with Repo(root) as repo:
        store = repo.object_store
        for each in map(store.__getitem__, store):
            if isinstance(each, Tree):
                names |= {entry.sha: entry.path.decode(errors="replace") for entry in each.items()}
                paths = (entry.path.decode(errors="replace") for entry in each.items())
                places |= {f"the file name {path}" for path in paths if words.search(path)}
            elif isinstance(each, Blob):
                holding |= {each.id} if _holds(each.data, words) else set()
            elif _holds(getattr(each, "message", b""), words):
                places.add(f"the message of {'commit' if isinstance(each, Commit) else 'tag'} {each.id.decode()[:8]}")
        refs = (name.decode(errors="replace") for name in repo.refs.allkeys())
        places |= {f"the name {name}" for name in refs if words.search(name)}
    places |= {f"{names.get(blob, 'a staged file')} (blob {blob.decode()[:8]})" for blob in holding}
    return sorted(places)


def _in_record(workspace: OpenWorkspace, words: re.Pattern[str]) -> list[str]:
    """In what people have typed."""
    record = workspace.record
    typed = [
        (f"the reason for {each.clinic}.{each.family}'s decision", each.at, each.reason) for each in record.decisions()
    ]
    typed += [
        (f"the reason for {each.clinic}'s {each.event} event", each.at, each.reason) for each in events.events(record)
    ]
    noted = map(Acknowledgement.model_validate_json, record.notes(ACKNOWLEDGED, None))
    typed += [(f"the note on {each.clinic}'s alert", each.at, each.note) for each in noted]
    return sorted({f"{what} of {at:%Y-%m-%d}" for what, at, text in typed if words.search(text)})


def _in_files(root: Path, traces: Traces) -> Iterator[str]:
    """Those outside git's and DVC's stores, and outside the record and its copy."""
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root)
        elsewhere = name.parts[0] in (".git", ".venv") or name.parts[:2] == (".dvc", "cache")
        elsewhere |= name.as_posix().startswith((f"{STATE}/{EMBEDDED_FILE}", MLFLOW))
        if path.is_file() and not elsewhere and _holds(path.read_bytes(), traces.words):
            yield f"{name.as_posix()} still has the id. It is no export, so change or delete it yourself."


def _holds(data: bytes, words: re.Pattern[str]) -> bool:
    """In the file itself or, if it is an archive, in any file within."""
    found = []

    def look(source: Source) -> bytes:
        found.append(mentions(source, words))
        return source.data

    with suppress(*DAMAGED_ARCHIVE, RuntimeError):
        rewrite_within(Source("", data), look)
    return any(found)


def _some(places: list[str]) -> str:
    return "; ".join(places[:_NAMED]) + (f"; and {len(places) - _NAMED} more" if len(places) > _NAMED else "")
