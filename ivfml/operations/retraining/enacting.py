"""Turns what the gate decided into the record's entries, in the order in which it takes them."""

from ivfml.promotion.verdict import Succession
from ivfml.registry.entries import GATE, Action, Result, Standing


def enact(standing: Standing, challenger: Result, succession: Succession, update: tuple[int, str] | None) -> Standing:
    """`update` is a version that only moves the level, with the reason. It and `challenger` may exist already."""
    version, serve = challenger.version, Action.QUEUED if succession.wait else Action.PROMOTED
    new = version is not None and version not in standing.versions
    waiting = update[0] if update else None
    promote = succession.promote and _may_serve(standing, version)
    update = update if update and _may_serve(standing, update[0]) else None
    if succession.suspend and standing.champion:
        standing = standing.then(Action.SUSPENDED, standing.champion, GATE, succession.reason)
    if standing.challenger not in (None, version, waiting) and (new or promote or update or succession.suspend):
        assert standing.challenger
        reason = "The model was retrained while this version awaited approval."
        standing = standing.then(Action.SUPERSEDED, standing.challenger, GATE, reason)
    if version and new:
        reason = verdict_of(challenger) if succession.promote or succession.suspend else succession.reason
        standing = standing.then(Action.REGISTERED, version, GATE, " ".join([reason, *challenger.reasons]))
    if version and promote:
        reason = "It passed, and the champion was suspended." if succession.suspend else succession.reason
        standing = standing.then(serve, version, GATE, reason)
    if update:
        if update[0] not in standing.versions:
            standing = standing.then(Action.REGISTERED, update[0], GATE, update[1])
        standing = standing.then(serve, update[0], GATE, update[1])
    return standing


def _may_serve(standing: Standing, version: int | None) -> bool:
    """False if it serves or waits already, or a person has set it aside while the worker was fitting."""
    return version not in (standing.champion, standing.challenger) and not standing.barred(version)


def rejudge(standing: Standing, result: Result) -> Standing:
    """Record a new verdict on an existing version, after a change of policy or corrected outcomes."""
    assert result.version
    return standing.then(Action.REJUDGED, result.version, GATE, " ".join([verdict_of(result), *result.reasons]))


def verdict_of(result: Result) -> str:
    return f"The verdict is '{result.verdict.replace('_', ' ')}'."
