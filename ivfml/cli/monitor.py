"""`ivfml monitor`."""

from typing import Annotated

import typer

from ivfml.cli.console import AsJson, out, print_json, say, table, warn, working
from ivfml.cli.oversight import print_alerts


def monitor(
    clinic: Annotated[str | None, typer.Option(help="Only this clinic.")] = None,
    family: Annotated[str | None, typer.Option(help="Only this family.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check clinics' recent results, and champions on the cycles since their validation. Changes no champion."""
    from ivfml.operations.champions import monitoring
    from ivfml.operations.exports import stored_totals
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.oversight.briefing import alerts_and_briefing
    from ivfml.public import count

    workspace = OpenWorkspace.open()
    with working("Monitoring"):
        workspace.require(clinic, family)
        for warning in stored_totals.up_to_date(workspace, clinic):
            warn(warning)
        found = list(monitoring.monitor(workspace, clinic, family))
    watches = [each for each in found if isinstance(each, monitoring.Watch)]
    failures = [each for each in found if isinstance(each, monitoring.Unwatched)]
    standing, briefing = alerts_and_briefing(workspace, clinic)
    standing = [alert for alert in standing if family is None or alert.family in (None, family)]
    if as_json:
        results = [each.summary() for each in watches]
        print_json({"results": results, "errors": failures, "alerts": standing, "attention": briefing})
    else:
        drawn = table("Clinic", "Family", "Champion", "Since", "Cycles", "Mature", "Alerts")
        for each in watches:
            seen = each.monitoring
            stopped = each.version != workspace.record.champion(each.clinic, each.family)
            version = f"v{each.version}{', stopped' * stopped}"
            counts = count(seen.cycles), count(seen.mature_cycles), str(len(seen.alerts) or "none")
            style = "yellow" if seen.alerts else None
            drawn.add_row(each.clinic, each.family, version, str(seen.since), *counts, style=style)
        out.print(drawn if found else "There is no champion to watch. `ivfml status` says why.")
        for failure in failures:
            say(f"{failure.clinic} {failure.family}: {failure.error}", "red")
        for page in monitoring.save_pages(workspace, watches):
            say(f"Charts: {page}")
        print_alerts(workspace, clinic, standing, briefing)
    if failures:
        raise typer.Exit(1)
