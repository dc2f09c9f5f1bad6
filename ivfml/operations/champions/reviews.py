"""People's decisions on models, and the history of all decisions."""

from datetime import UTC, date, datetime, time
from pathlib import Path

from ivfml.families import catalogue
from ivfml.frozen import Frozen
from ivfml.operations.champions import impacts, journeys, stale_decisions
from ivfml.operations.opening import DecisionError, NotFoundError, OpenWorkspace
from ivfml.promotion.impact import Impact
from ivfml.promotion.verdict import Verdict
from ivfml.registry.entries import FOUND_WANTING, SERVING, Action, Decision, Lineage, Result, Standing
from ivfml.registry.record import RESULT
from ivfml.training.report import PublicReport, TrainingReport

MAX_REASON = 2000


class OverrideNeededError(DecisionError):
    """The gate objects to this version."""


class Review(Frozen):
    clinic: str
    family: str
    version: int
    champion: int | None
    waiting: bool
    objections: list[str]
    """Why approving it would override the gate; empty if it would not."""
    override: str
    """Who made it serve against the gate, and why."""
    fate: str
    """A word such as `withdrawn`, for a version that was taken out of service or turned down."""
    set_aside: str
    """Who took it out of service or turned it down, when and why."""
    last_decision: int
    """Give it as `seen`, and a decision is refused if anything was decided after this review."""
    report: PublicReport
    lineage: Lineage
    trained_at: datetime
    proposed: str = ""
    """Why the gate put it forward. This and the fields below are set only while it waits."""
    stopped: str = ""
    """Why the last champion no longer serves, if none does."""
    doubt: str = ""
    """Says so if it only updates the champion, since a fresh fit did not pass."""
    mean_before: float | None = None
    """Recent patients' mean chance of the main event under the champion. None where none serves."""
    mean_after: float | None = None
    share_moved: float | None = None
    impact: Impact | None = None
    """Against the champion or, where that was stopped, against what it last told patients."""
    no_impact: str = ""
    """Why there is none."""


class Service(Frozen):
    """A period during which one version was champion."""

    clinic: str
    family: str
    version: int
    since: datetime
    until: datetime | None
    by: str
    """Who made it serve."""
    how: str
    """The same as a sentence, with when and why."""


def review(workspace: OpenWorkspace, clinic: str, family: str, version: int | None = None) -> Review:
    """The verdict and evidence for one version: by default the challenger, or else the latest."""
    return review_of(workspace, workspace.standing(clinic, family), version)


def review_of(workspace: OpenWorkspace, standing: Standing, version: int | None) -> Review:
    clinic, family, number = standing.clinic, standing.family, _in_question(standing, version)
    ended = standing.set_aside(number)
    stored = workspace.version(clinic, family, number)
    found = Review(
        clinic=clinic,
        family=family,
        version=number,
        champion=standing.champion,
        waiting=number == standing.challenger,
        objections=[] if number == standing.champion else objections(workspace, standing, number),
        override=standing.override(number),
        fate=standing.fate(number),
        set_aside=ended.told if ended else "",
        last_decision=len(standing.decisions),
        report=TrainingReport.model_validate_json(stored.report).public(),
        lineage=stored.result.lineage,
        trained_at=stored.result.at,
    )
    return found.model_copy(update=_while_waiting(workspace, standing, number)) if found.waiting else found


def _while_waiting(workspace: OpenWorkspace, standing: Standing, version: int) -> dict[str, object]:
    queued, ended = standing.last(Action.QUEUED), standing.ended
    found: dict[str, object] = {"proposed": queued.reason if queued else ""}
    if ended and ended.action in FOUND_WANTING:
        found["stopped"] = f"Version {ended.version} was {standing.fate(ended.version)}. {ended.reason}"
    for latest in workspace.record.results(standing.clinic, standing.family):
        if latest.version not in (None, version) and latest.verdict is not Verdict.PASS:
            found["doubt"] = " ".join([f"Version {latest.version}, a fresh fit, did not pass.", *latest.reasons[:1]])
    impact = impacts.impact(workspace, standing.clinic, standing.family, version, standing.watched)
    if isinstance(impact, str):
        return found | {"no_impact": impact}
    whole = impact.everyone
    if standing.champion and whole.before:
        found |= {"mean_before": whole.before.chance, "share_moved": whole.share_moved}
    return found | {"impact": impact, "mean_after": whole.after.chance}


def dossier(workspace: OpenWorkspace, clinic: str, family: str, version: int) -> str:
    from ivfml.operations.documents import DOSSIER, documents

    return documents(workspace.record, workspace.version(clinic, family, version))[DOSSIER]


def save_dossier(workspace: OpenWorkspace, clinic: str, family: str, version: int) -> Path:
    page = workspace.reports / clinic / f"{family}-v{version}.html"
    text = dossier(workspace, clinic, family, version)
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text, encoding="utf-8")
    return page


def approve(
    workspace: OpenWorkspace,
    clinic: str,
    family: str,
    version: int | None = None,
    *,
    actor: str,
    reason: str = "",
    override: bool = False,
    seen: int | None = None,
) -> Decision:
    return _decide(workspace, clinic, family, approval(workspace, version, actor, reason, override=override), seen)


def approval(
    workspace: OpenWorkspace, version: int | None, actor: str, reason: str, *, override: bool
) -> stale_decisions.Decide:
    def decide(standing: Standing) -> Standing:
        number = _in_question(standing, version)
        _refuse_champion(standing, number)
        overridden = _overrides(standing, number, objections(workspace, standing, number), override)
        why = tidy_reason(reason, needed=overridden)
        return standing.then(Action.APPROVED, number, actor, why, override=overridden)

    return decide


def reject(
    workspace: OpenWorkspace,
    clinic: str,
    family: str,
    version: int | None = None,
    *,
    actor: str,
    reason: str,
    seen: int | None = None,
) -> Decision:
    """Turn down the challenger or, given the champion's version, take the champion out of service."""
    return _decide(workspace, clinic, family, rejection(workspace, version, actor, reason), seen)


def rejection(workspace: OpenWorkspace, version: int | None, actor: str, reason: str) -> stale_decisions.Decide:
    def decide(standing: Standing) -> Standing:
        number = standing.challenger if version is None else version
        if number is None:
            raise DecisionError(f"No version of {_named(standing)} awaits approval. To withdraw one, name its version.")
        workspace.version(standing.clinic, standing.family, number)
        if (ended := standing.set_aside(number)) and ended.action is Action.REJECTED:
            raise DecisionError(
                f"Version {number} of {_named(standing)} is already {standing.fate(number)}. {ended.told}"
            )
        return standing.then(Action.REJECTED, number, actor, tidy_reason(reason))

    return decide


def rollback(
    workspace: OpenWorkspace,
    clinic: str,
    family: str,
    version: int | None = None,
    *,
    actor: str,
    reason: str,
    override: bool = False,
    seen: int | None = None,
) -> Decision:
    def decide(standing: Standing) -> Standing:
        # Where none can simply serve again, the refusal says why the nearest cannot.
        number = version
        if number is None:
            number = rollback_target(workspace, standing) or next(iter(_earlier_champions(standing)), None)
        if number is None:
            raise DecisionError(
                f"{_named(standing)} has no earlier champion. "
                "To take the present one out of service, reject its version."
            )
        against = objections(workspace, standing, number)
        _refuse_champion(standing, number)
        if not standing.last(*SERVING, version=number):
            raise DecisionError(f"Version {number} of {_named(standing)} never served. It can only be approved.")
        overridden = _overrides(standing, number, against, override)
        return standing.then(Action.ROLLED_BACK, number, actor, tidy_reason(reason), override=overridden)

    return _decide(workspace, clinic, family, decide, seen)


def rollback_target(workspace: OpenWorkspace, standing: Standing) -> int | None:
    """The latest earlier champion that can serve again without an override."""
    return next((each for each in _earlier_champions(standing) if not objections(workspace, standing, each)), None)


def split_warning(workspace: OpenWorkspace, clinic: str, family: str, version: int | None, action: Action) -> str:
    """What to say before this decision on one family, with `version` as the decision takes it. Mostly empty."""
    standing = workspace.standing(clinic, family)
    if version is None:
        version = rollback_target(workspace, standing) if action is Action.ROLLED_BACK else standing.challenger
    return journeys.warning(workspace, clinic, family, version, serves=action in SERVING)


def history(workspace: OpenWorkspace, clinic: str | None = None, family: str | None = None) -> list[Decision]:
    workspace.require(clinic, family)
    return workspace.record.decisions(clinic, family)


def served_on(
    workspace: OpenWorkspace, day: date, clinic: str | None = None, family: str | None = None
) -> list[Service]:
    """Every version that was champion during any part of this day, in UTC."""
    workspace.require(clinic, family)
    start, end = datetime.combine(day, time.min, UTC), datetime.combine(day, time.max, UTC)
    spells = []
    for standing in workspace.record.standings(clinic, family):
        for begun in (each for each in standing.decisions if each.action in SERVING):
            until = next(
                (each.at for each in standing.decisions[begun.number :] if each.champion != begun.version), None
            )
            if begun.at <= end and (until is None or until > start):
                about = begun.model_dump(include={"clinic", "family", "version"})
                spells.append(Service(**about, since=begun.at, until=until, by=begun.actor, how=begun.told))
    return spells


def _decide(
    workspace: OpenWorkspace, clinic: str, family: str, decide: stale_decisions.Decide, seen: int | None
) -> Decision:
    with workspace.record.lock("decide"):
        workspace.require_active(clinic)
        standing = workspace.standing(clinic, family)
        if (decision := stale_decisions.repeated(standing, decide, seen)) is None:
            decision = stale_decisions.take(standing, decide, seen)
            workspace.record.append(decisions=[decision])
    workspace.tell_mlflow()
    return decision


def _named(standing: Standing) -> str:
    return f"“{catalogue.title(standing.family)}” at {standing.clinic}"


def _in_question(standing: Standing, version: int | None) -> int:
    if version is not None:
        return version
    if not standing.versions:
        raise NotFoundError(f"{_named(standing)} has no version yet. `ivfml status` says why.")
    return standing.challenger or standing.versions[-1]


def _earlier_champions(standing: Standing) -> list[int]:
    """The versions to roll back to, latest first. Each rollback steps further back, as undo does."""
    served: list[int] = []
    for decision in standing.in_force:
        if decision.action is Action.ROLLED_BACK and decision.version in served:
            del served[served.index(decision.version) :]
        if decision.action in SERVING:
            served.append(decision.version)
    return [version for version in reversed(served) if version != standing.champion]


def objections(workspace: OpenWorkspace, standing: Standing, version: int) -> list[str]:
    """Why making this version serve would override the gate."""
    result = workspace.version(standing.clinic, standing.family, version).result
    found = []
    if result.verdict is not Verdict.PASS:
        found.append(f"It did not pass the gate. {' '.join(result.reasons)}")
    if own := standing.last(Action.SUSPENDED, version=version):
        found.append(f"It was suspended on {own.at:%Y-%m-%d}. {own.reason}")
    elif (other := standing.last(Action.SUSPENDED)) and version < _judged_since(standing, other):
        found.append(f"It was never checked on the data on which version {other.version} was suspended.")
    # A refused export has no date, and shows nothing of the level.
    results = map(Result.model_validate_json, workspace.record.notes(RESULT, standing.clinic, standing.family))
    move = next((each.move for each in results if each.as_of), None)
    if move and move.outdates(result.outcomes_until, result.move):
        found.append(f"It has not learnt of a change at the clinic. {move.alert}")
    if version in standing.retracted:
        found.append("It learnt from an export that was retracted.")
    if rejected := standing.last(Action.REJECTED, version=version):
        found.append(rejected.told)
    return found


def _judged_since(standing: Standing, suspension: Decision) -> int:
    """The first version registered after a suspension, and so validated on the data that brought it."""
    return 1 + sum(each.action is Action.REGISTERED for each in standing.decisions[: suspension.number])


def _refuse_champion(standing: Standing, version: int) -> None:
    if version == standing.champion and (begun := standing.last(*SERVING)):
        raise DecisionError(f"Version {version} is already the champion of {_named(standing)}. {begun.told}")


def _overrides(standing: Standing, version: int, against: list[str], allowed: bool) -> bool:
    if against and not allowed:
        raise OverrideNeededError(
            f"Version {version} of {_named(standing)} cannot simply serve. {' '.join(against)} "
            "To go ahead, override the gate with a reason, which stays on the model."
        )
    return bool(against)


def tidy_reason(text: str, *, needed: bool = True) -> str:
    reason = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    if (needed and not reason) or len(reason) > MAX_REASON:
        raise DecisionError(f"This decision needs a reason, of up to {MAX_REASON:,} characters.")
    return reason
