"""Taking in a clinic's whole export, or a delivery of new and changed rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ivfml.data import deliveries
from ivfml.data.checks.dating import latest_date
from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.delivery_rules import Changes, Update
from ivfml.data.export import Export
from ivfml.data.layouts.assembly import read_draft
from ivfml.data.layouts.layout import BUILT_IN, extra_columns, layout_text, load_layout
from ivfml.data.quality import Handling, Quality
from ivfml.data.read.source import File, Source, read_sources
from ivfml.data.redaction import Redactor, Traces
from ivfml.data.settings import SLIPS
from ivfml.errors import ExportRefusedError, IvfmlError, UsageError
from ivfml.frozen import Frozen
from ivfml.operations import events
from ivfml.operations.exports import quality, reading
from ivfml.operations.exports.disagreements import require_caught_up
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace import changes
from ivfml.workspace.manifest import DELETIONS, Sent, StoredDelivery, stored_as
from ivfml.workspace.snapshot import Snapshot

_MUCH_LONGER = 1.25
_MANY_CONFLICTS = 10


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


def add(
    workspace: OpenWorkspace,
    clinic: str,
    files: Sequence[File],
    layout: str | None = None,
    as_of: date | None = None,
    *,
    update: bool = False,
    delete: Sequence[str] = (),
) -> Added:
    """Version an export. With no layout given the clinic keeps its last, and with no date the same files keep theirs.

    A whole export that breaks a rule is added with a warning, unless the rule points to a wrong name, file or date.
    An update that breaks one is not added, since every later update would build on it.
    """
    changes.check_name(clinic)
    workspace.require_active(clinic, may_be_new=True)
    if as_of and (as_of - date.today()).days > 1:
        raise UsageError(f"The as-of date {as_of} is in the future. Give the day on which the export was taken.")
    if delete and not update:
        raise UsageError("--delete goes with --update. A whole export simply leaves the cycle out.")
    if not (files or delete):
        raise UsageError("Give the export's files.")
    with workspace.record.lock("exports"):
        changes.commit_settings(workspace.root)
        workspace.forget_erased()
        snapshot = Snapshot.at(workspace.root)
        require_caught_up(workspace, snapshot, clinic)
        intake = _Intake(workspace, snapshot, clinic, files, layout)
        try:
            sent, found, summary = intake.update(as_of, delete) if update else intake.whole(as_of)
        except ExportRefusedError as refusal:
            raise ExportRefusedError(f"{refusal} Nothing was added.") from None
        while workspace.is_retracted(sent):
            sent = sent.model_copy(update={"attempt": sent.attempt + 1})
        dated = f" as of {sent.as_of}" if sent.as_of else ""
        message = f"Add {'a delivery' if update else 'an export'} of {clinic}{dated}"
        changed = changes.set_exports(workspace.root, workspace.store, {clinic: sent}, message, intake.sources)
    stale = quality.why_stale(workspace, sent, found) if found.accepted else ""
    dropped = intake.erased and f"Dropped {intake.erased} erased patient(s). Ask the clinic to stop sending them."
    return Added(
        clinic=clinic,
        changed=changed,
        revision=Snapshot.at(workspace.root).revision,
        layout=intake.layout if intake.layout in BUILT_IN else "its own",
        rows=found.rows_in,
        as_of=found.as_of,
        refusals=found.refusals,
        warnings=list(filter(None, [stale, dropped])),
        changes=summary,
    )


@dataclass
class _Intake:
    workspace: OpenWorkspace
    snapshot: Snapshot
    clinic: str
    files: Sequence[File]
    named_layout: str | None
    erased: int = 0

    def __post_init__(self) -> None:
        params, name = self.snapshot.params, self.named_layout
        self.present = self.snapshot.exports.get(self.clinic)
        self.settings, self.extras = (
            params.checks_at(self.clinic),
            extra_columns(params.clinic(self.clinic).extra_columns),
        )
        if name is None:
            self.layout = self.present.latest_layout if self.present else "native"
        else:
            self.layout = name.lower() if name.lower() in BUILT_IN else layout_text(name)
        self.mapping = load_layout(self.layout, name or f"the layout of {self.clinic}")

    @cached_property
    def sources(self) -> list[Source]:
        """The files as they are stored: without any patient who was erased."""
        sources = read_sources(self.files, self.settings.limits)
        if not (erasures := events.erasures(self.workspace.record, self.clinic)):
            return sources
        earlier = [self.present.latest_layout] if self.present else []
        redactor = Redactor([self.mapping, *map(load_layout, (*earlier, "native"))], self.settings.limits)
        traces = redactor.find(sources, events.was_erased(erasures))
        self.erased = len(traces.keys)
        return [Source(each.name, redactor.redact(each, traces)) for each in sources] if traces != Traces() else sources

    def whole(self, as_of: date | None) -> tuple[Sent, Quality, None]:
        present, files = self.present, stored_as(self.sources)
        sent = Sent(
            clinic=self.clinic,
            files=files,
            layout=self.layout,
            as_of=as_of,
            formerly=present.formerly if present else (),
        )
        if as_of is None and present and sorted(sent.hashes.split()) == sorted(present.hashes.split()):
            sent = sent.model_copy(update={"as_of": present.as_of})
        draft = read_draft(self.sources, self.mapping, self.extras, self.settings.limits)
        previous = self._previous(sent)
        # Reading every other clinic takes long, and the usual next export is told by its own history.
        others = self._others() if previous is None or len(draft) > _MUCH_LONGER * len(previous.cycles) else ()
        found = screen(draft, judge_plainly, self.settings, sent.as_of, previous, others=others).quality
        refusals = [problem for problem in found.problems if problem.action is Handling.REFUSE]
        if slips := [problem.message() for problem in refusals if problem.rule in SLIPS]:
            back = f" If the mistake was the previous export, `ivfml retract {self.clinic}` takes that back."
            raise ExportRefusedError(" ".join(slips) + back * any(each.rule == "same_clinic" for each in refusals))
        for problem in found.problems:
            if problem.rule == "cycle_id.unique" and len(problem.rows) > 1 and problem.count >= _MANY_CONFLICTS:
                raise ExportRefusedError(
                    f"{' and '.join(problem.rows)} give different rows for the same cycles. If one is a later "
                    "delivery, add the earlier file first, and then that one with --update."
                )
        return sent, found, None

    def update(self, as_of: date | None, delete: Sequence[str]) -> tuple[Sent, Quality, Changes | None]:
        if (present := self.present) is None:
            raise UsageError(f"{self.clinic} has no export to update. Add its whole history first, without --update.")
        sent, limits = present.sent, self.settings.limits
        drafts = reading.drafts(self.workspace.store, present)
        history = deliveries.merge(drafts)
        dated = present.as_of or latest_date(history)

        def with_delivery(sources: Sequence[Source], layout: str) -> Sent:
            delivery = StoredDelivery(files=stored_as(sources, beside=sent.all_files), layout=layout)
            return sent.model_copy(update={"updates": (*sent.updates, delivery)})

        new = []
        had = {self.workspace.store.current(file).md5 for file in present.all_files}
        if not had >= {file.md5 for file in stored_as(self.sources)}:
            sent = with_delivery(self.sources, self.layout)
            new.append(deliveries.read_update(deliveries.Delivery(self.sources, self.mapping), self.extras, limits))
        if delete:
            known = set(history["cycle_id"].to_pylist())
            if unknown := [str(place) for place, each in enumerate(delete, 1) if each not in known]:
                raise UsageError(
                    f"{self.clinic} has no cycle with the id given to --delete (number {', '.join(unknown)})."
                )
            listed = deliveries.deletions(delete)
            sent = with_delivery([listed], DELETIONS)
            self.sources.append(listed)
            new.append(deliveries.read_update(deliveries.Delivery([listed], None), self.extras, limits))
        updates = [Update(history, each) for each in new]
        merged = deliveries.merge([*drafts, *new])

        if as_of and as_of > dated and not new:
            # Under a later date, the same files' pending outcomes would come to look lost.
            raise ExportRefusedError(
                f"{self.clinic} has sent these very files before. Check that they are the new ones."
            )
        if as_of and as_of < dated:
            if any(each.replaced.any() for each in updates):
                raise ExportRefusedError(
                    f"This delivery is dated {as_of} and the history {dated}, so older rows would replace newer ones. "
                    f"Correct --as-of or, if the history's date is wrong, run `ivfml retract {self.clinic}`."
                )
            as_of = None
        if as_of or latest_date(merged) > dated:
            sent = sent.model_copy(update={"as_of": as_of})
        gauges = [gauge for each in updates for gauge in each.gauges(dated)]
        previous = self._previous(sent)
        found = screen(
            merged, judge_plainly, self.settings, sent.as_of, previous, lambda run: run.weigh(gauges)
        ).quality
        if (
            found.refusals
            and not screen(history, judge_plainly, self.settings, present.as_of, previous).quality.accepted
        ):
            raise ExportRefusedError(
                f"The present export of {self.clinic} is refused, and this would build on it. Take it back with "
                f"`ivfml retract {self.clinic}`, and add this again."
            )
        if found.refusals:
            raise ExportRefusedError(" ".join(found.refusals))
        return sent, found, Changes.total([each.changes() for each in updates]) if updates else None

    def _previous(self, sent: Sent) -> Export | None:
        if before := quality.accepted_before(self.workspace, sent):
            with suppress(IvfmlError):
                return reading.unchecked(self.workspace.store, before, once_accepted=True)
        return None

    def _others(self) -> Iterator[tuple[str, Export]]:
        for name, export in self.snapshot.exports.items():
            if name != self.clinic:
                with suppress(IvfmlError):
                    yield name, reading.unchecked(self.workspace.store, export)
