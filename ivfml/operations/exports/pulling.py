"""Fetching what is new at a clinic's source, and handing it to the intake."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np

from ivfml.data.deliveries import merge
from ivfml.data.intake import QUESTIONED, Attended, RuleBrokenError
from ivfml.data.layouts.layout import extra_columns, load_layout
from ivfml.data.read.cells import DAY, known
from ivfml.data.read.source import Source
from ivfml.errors import ExportRefusedError, IvfmlError, UsageError
from ivfml.faults import describe
from ivfml.frozen import Frozen
from ivfml.operations import events
from ivfml.operations.exports import adding, own_records, reading, source_states, sourcing
from ivfml.operations.exports.source_states import LastPull
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import now
from ivfml.services import prefect_server
from ivfml.sources import addresses, flat, folder
from ivfml.sources import reading as source_reading
from ivfml.sources.result import Result
from ivfml.sources.stops import Stop, StoppedError
from ivfml.workspace import sources, upstream
from ivfml.workspace.snapshot import Snapshot, digest
from ivfml.workspace.sources import ClinicSource, Origin


class Pulled(Frozen):
    clinic: str
    changed: bool
    """Whether it made a version."""
    stop: Stop | None
    """Why it stopped. The clinic's export is then as it was, but for earlier files of the same pull."""
    reason: str
    revision: str
    rows: int | None
    """Of the clinic's whole history, if the pull came as far as counting them."""
    as_of: date | None
    quiet: bool
    warnings: list[str]

    @property
    def failed(self) -> bool:
        return self.stop not in (None, Stop.WAITING)

    @property
    def notices(self) -> list[str]:
        """What a person who pulls is to be warned of."""
        quiet = [f"It has gone quiet: its latest records are of {self.as_of}."] if self.quiet else []
        stopped = [f"The pull {'stopped' if self.failed else 'waits'}. {self.reason}"] if self.stop else quiet
        return [f"{self.clinic}: {each}" for each in (*self.warnings, *stopped)]


def clinics(workspace: OpenWorkspace) -> list[str]:
    """Those that have a source, and are neither retired nor renamed."""
    gone = events.retired(workspace.record).keys() | workspace.record.former_names()
    return [clinic for clinic in sources.clinics(workspace.root) if clinic not in gone]


def pull(
    workspace: OpenWorkspace,
    clinic: str | None = None,
    as_of: date | None = None,
    *,
    accept_changes: bool = False,
    records: Path | None = None,
) -> list[Pulled]:
    """Pull one clinic or all. A clinic that stops does not stop the others, and raises nothing."""
    adding.require_past(as_of)
    if clinic is None and (accept_changes or records):
        raise UsageError("--accept-changes and --records are for one clinic. Name it.")
    if clinic is not None:
        workspace.require_active(clinic, may_be_new=True)
        if clinic not in clinics(workspace):
            raise UsageError(f"{clinic} has no source. Give it one with `ivfml source {clinic}`.")
    elif not clinics(workspace):
        raise UsageError("No clinic has a source. Give each one with `ivfml source CLINIC`.")
    attended = Attended.CHANGES_MEANT if accept_changes else Attended.NOBODY
    return [_pull(workspace, each, as_of, attended, records) for each in ([clinic] if clinic else clinics(workspace))]


def share(workspace: OpenWorkspace) -> None:
    """In a clone, push what was pulled: every model names its revision, and other machines must find its files."""
    if not (pulled := clinics(workspace)):
        return
    store, exports = workspace.store, Snapshot.at(workspace.root).exports
    for clinic in pulled if store.remote else ():
        for file in exports[clinic].all_files if clinic in exports else ():
            store.push(clinic, file)
    upstream.push(workspace.root)


def _pull(
    workspace: OpenWorkspace, clinic: str, as_of: date | None, attended: Attended, records: Path | None
) -> Pulled:
    with workspace.record.lock("pull"):
        last, stop, reason = source_states.last(workspace.record, clinic), None, ""
        run = _Pull(workspace, clinic, as_of, attended, records, last)
        try:
            run.fetch(sources.commit_edits(workspace.root, clinic, lambda source: sourcing.check(source, clinic)))
        except Exception as error:  # Whatever goes wrong at one clinic, the others are pulled.
            stop, reason = _stop_of(error), describe(error)
            if isinstance(error, RuleBrokenError) and QUESTIONED in error.rules:
                reason += f" If that is right, run `ivfml pull {clinic} --accept-changes`."
        snapshot, day, added = Snapshot.at(workspace.root), as_of or now().date(), run.added
        news_on = last.news_on if last else None
        state = LastPull(
            clinic=clinic,
            day=day,
            stop=stop,
            stopped_on=stop and ((last and last.stopped_on) or day),
            reason=reason,
            news_on=added.as_of if added and (run.changed or not news_on) else news_on,
            quiet_after_days=run.quiet_after_days,
            taken=run.taken,
            export=_identity(snapshot, clinic) if not stop or run.changed else last.export if last else "",
        )
        workspace.record.append(notes=[state.note])
    return Pulled(
        clinic=clinic,
        changed=run.changed,
        stop=stop,
        reason=reason,
        revision=snapshot.revision,
        rows=added and added.rows,
        as_of=state.news_on,
        quiet=state.quiet,
        warnings=list(dict.fromkeys(run.warnings)),
    )


def _stop_of(error: Exception) -> Stop:
    if isinstance(error, StoppedError):
        return error.stop
    return Stop.REFUSED if isinstance(error, ExportRefusedError | UsageError) else Stop.DOWN


def _identity(snapshot: Snapshot, clinic: str) -> str:
    export = snapshot.exports.get(clinic)
    return digest(export.hashes) if export else ""


@dataclass
class _Pull:
    workspace: OpenWorkspace
    clinic: str
    as_of: date | None
    attended: Attended
    records: Path | None
    last: LastPull | None
    quiet_after_days: int = Origin.model_fields["quiet_after_days"].default
    added: adding.Added | None = None
    changed: bool = False
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.taken = self.last.taken if self.last else []

    def fetch(self, source: ClinicSource) -> None:
        snapshot = Snapshot.at(self.workspace.root)
        self.source, self.quiet_after_days = source, source.quiet_after_days
        self.present, self.limits = snapshot.exports.get(self.clinic), snapshot.params.checks_at(self.clinic).limits
        self.extras = extra_columns(snapshot.params.clinic(self.clinic).extra_columns)
        self.layout = load_layout(source.layout)
        self.wanted = source_reading.stored_headers(self.layout, self.extras)
        if self.last and self.last.export != _identity(snapshot, self.clinic) and (source.query or not self.present):
            # The export was added or retracted by other hands, so the source may have news though it has not changed.
            self.taken = []
        if source.query is None:
            self._flat(Path(source.folder or ""))
            return
        terms = source.query, self.layout, self.wanted, self.limits, self.as_of
        if source.database:
            found = source_reading.from_database(addresses.with_secrets(source.database, self._secret), *terms)
            key = self._key(*(hashlib.sha256(each.data).hexdigest() for each in found.files), found.refusals)
        else:
            place = self.workspace.root / (source.folder or "")
            dropped = folder.settled(place)
            needed = source_reading.needed(dropped, source.query)
            key = self._key(sorted((each.path.name, each.digest()) for each in needed))
            if key in self.taken and not self.records:
                return
            found = source_reading.from_sheets(
                source_reading.sheets_of(needed, source.query, self.layout, self.limits), *terms
            )
            folder.require_unchanged(place, dropped)
        self._write_records(found)
        if key not in self.taken:
            self.warnings += found.warnings
            if found.refusals:
                raise StoppedError(Stop.REFUSED, " ".join(found.refusals))
            self._add(found.files, self.as_of)
            self.taken = [key]

    def _flat(self, place: Path) -> None:
        dropped = folder.settled(place := self.workspace.root / place)
        keys = {each: self._key(each.digest()) for each in dropped}
        self.taken = [key for key in keys.values() if key in self.taken]
        new = [each for each in dropped if keys[each] not in self.taken]
        batches, bad = flat.read_batches(new, self.layout, self.wanted, self.extras, self.limits)
        folder.require_unchanged(place, dropped)
        history = np.array([], DAY)
        if batches and self.present:
            with suppress(IvfmlError):
                history = merge(reading.drafts(self.workspace.store, self.present))["cycle_date"]
        planned = flat.in_turn(batches, history[known(history)])
        self._write_records(Result([file for each in planned for file in each.files]) if planned else None)
        for batch in planned:
            try:
                self._add(batch.files, self.as_of if batch is planned[-1] else None, update=not batch.whole)
            except ExportRefusedError as error:
                bad |= dict.fromkeys(batch.dropped, error)
                if batch.whole:
                    break
                continue
            self.warnings += batch.warnings
            done = list(batch.dropped)
            if batch.whole:
                # It holds all that earlier files did, or should have.
                later = {each for other in planned for each in other.dropped}
                done += [each for other in batches for each in other.dropped if each not in later]
                done += [each for each in bad if each.modified <= max(own.modified for own in batch.dropped)]
            self.taken += [keys[each] for each in done]
            bad = {each: bad[each] for each in bad if each not in done}
        for each, refusal in bad.items():
            if each.path.name not in str(refusal):
                refusal.args = (f"{each.path.name}: {refusal}",)
            raise refusal

    def _key(self, *content: object) -> str:
        return digest(content, self.source.query, self.source.layout, self.extras)

    def _add(self, files: list[Source], as_of: date | None, *, update: bool = False) -> None:
        layout = Source(f"the layout of {self.clinic}'s source", self.source.layout.encode())
        self.added = adding.add(
            self.workspace, self.clinic, files, layout, as_of, update=update, attended=self.attended
        )
        self.changed |= self.added.changed
        self.warnings += self.added.warnings

    def _write_records(self, found: Result | None) -> None:
        if self.records:
            count = own_records.write(self.workspace, self.clinic, found, self.layout, self.as_of, self.records)
            self.warnings.append(f"Wrote {count:,} finding(s) to {self.records}. It holds the clinic's own ids.")

    def _secret(self, name: str) -> str | None:
        with prefect_server.started(self.workspace.state, self.workspace.services.prefect_api) as prefect:
            return prefect.secret(name)
