"""Which summaries each clinic learns from, and where they are kept. It reads only git objects and the record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from ivfml.frozen import Frozen
from ivfml.models.options import Options
from ivfml.operations import events
from ivfml.operations.code import code_version, deciding
from ivfml.operations.exports import quality
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.network.withdrawn_rows import WithdrawnRows
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import Result
from ivfml.registry.summaries import Member, Members, Summaries
from ivfml.workspace.snapshot import Snapshot, StoredExport, digest
from ivfml.workspace.store import Store

if TYPE_CHECKING:
    from ivfml.network.pooling import Pool

_ENOUGH_TO_VOUCH, _MANY = 3, 7
_QUARTER = timedelta(days=80)


class SummaryJob(Frozen):
    """For a clinic's summary or, with `options`, for what it finds of the other clinics' journey."""

    store: Store
    own: ExportCheck
    code: str
    options: dict[str, Options] | None = None
    """By family."""
    networks: tuple[str, ...] = ()


class Summarised(Frozen):
    text: str
    """The JSON that a `SummaryJob` asked for."""


@dataclass
class Teaching:
    workspace: OpenWorkspace
    snapshot: Snapshot
    exports: Mapping[str, StoredExport]
    """Those in use."""
    writes: bool = True
    members: dict[str, Member] = field(default_factory=dict)
    """The present network, by each clinic's first name, as far as it has been made."""
    _pools: dict[str, "Pool"] = field(default_factory=dict)
    _networks: dict[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def kept(self) -> Summaries:
        return Summaries(self.workspace.record, self.writes)

    @cached_property
    def withdrawn(self) -> WithdrawnRows:
        return WithdrawnRows(self.workspace, self.snapshot, self.kept)

    @cached_property
    def sharing(self) -> list[StoredExport]:
        return [each for clinic, each in self.exports.items() if self.snapshot.params.clinic(clinic).share]

    @cached_property
    def outside(self) -> dict[str, Member]:
        """The clinics that have their own workspaces."""
        return {
            clinic: each.member
            for clinic, each in events.outside(self.workspace.record).items()
            if each.member and not self.withdrawn.has_left(clinic) and clinic not in self.exports
        }

    def learns(self, clinic: str) -> bool:
        others = len(self.outside) + sum(each.clinic != clinic for each in self.sharing)
        return bool(others and self.snapshot.params.methods_at(clinic).borrowing.clinics)

    def held(self, export: StoredExport, results: Iterable[Result], *, afresh: bool) -> str | None:
        """The network of the clinic's latest result on this export, which all of its families must share.

        None where it takes up the present one. Another clinic's new export is no reason to.
        """
        same = [each for each in results if each.lineage.export == export.hashes and each.lineage.network is not None]
        last = max(same, key=lambda each: each.at, default=None)
        if not self.learns(export.clinic):
            return ""
        if last is None or deciding(last.lineage.code) != deciding(code_version()):
            return None
        then = self.kept.taught_by(last.lineage.network)
        then, now = (
            {name: each[name] for name in each.keys() - {export.first_name}} for each in (then, self._on_offer)
        )
        behind = (
            any(self.withdrawn.of_others(then))
            or len(then) < min(len(now), _ENOUGH_TO_VOUCH) == _ENOUGH_TO_VOUCH
            or any(then.get(name) != now[name] for name in self.outside)
            or ((afresh or not export.files) and then != now)
        )
        return None if behind and then != now else last.lineage.network

    def to_summarise(self, store: Store, checks: Mapping[str, ExportCheck]) -> dict[str, SummaryJob]:
        """Starts the present network. Returns a job for each summary that it still needs, by key."""
        self.members, jobs = dict(self.outside), {}
        for export in self.sharing:
            if (check := checks.get(export.digest)) and check.accepted:
                key = digest(export.digest, deciding(code_version()), self.workspace.erased_since([export]))
                self.members[export.first_name] = Member(export=export.hashes, summary=key, as_of=check.report.as_of)
                if self.kept.read(key) is None:
                    jobs[key] = SummaryJob(store=store, own=check, code=code_version())
        return jobs

    def to_validate(
        self, store: Store, checks: Mapping[str, ExportCheck], *, always: bool = False
    ) -> dict[str, SummaryJob]:
        """As `to_summarise`, for each clinic's validation of the others' journey. One holds for a quarter."""
        if len(self.members) < _ENOUGH_TO_VOUCH and not always:
            return {}
        params, jobs, before, pool = self.snapshot.params, {}, self.kept.latest, self._pool(self.members)
        families = sorted({name for clinic in (None, *params.clinics) for name in params.families_at(clinic)})
        for export in self.sharing:
            if (member := self.members.get(name := export.first_name)) and name in pool.summaries:
                options = {family: params.methods_at(export.clinic, family) for family in families}
                under = digest(options, min(len(self.members), _MANY), deciding(code_version()))
                last, key = before.get(name), digest(member.summary, under)
                if last and last.under == under and last.as_of and member.as_of and last.validated_on:
                    recent = last.as_of <= member.as_of < last.validated_on + _QUARTER
                    later = last.as_of < member.as_of or last.summary == member.summary
                    if recent and later and not any(self.withdrawn.of_others({name: last.export})):
                        kept = last.model_dump(include={"findings", "under", "validated_on"})
                        self.members[name] = member.model_copy(update=kept)
                        continue
                self.members[name] = member.model_copy(
                    update={"findings": key, "under": under, "validated_on": member.as_of}
                )
                if self.kept.read(key) is None:
                    own, networks = checks[export.digest], pool.networks(name)
                    jobs[key] = SummaryJob(
                        store=store, own=own, code=code_version(), options=options, networks=networks
                    )
        return jobs

    def settle(self) -> str:
        """The present network's key, once every job has ended. A clinic whose job failed teaches nothing."""
        return self.kept.keep_members(Members(clinics=self.members))

    def networks(self, key: str | None, clinic: str) -> tuple[str, ...]:
        """The JSON of what the others in that network teach this clinic, which is given by its first name."""
        if not key:
            return ()
        if (key, clinic) not in self._networks:
            if key not in self._pools:
                self._pools = {key: self._pool(self.kept.members(key))}
            self._networks[key, clinic] = self._pools[key].networks(clinic)
        return self._networks[key, clinic]

    def _pool(self, members: Mapping[str, Member]) -> "Pool":
        from ivfml.network.pooling import Pool
        from ivfml.network.summary import Findings, Summary

        summaries = {name: self.kept.read(each.summary) for name, each in members.items()}
        findings = {name: self.kept.read(each.findings) for name, each in members.items() if each.findings}
        return Pool(
            {name: Summary.model_validate_json(text) for name, text in summaries.items() if text},
            {name: Findings.model_validate_json(text) for name, text in findings.items() if text},
        )

    @cached_property
    def _on_offer(self) -> dict[str, str]:
        checks = ((each, quality.recorded(self.workspace, each, code_version())) for each in self.sharing)
        own = {each.first_name: each.hashes for each, check in checks if check is None or check.accepted}
        return own | {name: each.export for name, each in self.outside.items()}
