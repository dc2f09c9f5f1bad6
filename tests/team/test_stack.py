"""The team stack as plain processes, with a workspace that was moved to it. Each test follows on from the last."""

import io
import json
import os
import socket
from contextlib import suppress
from types import SimpleNamespace

import dask
import distributed
import httpx
import psutil
import pytest

from benchmarks import fault_rig
from benchmarks.fault_rig import LATER, PATIENT, open_network
from benchmarks.runs import COMMAND, Run, succeed, until
from infra import programs
from infra.settings import VARIABLES
from ivfml.errors import UsageError, WorkspaceError
from ivfml.operations.accounts import Accounts
from ivfml.operations.roles import AccountKind, Role
from ivfml.operations.upkeep import backups, moving
from ivfml.services.prefect_server import PrefectServer
from tests.clinics.years import KILLED, files_with, holds

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("team")]


@pytest.fixture(scope="module")
def team(rig, webhook):
    try:
        for program in ("postgres", "weed", "git"):
            programs.find(program)
    except UsageError as missing:
        pytest.skip(str(missing))
    # Made before the move, which must bring it along.
    token = Accounts(open_network(rig.trained).record.engine).add("clinic system", AccountKind.TOKEN, Role.VIEWER, None)
    with rig.team() as (root, services):
        succeed(root, "git", "remote", "add", "origin", services.stack.repository)
        succeed(root, "git", "push", "origin", "main")
        models = f"http://{services.stack.address('serve')}/api/v1/clinics"
        with httpx.Client(base_url=models, headers={"Authorization": f"Bearer {token}"}, timeout=120) as api:
            yield SimpleNamespace(root=root, services=services, stack=services.stack, api=api)
        started = ours(services.stack)
    until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started), seconds=60)


def ours(stack):
    found = []
    for tether in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if str(stack.folder) in " ".join(tether.cmdline()):
                found += tether.children(recursive=True)
    return found


def ask(team, clinic):
    return team.api.post(f"/{clinic}/models/multi_cycle/predict", json=PATIENT)


def test_the_move_brought_the_history_the_champion_and_the_token(team, rig):
    assert fault_rig.state(team.root) == embedded_state(rig.trained)
    assert ask(team, "harbour").json()["model_version"] == 1
    assert moving.move(team.root).versions == 2


def embedded_state(root):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("IVFML_")]:
            patch.delenv(name)
        return fault_rig.state(root)


def test_an_export_pushed_from_a_second_clone_is_trained_on_schedule_by_dask_and_served(team, rig, webhook, tmp_path):
    import mlflow
    import pandas as pd

    assert ask(team, "lakeside").status_code == 404
    clone = tmp_path / "second"
    succeed(tmp_path, "git", "clone", team.stack.repository, clone)
    (tmp_path / "cycles.csv").write_bytes(fault_rig.export("lakeside", LATER))
    succeed(clone, *COMMAND, "add", "lakeside", "../cycles.csv", "--as-of", LATER)
    succeed(clone, *COMMAND[:2], "dvc", "push", variables={"DVC_SITE_CACHE_DIR": str(tmp_path / "dvc")})
    succeed(clone, "git", "push")
    shown = json.loads(succeed(clone, *COMMAND, "schedule", "--cron", "* * * * *", "--json").output)
    assert (shown["schedule"]["cron"], shown["schedule"]["workers"]) == ("* * * * *", 1)

    (told, *_) = until(lambda: webhook.heard, pause=0.2)
    assert told["ok"], json.dumps(told)
    assert ("lakeside", "multi_cycle", 1) in [
        (each["clinic"], each["family"], each["version"]) for each in told["promoted"]
    ]
    assert "lakeside.transfer v1" in told["text"].partition("Awaiting review")[2]

    answer = ask(team, "lakeside").json()
    mlflow.set_tracking_uri(os.environ["IVFML_MLFLOW_URI"])
    try:
        champion = mlflow.pyfunc.load_model("models:/lakeside.multi_cycle@champion")
    finally:
        mlflow.set_tracking_uri(None)
    assert champion.predict(pd.DataFrame([PATIENT]))["p_live_birth"].item() == pytest.approx(answer["p_live_birth"])

    # Dask read the environment when it was imported, before the stack had set its certificates there.
    with (
        dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env())),
        distributed.Client(os.environ["IVFML_DASK_ADDRESS"], set_as_default=False) as client,
    ):
        steps = client.run_on_scheduler(lambda dask_scheduler: [step[:3] for step in dask_scheduler.transition_log])
    on_dask = {key.partition("-")[0] for key, _, state in steps if state == "memory"}
    assert on_dask == {"check", "summarise", "fit_each"}

    with PrefectServer.of(os.environ["IVFML_PREFECT_API"]).client() as prefect:
        done = {"flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}, "name": {"like_": "scheduled 2"}}}
        until(lambda: prefect.post("/flow_runs/filter", json=done).json(), pause=0.2)
        names = [run["name"] for run in prefect.post("/flow_runs/filter").json()]
        artefacts = prefect.post("/artifacts/filter", json={"artifacts": {"key": {"any_": ["summary"]}}}).json()
    assert any(name.startswith("retrain lakeside at ") for name in names)
    assert any("lakeside.multi_cycle v1" in each["data"] for each in artefacts)

    checks = json.loads(succeed(clone, *COMMAND, "doctor", "--json").output)["checks"]
    assert {each["health"] for each in checks if each["check"] != "disk"} == {"ok"}, checks
    assert json.loads(succeed(clone, *COMMAND, "schedule", "--off", "--json").output) == {"schedule": None}
    worker = team.stack.folder / "worker" / "workspace"
    assert len({succeed(root, "git", "rev-parse", "HEAD").output for root in (clone, worker)}) == 1


def test_every_port_is_on_loopback_and_no_secret_is_on_a_command_line(team):
    secrets = json.loads((team.stack.folder / "client" / "credentials.json").read_text()).values()
    listening = set()
    for process in ours(team.stack):
        with suppress(psutil.NoSuchProcess):
            listening |= {each.laddr for each in process.net_connections() if each.status == "LISTEN"}
            assert not any(secret in " ".join(process.cmdline()) for secret in secrets)
    assert {team.stack.port(name) for name in ("s3", "mlflow", "dask-scheduler")} <= {each.port for each in listening}
    assert {each.ip for each in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("port", "path"),
    [
        ("serve", "/api/v1/status"),
        ("mlflow", "/api/2.0/mlflow/registered-models/search"),
        ("prefect", "/api/admin/version"),
        ("s3", "/exports"),
        ("filer.port", "/buckets/exports/"),
    ],
)
def test_nothing_answers_without_a_credential(team, port, path):
    assert httpx.get(f"http://127.0.0.1:{team.stack.port(port)}{path}", timeout=120).status_code in (401, 403)


def test_postgresql_and_dask_refuse_a_client_without_one(team):
    import ssl

    import psycopg

    for user in ("ivfml", "postgres"):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(host="127.0.0.1", port=team.stack.port("postgres"), user=user, password="wrong")
    context = ssl.create_default_context(cafile=os.environ["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"])
    plain = socket.create_connection(("127.0.0.1", team.stack.port("dask-scheduler")), timeout=120)
    # A scheduler greets whoever it lets in.
    with suppress(ssl.SSLError, ConnectionResetError), context.wrap_socket(plain, server_hostname="127.0.0.1") as link:
        assert link.recv(1) == b""


def test_a_new_mlflow_user_can_read_no_model(team):
    admin = os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"]
    user = "newcomer", "a password of some length"
    with httpx.Client(base_url=f"{os.environ['IVFML_MLFLOW_URI']}/api/2.0/mlflow", timeout=120) as mlflow:
        mlflow.post("/users/create", json={"username": user[0], "password": user[1]}, auth=admin).raise_for_status()
        model = "/registered-models/get?name=harbour.multi_cycle"
        assert [mlflow.get(model, auth=who).status_code for who in (admin, user)] == [200, 403]
        assistant = f"{os.environ['IVFML_MLFLOW_URI']}/ajax-api/3.0/mlflow/assistant/config"
        assert mlflow.get(assistant, auth=user).status_code == 404


def test_dask_workers_can_only_read_the_exports_and_mlflow_cannot(team):
    import boto3
    from botocore.exceptions import ClientError

    def store(service):
        own = json.loads((team.stack.folder / service / VARIABLES).read_text())
        return boto3.client(
            "s3", aws_access_key_id=own["AWS_ACCESS_KEY_ID"], aws_secret_access_key=own["AWS_SECRET_ACCESS_KEY"]
        )

    key = store("dask-worker").list_objects_v2(Bucket="exports")["Contents"][0]["Key"]
    with pytest.raises(ClientError, match="AccessDenied"):
        store("dask-worker").put_object(Bucket="exports", Key="new", Body=b"")
    with pytest.raises(ClientError, match="AccessDenied"):
        store("mlflow").get_object(Bucket="exports", Key=key)


def test_a_second_history_is_not_moved_onto_the_teams(team, rig, tmp_path):
    import shutil

    from ivfml.operations.champions import reviews

    other = shutil.copytree(rig.trained, tmp_path / "other")
    shutil.copy(team.root / ".dvc/config", other / ".dvc/config")
    with pytest.raises(WorkspaceError, match="ivfml move"):
        open_network(other)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IVFML_RECORD_URL", "IVFML_MLFLOW_URI"):
            patch.delenv(name)
        reviews.approve(open_network(other), "harbour", "transfer", actor="someone")
    with pytest.raises(WorkspaceError, match="another history"):
        moving.move(other)


def test_the_api_says_so_while_the_database_is_down_and_then_answers_again(team):
    before = ask(team, "harbour").json()
    team.services.stop("postgres")
    try:
        assert ask(team, "harbour").status_code == 503
        stopped = Run(team.root, [*COMMAND, "status"])
        assert stopped.wait() == 1
        assert "cannot be used just now" in stopped.said
    finally:
        team.services.start("postgres")
    until(lambda: ask(team, "harbour").json() == before, pause=0.2)


def test_a_back_up_of_the_team_restores_without_any_service(team, tmp_path):
    saved = backups.back_up(open_network(team.root), tmp_path / "team.tar.gz")
    assert not saved.gaps
    assert backups.restore(tmp_path / "team.tar.gz", tmp_path / "restored") == saved
    (tmp_path / "restored" / "services.yaml").write_text("")
    assert embedded_state(tmp_path / "restored") == fault_rig.state(team.root)
    for export in (team.root / "exports").glob("*/data/*.dvc"):
        assert (tmp_path / "restored" / export.relative_to(team.root).with_suffix("")).stat().st_size


def test_an_erasure_that_was_killed_and_run_again_leaves_her_nowhere(team, tmp_path):
    import boto3
    import pandas as pd

    def on_the_remote():
        s3 = boto3.client("s3")
        keys = [each["Key"] for each in s3.list_objects_v2(Bucket="exports")["Contents"]]
        return [key for key in keys if holds(s3.get_object(Bucket="exports", Key=key)["Body"].read(), her)]

    her, other = "ZQXPLANTED", tmp_path / "other"
    table = pd.read_csv(io.BytesIO(fault_rig.export("harbour", LATER)), dtype=str)
    table.replace({"patient_id": {table["patient_id"][9]: her}}).to_csv(tmp_path / "cycles.csv", index=False)
    succeed(team.root, "git", "pull", "--no-rebase", "origin", "main")
    succeed(team.root, *COMMAND, "add", "harbour", tmp_path / "cycles.csv", "--as-of", LATER)
    site = {"DVC_SITE_CACHE_DIR": str(tmp_path / "dvc")}
    succeed(team.root, *COMMAND[:2], "dvc", "push", variables=site)
    succeed(team.root, "git", "push", "origin", "main")
    succeed(tmp_path, "git", "clone", team.stack.repository, other)
    succeed(other, *COMMAND[:2], "dvc", "pull", "exports/harbour/data/cycles.csv.dvc", variables=site)

    after_the_record = "ivfml.registry.record:PromotionRecord", "append"
    assert Run(team.root, [COMMAND[0], "-c", KILLED, str(team.root), her, *after_the_record]).wait() == 9
    assert on_the_remote()
    succeed(team.root, *COMMAND, "erase", "harbour", her, "--reason", "Consent", "--yes")
    assert not backups.back_up(open_network(team.root), tmp_path / "team.tar.gz").gaps
    assert files_with(her, team.root, tmp_path / "team.tar.gz") == on_the_remote() == []

    # The other clone has pulled nothing, and the shared record alone keeps her out.
    assert files_with(her, other)
    succeed(other, *COMMAND, "add", "harbour", tmp_path / "cycles.csv", "--as-of", LATER)
    assert files_with(her, other) == []


def test_a_renamed_clinic_is_served_under_its_new_name_at_once(team):
    before = ask(team, "harbour").json()
    succeed(team.root, *COMMAND, "rename", "harbour", "north")
    assert ask(team, "north").json()["p_live_birth"] == before["p_live_birth"]
    assert ask(team, "harbour").status_code == 404
