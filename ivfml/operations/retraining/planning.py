"""Which models are due, for which step, and what a worker needs for each. It reads only git objects and the record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import takewhile
from typing import Self

from ivfml.data.quality import Quality
from ivfml.errors import UsageError
from ivfml.families.catalogue import BUILT_IN
from ivfml.frozen import Frozen
from ivfml.operations import events
from ivfml.operations.code import code_version, deciding, plugin_code
from ivfml.operations.exports import quality
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.network.teaching import Teaching
from ivfml.operations.network.withdrawn_rows import of_champion
from ivfml.operations.opening import NotFoundError, OpenWorkspace
from ivfml.operations.retraining.candidate_checks import check_candidates
from ivfml.operations.retraining.jobs import CheckJob, FitJob
from ivfml.operations.retraining.stray_settings import refuse_stray_settings
from ivfml.registry.entries import Lineage, Result, Standing
from ivfml.registry.record import RESULT
from ivfml.settings_errors import nearest
from ivfml.training.cadence import ASKED, Basis, Due, Step, step_due
from ivfml.training.lenders import choose_lenders
from ivfml.workspace.snapshot import Snapshot, StoredExport, digest
from ivfml.workspace.store import Store


class Request(Frozen):
    revision: str = "HEAD"
    clinics: tuple[str, ...] = ()
    """Empty means all, and so for families."""
    families: tuple[str, ...] = ()
    reproduce: bool = False
    """Refit to compare with the record, and change nothing."""
    refresh: bool = False
    """Also retrain where only other clinics' exports have changed."""
    select: bool = False
    """Select each model's method now, whether or not anything has changed."""
    trial: bool = False
    """Fit and judge what is due, and change nothing."""

    @property
    def writes(self) -> bool:
        return not (self.reproduce or self.trial)

    @classmethod
    def of(
        cls, clinics: Iterable[str], families: Iterable[str], rev: str | None, *, refresh: bool, select: bool
    ) -> Self:
        """From a user's arguments, where naming a revision asks to reproduce it."""
        if rev is not None and (refresh or select):
            raise UsageError("--rev repeats what was recorded, so it cannot be combined with --refresh or --select.")
        chosen = {"clinics": tuple(clinics), "families": tuple(families), "refresh": refresh, "select": select}
        return cls(revision="HEAD" if rev is None else rev, reproduce=rev is not None, **chosen)


@dataclass(frozen=True)
class Item:
    """One family at one clinic."""

    export: StoredExport
    family: str
    lenders: list[StoredExport]
    lineage: Lineage
    settings: str
    """A digest of all that bears on the model, apart from its rows."""
    recorded: Result | None
    """The record's result for the same inputs."""

    @property
    def clinic(self) -> str:
        return self.export.clinic

    @property
    def name(self) -> str:
        return f"{self.clinic}.{self.family}"


class Plan:
    def __init__(self, workspace: OpenWorkspace, request: Request) -> None:
        self.workspace = workspace
        self.snapshot = Snapshot.at(workspace.root, request.revision)
        self.request = request.model_copy(update={"revision": self.snapshot.revision})
        self._snapshots = {self.snapshot.revision: self.snapshot}
        self.exports = self.snapshot.exports if request.reproduce else workspace.in_use(self.snapshot.exports)
        self.teaching = Teaching(workspace, self.snapshot, self.exports, request.writes)
        self.present: str = ""
        """The key of the present network, once it has been made."""
        self._empty = self._without_history()
        self._refuse_unknown_names()
        items = [
            self._item(export, family)
            for clinic, export in (self.exports | self._empty).items()
            if not request.clinics or clinic in request.clinics
            for family in dict.fromkeys(request.families or self.snapshot.params.families_at(clinic))
        ]
        self.items = items if request.reproduce else self._with_networks(items)
        # The largest first, so that no worker is left alone with one at the end.
        self.due = sorted(filter(self._is_due, self.items), key=lambda item: -item.export.size)
        check_candidates(self.snapshot, [(item.clinic, item.family) for item in self.due])

    @cached_property
    def store(self) -> Store:
        """As the workers get it."""
        store = self.workspace.store
        return store.without_credentials() if self.workspace.services.dask_address else store

    @cached_property
    def _champions(self) -> dict[tuple[str, str], Result]:
        return self.workspace.record.champions()

    @cached_property
    def _standings(self) -> dict[tuple[str, str], Standing]:
        return {(each.clinic, each.family): each for each in self.workspace.record.standings()}

    @cached_property
    def _lenders(self) -> dict[str, list[StoredExport]]:
        exports, params = self.exports, self.snapshot.params
        sizes = {name: each.size for name, each in exports.items() if params.clinic(name).share}
        return {
            clinic: [exports[lender] for lender in choose_lenders(clinic, sizes, params.methods_at(clinic))]
            for clinic in exports
        }

    @cached_property
    def checks(self) -> dict[str, ExportCheck | CheckJob]:
        """For each export that the due models need, by digest: its check, or the job that will make one."""
        exports = [export for item in self.due for export in (item.export, *item.lenders)]
        return self.checks_of([*exports, *(self.teaching.sharing if self.needs_the_network else ())])

    def checks_of(self, exports: Iterable[StoredExport]) -> dict[str, ExportCheck | CheckJob]:
        code = code_version()
        return {
            key: quality.recorded(self.workspace, export, code) or self._check_job(export)
            if export.files
            else ExportCheck(export=export, code=code, report=Quality(), findings=None)
            for key, export in {export.digest: export for export in exports}.items()
        }

    @property
    def needs_the_network(self) -> bool:
        return any(item.lineage.network is None for item in self.due)

    def fit_job(self, item: Item, checks: Mapping[str, ExportCheck]) -> FitJob:
        """Against the champion of this moment or, to reproduce a result, of that one."""
        record, params, own = self.workspace.record, self.snapshot.params, checks[item.export.digest]
        standing, versions = record.standing(item.clinic, item.family), record.trained(item.clinic, item.family)
        earlier = {key: each for key, each in versions.items() if each.version not in standing.retracted}
        lending = [check for lender in item.lenders if (check := checks.get(lender.digest)) and check.accepted]
        network = self.present if item.lineage.network is None else item.lineage.network
        if not item.export.files:
            # It stands at the date of what it is taught.
            dates = [each.as_of for each in self.teaching.kept.members(network).values() if each.as_of]
            own = own.model_copy(update={"report": Quality(as_of=max(dates, default=date.today()))})
        assert own.report.as_of
        basis = Basis(
            as_of=own.report.as_of,
            rows=own.report.rows_used,
            export=item.export.digest,
            settings=item.settings,
            columns=tuple(sorted(own.report.recorded)),
            lenders={each.export.first_name: each.export.hashes for each in lending},
            network=network,
            withdrawn=item.lineage.withdrawn,
        )
        if not self.request.reproduce:
            last, against = next(iter(record.results(item.clinic, item.family)), None), standing.champion
            due = self._step(basis, last, standing, versions.values())
            stale = quality.why_stale(self.workspace, item.export, own.report)
        elif last := item.recorded:
            against, due, stale = last.lineage.against, Due(last.step, last.why), last.stale
            earlier, standing = (
                {key: each for key, each in earlier.items() if each.at < last.at},
                standing.until(last.at),
            )
        else:
            against, due, stale, earlier = None, ASKED, "", {}
        champion = self.workspace.version(item.clinic, item.family, against) if against else None
        if champion and of_champion(item.lineage.withdrawn):
            # Taking rows out of a model is no further try at the gate, so it is judged as that model was.
            fitted = champion.result.updates or against
            earlier = dict(takewhile(lambda each: each[1].version != fitted, earlier.items()))
        return FitJob(
            store=self.store,
            family=item.family,
            own=own,
            networks=self.teaching.networks(network, item.export.first_name),
            lenders=lending,
            options=params.methods_at(item.clinic, item.family),
            lineup=params.lineup_at(item.clinic, item.family),
            policy=params.policy_at(item.clinic, item.family),
            lineage=item.lineage.model_copy(update={"against": against, "network": network}),
            champion=champion,
            earlier_windows={key: each.validation_period for key, each in earlier.items() if each.validation_period},
            barred=frozenset(key for key, each in versions.items() if standing.barred(each.version)),
            due=due,
            basis=basis,
            last=last,
            stale=stale,
        )

    def _step(self, now: Basis, last: Result | None, standing: Standing, versions: Iterable[Result]) -> Due:
        if self.request.select or self.request.trial:
            return ASKED
        # A new level would take the place of a challenger that awaits approval, which only a newer one should.
        waiting = any(each.version == standing.challenger and not each.updates for each in versions)
        serving, out = standing.champion is not None, bool(standing.ended or (last and standing.fate(last.version)))
        unsettled, cadence = waiting or (out and not serving), last.cadence if last else None
        return step_due(now, cadence, serving=serving, unsettled=unsettled, refresh=self.request.refresh)

    def _item(self, export: StoredExport, family: str) -> Item:
        params, clinic = self.snapshot.params, export.clinic
        policy = params.policy_at(clinic, family).model_dump(
            exclude={"approval_required": True, "small_change": True, "monitoring": {"shift"}}
        )
        methods = family, params.seed, params.methods_at(clinic, family), policy
        own = *plugin_code(family), *params.lineup_at(clinic, family).model_dump(exclude_defaults=True).items()
        private = (self.snapshot.exports[name].first_name for name in params.opted_out if name in self.snapshot.exports)
        # Other clinics' data is left out, so that a new export retrains its own clinic alone.
        inputs = digest(export.digest, *methods, sorted(private), *own)
        reading = export.model_dump(include={"layout", "extra_columns", "checks", "suites", "unrepresentative"})
        recorded, lending = (
            self._recorded(clinic, family, inputs),
            [] if family in BUILT_IN else self._lenders.get(clinic, []),
        )
        network = None if self.teaching.learns(clinic) else ""
        if not self.request.reproduce:
            standing = self._standings.get((clinic, family))
            withdrawn = self.teaching.withdrawn.under(standing) if standing else ()
        elif recorded:
            recorded = self._to_repeat(recorded)
            then = self._snapshot_at(recorded.lineage.revision).exports
            export, withdrawn = then.get(clinic, export), recorded.lineage.withdrawn
            network = recorded.lineage.network or ""
            lending = [] if recorded.step is Step.FOLLOW else [then[lender] for lender in recorded.lineage.lenders]
        else:
            withdrawn = ()
        lineage = Lineage(
            revision=self.snapshot.revision,
            export=export.hashes,
            lenders={},
            network=network,
            shares=params.clinic(clinic).share,
            seed=params.seed,
            inputs=inputs,
            code=code_version(),
            against=None,
            withdrawn=withdrawn,
        )
        return Item(export, family, lending, lineage, digest(methods, own, reading, deciding(code_version())), recorded)

    def _with_networks(self, items: list[Item]) -> list[Item]:
        """All of a clinic's families learn from the same summaries, so that one fit serves them."""
        exports = {each.clinic: each.export for each in items}
        results = {clinic: self.workspace.record.results(clinic) for clinic in exports}
        for item in items:
            results[item.clinic] += [item.recorded] if item.recorded else []
        afresh = self.request.refresh or self.request.select
        held = {name: self.teaching.held(each, results[name], afresh=afresh) for name, each in exports.items()}
        return [replace(each, lineage=each.lineage.model_copy(update={"network": held[each.clinic]})) for each in items]

    def _without_history(self) -> dict[str, StoredExport]:
        """An export of no files for each clinic that was added empty and has sent none."""
        record, checks = self.workspace.record, self.snapshot.params.checks
        names = events.opened(record) - self.snapshot.exports.keys() - events.retired(record).keys()
        blank: dict[str, object] = {
            "files": (),
            "layout": "",
            "as_of": None,
            "extra_columns": (),
            "checks": checks,
            "suites": {},
        }
        empty = (StoredExport.model_validate({"clinic": name, **blank}) for name in sorted(names))
        # Another copy of the workspace may have had its first export.
        return {each.clinic: each for each in empty if not quality.accepted_before(self.workspace, each)}

    def _recorded(self, clinic: str, family: str, inputs: str) -> Result | None:
        results = map(Result.model_validate_json, self.workspace.record.notes(RESULT, clinic, family, inputs))
        final = [result for result in results if result.final]
        if self.request.reproduce:
            final.sort(key=lambda result: result.lineage.revision != self.snapshot.revision)
            return next(iter(final), None)
        return next((result for result in final if deciding(result.lineage.code) == deciding(code_version())), None)

    def _to_repeat(self, recorded: Result) -> Result:
        """Following that made no version has nothing of its own to reproduce, so the last fit stands in."""
        record, model = self.workspace.record, (recorded.clinic, recorded.family)
        if recorded.step is not Step.FOLLOW or any(
            each.lineage == recorded.lineage for each in record.trained(*model).values()
        ):
            return recorded
        assert recorded.cadence
        results, fit = map(Result.model_validate_json, record.notes(RESULT, *model)), recorded.cadence.fit
        return next(
            each for each in results if each.step is not Step.FOLLOW and each.cadence and each.cadence.fit == fit
        )

    def _is_due(self, item: Item) -> bool:
        if self.request.reproduce or self.request.select or item.recorded is None:
            return True
        if {*item.lineage.withdrawn} - {*item.recorded.lineage.withdrawn}:
            return True
        if item.recorded.lineage.network not in (None, item.lineage.network):
            return True
        champion = self._champions.get((item.clinic, item.family))
        if champion and champion.at > item.recorded.at and champion.lineage.inputs != item.lineage.inputs:
            # The settings went back to earlier ones, and what serves came of those in between.
            return True
        if not self.request.refresh:
            return False
        checks = [(lender, quality.recorded(self.workspace, lender, code_version())) for lender in item.lenders]
        on_offer = {lender.clinic: lender.hashes for lender, check in checks if check is None or check.accepted}
        return on_offer != item.recorded.lineage.lenders

    def _check_job(self, export: StoredExport) -> CheckJob:
        previous = None if self.request.reproduce else quality.accepted_before(self.workspace, export)
        accepted = (
            each.export.hashes for each in quality.checks(self.workspace.record, export.clinic) if each.accepted
        )
        compared = next(accepted, None) == export.hashes
        return CheckJob(
            store=self.store, export=export, previous=previous, compared_before=compared, code=code_version()
        )

    def _snapshot_at(self, revision: str) -> Snapshot:
        if revision not in self._snapshots:
            self._snapshots[revision] = Snapshot.at(self.workspace.root, revision)
        return self._snapshots[revision]

    def _refuse_unknown_names(self) -> None:
        exports = self.snapshot.exports | self._empty
        for family in self.request.families:
            self.workspace.require(family=family)
        for clinic in self.request.clinics:
            if not self.request.reproduce:
                self.workspace.require_active(clinic, may_be_new=True)
            if clinic not in exports:
                raise NotFoundError(f"There is no export of a clinic '{clinic}'.{nearest(clinic, exports)}")
        if not self.request.reproduce:
            refuse_stray_settings(self.snapshot.params, self.workspace.record)
        record = self.workspace.record
        # Under a misspelt name, `share: false` would protect nobody.
        for clinic in (
            ()
            if self.request.reproduce
            else self.snapshot.params.clinics.keys()
            - {*exports, *events.retired(record), *events.opened(record), *events.outside(record)}
        ):
            hint = nearest(clinic, exports) or " Add its export, or remove the entry."
            raise UsageError(f"params.yaml: clinics: there is no clinic '{clinic}'.{hint}")
