"""The one writer: it turns a worker's fit into a version and decisions, in one transaction."""

import json
from collections.abc import Iterable, Iterator, Mapping

from ivfml.operations.champions import monitoring, status
from ivfml.operations.exports import quality
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.enacting import enact, rejudge
from ivfml.operations.retraining.jobs import FitAnswer
from ivfml.operations.retraining.planning import Item, Plan
from ivfml.public import public_metrics
from ivfml.registry.entries import Action, Rejudged, Result, Version
from ivfml.registry.record import REJUDGED, Note
from ivfml.training.cadence import Step
from ivfml.workspace import changes

_ERASED = "Patients have since been erased from the exports behind it, so it cannot be reproduced exactly."
_OF_A_SELECTION = ("candidates", "selected", "exhibits", "development_rows_needed")
HEADLINE = (
    "n",
    "auc",
    "control_auc",
    "log_loss",
    "control_log_loss",
    "observed_expected",
    "calibration_slope",
    "brier",
)


class Retrained(status.Row):
    due: bool = True
    """False where the recorded result still holds."""
    step: Step | None = None
    """The step that this run took, if the model was due."""
    why: str = ""
    trained: bool
    decisions: list[Action] = []
    """What this run did."""
    reproduced: bool | None = None
    """With a revision: whether the refit equals the recorded model. None if nothing was recorded for it."""
    log_loss_change: float | None = None
    """In a trial: its log loss less that of the last retraining, on the same validation period. Lower is better."""


def register_result(plan: Plan, item: Item, fit: FitAnswer) -> Retrained | None:
    """None, with nothing written, if someone changed the champion meanwhile: the model must be judged again."""
    if plan.request.reproduce:
        return _compare(plan.workspace, item, fit)
    if plan.request.trial:
        return _tried(plan.workspace, fit)
    record = plan.workspace.record
    with record.lock("decide"):
        before, known = record.standing(item.clinic, item.family), record.trained(item.clinic, item.family)
        if fit.succession and fit.result.lineage.against != before.champion:
            return None
        numbers = {fingerprint: result.version for fingerprint, result in known.items() if result.version}
        versions = []
        for each in (fit.challenger, fit.update):
            if each and each.fingerprint not in numbers:
                numbers[each.fingerprint] = len(numbers) + 1
                versions.append(_numbered(plan, item, each, len(numbers)))
        number = numbers[fit.challenger.fingerprint] if fit.challenger else fit.result.version
        result, after, notes = fit.result.model_copy(update={"version": number}), before, []
        if fit.challenger and number and number in before.versions:
            stored = plan.workspace.version(item.clinic, item.family, number)
            notes += _rejudged(stored, result, fit.challenger.report)
            # MLflow logs a version again for this decision, so a selection's candidates get there too.
            selected = notes and (stored.result.step, result.step) == (Step.REFIT, Step.SELECT)
            after = rejudge(after, result) if selected or result.verdict is not stored.result.verdict else after
        if fit.succession:
            update = (numbers[fit.update.fingerprint], _reason(fit.update)) if fit.update else None
            after = enact(after, result, fit.succession, update)
        for fingerprint, found in fit.watches.items():
            if after.watched and numbers.get(fingerprint) == after.watched and item.export.files:
                notes.append(monitoring.note(plan.snapshot, item.clinic, item.family, after.watched, found))
        decisions = after.decisions[len(before.decisions) :]
        record.append(decisions=decisions, notes=[Note.of(result), *notes], versions=versions)
    return _row(plan.workspace, result, trained=bool(versions), decisions=[each.action for each in decisions])


def let_through(plan: Plan, queued: Retrained) -> Retrained:
    """The row of a model whose successor, having been queued, now serves unaided."""
    (result,) = plan.workspace.record.results(queued.clinic, queued.family)
    decisions = [each for each in queued.decisions if each is not Action.QUEUED] + [Action.PROMOTED]
    return _row(plan.workspace, result, trained=queued.trained, decisions=decisions)


def _numbered(plan: Plan, item: Item, version: Version, number: int) -> Version:
    result = version.result.model_copy(update={"version": number})
    return version.model_copy(update={"result": result, "params": dict(_flatten(_params(plan, item, result)))})


def _rejudged(stored: Version, result: Result, report: str) -> list[Note]:
    """With the same verdict, only the comparators that were tried beside the model can be new."""
    before, now = json.loads(stored.report), json.loads(report)
    if result.verdict is not stored.result.verdict:
        # The stored model was refitted, or not, under its first verdict.
        kept = "refit", "level", *(() if result.step is Step.SELECT else _OF_A_SELECTION)
        report = json.dumps(now | {name: before[name] for name in kept if name in before})
    elif result.step is Step.SELECT and before["candidates"] != now["candidates"]:
        shown = {name: now[name] for name in _OF_A_SELECTION}
        result, report = stored.result.model_copy(update={"step": result.step}), json.dumps(before | shown)
    else:
        return []
    return [Note(REJUDGED, result.clinic, result.family, str(result.version), Rejudged(result=result, report=report))]


def _reason(update: Version) -> str:
    result = update.result
    return f"It is the model of version {result.updates}, at the clinic's level on {result.outcomes_until}."


def carry_over(plan: Plan) -> list[Retrained]:
    """The models that are not due. Where inputs went back to earlier ones, their result becomes current again."""
    workspace, due = plan.workspace, {item.name for item in plan.due}
    current = {(result.clinic, result.family): result for result in workspace.record.results()}
    rows = []
    for item in plan.items:
        if item.recorded and item.name not in due:
            if plan.request.writes and current.get((item.clinic, item.family)) != item.recorded:
                check = quality.recorded(workspace, item.export, item.lineage.code)
                workspace.record.append(notes=[Note.of(item.recorded), *([check.note] if check else [])])
            rows.append(_row(workspace, item.recorded, due=False, trained=False))
    return rows


def publish_metrics(workspace: OpenWorkspace) -> None:
    changes.commit_metrics(workspace.root, metrics_file(workspace.record.results()))


def metrics_file(results: Iterable[Result | Retrained]) -> str:
    """The text of metrics.json, for `dvc metrics diff` and `dvc exp show`."""
    document: dict[str, dict[str, object]] = {}
    for result in results:
        metrics = public_metrics(result.metrics)
        headline = {name: round(metrics[name], 5) for name in HEADLINE if name in metrics}
        document.setdefault(result.clinic, {})[result.family] = {"verdict": result.verdict} | headline
    return json.dumps(document, indent=2) + "\n"


def _compare(workspace: OpenWorkspace, item: Item, fit: FitAnswer) -> Retrained:
    result, recorded, same = fit.result, item.recorded, None
    if recorded:
        versions = workspace.record.trained(item.clinic, item.family)
        known = versions.get(fit.challenger.fingerprint if fit.challenger else "")
        found = known.version if known else result.version, result.verdict
        updates = {key for key, each in versions.items() if each.updates and each.lineage == recorded.lineage}
        same = found == (recorded.version, recorded.verdict) and recorded.metrics.items() <= result.metrics.items()
        same = same and updates <= {fit.update.fingerprint if fit.update else None}
        result = result.model_copy(update={"version": recorded.version if same else None})
    why = {}
    if same is False and workspace.erased_since([item.export, *item.lenders]):
        why["note"] = _ERASED
    elif recorded and fit.challenger and (lost := sorted(recorded.lineage.lenders.keys() - result.lineage.lenders)):
        why["note"] = f"It borrowed from an export of {', '.join(lost)} that can no longer be read. See `ivfml doctor`."
    return _row(workspace, result, trained=bool(fit.challenger), reproduced=same, **why)


def _tried(workspace: OpenWorkspace, fit: FitAnswer) -> Retrained:
    def of_everyone(result: Result, name: str) -> float | None:
        return result.metrics.get(f"everyone.{name}", result.metrics.get(name))

    result, change = fit.result, None
    for last in workspace.record.results(result.clinic, result.family):
        rows = {(each.validation_period, of_everyone(each, "n")) for each in (last, result)}
        before, after = of_everyone(last, "log_loss"), of_everyone(result, "log_loss")
        if len(rows) == 1 and before and after:
            change = after - before
    return _row(workspace, result, trained=bool(fit.challenger), log_loss_change=change)


def _row(workspace: OpenWorkspace, result: Result, **more: object) -> Retrained:
    model = result.clinic, result.family
    row = status.row(result, workspace.record.standing(*model), workspace.record.champions(*model).get(model))
    step = result.model_dump(include={"step", "why"}) if more.get("due", True) else {}
    return Retrained.model_validate(dict(row) | step | more)


def _params(plan: Plan, item: Item, result: Result) -> dict[str, object]:
    params, lineage = plan.snapshot.params, result.lineage
    return {
        "clinic": item.clinic,
        "family": item.family,
        **result.model_dump(include={"as_of", "outcomes_until", "updates", "step"}),
        **lineage.model_dump(include={"revision", "export", "seed", "code", "libraries"}),
        "network": lineage.network or "",
        "lender_exports": " ".join(lineage.lenders.values()),
        "methods": params.methods_at(item.clinic, item.family).model_dump(mode="json"),
        **params.lineup_at(item.clinic, item.family).parameters,
        "gate": params.policy_at(item.clinic, item.family).model_dump(mode="json"),
        "checks": item.export.checks.model_dump(mode="json"),
    }


def _flatten(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Two levels deep, since below that a key may be the user's own word, which MLflow could refuse."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and prefix.count(".") < 2:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", str(value)
