"""Two `ivfml serve` processes on one PostgreSQL record, behind nginx with HTTPS, and an MLflow that is unwell."""

import os
import shutil
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import httpx
import pytest

from infra.certificates import self_signed
from ivfml.operations.accounts import Accounts
from ivfml.operations.accounts.provider_settings import RETURN_PATH, SECRET
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.roles import AccountKind, Role
from ivfml.registry import copying
from ivfml.registry.database import DECISIONS
from ivfml.registry.record import PromotionRecord
from ivfml.services import ports
from ivfml.services.ports import LOOPBACK
from tests.platform.postgresql import postgresql
from tests.web.conftest import Browsing
from tests.web.glewlwyd import CLIENT_SECRET, Glewlwyd, leave
from tests.web.network import MODELS, PATIENT

pytestmark = pytest.mark.xdist_group("web")

IVFML = [sys.executable, "-m", "ivfml"]
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
PASSWORD = "three plain words"
PROXY = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  upstream both {{ server 127.0.0.1:{0}; server 127.0.0.1:{1}; }}
  server {{
    listen 127.0.0.1:{2} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
    location / {{ proxy_pass http://both; add_header X-Upstream $upstream_addr always; }}
  }}
}}
"""


class Browser(Browsing, httpx.Client):
    pass


class UnwellMlflow(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.answers.wait()
        self.send_error(500)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def running(command, port, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            while not ports.listening(LOOPBACK, port):
                assert process.poll() is None
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


class Team:
    def __init__(self, built, home, url, stack):
        self.mlflow = stack.enter_context(ThreadingHTTPServer((LOOPBACK, 0), UnwellMlflow))
        self.mlflow.answers, self.mlflow.handle_error = Event(), lambda *_: None
        Thread(target=self.mlflow.serve_forever, daemon=True).start()
        stack.callback(self.mlflow.shutdown)
        stack.callback(self.mlflow.answers.set)
        mlflow = f"http://{LOOPBACK}:{self.mlflow.server_port}"

        self.home, self.record = home, PromotionRecord(url, home)
        copying.copy(OpenWorkspace.open(built).record, self.record)
        self.record.mark_told(mlflow, max(self.record.untold(mlflow)))
        self.accounts = Accounts(self.record.engine)
        self.variables = os.environ | {"IVFML_RECORD_URL": url, "IVFML_MLFLOW_URI": mlflow, SECRET: CLIENT_SECRET}

        with ports.listen(0) as one, ports.listen(0) as two, ports.listen(0) as proxy:
            self.ports = [each.getsockname()[1] for each in (one, two, proxy)]
        self.address = f"https://{LOOPBACK}:{self.ports[2]}"
        for name, port in zip(("one", "two"), self.ports, strict=False):
            root = shutil.copytree(built, home / name, ignore=shutil.ignore_patterns("record.db", "mlflow.db"))
            command = [*IVFML, "serve", "--port", str(port), "--url", self.address]
            stack.enter_context(running(command, port, cwd=root, env=self.variables))
        (home / "site.pem").write_text(self_signed())
        (home / "nginx.conf").write_text(PROXY.format(*self.ports))
        stack.enter_context(running([NGINX, "-p", home, "-c", "nginx.conf", "-e", "error.log"], self.ports[2]))
        self.stack = stack

    def run(self, *arguments):
        command = [*IVFML, *arguments]
        return subprocess.check_output(command, cwd=self.home / "one", env=self.variables, text=True).strip()

    def browser(self):
        """Through the proxy, which sends requests to the two servers in turn."""
        trusted = ssl.create_default_context(cafile=self.home / "site.pem")
        browser = Browser(base_url=self.address, verify=trusted, trust_env=False, follow_redirects=True, timeout=60)
        return self.stack.enter_context(browser)

    def user(self, name, role=Role.REVIEWER):
        browser = self.browser()
        assert browser.follow(self.accounts.add(name, AccountKind.USER, role, None)).is_success
        return browser

    def software(self, name, server):
        """Straight to one of the two servers."""
        headers = {"Authorization": f"Bearer {self.accounts.add(name, AccountKind.TOKEN, Role.REVIEWER, None)}"}
        address = f"http://{LOOPBACK}:{self.ports[server]}"
        return self.stack.enter_context(httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60))


@pytest.fixture(scope="module")
def team(built, tmp_path_factory):
    if not NGINX:
        pytest.skip("The program 'nginx' is not installed. Run infra/install-programs.")
    with postgresql() as (url, _), ExitStack() as stack:
        yield Team(built, tmp_path_factory.mktemp("team"), url, stack)


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_a_printed_link_signs_in_through_the_proxy_at_both_servers(team):
    link, browser = team.run("users", "add", "ann", "--all-clinics"), team.browser()
    assert link.startswith(f"{team.address}/sign-in/link#")
    assert browser.get(link).status_code == 200
    entered = browser.follow(link)
    logged = (team.home / "access.log").read_text()
    assert "/sign-in/link" in logged
    assert link.partition("#")[2] not in logged
    assert entered.url == f"{team.address}/"
    assert {"secure", "httponly"} <= set(entered.history[0].headers["set-cookie"].split("; "))
    pages = [browser.get("/reviews") for _ in range(4)]
    assert {page.status_code for page in pages} == {200}
    assert len({page.headers["x-upstream"] for page in pages}) == 2


def test_revocation_reaches_both_servers_at_once(team):
    user, software = team.user("bea"), team.software("emr", 0)
    status = [f"http://{LOOPBACK}:{port}/api/v1/status" for port in team.ports[:2]]

    def answers():
        return {user.get("/").status_code for _ in status} | {software.get(url).status_code for url in status}

    assert answers() == {200}
    team.accounts.remove("bea", AccountKind.USER)
    team.run("tokens", "revoke", "emr")
    assert answers() == {401}


def test_two_servers_allow_five_guesses_between_them(team):
    team.user("cy").submit("/account", password=PASSWORD, again=PASSWORD)
    guesser = team.browser()
    page = guesser.get("/sign-in")
    guesses = at_once(*[lambda: guesser.press(page, "/sign-in", name="cy", password="wrong")] * 4)
    guesses += [guesser.press(page, "/sign-in", name="cy", password=guess) for guess in ("a", "b", PASSWORD, PASSWORD)]
    assert [answer.status_code for answer in guesses] == [401] * 5 + [429] * 3
    assert len({answer.headers["x-upstream"] for answer in guesses[-2:]}) == 2

    user = team.browser()
    user.enter(team.accounts.reset("cy"))
    user.submit("/account", password=PASSWORD, again=PASSWORD)
    assert guesser.press(page, "/sign-in", name="cy", password=PASSWORD).url.path == "/"


def test_a_decision_does_not_wait_for_an_mlflow_that_hangs_and_then_fails(team):
    user, model = team.user("dee"), "/clinics/harbour/models/transfer"
    page, began = user.get(model), time.monotonic()
    decided = user.press(page, "/reject", reason="Under audit")
    assert time.monotonic() - began < 15
    assert "No model serves" in decided.text
    assert "MLflow does not have" in decided.text
    for server in (0, 1):
        assert team.software(f"reader {server}", server).get(f"{MODELS}/transfer").status_code == 409

    team.mlflow.answers.set()
    deadline = time.monotonic() + 120
    while "could not be updated" not in user.get(model).text:
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_of_reviewers_who_saw_the_same_state_exactly_one_decides(team):
    reviewers = [team.software(f"reviewer {number}", number % 2) for number in range(6)]
    decisions = f"{MODELS}/live_birth/decisions"
    for _ in range(4):
        before = reviewers[0].get(decisions).json()["decisions"]
        champion = before[-1]["champion"]
        terms = {"seen": before[-1]["number"], "reason": "A race", "override": True}
        moves = [("approve", 1 if champion == 2 else 2), ("reject", champion) if champion else ("approve", 1)] * 3

        def call(who, action, version, terms=terms):
            return lambda: who.post(f"{decisions}/{action}", json=terms | {"version": version})

        answers = at_once(*(call(who, *move) for who, move in zip(reviewers, sorted(moves), strict=True)))
        assert sorted(answer.status_code for answer in answers) == [200] + [409] * 5
        (won,) = [answer.json() for answer in answers if answer.is_success]
        assert all(won["actor"] in answer.text for answer in answers)
        del won["warning"]
        assert reviewers[1].get(decisions).json()["decisions"] == [*before, won]


def test_a_double_click_that_reaches_both_servers_is_one_decision(team):
    user, model = team.user("eve"), ("harbour", "ectopic")
    page, before = user.get("/clinics/harbour/models/ectopic"), team.record.decisions(*model)
    answers = at_once(*[lambda: user.press(page, "/reject", reason="Twice")] * 2)
    assert [answer.status_code for answer in answers] == [200, 200]
    assert len(team.record.decisions(*model)) == len(before) + 1


def test_a_double_click_on_set_password_that_reaches_both_servers_succeeds(team):
    user, twin = team.user("fay"), team.browser()
    page = user.get("/account")
    twin.cookies.update(user.cookies)
    clicks = [partial(each.press, page, "/account", password=PASSWORD, again=PASSWORD) for each in (user, twin)]
    assert ["Your password is set" in answer.text for answer in at_once(*clicks)] == [True, True]


def test_a_decision_that_one_server_held_is_made_at_either(team):
    user, model = team.user("gil"), ("harbour", "next_cycle")
    page, before = user.get("/clinics/harbour/models/next_cycle"), team.record.decisions(*model)
    link = team.accounts.reset("gil")
    assert user.press(page, "/reject", reason="Held over").status_code == 401
    assert team.record.decisions(*model) == before
    user.press(user.follow(link), "/reject")
    assert [(each.actor, each.reason) for each in team.record.decisions(*model)[len(before) :]] == [
        ("gil", "Held over")
    ]


def test_of_two_administrators_who_remove_each_other_one_stays(team):
    hal, ida = (team.user(name, Role.ADMINISTRATOR) for name in ("hal", "ida"))
    for user in (hal, ida):
        user.submit("/account", password=PASSWORD, again=PASSWORD)
    pages = [(user, user.get(f"/people/person?name={other}")) for user, other in ((hal, "ida"), (ida, "hal"))]
    at_once(*(partial(user.press, page, "/remove") for user, page in pages))
    assert sorted(user.get("/people").status_code for user in (hal, ida)) == [200, 401]


def test_a_sign_in_at_the_provider_begins_at_one_server_and_ends_at_the_other(team, tmp_path):
    with Glewlwyd(tmp_path, team.address + RETURN_PATH) as provider:
        provider.employ("joy", "directors")
        (tmp_path / "provider.yaml").write_text(provider.settings())
        team.run("users", "provider", tmp_path / "provider.yaml")
        browser, servers = team.browser(), []
        browser.event_hooks["response"] = [lambda answer: servers.append(answer.headers["x-upstream"])]
        assert browser.get(provider.answer("joy", leave(browser))).url.path == "/"
    _, began, ended, _ = servers
    assert began != ended
    assert {browser.get("/reviews").status_code for _ in range(2)} == {200}
    team.run("users", "provider", "--off")
    assert {browser.get("/reviews").status_code for _ in range(2)} == {401}


def test_a_locked_table_does_not_hold_predictions(team):
    software, predict = team.software("hurried", 0), f"{MODELS}/multi_cycle/predict"
    assert software.post(predict, json=PATIENT).status_code == 200
    with team.record.engine.begin() as holder:
        holder.exec_driver_sql(f"LOCK TABLE {DECISIONS.name}")
        began = time.monotonic()
        answers = at_once(*[lambda: software.post(predict, json=PATIENT)] * 10)
        assert time.monotonic() - began < 20
    assert {answer.status_code for answer in answers} == {503}
