"""Taking in a clinic's whole export, or a delivery of new and changed rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ivfml.data.checks.dating import latest_date
from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.deliveries import Delivery, deletions, merge, read_delivery
from ivfml.data.delivery_rules import Changes
from ivfml.data.export import Export
from ivfml.data.intake import Arrival, Attended, Known, RuleBrokenError, Taken
from ivfml.data.layouts.draft import Draft
from ivfml.data.layouts.layout import BUILT_IN, Layout, extra_columns, layout_text, load_layout
from ivfml.data.read.source import File, Source, read_sources
from ivfml.errors import ExportRefusedError, IvfmlError, UsageError
from ivfml.frozen import Frozen
from ivfml.operations.exports import quality, reading
from ivfml.operations.exports.disagreements import require_caught_up
from ivfml.operations.exports.erased import drop_erased
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace import changes
from ivfml.workspace.manifest import DELETIONS, Sent, StoredDelivery, stored_as
from ivfml.workspace.snapshot import Snapshot, StoredExport


class Added(Frozen):
    clinic: str
    changed: bool
    revision: str
    layout: str
    rows: int
    """Of the clinic's whole history."""
    as_of: date | None
    refusals: list[str]
    """Why a retraining will refuse it, as far as the built-in rules can tell."""
    warnings: list[str] = []
    changes: Changes | None = None
    """What an update did to the history."""


def require_past(as_of: date | None) -> None:
    if as_of and (as_of - date.today()).days > 1:
        raise UsageError(f"The as-of date {as_of} is in the future. Give the day on which the export was taken.")


def add(
    workspace: OpenWorkspace,
    clinic: str,
    files: Sequence[File],
    layout: str | Source | None = None,
    as_of: date | None = None,
    *,
    update: bool = False,
    delete: Sequence[str] = (),
    attended: Attended = Attended.BY_HAND,
) -> Added:
    """Version a whole export or, with `update`, a delivery. The files and layout may be on disk or in memory.

    With no layout given the clinic keeps its last, and with no date the same files keep theirs.
    """
    changes.check_name(clinic)
    workspace.require_active(clinic, may_be_new=True)
    require_past(as_of)
    if delete and not update:
        raise UsageError("--delete goes with --update. A whole export simply leaves the cycle out.")
    if not (files or delete):
        raise UsageError("Give the export's files.")
    with workspace.record.lock("exports"):
        changes.commit_settings(workspace.root)
        workspace.forget_erased()
        snapshot = Snapshot.at(workspace.root)
        require_caught_up(workspace, snapshot, clinic)
        intake = _Intake(workspace, snapshot, clinic, files, layout, attended)
        try:
            sent, taken = intake.delivery(as_of, delete) if update else intake.whole(as_of)
        except ExportRefusedError as refusal:
            raise RuleBrokenError(f"{refusal} Nothing was added.", getattr(refusal, "rules", ())) from None
        if attended is not Attended.BY_HAND and workspace.is_retracted(sent):
            raise ExportRefusedError("These very rows were retracted, so they are not added again.")
        while workspace.is_retracted(sent):
            sent = sent.model_copy(update={"attempt": sent.attempt + 1})
        dated = f" as of {sent.as_of}" if sent.as_of else ""
        message = f"Add {'a delivery' if update else 'an export'} of {clinic}{dated}"
        same = taken.same and intake.present and intake.present.latest_layout == intake.layout
        changed = not same and changes.set_exports(
            workspace.root, workspace.store, {clinic: sent}, message, intake.sources
        )
    found = taken.quality
    stale = quality.why_stale(workspace, sent, found) if found.accepted else ""
    return Added(
        clinic=clinic,
        changed=changed,
        revision=Snapshot.at(workspace.root).revision,
        layout=intake.layout if intake.layout in BUILT_IN else "its own",
        rows=found.rows_in,
        as_of=found.as_of,
        refusals=found.refusals,
        warnings=list(filter(None, [stale, *intake.of_erased, *(taken.warnings if changed else ())])),
        changes=taken.changes,
    )


@dataclass
class _Intake:
    workspace: OpenWorkspace
    snapshot: Snapshot
    clinic: str
    files: Sequence[File]
    named_layout: str | Source | None
    attended: Attended
    of_erased: Sequence[str] = ()
    """Warnings about the patients who were erased."""

    def __post_init__(self) -> None:
        params, name = self.snapshot.params, self.named_layout
        self.present = self.snapshot.exports.get(self.clinic)
        self.settings, self.extras = (
            params.checks_at(self.clinic),
            extra_columns(params.clinic(self.clinic).extra_columns),
        )
        if name is None:
            self.layout = self.present.latest_layout if self.present else "native"
        elif isinstance(name, Source):
            self.layout, name = name.data.decode(), name.name
        else:
            self.layout = name.lower() if name.lower() in BUILT_IN else layout_text(name)
        self.mapping = load_layout(self.layout, name or f"the layout of {self.clinic}")

    @cached_property
    def sources(self) -> list[Source]:
        """The files as they are stored: without any patient who was erased."""
        limits = self.settings.limits
        sources = read_sources(self.files, limits)
        sources, self.of_erased = drop_erased(self.workspace, self.clinic, self.present, sources, self.mapping, limits)
        return sources

    def whole(self, as_of: date | None) -> tuple[Sent, Taken]:
        present, files = self.present, stored_as(self.sources)
        formerly = present.formerly if present else ()
        sent = Sent(clinic=self.clinic, files=files, layout=self.layout, as_of=None, formerly=formerly)
        if as_of is None and present and sorted(sent.hashes.split()) == sorted(present.hashes.split()):
            as_of = present.as_of
        return self._take_in(sent, Arrival(self._read(self.sources, self.mapping), as_of))

    def delivery(self, as_of: date | None, delete: Sequence[str]) -> tuple[Sent, Taken]:
        if (present := self.present) is None:
            raise UsageError(f"{self.clinic} has no export to update. Add its whole history first, without --update.")
        drafts, at = reading.drafts(self.workspace.store, present), self._place(present)
        stored = [StoredDelivery(files=each.files, layout=each.layout) for each in present.deliveries]
        reread = at is not None and at < len(stored)
        if at is not None:
            files = stored[at].files if reread else stored_as(self.sources, beside=present.all_files)
            stored[at : at + 1] = [StoredDelivery(files=files, layout=self.layout)]
            drafts[at : at + 1] = [self._read(self.sources, self.mapping)]
        elif as_of and not delete and as_of > (present.as_of or latest_date(merge(drafts))):
            # Under a later date, the same files' pending outcomes would come to look lost.
            raise ExportRefusedError(
                f"{self.clinic} has sent these very files before. Check that they are the new ones."
            )
        if delete:
            known = set(merge(drafts)["cycle_id"].to_pylist())
            if unknown := [str(place) for place, each in enumerate(delete, 1) if each not in known]:
                raise UsageError(
                    f"{self.clinic} has no cycle with the id given to --delete (number {', '.join(unknown)})."
                )
            self.sources.append(deletions(delete))
            beside = [file for each in stored for file in each.files]
            stored.append(StoredDelivery(files=stored_as(self.sources[-1:], beside), layout=DELETIONS))
        # With nothing new, an empty list of deletions arrives.
        drafts += [self._read([deletions(delete)], None)] if delete or at is None else []
        first = len(drafts) - 1 if at is None else at
        as_of = as_of or (present.as_of if reread else None)
        arrival = Arrival(drafts[first], as_of, drafts[:first], present.as_of, drafts[first + 1 :], reread)
        sent = present.sent.model_copy(update={"layout": stored[0].layout, "updates": tuple(stored[1:])})
        sent, taken = self._take_in(sent, arrival)
        if taken.changes and at is not None:
            deleted = taken.changes.deleted + len(set(delete))
            return sent, taken._replace(changes=taken.changes.model_copy(update={"deleted": deleted}))
        return sent, taken if delete else taken._replace(changes=None)

    def _place(self, present: StoredExport) -> int | None:
        """Where the files go among the deliveries: last if new, back if their layout is corrected, or else nowhere."""
        given = {file.md5 for file in stored_as(self.sources)}
        had = [{self.workspace.store.current(file).md5 for file in each.files} for each in present.deliveries]
        if not given <= set().union(*had):
            return len(had)
        layouts = {each.layout for each, files in zip(present.deliveries, had, strict=True) if files & given}
        if self.named_layout is None or layouts <= {self.layout}:
            return None
        if given not in had:
            raise UsageError("To correct a delivery's layout, give all of its files again, and no others.")
        return had.index(given)

    def _read(self, sources: Sequence[Source], layout: Layout | None) -> Draft:
        return read_delivery(Delivery(sources, layout), self.extras, self.settings.limits)

    def _take_in(self, sent: Sent, arrival: Arrival) -> tuple[Sent, Taken]:
        present, before = self.present, quality.accepted_before(self.workspace, sent)
        if builds_on := bool(arrival.onto) and not arrival.reread:
            rows = screen(merge(arrival.onto), judge_plainly, self.settings, arrival.onto_as_of, regardless=True).export
        else:
            rows = self._rows(present)
        accepted = rows if before and present and before.digest == present.digest else self._rows(before)
        try:
            taken = arrival.take_in(self.settings, Known(rows, accepted, self._others()), self.attended)
        except RuleBrokenError as refusal:
            retract, dated = f"`ivfml retract {self.clinic}`", arrival.onto_as_of
            if builds_on and not screen(merge(arrival.onto), judge_plainly, self.settings, dated, accepted).export:
                raise ExportRefusedError(
                    f"The present export of {self.clinic} is refused, and this would build on it. Take it back with "
                    f"{retract}, and add this again."
                ) from None
            back = f" If the mistake was the previous export, {retract} takes that back."
            raise RuleBrokenError(f"{refusal}{back * ('same_clinic' in refusal.rules)}", refusal.rules) from None
        return sent.model_copy(update={"as_of": taken.as_of}), taken

    def _rows(self, export: StoredExport | None) -> Export | None:
        with suppress(IvfmlError):
            return reading.unchecked(self.workspace.store, export, once_accepted=True) if export else None
        return None

    def _others(self) -> Iterator[tuple[str, Export]]:
        for name, export in self.snapshot.exports.items():
            if name != self.clinic:
                with suppress(IvfmlError):
                    yield name, reading.unchecked(self.workspace.store, export)
