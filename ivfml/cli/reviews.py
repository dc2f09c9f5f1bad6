"""`ivfml review`, `approve`, `reject`, `rollback`, `history` and `audit`."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ivfml.cli.arguments import DAY, AnyClinic, AnyFamily, Clinic, Family
from ivfml.cli.console import AsJson, out, print_json, say, table, working
from ivfml.cli.retrain import warn_if_behind
from ivfml.errors import UsageError

if TYPE_CHECKING:
    from ivfml.operations.champions.reviews import Review
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.registry.entries import Decision

Reason = Annotated[str, typer.Option(help="Why. It is kept in the history.", show_default=False)]
By = Annotated[str | None, typer.Option(help="Who decides. Git's user, or the login name, if left out.")]
Override = Annotated[
    bool, typer.Option("--override", help="Go against the gate. It needs --reason, which stays on the model.")
]
Seen = Annotated[
    int | None, typer.Option(help="The number of the last decision that you saw. Refuse if there has been another.")
]
MOMENT = "%Y-%m-%d %H:%M"


def review(
    clinic: AnyClinic = None,
    family: AnyFamily = None,
    version: Annotated[int | None, typer.Option(help="The challenger, or else the latest, if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the models that await approval, or show one model's evidence and write its dossier."""
    from ivfml.operations.champions import reviews
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open()
    if clinic and family:
        found = reviews.review(workspace, clinic, family, version)
        return print_json(found) if as_json else _show_review(workspace, found)
    if version is not None:
        raise UsageError("--version needs a clinic and a family.")
    workspace.require(clinic)
    queue = [each for each in reviews.queue(workspace) if clinic in (None, each.clinic)]
    if as_json:
        return print_json({"queue": queue})
    if not queue:
        return say("Nothing awaits approval. `ivfml review CLINIC FAMILY` shows any model's evidence.")
    drawn = table("Clinic", "Family", "Version", "Champion", "Trained (UTC)", "Why it is proposed")
    for each in queue:
        versions = f"v{each.version}", _version(each.champion)
        drawn.add_row(each.clinic, each.family, *versions, f"{each.trained_at:{MOMENT}}", each.report.succession.reason)
    out.print(drawn)
    return say(f"Next: ivfml review {queue[0].clinic} {queue[0].family}", "bold")


def approve(
    clinic: Clinic,
    family: Family,
    version: Annotated[int | None, typer.Option(help="The challenger if left out.")] = None,
    reason: Reason = "",
    override: Override = False,
    seen: Seen = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Make the challenger the champion."""
    from ivfml.operations.champions import reviews

    _decide(reviews.approve, by, as_json, clinic, family, version, reason=reason, override=override, seen=seen)


def reject(
    clinic: Clinic,
    family: Family,
    reason: Reason,
    version: Annotated[
        int | None, typer.Option(help="The challenger if left out. The champion's version takes it out of service.")
    ] = None,
    seen: Seen = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Turn down the challenger, or withdraw the champion."""
    from ivfml.operations.champions import reviews

    _decide(reviews.reject, by, as_json, clinic, family, version, reason=reason, seen=seen)


def rollback(
    clinic: Clinic,
    family: Family,
    reason: Reason,
    version: Annotated[int | None, typer.Option(help="The champion before this one if left out.")] = None,
    override: Override = False,
    seen: Seen = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Make an earlier version the champion again."""
    from ivfml.operations.champions import reviews

    _decide(reviews.rollback, by, as_json, clinic, family, version, reason=reason, override=override, seen=seen)


def history(
    clinic: AnyClinic = None,
    family: AnyFamily = None,
    on: Annotated[datetime | None, typer.Option(formats=DAY, help="Show what served on this day (UTC).")] = None,
    as_json: AsJson = False,
) -> None:
    """Show every decision and acknowledgement: who, when and why."""
    from ivfml.operations import events
    from ivfml.operations.champions import alerts, reviews
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.oversight.timeline import timeline

    workspace = OpenWorkspace.open()
    if on:
        spells = reviews.served_on(workspace, on.date(), clinic, family)
        if as_json:
            return print_json({"on": on.date(), "served": spells})
        drawn = table("Clinic", "Family", "Version", "From (UTC)", "Until", "By")
        for spell in spells:
            until = f"{spell.until:{MOMENT}}" if spell.until else "still serving"
            drawn.add_row(spell.clinic, spell.family, f"v{spell.version}", f"{spell.since:{MOMENT}}", until, spell.by)
        return out.print(drawn if spells else f"No model served on {on.date()}.")
    if as_json:
        decisions = reviews.history(workspace, clinic, family)
        happened = [] if family else events.events(workspace.record, clinic)
        noted = [each for each in alerts.acknowledgements(workspace, clinic) if family in (None, each.family)]
        return print_json({"decisions": decisions, "events": happened, "acknowledgements": noted})
    drawn = table("When (UTC)", "Model", "Decision", "Champion", "By", "Why")
    for each in timeline(workspace, clinic, family):
        made, about = each.decision, " ".join(filter(None, (each.clinic, each.family)))
        what = (f"{made.number}. {_did(made)}", _version(made.champion)) if made else (each.verb, "")
        drawn.add_row(f"{each.at:{MOMENT}}", about, *what, each.actor, each.reason)
    return out.print(drawn if drawn.rows else "Nothing has been decided yet.")


def audit(
    clinic: Clinic, on: Annotated[datetime, typer.Option(formats=DAY, help="The day (UTC).", show_default=False)]
) -> None:
    """Write one file for an auditor: what served on a day, its dossiers and every decision on it."""
    from ivfml.operations.champions.audit import save
    from ivfml.operations.opening import OpenWorkspace

    say(f"For the auditor: {save(OpenWorkspace.open(), clinic, on.date())}")


def _decide(act: Callable[..., "Decision"], by: str | None, as_json: bool, *model: Any, **terms: Any) -> None:
    from ivfml.operations.champions.reviews import OverrideNeededError
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.workspace.git import identity

    workspace = OpenWorkspace.open(catch_up=False)
    with working("Recording the decision and telling MLflow"):
        try:
            decision = act(workspace, *model, actor=by or identity(workspace.root), **terms)
        except OverrideNeededError as error:
            raise OverrideNeededError(f"{error} The options are --override and --reason.") from None
    if as_json:
        print_json(decision)
    else:
        serves = f"Version {decision.champion} serves." if decision.champion else "No model serves."
        say(f"{decision.clinic} {decision.family}: {_did(decision)}. {serves}")
    warn_if_behind(workspace)


def _show_review(workspace: "OpenWorkspace", found: "Review") -> None:
    from rich.text import Text

    from ivfml.cli.status_table import verdict
    from ivfml.operations.champions import reviews
    from ivfml.public import count

    report, model = found.report, f"{found.clinic} {found.family}"
    out.print(Text.assemble((f"{model} v{found.version}: ", "bold"), verdict(report.judgement.verdict, found.fate)))
    period = report.validation_period
    say(f"{report.question} Validated on {count(report.evidence.rows)} cycles, {period.first} to {period.last}.")
    drawn = table("Criterion", "Value (interval)", "Limit", "Verdict")
    limit_above = None
    for each in report.judgement.criteria:
        value = "" if each.value is None else format(each.value, ",.0f" if each.value >= 100 else ".3g")
        if each.low is not None and each.high is not None:
            value += f" ({each.low:.3g} to {each.high:.3g})"
        drawn.add_row(each.label, value, "as above" if each.limit == limit_above else each.limit, verdict(each.verdict))
        limit_above = each.limit
    out.print(drawn)
    for line in (*report.judgement.reasons, report.succession.reason):
        say(line)
    if found.fate:
        say(found.set_aside, "red")
    say(f"Champion now: {_version(found.champion)}. To decide on this state only, add --seen {found.last_decision}.")
    if found.override:
        say(f"The gate was overridden by {found.override}", "yellow")
    say(f"Dossier: {reviews.save_dossier(workspace, found.clinic, found.family, found.version)}")
    if found.waiting:
        for objection in found.objections:
            say(objection, "yellow")
        chosen = f"{model} --version {found.version} --seen {found.last_decision}"
        say(f"Next: `ivfml approve {chosen}` or `ivfml reject {chosen} --reason WHY`", "bold")


def _did(decision: "Decision") -> str:
    action = "withdrawn" if decision.withdraws else decision.action.replace("rolled_back", "restored by rollback")
    return f"v{decision.version} {action}{', overriding the gate' if decision.override else ''}"


def _version(version: int | None) -> str:
    return f"v{version}" if version else "none"
