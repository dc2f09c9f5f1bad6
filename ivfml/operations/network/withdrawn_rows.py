"""Finds the models that may have learnt from rows that have since been erased, retracted or kept from sharing."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from ivfml.operations import events
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import Lineage, Standing
from ivfml.registry.summaries import Summaries
from ivfml.workspace.snapshot import Snapshot
from ivfml.workspace.store import current

_CHAMPION, _CHALLENGER = "champion", "challenger"


def of_champion(marks: Iterable[str]) -> bool:
    return any(mark.startswith(_CHAMPION) for mark in marks)


class WithdrawnRows:
    def __init__(self, workspace: OpenWorkspace, snapshot: Snapshot, summaries: Summaries) -> None:
        self._summaries = summaries
        self._record, self._exports = workspace.record, workspace.in_use(snapshot.exports)
        self._erased, self._names = events.replaced_files(self._record), events.new_names(self._record)
        self._not_lending = {*snapshot.params.opted_out, *events.retired(self._record)}

    def under(self, standing: Standing) -> tuple[str, ...]:
        """A mark for each withdrawal that touches the champion or the waiting challenger, beginning with that word."""
        if not (self._erased or self._not_lending or self._retracted):
            return ()
        results = {each.version: each for each in self._record.trained(standing.clinic, standing.family).values()}
        marks = set()
        for role, version in ((_CHAMPION, standing.champion), (_CHALLENGER, standing.challenger)):
            if version:
                own, fitted = results[version], results[results[version].updates or version]
                marks |= {f"{role} {mark}" for each in (own, fitted) for mark in self._of(each.lineage)}
        return tuple(sorted(marks))

    def has_left(self, clinic: str) -> bool:
        return clinic in self._not_lending

    def _of(self, lineage: Lineage) -> Iterator[str]:
        yield from self._erasures(lineage.export)
        taught = self._summaries.taught_by(lineage.network)
        yield from self.of_others({name: each for name, each in taught.items() if each != lineage.export})
        yield from self.of_others(lineage.lenders)

    def of_others(self, exports: Mapping[str, str]) -> Iterator[str]:
        """The marks on other clinics' exports, which are given by their hashes."""
        for name, lent in exports.items():
            yield from self._erasures(lent)
            lender = self._names.get(name, name)
            added_again = lender in self._exports and self._exports[lender].hashes.startswith(lent)
            if lender in self._not_lending or (lent in self._retracted and not added_again):
                yield f"{name} {lent}"

    def _erasures(self, hashes: str) -> list[str]:
        """What each file has become, which changes with every further erasure."""
        return [current(self._erased[md5], self._erased).md5 for md5 in hashes.split() if md5 in self._erased]

    @cached_property
    def _retracted(self) -> set[str]:
        outside = {key for each in events.outside(self._record).values() for key in each.withdrawn}
        return {each.hashes for each in events.retracted(self._record, None)} | outside
