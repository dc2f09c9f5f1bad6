"""Finds the models that may have learnt from rows that have since been erased, retracted or kept from sharing."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from ivfml.operations import events
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.entries import Lineage, Standing
from ivfml.workspace.snapshot import Snapshot
from ivfml.workspace.store import current

_CHAMPION, _CHALLENGER = "champion", "challenger"


def of_champion(marks: Iterable[str]) -> bool:
    return any(mark.startswith(_CHAMPION) for mark in marks)


class WithdrawnRows:
    def __init__(self, workspace: OpenWorkspace, snapshot: Snapshot) -> None:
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
                found = *self._erasures(own.lineage.export), *self._of_fit(fitted.lineage)
                marks |= {f"{role} {each}" for each in found}
        return tuple(sorted(marks))

    def _of_fit(self, lineage: Lineage) -> Iterator[str]:
        yield from self._erasures(" ".join([lineage.export, *lineage.lenders.values()]))
        for name, lent in lineage.lenders.items():
            lender = self._names.get(name, name)
            added_again = lender in self._exports and self._exports[lender].hashes.startswith(lent)
            if lender in self._not_lending or (lent in self._retracted and not added_again):
                yield f"{name} {lent}"

    def _erasures(self, hashes: str) -> list[str]:
        """What each file has become, which changes with every further erasure."""
        return [current(self._erased[md5], self._erased).md5 for md5 in hashes.split() if md5 in self._erased]

    @cached_property
    def _retracted(self) -> set[str]:
        return {each.hashes for each in events.retracted(self._record, None)}
