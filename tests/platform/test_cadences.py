"""A steady simulated clinic through monthly exports: which step is due, and what each leaves behind."""

import shutil
from datetime import date, timedelta
from functools import cache

import pytest

from ivfml import Workspace
from ivfml.operations.champions import monitoring, reviews, serving
from ivfml.operations.clinics import erasing
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import planning, running, worker
from ivfml.operations.retraining.planning import Request
from ivfml.promotion.verdict import Verdict
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.cadence import Basis, Cadence, Method, step_due
from ivfml.workspace import changes
from ivfml.workspace.store import UnavailableError
from tests.platform.workspaces import add

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cadences")]
FIRST, MONTH, QUARTER, YEAR = date(2025, 3, 31), date(2025, 4, 30), date(2025, 6, 30), date(2026, 3, 31)
BIRTHS, EGGS = ("own", "multi_cycle"), ("own", "oocyte_yield")
PARAMS = "families: [multi_cycle, oocyte_yield]\nmethods: {folds: 2}\nclinics: {lender: {families: []}}\n"


@cache
def table(clinic, day):
    rows = simulate(Clinic(clinic, 4000 if clinic == "own" else 600), seed=len(clinic)).table(day)
    return rows.assign(patient_id=clinic + rows["patient_id"])


def retrain(workspace, day=None, **request):
    if day:
        add(workspace.root, "own", table("own", day), day)
    rows = running.retrain(workspace, Request(**request), servers=False, publish=False)
    return {(row.clinic, row.family): row for row in rows}


def steps(rows):
    return {row.step for row in rows.values()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("cadences") / "network"
    changes.create(root)
    (root / "params.yaml").write_text(PARAMS)
    add(root, "lender", table("lender", FIRST), FIRST)
    first = retrain(OpenWorkspace.open(root, catch_up=False), FIRST)
    assert [(row.step, row.champion) for row in first.values()] == [("select", 1)] * 2
    return root


@pytest.fixture
def network(built, tmp_path):
    return OpenWorkspace.open(shutil.copytree(built, tmp_path / "network"), catch_up=False)


def test_a_month_follows_a_quarter_refits_and_a_year_selects(network):
    first = serving.champion(network, *BIRTHS).model
    month = retrain(network, MONTH)
    moved = serving.champion(network, *BIRTHS).model
    assert (steps(month), month[BIRTHS].champion, month[EGGS].champion) == ({"follow"}, 2, 2)
    # The journey that serves is fitted again to every export. The fit that was validated only moves its levels.
    before, after = ([stage.scores for stage in each.validated.journey.stages.values()] for each in (first, moved))
    assert (after, moved.learnt_until > first.learnt_until) == (before, True)
    stored = [each.monitoring for each in monitoring.latest(network)]
    assert [each.monitoring for each in monitoring.monitor(network)] == stored
    assert steps(retrain(network)) == {None}
    assert all(row.reproduced for row in retrain(network, reproduce=True).values())

    quarter = retrain(network, QUARTER)
    report = serving.report(network, *BIRTHS, quarter[BIRTHS].version)
    assert (steps(quarter), report.selected.version) == ({"refit"}, 1)
    assert [each.name for each in report.candidates] == [first.candidate]
    assert "selection of version 1" in reviews.dossier(network, *BIRTHS, quarter[BIRTHS].version)
    assert all(row.reproduced for row in retrain(network, reproduce=True).values())

    year = retrain(network, YEAR)
    report = serving.report(network, *BIRTHS, year[BIRTHS].version)
    assert (steps(year), report.selected) == ({"select"}, None)
    assert any(each.from_paper and each.validation for each in report.candidates)


def test_mlflow_gets_no_second_wheel_and_for_a_new_level_no_plots_or_dossier(network, monkeypatch):
    import mlflow

    retrain(network, MONTH)
    retrain(network, QUARTER)
    network.mlflow.catch_up()
    client = mlflow.MlflowClient(network.mlflow.uri, network.mlflow.uri)
    runs = [client.get_run(client.get_model_version("own.multi_cycle", number).run_id) for number in "123"]
    kept = network.state / "artifacts"
    files = [
        {path.name for path in (kept / "own.multi_cycle" / run.info.run_id / "artifacts").iterdir()} for run in runs
    ]
    assert (files[1], files[0] - files[2]) == ({"model"}, {"candidates.json"})
    assert (runs[1].data.tags["ivfml.level_of"], runs[2].data.tags["ivfml.selection"]) == ("1", "1")
    assert len({path.stat().st_ino for path in kept.rglob("*.whl")}) == 1
    monkeypatch.setenv("MLFLOW_TRACKING_URI", network.mlflow.uri)
    monkeypatch.chdir(network.root)
    loaded = mlflow.pyfunc.load_model("models:/own.multi_cycle/2")
    assert loaded.predict(table("own", FIRST).tail(50))["p_live_birth"].notna().any()


def test_a_family_that_kills_the_worker_of_its_batch_costs_the_clinic_no_other(network, monkeypatch):
    def fit(job, real=worker.fit):
        if job.family == EGGS[1]:
            raise UnavailableError("A worker process was lost.")
        return real(job)

    monkeypatch.setattr(worker, "fit", fit)
    found = retrain(network, MONTH)
    assert [(found[each].verdict, found[each].champion) for each in (BIRTHS, EGGS)] == [("pass", 2), ("error", 1)]


def test_a_selection_can_be_asked_for_and_shows_its_candidates_even_on_an_existing_version(network):
    retrain(network, QUARTER)
    row = retrain(network, select=True)[BIRTHS]
    assert (row.step, row.version, row.trained, row.decisions) == ("select", 2, False, ["rejudged"])
    assert "selection of version" not in reviews.dossier(network, *BIRTHS, 2)
    assert retrain(network, select=True)[BIRTHS].decisions == []


def test_a_new_level_does_not_push_aside_a_challenger_that_awaits_approval(network):
    (network.root / "params.yaml").write_text(PARAMS + "gate: {default: {approval_required: true}}")
    assert retrain(network, MONTH)[BIRTHS].challenger == 2
    assert retrain(network, MONTH + timedelta(days=31))[BIRTHS].step == "follow"
    erasing.erase(network, "own", [table("own", FIRST)["patient_id"].iloc[0]], actor="ann", reason="Consent")
    waiting = retrain(network)[BIRTHS].challenger
    assert not network.version(*BIRTHS, waiting).result.updates
    assert retrain(network, QUARTER)[BIRTHS].step == "refit"


def test_a_release_that_alters_no_answer_makes_nothing_due(network, monkeypatch):
    later = "99.0+" + planning.code_version().rpartition("+")[2]
    for module in (planning, worker):
        monkeypatch.setattr(module, "code_version", lambda: later)
    assert steps(retrain(network)) == {None}


@pytest.mark.parametrize("position", [0, -300], ids=["in training", "in validation"])
def test_after_an_erasure_a_model_that_never_saw_her_serves(network, position):
    before = serving.champion(network, *EGGS).model
    rows = table("own", FIRST)
    her = rows[rows["cycle_type"] == "fresh"].sort_values("cycle_date").drop_duplicates("patient_id").iloc[position]
    erasing.erase(network, "own", [her["patient_id"]], actor="ann", reason="Consent")
    found = retrain(network)
    assert [(row.step, row.champion) for row in found.values()] == [("refit", 2)] * 2
    assert serving.champion(network, *EGGS).model.predictor != before.predictor
    assert serving.report(network, *EGGS, 2).window_uses == 0
    assert steps(retrain(network)) == {None}


@pytest.mark.parametrize("how", ["erase", "opt out", "retire", "retract"])
def test_what_a_clinic_withdraws_leaves_the_models_that_it_taught(network, how):
    root, api = network.root, Workspace.open(network.root)
    (root / "params.yaml").write_text(PARAMS.replace(", oocyte_yield", ""))
    add(root, "other", table("other", MONTH), MONTH)
    borrowed = retrain(network, clinics=("own",), refresh=True)[BIRTHS].champion
    before = serving.champion(network, *BIRTHS).model
    assert before.candidate == "journey"
    if how == "erase":
        api.erase("other", table("other", MONTH)["patient_id"].iloc[0], reason="Consent")
    elif how == "opt out":
        (root / "params.yaml").write_text(
            (root / "params.yaml").read_text().replace("{lender", "{other: {share: false}, lender")
        )
    else:
        getattr(api, how)("other", reason="It was asked for")
    row = retrain(network, clinics=("own",))[BIRTHS]
    assert (row.champion, "withdrawn" in row.why, "withdrawn" in row.note) == (borrowed + 1, True, True)
    assert serving.champion(network, *BIRTHS).model.predictor != before.predictor
    assert steps(retrain(network, clinics=("own",))) == {None}


@pytest.mark.parametrize(
    ("days", "changed", "state", "step"),
    [
        (30, {}, {}, "follow"),
        (89, {}, {}, "refit"),
        (365, {}, {}, "select"),
        (0, {}, {}, "refit"),
        (30, {"rows": 1200}, {}, "refit"),
        (30, {"settings": "other"}, {}, "select"),
        (30, {"columns": ("amh",)}, {}, "select"),
        (30, {"lenders": {"new": "1"}}, {}, "follow"),
        (89, {"lenders": {"new": "1"}}, {}, "select"),
        (30, {}, {"serving": False}, "follow"),
        (89, {}, {"serving": False}, "select"),
        (30, {}, {"serving": False, "unsettled": True}, "select"),
        (89, {}, {"verdict": Verdict.FAIL}, "select"),
    ],
)
def test_the_step_that_is_due(days, changed, state, step):
    then, state = Basis(as_of=FIRST, rows=1000), {"serving": True, "unsettled": False, "verdict": Verdict.PASS} | state
    last = Cadence(method=Method(candidate="any", as_of=FIRST), fit=then, verdict=state.pop("verdict"), followed=then)
    now = then.model_copy(update={"as_of": FIRST + timedelta(days=days), "export": "new"} | changed)
    assert step_due(now, last, **state).step == step
