"""Erasing patients from every stored version of a clinic's exports.

Git's history is not rewritten. Each file that held her is replaced in the store, and the record says by which file.
The replacements are stored first, the record is written next, and the originals are deleted last. So whenever this
is killed every revision can still be read, and running it again finishes the work.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import Source
from ivfml.data.recognition import Roster, id_key, recognise
from ivfml.data.redaction import Redactor, Traces, cycle_key, exact_key, is_distinctive, is_long, joined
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
from ivfml.workspace.store import StoredFile, UnavailableError, current

BEYOND_REACH = (
    "Back-ups made before now. Make a new one and destroy the others: restoring one would bring her back.",
    "Other clones of the workspace, until each runs `git pull` and `ivfml doctor --repair`.",
    "The clinic's own files, and any predictions, clean files or notebooks that people have saved.",
)
_REMOTE_COPIES = "Earlier versions or snapshots that a remote's storage keeps."
_SHORT = "Notes, sheets that list only some patients, and your own files: so short an id could as well be a dose."


class Erased(Frozen):
    clinic: str
    patients: int
    cycles: int
    files: int
    """The stored files, over the whole history, that were replaced."""
    beyond_reach: list[str]
    """Where she may still be."""


class _Search:
    """Finds her in every stored export. It holds the one that names her, and one other at a time."""

    def __init__(self, workspace: OpenWorkspace, clinic: str) -> None:
        self.store, self.clinic, snapshot = workspace.store, clinic, Snapshot.at(workspace.root)
        present = [snapshot.exports[clinic].sent] if clinic in snapshot.exports else []
        sent = dict.fromkeys([*present, *versions.ever_sent(workspace.root, workspace.record)])
        names, self.limits = versions.names_of(workspace.record, clinic), snapshot.params.checks_at(clinic).limits
        own = [each for each in sent if each.clinic in names]
        self.layouts = [*(each.layout for export in own for each in export.deliveries), "native"]
        named = {self.store.current(file).md5 for export in sent for file in export.all_files}
        loose = [each for each in self.store.objects() if each.md5 not in named | self.store.replaced.keys()]
        unnamed = [Sent(clinic="The store", files=(each,), layout=self.layouts[0], as_of=None) for each in loose]
        self.own = self._fullest(own)
        self.others = self._fullest([*(each for each in sent if each.clinic not in names), *unnamed])
        self.named: dict[Sent, tuple[Roster, set[str]]] = {}
        """The exports in which the given ids were found, and those ids."""
        self.ids, self.cycle_ids = set[str](), set[str]()
        self.replaced: dict[str, StoredFile] = {}
        self.beyond_reach, self.unread = set[str](), set[str]()

    def locate(self, given: str, *, erased_before: bool) -> bool:
        """Find whom an id means: its holder in the latest export that has it, as spelt or else in one other way."""
        for exact in (True,) if erased_before else (True, False):
            for export in self.own:
                roster = self._present if export is self.own[0] else self._roster(export)
                spellings = roster.spellings.get(id_key(given), set()) or {given} & roster.listed
                if erased_before and not roster.numbers_like(self._present):
                    # The id may be a stranger's there, and her own cycles are no longer here to tell.
                    self._doubt(export)
                    continue
                if not (ids := spellings & {given} if exact else spellings):
                    continue
                if len(ids) > 1:
                    raise UsageError(
                        "Two patients have this id but for capitals or zeros. Give it exactly. Nothing was erased."
                    )
                now = set() if roster is self._present else recognise(ids, roster, self._present)[0]
                if now and erased_before:
                    continue
                if not is_distinctive(given) and set(map(id_key, now)) - {id_key(given)}:
                    raise UsageError(
                        "Only an earlier export has this id, for a patient who now has another. Give her present id. "
                        "Nothing was erased."
                    )
                self.named.setdefault(export, (roster, set()))[1].update(ids)
                return True
        return False

    def run(self) -> None:
        """Store each file without her."""
        self.ids |= {each for _, given in self.named.values() for each in given}
        searched: set[str] | None = None
        # Once more if she turns out to have had other ids, since a note in any export may have those.
        while self.named and searched != set(filter(is_long, self.ids)):
            searched = set(filter(is_long, self.ids))
            for export in (*self.own, *self.others):
                roster = self.named[export][0] if export in self.named else self._roster(export)
                found = (
                    self._hers(each, known, export, roster) for known, given in self.named.values() for each in given
                )
                ids = set[str]().union(*found)
                if ids or export in self.own:
                    ids |= {each for each in searched if id_key(each) not in roster.spellings}
                    traces = Traces.of(ids, roster)
                    self.ids |= ids
                    self.cycle_ids |= traces.telling_cycles
                    for file, redactor in self._files(export) if ids else ():
                        self._replace(export, file, redactor, traces)

    def _hers(self, given: str, known: Roster, export: Sent, roster: Roster) -> set[str]:
        """Her ids in an export. What stays in doubt is noted."""
        found, doubtful = recognise({given}, known, roster)
        found |= {given} if roster is known else set()
        namesakes = roster.spellings.get(id_key(given), set())
        if export not in self.own:
            if namesakes and not found:
                self.beyond_reach.add(
                    f"{export.clinic} has other cycles under the same id. If they are hers, erase her there too."
                )
            return found
        first, last = known.of([given])["cycle_date"].min(), roster.cycles["cycle_date"].max()
        same_ids = known.numbers_like(roster) and given not in roster.ids
        if doubtful - found or not (found or same_ids or (first > last and known.overlaps(roster))):
            self._doubt(export)
        if namesakes - found - {given} and known.numbers_like(roster):
            self.beyond_reach.add(
                "Cycles under the same id with other capitals or leading zeros. They count as another patient's. If "
                "they are hers, erase that id too."
            )
        return found

    def _doubt(self, export: Sent) -> None:
        files = ", ".join(file.name for file in export.files) + (f", as of {export.as_of}" if export.as_of else "")
        self.beyond_reach.add(
            f"{'The latest' if export is self.own[0] else 'An earlier'} export ({files}) may have cycles of hers under "
            "another id, which could not be told from other patients'. If so, erase that id too, unless a later export "
            "gives it to someone else."
        )

    def _replace(self, export: Sent, file: StoredFile, redactor: Redactor, traces: Traces) -> None:
        if file.md5 not in self.unread:
            file = current(file, self.replaced)
            source = Source(file.name, self.store.fetch(export.clinic, file))
            if (redacted := redactor.redact(source, traces)) != source.data:
                self.replaced[file.md5] = self.store.keep("erased", redacted)

    @cached_property
    def _present(self) -> Roster:
        return self._roster(self.own[0])

    def _roster(self, export: Sent) -> Roster:
        described = []
        for file, redactor in self._files(export):
            try:
                described += redactor.described([Source(file.name, self.store.fetch(export.clinic, file))])
            except UnavailableError:
                raise
            except (WorkspaceError, ExportRefusedError):
                self.unread.add(file.md5)
                if export in self.own:
                    self.beyond_reach.add(
                        f"{file.name} (MD5 {file.md5}), an export that is missing here or cannot be read."
                    )
        return joined(described)

    def _files(self, export: Sent) -> Iterator[tuple[StoredFile, Redactor]]:
        for delivery in export.deliveries:
            texts = dict.fromkeys(text for text in (delivery.layout, *self.layouts) if text != DELETIONS)
            redactor = Redactor([load_layout(text) for text in texts], self.limits)
            yield from ((self.store.current(file), redactor) for file in delivery.files)

    def _fullest(self, exports: Sequence[Sent]) -> list[Sent]:
        """Without those whose files a later one has too, as after each delivery."""
        kept: dict[Sent, set[tuple[str, str]]] = {}
        for export in exports:
            files = {(self.store.current(file).md5, each.layout) for each in export.deliveries for file in each.files}
            if not any(files <= others for others in kept.values()):
                kept[export] = files
        return list(kept)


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
    given = list(dict.fromkeys(each.strip() for each in patient_ids))
    if not (given and all(given)):
        raise UsageError("Give the id of each patient to erase.")
    reason = tidy_reason(reason)
    record, root = workspace.record, workspace.root
    with record.lock("retrain"), record.lock("exports"):
        changes.commit_settings(root)
        upstream.pull(root)
        require_in_order(workspace)
        search, earlier = _Search(workspace, clinic), events.erasures(record, clinic)
        was_erased = events.was_erased(earlier)
        for place, each in enumerate(given, 1):
            erased_before = was_erased(id_key(each))
            if not (search.locate(each, erased_before=erased_before) or erased_before):
                raise NotFoundError(
                    f"No export of {clinic} has {'this' if len(given) == 1 else f'the {place}.'} patient id. Give it "
                    "as the clinic's layout reads it; a cycle's id will not do. Nothing was erased."
                )
        patients = sum(len(ids) for _, ids in search.named.values())
        hers = (roster.of(ids) for roster, ids in search.named.values())
        cycles = sum(rows["cycle_id"].mask(rows["cycle_id"] == "", rows.index.astype(str)).nunique() for rows in hers)
        if patients:
            confirm(f"{patients} patient(s) with {cycles} cycle(s) will be erased from {clinic} for good.")
        search.run()
        traces, store = Traces(frozenset({*given, *search.ids}), frozenset(search.cycle_ids)), search.store
        final = {current(file, search.replaced) for file in search.replaced.values()}
        if replaced := search.replaced:
            for file in final if store.remote else ():
                store.push(clinic, file)
            salt = earlier[0].salt if earlier else secrets.token_hex(16)
            # A short id from an earlier numbering may yet be given to someone else.
            ids = {*given, *filter(is_long, search.ids)}
            keys = {*map(id_key, ids), *map(exact_key, search.ids), *map(cycle_key, traces.telling_cycles)}
            digests = sorted(events.id_digest(salt, key) for key in keys)
            erasure = Erasure(clinic=clinic, salt=salt, digests=digests, replaced=replaced)
            told = ClinicEvent(clinic=clinic, event="erased", actor=actor, reason=_fit_to_keep(reason, traces))
            record.append(notes=[Note(ERASURE, clinic, "", "erased", erasure), told.note()])
        search.beyond_reach.update(finish(workspace))
    beyond_reach = [*sorted(search.beyond_reach), *places_with_id(workspace, traces)]
    beyond_reach = [without_ids(each, traces) for each in beyond_reach]
    beyond_reach += [] if all(map(is_distinctive, given)) else [_SHORT]
    beyond_reach += [*BEYOND_REACH, _REMOTE_COPIES] if store.remote else BEYOND_REACH
    patients = patients or len(given)
    return Erased(clinic=clinic, patients=patients, cycles=cycles, files=len(final), beyond_reach=beyond_reach)


def finish(workspace: OpenWorkspace) -> list[str]:
    """Carry out what the record says was erased: in the current exports, the cache and the remotes.

    Returns:
        A sentence for each remote, other than the default, that could not be reached.
    """
    root, store, unreached = workspace.root, workspace.store, []
    outdated = {
        clinic: export
        for clinic, export in Snapshot.at(root).exports.items()
        if any(file.md5 in store.replaced for file in export.all_files)
    }
    # Even with none outdated, since the earlier files that DVC tracks may be.
    changes.set_exports(root, store, outdated, f"Erase patients from {', '.join(outdated) or 'earlier exports'}")
    changes.remove_erased(root, store, remote=True)
    for name, other in store.at_other_remotes(root).items():
        try:
            other.remove_replaced(remote=True)
        except UnavailableError:
            unreached.append(f"The DVC remote '{name}', until it answers and you run `ivfml doctor --repair`.")
    stored_totals.start_afresh(workspace, outdated)
    return unreached


def _fit_to_keep(reason: str, traces: Traces) -> str:
    """Without her id in any spelling."""
    words = ("[id]" if id_key(each.strip(".,;:#()")) in traces.keys else each for each in reason.split())
    return without_ids(" ".join(words), traces)
