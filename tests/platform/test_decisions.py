"""The record and MLflow's aliases under every kind of decision. The gate's findings are set by hand."""

from datetime import UTC, date, datetime, timedelta
from itertools import count

import pytest
import sqlalchemy

from ivfml.errors import WorkspaceError
from ivfml.operations.champions import meeting, reviews, serving, status
from ivfml.operations.exports import quality
from ivfml.operations.opening import DecisionError, NotFoundError, OpenWorkspace
from ivfml.operations.retraining import registering
from ivfml.operations.retraining.jobs import FitAnswer
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.promotion.succession import Case, succeed
from ivfml.promotion.verdict import Judgement, Verdict
from ivfml.public import public_metrics
from ivfml.registry.database import FORMATS, SCHEMA
from ivfml.registry.entries import Action
from ivfml.registry.tracking import Tracker
from ivfml.workspace import changes
from ivfml.workspace.store import StoredFile
from tests.platform.workspaces import AS_OF, PARAMS, command

MODEL = ("harbour", "live_birth")
NAME = ".".join(MODEL)
ANN = {"actor": "ann", "reason": "Agreed at the meeting."}
_inputs = count()


def challenge(
    network,
    verdict=Verdict.PASS,
    *,
    promote=True,
    suspend=False,
    against=...,
    model=True,
    fingerprint=None,
):
    """Register the first model again, as if it had been fitted to other inputs."""
    plan, first = Plan(network, Request(clinics=MODEL[:1], families=MODEL[1:])), network.version(*MODEL, 1)
    against = network.record.champion(*MODEL) if against is ... else against
    lineage = first.result.lineage.model_copy(update={"inputs": str(next(_inputs)), "against": against})
    result = first.result.model_copy(update={"version": None, "verdict": verdict, "lineage": lineage})
    job = plan.fit_job(
        plan.items[0], {plan.items[0].export.digest: quality.recorded(network, plan.items[0].export, lineage.code)}
    )
    champion = Judgement(verdict=Verdict.FAIL if suspend else Verdict.PASS, reasons=[])
    found = {"stale": job.stale, "outdated": "it is preferred" * promote}
    succession = succeed(Case(job.policy, Judgement(verdict=verdict, reasons=[]), champion, **found))
    version = first.model_copy(update={"result": result, "fingerprint": fingerprint or lineage.inputs})
    fit = FitAnswer(result=result, challenger=version if model else None, succession=succession)
    return registering.register_result(plan, plan.items[0], fit)


def require_approval(network):
    (network.root / "params.yaml").write_text(PARAMS + "gate: {default: {approval_required: true}}")
    changes.commit_settings(network.root)


def aliases(network):
    return Tracker(network.mlflow.uri).aliases(NAME)


def test_with_approval_required_a_pass_waits_as_challenger(network):
    require_approval(network)
    assert challenge(network).decisions == [Action.REGISTERED, Action.QUEUED]
    network.mlflow.catch_up()
    assert aliases(network) == {"champion": "1", "challenger": "2"}
    assert [(each.version, each.objections) for each in meeting.review(network, "harbour").waiting] == [(2, [])]
    assert serving.champion(network, *MODEL).version == 1

    decision = reviews.approve(network, *MODEL, actor="ann")
    assert (decision.actor, decision.override, serving.champion(network, *MODEL).version) == ("ann", False, 2)
    assert aliases(network) == {"champion": "2"}
    with pytest.raises(DecisionError, match="already the champion"):
        reviews.approve(network, *MODEL, 2, actor="bob")


def test_a_rejected_challenger_needs_an_override_and_a_superseded_one_none(network):
    require_approval(network)
    challenge(network)
    assert Action.SUPERSEDED in challenge(network).decisions
    with pytest.raises(DecisionError, match="needs a reason"):
        reviews.reject(network, *MODEL, actor="ann", reason=" \n")
    assert reviews.reject(network, *MODEL, **ANN).version == 3
    assert aliases(network) == {"champion": "1"}
    with pytest.raises(DecisionError, match="ann rejected version 3"):
        reviews.approve(network, *MODEL, 3, **ANN)
    assert not reviews.approve(network, *MODEL, 2, **ANN).override


def test_an_override_needs_a_reason_and_stays_on_the_model(network):
    challenge(network, Verdict.FAIL)
    with pytest.raises(DecisionError, match="did not pass"):
        reviews.approve(network, *MODEL, **ANN)
    with pytest.raises(DecisionError, match="needs a reason"):
        reviews.approve(network, *MODEL, actor="ann", override=True)
    reviews.approve(network, *MODEL, **ANN, override=True)
    shown = [
        serving.champion(network, *MODEL).override,
        status.status(network)[0].override,
        reviews.dossier(network, *MODEL, 2),
        Tracker(network.mlflow.uri).client.get_model_version(NAME, "2").tags["ivfml.override"],
    ]
    assert all(ANN["reason"] in text for text in shown)


def test_each_rollback_steps_further_back(network):
    challenge(network)
    challenge(network)
    with pytest.raises(DecisionError, match="The gate promoted version 3"):
        reviews.rollback(network, *MODEL, **ANN, seen=4)
    assert [reviews.rollback(network, *MODEL, **ANN).champion for _ in range(2)] == [2, 1]
    assert aliases(network) == {"champion": "1"}
    with pytest.raises(DecisionError, match="no earlier champion"):
        reviews.rollback(network, *MODEL, **ANN)


def test_a_suspended_champion_stops_serving_and_no_rollback_revives_it_or_its_elders(network):
    challenge(network)
    assert challenge(network, Verdict.ERROR, suspend=True, model=False).suspended
    with pytest.raises(serving.NoChampionError, match="Version 2 was suspended"):
        serving.champion(network, *MODEL)
    assert aliases(OpenWorkspace.open(network.root)) == {}
    for version, objection in ((None, "It was suspended"), (1, "never checked")):
        with pytest.raises(DecisionError, match=objection):
            reviews.rollback(network, *MODEL, version, **ANN)
    assert reviews.rollback(network, *MODEL, **ANN, override=True).override


def test_the_successor_of_a_suspended_champion_needs_no_override(network):
    require_approval(network)
    assert challenge(network, suspend=True).champion is None
    assert not reviews.approve(network, *MODEL, actor="ann").override


def test_an_older_export_changes_no_champion(network):
    check = quality.latest(network, "harbour")
    export = check.export.model_copy(update={"files": (StoredFile.of("later.csv", b""),)})
    report = check.report.model_copy(update={"as_of": AS_OF + timedelta(days=400)})
    network.record.append(notes=[check.model_copy(update={"export": export, "report": report}).note])
    settled = challenge(network, suspend=True)
    assert (settled.decisions, settled.champion) == ([Action.REGISTERED], 1)


def test_a_fit_judged_against_a_replaced_champion_is_not_recorded(network):
    challenge(network)
    before = network.record.decisions()
    assert challenge(network, against=1) is None
    assert network.record.decisions() == before


def test_a_reviewer_who_prefers_a_passing_model_needs_no_override(network):
    assert challenge(network, promote=False).champion == 1
    decision = reviews.approve(network, *MODEL, 2, **ANN)
    assert (decision.champion, decision.override) == (2, False)


def test_the_same_model_is_no_new_version_and_is_promoted_once_it_passes(network):
    challenge(network, Verdict.INSUFFICIENT_EVIDENCE, fingerprint="same")
    assert challenge(network, Verdict.INSUFFICIENT_EVIDENCE, fingerprint="same").decisions == []
    passed = challenge(network, fingerprint="same")
    assert (passed.decisions, passed.champion) == ([Action.REJUDGED, Action.PROMOTED], 2)
    assert network.version(*MODEL, 2).result.verdict is Verdict.PASS
    reviews.rollback(network, *MODEL, **ANN)
    assert challenge(network, fingerprint="same").champion == 1


def test_status_gives_the_champions_own_figures_beside_an_unserved_challenger(network):
    own = network.version(*MODEL, 1).result
    challenge(network, Verdict.FAIL)
    row = next(row for row in status.status(network) if (row.clinic, row.family) == MODEL)
    assert (row.version, row.champion, row.champion_metrics) == (2, 1, public_metrics(own.metrics))
    assert AS_OF - timedelta(days=30) < row.outcomes_until < AS_OF


def test_history_tells_which_version_served_on_a_day(network):
    standing = network.record.standing("elsewhere", "transfer")
    steps = [(Action.PROMOTED, 1, 1), (Action.QUEUED, 2, 5), (Action.APPROVED, 2, 10), (Action.SUSPENDED, 2, 20)]
    for action, version, day in steps:
        standing = standing.then(action, version, "ann", "Why.")
        dated = standing.decisions[-1].model_copy(update={"at": datetime(2020, 1, day, 12, tzinfo=UTC)})
        network.record.append(decisions=[dated])
    served = {day: [each.version for each in reviews.served_on(network, date(2020, 1, day))] for day in (7, 10, 20, 21)}
    assert served == {7: [1], 10: [1, 2], 20: [2], 21: []}


@pytest.mark.parametrize("step", ["set_terminated", "create_model_version", "set_registered_model_alias"])
def test_a_crash_after_any_write_to_mlflow_is_completed_by_the_next_reader(network, monkeypatch, step):
    from mlflow import MlflowClient

    def crash(*arguments, real=getattr(MlflowClient, step)):  # noqa: B008
        real(*arguments)
        raise KeyboardInterrupt

    challenge(network)
    with monkeypatch.context() as patched:
        patched.setattr(MlflowClient, step, crash)
        with pytest.raises(KeyboardInterrupt):
            network.mlflow.catch_up()
    assert network.mlflow.behind

    assert not OpenWorkspace.open(network.root).mlflow.behind
    client = Tracker(network.mlflow.uri).client
    assert aliases(network) == {"champion": "2"}
    assert len(client.search_model_versions(f"name = '{NAME}'")) == 2
    assert len(client.search_runs([client.get_experiment_by_name(NAME).experiment_id])) == 2


def test_champions_serve_and_decisions_stand_while_mlflow_is_broken(workspace):
    (workspace / "mlflow.db").write_text("not a database" * 100)
    withdrawn = command("reject", *MODEL, "--version", 1, "--reason", "A test.", "--by", "ann", cwd=workspace)
    assert withdrawn.returncode == 0
    assert "No model serves" in withdrawn.stdout
    assert "MLflow does not have" in withdrawn.stderr

    (workspace / "mlflow.db").unlink()
    network = OpenWorkspace.open(workspace)
    assert aliases(network) == {}
    assert list(Tracker(network.mlflow.uri).numbers(NAME).values()) == ["1"]


def test_the_database_refuses_to_rewrite_the_record(network):
    for table in SCHEMA.tables:
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET id = -id"):
            with pytest.raises(sqlalchemy.exc.DBAPIError, match="append-only"), network.record.engine.begin() as link:
                link.exec_driver_sql(statement)
    with pytest.raises(sqlalchemy.exc.IntegrityError):
        network.record.append(decisions=network.record.decisions()[-1:])


def test_a_record_from_a_later_release_is_refused_clearly(network):
    with network.record.engine.begin() as connection:
        connection.execute(FORMATS.insert().values(format=99))
    with pytest.raises(WorkspaceError, match="Upgrade ivfml"):
        OpenWorkspace.open(network.root)


def test_unknown_names_get_the_nearest_spelling(network):
    for model, hint in (
        (("harbor", "transfer", 1), "'harbour'"),
        (("harbour", "livebirth", 1), "'live_birth'"),
        ((*MODEL, 10**30), "no version"),
    ):
        with pytest.raises(NotFoundError, match=hint):
            reviews.review(network, *model)


def test_the_commands_show_a_review_and_its_history(network):
    require_approval(network)
    challenge(network)
    network.mlflow.catch_up()
    shown = command("review", *MODEL, cwd=network.root).stdout
    assert "ivfml approve harbour live_birth --version 2 --seen 4" in " ".join(shown.split())
    assert (network.reports / "harbour/live_birth-v2.html").is_file()
    reviews.reject(network, *MODEL, actor="ann", reason="[red]Too new[/red]")
    assert "[red]Too" in command("history", *MODEL, cwd=network.root).stdout
    stale = command("approve", *MODEL, "--version", 2, "--seen", 4, "--override", "--reason", "Why", cwd=network.root)
    assert (stale.returncode, network.record.champion(*MODEL)) == (1, 1)
    assert "ann rejected version 2" in stale.stderr
