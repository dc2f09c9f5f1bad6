"""`ivfml retrain` and `status`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from ivfml.cli.arguments import Families
from ivfml.cli.console import AsJson, print_json, say, warn

if TYPE_CHECKING:
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.retraining.planning import Request
    from ivfml.operations.retraining.registering import Retrained

NO_EXPORTS = "There is no export yet. Next: ivfml add CLINIC FILE"


def retrain(
    clinics: Annotated[list[str] | None, typer.Option("--clinic", help="Only this clinic. May be repeated.")] = None,
    families: Families = None,
    rev: Annotated[
        str | None,
        typer.Option(help="Refit from this git revision and say whether the record is reproduced. Changes nothing."),
    ] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Also retrain where only other clinics' exports have changed.")
    ] = False,
    select: Annotated[
        bool, typer.Option("--select", help="Try every candidate now, even where no selection is due.")
    ] = False,
    trial: Annotated[
        bool, typer.Option("--trial", help="Fit and judge with the settings on disk, but record and promote nothing.")
    ] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", "-S", metavar="KEY=VALUE", help="A trial with this setting, such as methods.folds=3."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check, train, validate and promote whatever has changed."""
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.operations.retraining import trials
    from ivfml.operations.retraining.planning import Request

    request = Request.of(clinics or (), families or (), rev, refresh=refresh, select=select)
    experiment = trials.Experiment.current()
    workspace = OpenWorkspace.open(experiment.workspace if experiment else None, catch_up=False)
    if trial or settings or experiment:
        request = trials.prepare(workspace, request, trials.parse_settings(settings or ()), experiment)
    if experiment and experiment.copy == workspace.root:
        warn("DVC leaves the experiment's settings in params.yaml. The next retraining uses them unless you undo that.")
    results = run(workspace, request, as_json)
    if experiment:
        experiment.save(results)


def run(workspace: "OpenWorkspace", request: "Request", as_json: bool) -> list["Retrained"]:
    from ivfml.cli.progress_bar import Watcher
    from ivfml.cli.status_table import print_results
    from ivfml.operations.retraining import running
    from ivfml.promotion.verdict import Verdict

    watcher = Watcher()
    with watcher.bar:
        results = running.retrain(workspace, request, watcher)
    if as_json:
        print_json({"results": results})
    elif not results:
        say(NO_EXPORTS)
    else:
        say(_summary(results, request), "bold")
        for line in _steps(results) if request.writes else ():
            say(line)
        print_results(results, [_happened(result, request) for result in results])
    if any(result.verdict is Verdict.ERROR for result in results):
        raise typer.Exit(1)
    return results


def status(as_json: AsJson = False) -> None:
    """Show each clinic's champions, latest verdicts and headline metrics."""
    from ivfml.cli.status_table import print_results
    from ivfml.operations import events
    from ivfml.operations.champions import status
    from ivfml.operations.exports.disagreements import disagreements
    from ivfml.operations.opening import OpenWorkspace
    from ivfml.workspace.snapshot import Snapshot

    workspace = OpenWorkspace.open()
    snapshot = Snapshot.at(workspace.root)
    rows, waiting = status.status(workspace), status.not_retrained(workspace, snapshot)
    retired = list(events.retired(workspace.record))
    for disagreement in disagreements(workspace, snapshot):
        warn(disagreement)
    if as_json:
        return print_json({"results": rows, "not_retrained": waiting, "retired": retired})
    if rows:
        print_results(rows)
    if retired:
        say(f"Retired: {', '.join(retired)}.")
    if waiting:
        say(f"Next: `ivfml retrain`, for the new export of {', '.join(waiting)}.", "bold")
    elif not (rows or retired):
        say(NO_EXPORTS)
    return warn_if_behind(workspace)


def warn_if_behind(workspace: "OpenWorkspace") -> None:
    if workspace.mlflow.behind:
        warn("MLflow does not have the latest decisions yet. They stand, and the next command will try again.")


def _summary(results: list["Retrained"], request: "Request") -> str:
    if request.trial:
        fitted = sum(result.trained for result in results)
        return f"A trial of {fitted} model(s), with the change in log loss. Nothing was recorded or promoted."
    if request.reproduce:
        recorded = [result.reproduced for result in results if result.reproduced is not None]
        if not recorded:
            return "Refitted. This revision was never retrained, so there is nothing to compare. Nothing was changed."
        return f"Reproduced {sum(recorded)} of {len(recorded)} recorded results exactly. Nothing was changed."
    if not any(result.due for result in results):
        return "Nothing has changed since the last retraining."
    counts = {
        "trained": sum(result.trained for result in results),
        **{what: sum(what in result.decisions for result in results) for what in ("promoted", "queued", "suspended")},
        "unchanged": sum(not result.due for result in results),
    }
    return "Models: " + ", ".join(f"{n} {what}" for what, n in counts.items() if n or what == "trained") + "."


def _steps(results: list["Retrained"]) -> list[str]:
    """How many models took each step, and why."""
    words = {"select": "Selected", "refit": "Refitted", "follow": "Followed"}
    taken = Counter((result.step, result.why) for result in results if result.step and result.why)
    return [f"{words[step]} {count}: {why[0].lower()}{why[1:]}" for (step, why), count in sorted(taken.items())]


def _happened(result: "Retrained", request: "Request") -> str:
    """What this run did to one model, in the few words that follow its verdict."""
    from ivfml.cli.status_table import verdict_names_version

    if request.reproduce:
        return {True: "reproduced", False: "DIFFERS", None: "not recorded"}[result.reproduced]
    if not result.due:
        return "unchanged"
    if request.trial:
        return "" if result.log_loss_change is None else f"{result.log_loss_change:+.4f}"
    if not result.decisions:
        return "not refitted" if result.step == "follow" else "same model" if result.version else ""
    if not result.trained and "promoted" not in result.decisions:
        return result.decisions[-1]
    if "queued" in result.decisions:
        named = verdict_names_version(result) and result.challenger == result.version
        return "queued" if named else f"v{result.challenger} queued"
    return f"v{result.champion} promoted" if "promoted" in result.decisions else "not promoted"
