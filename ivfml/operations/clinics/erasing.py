"""Erasing patients from every stored version of a clinic's exports.

Git's history is not rewritten. Each file that held her is replaced in the store, and the record says by which file.
The replacements are stored first, the record is written next, and the originals are deleted last. So whenever this
is killed every revision can still be read, and running it again finishes the work. Until a commit points at a
replacement `dvc gc` would delete it, so each has a spare copy until the end.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import Source
from ivfml.data.redaction import Redactor, Traces, cycle_key, id_key
from ivfml.errors import ExportRefusedError, UsageError, WorkspaceError
from ivfml.frozen import Frozen
from ivfml.operations import events
from ivfml.operations.champions.reviews import tidy_reason
from ivfml.operations.clinics.id_search import places_with_id, without_ids
from ivfml.operations.events import ERASURE, ClinicEvent, Erasure
from ivfml.operations.exports import stored_totals, versions
from ivfml.operations.exports.disagreements import require_in_order
from ivfml.operations.opening import NotFoundError, OpenWorkspace
from ivfml.registry.record import Note
from ivfml.workspace import changes, upstream
from ivfml.workspace.manifest import DELETIONS, Sent
from ivfml.workspace.snapshot import Snapshot
from ivfml.workspace.store import Store, StoredFile, UnavailableError

BEYOND_REACH = (
    "Back-ups made before now. Make a new one and destroy the others: restoring one would bring her back.",
    "Other clones of the workspace, until each runs `git pull` and `ivfml doctor --repair`.",
    "The clinic's own files, and any predictions, clean files or notebooks that people have saved.",
)
_REMOTE_COPIES = (
    "Earlier versions or snapshots that the remote's storage keeps, and DVC remotes other than the default."
)


class Erased(Frozen):
    clinic: str
    patients: int
    cycles: int
    files: int
    """The stored files, over the whole history, that were replaced."""
    beyond_reach: list[str]
    """Where she may still be."""


@dataclass
class _Search:
    """One pass over the store. It holds one export at a time, and writes nothing."""

    workspace: OpenWorkspace
    store: Store
    clinic: str
    keys: frozenset[str]
    traces: Traces = field(default_factory=Traces)
    holding: dict[str, tuple[Sent, StoredFile, Redactor, Traces]] = field(default_factory=dict)
    """By MD5: the files that may hold her, each with how to read it and what to take out."""
    beyond_reach: set[str] = field(default_factory=set)

    def run(self) -> None:
        sent = versions.ever_sent(self.workspace.root, self.workspace.record)
        names = versions.names_of(self.workspace.record, self.clinic)
        own = [each for each in sent if each.clinic in names]
        layouts = [*(each.layout for export in own for each in export.deliveries), "native"]
        limits = Snapshot.at(self.workspace.root).params.checks_at(self.clinic).limits

        def redactor(layout: str) -> Redactor:
            texts = dict.fromkeys(text for text in (layout, *layouts) if text != DELETIONS)
            return Redactor([load_layout(text) for text in texts], limits)

        named = {self.store.current(file).md5 for export in sent for file in export.all_files}
        loose = [each for each in self.store.objects() if each.md5 not in named | self.store.replaced.keys()]
        unnamed = [Sent(clinic="The store", files=(each,), layout=layouts[0], as_of=None) for each in loose]
        found: dict[tuple[str, str], Traces | None] = {}
        for export in (*own, *(each for each in sent if each.clinic not in names), *unnamed):
            files = [(self.store.current(file), each.layout) for each in export.deliveries for file in each.files]
            for file, layout in files:
                if (file.md5, layout) not in found:
                    found[file.md5, layout] = self._find(export, file, redactor(layout), export.clinic in names)
            traces = Traces()
            for file, layout in files:
                traces |= found[file.md5, layout] or Traces()
            if export.clinic in names or traces.visits & self.traces.visits:
                self.traces |= traces
                for file, layout in files:
                    if found[file.md5, layout] is not None:
                        earlier = self.holding[file.md5][3] if file.md5 in self.holding else Traces()
                        self.holding[file.md5] = export, file, redactor(layout), traces | earlier
            elif traces.visits:
                self.beyond_reach.add(
                    f"{export.clinic} has other cycles under the same id. If they are hers, erase her there too."
                )

    def _find(self, export: Sent, file: StoredFile, redactor: Redactor, own: bool) -> Traces | None:
        try:
            return redactor.find([Source(file.name, self.store.fetch(export.clinic, file))], self.keys.__contains__)
        except UnavailableError:
            raise
        except (WorkspaceError, ExportRefusedError):
            if own:
                self.beyond_reach.add(
                    f"{file.name} (MD5 {file.md5}), an export that is missing here or cannot be read."
                )
            return None

    def replacements(self) -> Iterator[tuple[str, StoredFile]]:
        """Store each file without her, here and on the remote."""
        for md5, (export, file, redactor, traces) in self.holding.items():
            source = Source(file.name, self.store.fetch(export.clinic, file))
            # Her ids count in every version, but a cycle's id only in its own: some clinics draw them anew each time.
            if (redacted := redactor.redact(source, traces | Traces(self.traces.ids))) != source.data:
                kept = self.store.keep_with_spare("erased", redacted)
                if self.store.remote:
                    self.store.push(export.clinic, kept)
                yield md5, kept


def erase(
    workspace: OpenWorkspace,
    clinic: str,
    patient_ids: Sequence[str],
    *,
    actor: str,
    reason: str,
    confirm: Callable[[str], None] = lambda _: None,
) -> Erased:
    """`confirm` is told what was found before anything changes, and may raise."""
    # A clinic whose only export was retracted or removed is no longer listed, but its rows are still stored.
    stored = {each.clinic for each in versions.ever_sent(workspace.root, workspace.record)}
    if clinic not in stored - workspace.record.former_names():
        workspace.require(clinic)
    keys = [id_key(each) for each in patient_ids]
    if not (keys and all(keys)):
        raise UsageError("Give the id of each patient to erase.")
    reason = tidy_reason(reason)
    record, root = workspace.record, workspace.root
    with record.lock("retrain"), record.lock("exports"):
        changes.commit_settings(root)
        upstream.pull(root)
        require_in_order(workspace)
        search = _Search(workspace, workspace.store, clinic, frozenset(keys))
        search.run()
        earlier = events.erasures(record, clinic)
        was_erased = events.was_erased(earlier)
        for place, key in enumerate(keys, 1):
            if key not in search.traces.keys and not was_erased(key):
                raise NotFoundError(
                    f"No export of {clinic} has {'this' if len(keys) == 1 else f'the {place}.'} patient id. Give it as "
                    "the clinic's layout reads it; a cycle's id will not do. Nothing was erased."
                )
        traces = search.traces | Traces(frozenset(each.strip() for each in patient_ids))
        cycles = len(traces.cycle_ids or traces.visits)
        if search.traces.ids:
            confirm(
                f"{len(search.traces.keys)} patient(s) with {cycles} cycle(s) will be erased from {clinic} for good."
            )
        replaced = dict(search.replacements())
        if replaced:
            salt = earlier[0].salt if earlier else secrets.token_hex(16)
            digests = sorted(events.id_digest(salt, key) for key in {*keys, *map(cycle_key, traces.telling_cycles)})
            erasure = Erasure(clinic=clinic, salt=salt, digests=digests, replaced=replaced)
            told = ClinicEvent(clinic=clinic, event="erased", actor=actor, reason=_fit_to_keep(reason, traces))
            record.append(notes=[Note(ERASURE, clinic, "", "erased", erasure), told.note()])
        finish(workspace)
    beyond_reach = [
        without_ids(each, traces) for each in (*sorted(search.beyond_reach), *places_with_id(workspace, traces))
    ]
    beyond_reach += [*BEYOND_REACH, _REMOTE_COPIES] if search.store.remote else BEYOND_REACH
    return Erased(clinic=clinic, patients=len(set(keys)), cycles=cycles, files=len(replaced), beyond_reach=beyond_reach)


def finish(workspace: OpenWorkspace) -> None:
    """Carry out what the record says was erased: in the current exports, the cache and the remote."""
    root, store = workspace.root, workspace.store
    store.restore_from_spares()
    outdated = {
        clinic: export
        for clinic, export in Snapshot.at(root).exports.items()
        if any(file.md5 in store.replaced for file in export.all_files)
    }
    # Even with none outdated, since the earlier files that DVC tracks may be.
    changes.set_exports(root, store, outdated, f"Erase patients from {', '.join(outdated) or 'earlier exports'}")
    changes.remove_erased(root, store, remote=True)
    store.remove_spares()
    stored_totals.start_afresh(workspace, outdated)


def _fit_to_keep(reason: str, traces: Traces) -> str:
    """Without her id in any spelling."""
    words = ("[id]" if id_key(each.strip(".,;:#()")) in traces.keys else each for each in reason.split())
    return without_ids(" ".join(words), traces)
