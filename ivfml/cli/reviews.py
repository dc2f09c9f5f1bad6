"""`ivfml review`, `approve`, `reject`, `rollback`, `history`, `minutes` and `audit`."""

import sys
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ivfml.cli.arguments import DAY, AnyClinic, AnyFamily, Clinic, Family
from ivfml.cli.console import AsJson, err, out, print_json, say, table, warn, working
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
OneOrAll = Annotated[
    str | None, typer.Argument(metavar="[FAMILY]", help="All that waits at the clinic if left out.", show_default=False)
]
MOMENT = "%Y-%m-%d %H:%M"


def review(
    clinic: AnyClinic = None,
    family: AnyFamily = None,
    version: Annotated[int | None, typer.Option(help="The challenger, or else the latest, if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the clinics that await a decision, show what would change at one, or show one model's evidence."""
    from ivfml.cli.meeting import show_agenda, show_changes, show_clinic
    from ivfml.operations.champions import meeting, reviews
    from ivfml.operations.opening import OpenWorkspace

    workspace = OpenWorkspace.open()
    if clinic and family:
        found = reviews.review(workspace, clinic, family, version)
        if found.waiting and not as_json:
            show_changes([found])
        return print_json(found) if as_json else _show_review(workspace, found)
    if version is not None:
        raise UsageError("--version needs a clinic and a family.")
    items = [meeting.review(workspace, clinic)] if clinic else meeting.agenda(workspace)
    items = [item for item in items if item.waiting]
    if as_json:
        return print_json({"clinics": items, "queue": [each for item in items for each in item.waiting]})
    if not items:
        return say("Nothing awaits approval. `ivfml review CLINIC FAMILY` shows any model's evidence.")
    return show_clinic(items[0]) if clinic else show_agenda(items)


def approve(
    clinic: Clinic,
    family: OneOrAll = None,
    version: Annotated[int | None, typer.Option(help="The challenger if left out.")] = None,
    reason: Reason = "",
    override: Override = False,
    seen: Seen = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Make all that waits at a clinic serve, or one family's challenger."""
    _decide("approved", by, as_json, clinic, family, version, reason=reason, override=override, seen=seen)


def reject(
    clinic: Clinic,
    reason: Reason,
    family: OneOrAll = None,
    version: Annotated[
        int | None, typer.Option(help="The challenger if left out. The champion's version takes it out of service.")
    ] = None,
    seen: Seen = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Turn down all that waits at a clinic or one family's challenger, or withdraw a champion."""
    _decide("rejected", by, as_json, clinic, family, version, reason=reason, seen=seen)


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
    _decide("rolled_back", by, as_json, clinic, family, version, reason=reason, override=override, seen=seen)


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


def minutes(
    on: Annotated[datetime | None, typer.Option(formats=DAY, help="The day (UTC). Today if left out.")] = None,
) -> None:
    """Write the minutes of a day's decisions: who decided what and why, and what it changed for patients."""
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.oversight.minutes import save

    say(f"Minutes: {save(OpenWorkspace.open(), on.date() if on else None)}")


def audit(
    clinic: Clinic,
    on: Annotated[datetime, typer.Option(formats=DAY, help="The day (UTC).", show_default=False)],
    since: Annotated[
        datetime | None, typer.Option(formats=DAY, help="List changes from this day, if not from a year before.")
    ] = None,
) -> None:
    """Write one file for an auditor: what served on a day, its dossiers, its policy and each change before it."""
    from ivfml.operations.champions.audit import save
    from ivfml.operations.opening import OpenWorkspace

    with working("Writing"):
        path = save(OpenWorkspace.open(), clinic, on.date(), since.date() if since else None)
    say(f"For the auditor: {path}")


def _decide(
    verb: str, by: str | None, as_json: bool, clinic: str, family: str | None, version: int | None, **terms: Any
) -> None:
    from ivfml.operations.champions import journeys, meeting, reviews
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.registry.entries import Action
    from ivfml.workspace.git import identity

    if family is None and version is not None:
        raise UsageError("--version needs a family.")
    workspace, action = OpenWorkspace.open(catch_up=False), Action(verb)
    terms["actor"] = by or identity(workspace.root)
    if family:
        _go_on_despite(reviews.split_warning(workspace, clinic, family, version, action))
    elif action is Action.APPROVED:
        _go_on_despite(journeys.warning_for_set(workspace, workspace.record.standings(clinic)))
    one: dict[Action, Callable[..., Decision]] = {Action.APPROVED: reviews.approve, Action.REJECTED: reviews.reject}
    whole: Callable[..., list[Decision]] = meeting.approve if action is Action.APPROVED else meeting.reject
    with working("Recording the decision and telling MLflow"):
        try:
            act = one.get(action, reviews.rollback)
            made = [act(workspace, clinic, family, version, **terms)] if family else whole(workspace, clinic, **terms)
        except reviews.OverrideNeededError as error:
            raise reviews.OverrideNeededError(f"{error} The options are --override and --reason.") from None
    if as_json:
        print_json(made[0] if family else {"decisions": made})
    else:
        for decision in made:
            serves = f"Version {decision.champion} serves." if decision.champion else "No model serves."
            say(f"{decision.clinic} {decision.family}: {_did(decision)}. {serves}")
        if not family:
            left = meeting.agenda(workspace)
            say(f"Next: ivfml review {left[0].clinic}" if left else "Nothing else waits. Next: ivfml minutes", "bold")
    warn_if_behind(workspace)


def _go_on_despite(warning: str) -> None:
    """A person at a terminal is asked. A program is only told."""
    if warning:
        warn(warning)
        if sys.stdin.isatty() and err.is_terminal and not typer.confirm("Go on?", err=True):
            say("Nothing was changed.")
            raise typer.Exit(1)


def _show_review(workspace: "OpenWorkspace", found: "Review") -> None:
    from rich.text import Text

    from ivfml.cli.status_table import verdict
    from ivfml.operations.champions import reviews
    from ivfml.reports.cells import show

    report, model = found.report, f"{found.clinic} {found.family}"
    out.print(Text.assemble((f"{model} v{found.version}: ", "bold"), verdict(report.judgement.verdict, found.fate)))
    period = report.validation_period
    which = f"It updates version {report.updates}, which was validated" if report.updates else "Validated"
    say(f"{report.question} {which} on {report.checked_on(f', {period.first} to {period.last}')}.")
    drawn = table("Criterion", "Value (interval)", "Limit", "Verdict")
    limit_above = None
    for each in report.judgement.criteria:
        shown = show(each.value, each.low, each.high)
        value = "" if each.value is None else f"{shown.text} {shown.interval}".strip()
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
    return f"v{decision.version} {action}{', overriding the gate' * decision.override}{' unaided' * decision.unaided}"


def _version(version: int | None) -> str:
    return f"v{version}" if version else "none"
