"""Inviting, changing and removing people, on the page and by command, and what a provider's groups give."""

import io
import json
import re
import time

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from ivfml import Workspace
from ivfml.cli.users import users
from ivfml.data.read.source import Source
from ivfml.errors import UsageError
from ivfml.operations.accounts import names
from ivfml.operations.accounts.granting import sign_in_link
from ivfml.operations.accounts.people_file import Invitee, read_people
from ivfml.operations.accounts.provider import Identity, NotAdmittedError
from ivfml.operations.accounts.provider_settings import ProviderSettings
from ivfml.operations.accounts.roster import roster
from ivfml.operations.roles import AccountKind, Role
from tests.web.conftest import Forms

pytestmark = pytest.mark.xdist_group("web")

PASSWORD = "three plain words"
LIST = "Name,Role,Clinics\nZoë O'Neill,reviewer,harbour meadow\nbea,,all\n"
PEOPLE = [Invitee("Zoë O'Neill", Role.REVIEWER, ["harbour", "meadow"]), Invitee("bea", Role.VIEWER, None)]
ISSUER = "https://login.example.org"
PROVIDER = f"""
issuer: {ISSUER}
client_id: ivfml
groups:
  007: {{clinics: [meadow]}}
  leads: {{role: reviewer, clinics: [harbour]}}
"""


def read(data):
    data = data.encode() if isinstance(data, str) else data
    return read_people(Source("people", data), ["harbour", "meadow"], Role.VIEWER, ())


def workbook():
    saved = io.BytesIO()
    pd.read_csv(io.StringIO(LIST)).to_excel(saved, index=False, startrow=2, startcol=1)
    return saved.getvalue()


def with_password(site, name, role):
    user = site.user(name, role)
    user.submit("/account", password=PASSWORD, again=PASSWORD)
    return user


@pytest.fixture
def run(site, monkeypatch):
    monkeypatch.chdir(site.root)
    return lambda *arguments: CliRunner().invoke(users, [*map(str, arguments)], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    "data",
    [
        LIST.encode("utf-8-sig"),
        LIST.replace(",", "\t").encode("utf-16"),
        LIST.replace(",", ";").replace("\n", "\r\n").replace("'", "\u2019").encode("cp1252"),
        'Our doctors\n\nCLINIC,Phone,Full name,role\n"Harbour, Meadow",1, Zoë  O\'Neill ,Reviewer\n,,,\nAll,2,bea,\n',
        "First name,Surname,Role,Clinics\nZoë,O'Neill,reviewer,meadow; harbour\nbea,,viewer,all clinics\nbea,,,all",
        pytest.param(workbook(), id="xlsx"),
    ],
)
def test_a_list_is_read_as_people_save_it(data):
    assert read(data) == PEOPLE


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("ann\nbea\n", "row of headers"),
        ("Name,Clinics\nann,harbor\n", "row 2: There is no clinic 'harbor'. Did you mean 'harbour'"),
        ("Name,Clinics\nann,all\nbea,\n", "row 3: No clinic"),
        ("Name,Clinics\nann,all\nAnn,meadow\n", "row 3: Ann is also on an earlier row"),
        ("Name,Clinics\nann,all\nbea,meadow,harbour\ncy,all\n", "row 3: It has more or fewer cells"),
        ("Name,Role,Clinics\nann,doctor,all\n", "A role is"),
        ("Name,Role,Clinics\nann,admin,meadow\n", "must have all clinics"),
        ("Name,Clinics\n=1+1,all\n", "A name has"),
        pytest.param("Name,Clinics\n" + "ann,all\n" * 501, "at most 500", id="long"),
    ],
)
def test_a_faulty_list_names_its_cause(data, cause):
    with pytest.raises(UsageError, match=cause):
        read(data)


def test_a_list_sent_again_changes_nobody_and_shows_who_has_joined(site, monkeypatch):
    root = with_password(site, "root", Role.ADMINISTRATOR)

    def send(text):
        token = Forms(root.get("/people").text).found[0][1]
        page = root.post("/people/file", data=token, files={"file": ("people.csv", text.encode())})
        return page, re.findall(r"key=(ivf_[\w-]+)<", page.text)

    assert send(LIST + "cy,viewer,nowhere\n")[0].status_code == 422
    assert len(roster(site.accounts)) == 1
    _, (zoe, bea) = send(LIST)
    joined = site.stranger()
    joined.enter(zoe)
    joined.submit("/account", password=PASSWORD, again=PASSWORD)
    again, links = send(LIST.replace("reviewer", "viewer"))
    assert (len(links), "Already joined" in again.text, "Keeps another role" in again.text) == (1, True, True)
    assert "Invited again" in root.submit("/people/person/invite?name=Zoë O'Neill").text
    assert site.accounts.with_password("Zoë O'Neill", PASSWORD).role is Role.REVIEWER
    assert joined.get("/").status_code == site.stranger().get("/sign-in", params={"key": bea}).status_code == 200
    assert "Joined: 2 of 3" in root.get("/people").text
    later = time.time() + 73 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert [each.status for each in roster(site.accounts)] == ["invitation_expired", "joined", "joined"]


def test_a_change_keeps_the_account_and_applies_at_once(site):
    root, ann = site.user("root", Role.ADMINISTRATOR), with_password(site, "ann", Role.REVIEWER)
    page = root.get("/people/person?name=ann")
    assert root.press(page, "/change", role="viewer", clinic="meadow", every="on").status_code == 409
    root.press(page, "/change", role="viewer", clinic="meadow")
    assert [ann.get(f"/clinics/{clinic}/models").status_code for clinic in ("meadow", "harbour")] == [200, 403]
    assert site.accounts.with_password("ann", PASSWORD).role is Role.VIEWER
    assert [root.press(page, "/remove").status_code for _ in range(2)] == [200, 200]
    assert ann.get("/").status_code == 401


def test_only_an_administrator_sees_or_changes_people(site):
    site.user("bea", clinics=["harbour"])
    ann = site.user(clinics=["meadow"])
    answers = [ann.get("/people"), ann.get("/people/person?name=bea"), ann.submit("/people/file")]
    for action in ("invite", "person/change", "person/invite", "person/reset", "person/remove"):
        answers.append(ann.submit(f"/people/{action}?name=bea", name="cy", role="administrator"))
    assert {(each.status_code, "harbour" in each.text) for each in answers} == {(403, False)}
    for kind, clinics in ((AccountKind.USER, ["meadow"]), (AccountKind.TOKEN, None)):
        with pytest.raises(UsageError):
            site.accounts.add("cy", kind, Role.ADMINISTRATOR, clinics)


def test_the_last_administrator_stays_until_another_can_sign_in(site):
    root, heir = with_password(site, "root", Role.ADMINISTRATOR), site.user("heir", Role.ADMINISTRATOR)
    for action in ("change", "remove", "reset"):
        assert root.submit(f"/people/person/{action}?name=ROOT", role="reviewer", every="on").status_code == 409
    heir.submit("/account", password=PASSWORD, again=PASSWORD)
    assert root.submit("/people/person/change?name=root", role="reviewer", every="on").url.path == "/"
    assert root.get("/people").status_code == 403


def test_the_commands_do_the_same(site, run, tmp_path):
    (tmp_path / "people.csv").write_text("Email\nann@example.org\n")
    run("invite", tmp_path / "people.csv", "--clinic", "meadow", "--output", tmp_path / "links.csv")
    (link,) = pd.read_csv(tmp_path / "links.csv")["link"]
    ann, name = site.stranger(), "ann@example.org"
    ann.enter(link.partition("=")[2])
    ann.submit("/account", password=PASSWORD, again=PASSWORD)
    assert "/sign-in" in run("resend", name)
    assert "reviewer, for meadow" in run("change", name, "--role", "reviewer")
    (listed,) = json.loads(run("list", "--json"))["users"]
    assert (listed["status"], listed["signs_in_by"], listed["clinics"]) == ("joined", "password", ["meadow"])
    assert "joined" in run("list")
    assert "all clinics" in run("change", name, "--role", "administrator")
    with pytest.raises(UsageError, match=r"last administrator.*--force"):
        run("remove", name)
    run("remove", name, "--force")
    assert ann.get("/").status_code == 401

    (tmp_path / "provider.yaml").write_text(PROVIDER)
    assert ISSUER in run("provider", tmp_path / "provider.yaml")
    assert "No provider" in run("provider", "--off")


def test_python_does_the_same(site, tmp_path):
    workspace = Workspace(site.root)
    invited = workspace.invite_users(pd.DataFrame({"name": ["ann", "bea"], "clinics": ["harbour", None]}), "meadow")
    assert invited["outcome"].to_list() == ["invited", "invited"]
    site.stranger().enter(workspace.resend_invitation("ann").partition("=")[2])
    workspace.change_user("bea", role="reviewer")
    assert workspace.accounts()[["role", "clinics", "status"]].to_numpy().tolist() == [
        ["viewer", ("harbour",), "joined"],
        ["reviewer", ("meadow",), "invited"],
    ]
    (tmp_path / "provider.yaml").write_text(PROVIDER)
    workspace.use_provider(tmp_path / "provider.yaml")
    assert "Sign in with your work account" in site.stranger().get("/").text


def test_an_https_link_keeps_its_key_out_of_every_address(site):
    key, visitor = site.accounts.add("ann", AccountKind.USER, Role.VIEWER, None), site.stranger()
    link = sign_in_link("https://ivf.example.org", key)
    assert link == f"https://ivf.example.org/sign-in/link#{key}"
    entered = visitor.follow(link)
    assert (entered.status_code, entered.url.path, entered.headers["referrer-policy"]) == (200, "/", "no-referrer")


def test_without_a_provider_none_is_offered(site):
    visitor = site.stranger()
    assert "/sign-in/provider" not in visitor.get("/sign-in").text
    assert visitor.submit("/sign-in/provider").url.path == "/sign-in"


def test_a_new_mapping_applies_to_people_who_have_already_signed_in(site):
    provider = site.accounts.provider

    def access(text=None):
        if text:
            provider.configure(ProviderSettings.parse(text, "file"))
        return [(user.role, user.clinics) for user in site.accounts.all(AccountKind.USER)]

    access(PROVIDER)
    provider.admit(Identity(ISSUER, "1", "ann", ["007", "leads"]))
    assert access() == [("reviewer", ("harbour",))]
    site.accounts.rename_clinic("harbour", "port")
    assert access() == [("reviewer", ("port",))]
    assert access(PROVIDER.replace("leads", "chiefs")) == [("viewer", ("meadow",))]
    assert access(PROVIDER.replace("login", "other")) == []


def test_a_name_at_the_provider_takes_over_no_account(site):
    site.accounts.add("ann", AccountKind.USER, Role.ADMINISTRATOR, None)
    provider = site.accounts.provider
    provider.configure(ProviderSettings.parse(PROVIDER, "file"))
    assert [provider.admit(Identity(ISSUER, "1", name, ["007"])) for name in ("bea", "ann")] == ["bea", "bea"]
    for name in ("Ann", "bea"):
        with pytest.raises(NotAdmittedError, match="already named"):
            provider.admit(Identity(ISSUER, "2", name, ["007"]))
    with pytest.raises(UsageError, match="through the provider"):
        site.accounts.invite_again("bea")


@pytest.mark.parametrize(
    "text",
    [
        PROVIDER + "client_secret: hunter2",
        PROVIDER.replace("https://", "https://me:hunter2@"),
        PROVIDER.replace("https:", "http:"),
        PROVIDER.replace("clinics: [meadow]", "role: viewer"),
    ],
)
def test_unsafe_settings_are_refused_without_their_secret(text):
    with pytest.raises(UsageError) as refused:
        ProviderSettings.parse(text, "file")
    assert "hunter2" not in str(refused.value)


@given(st.text())
def test_any_name_from_a_provider_can_be_stored(name):
    assert not (fitted := names.fitted(name)) or names.NAME.fullmatch(fitted)
