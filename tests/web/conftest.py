import re
import shutil
from html.parser import HTMLParser

import pytest
from fastapi.testclient import TestClient

from ivfml.operations.accounts import Accounts
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.roles import AccountKind, Role
from ivfml.web.app import create_app
from tests.web.network import build


class Forms(HTMLParser):
    """Each form of a page, as its action and the values that a browser would send untouched."""

    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.found.append((given.get("action", ""), {}))
        elif tag == "input" and given.get("type") != "checkbox":
            self.found[-1][1][given["name"]] = given.get("value", "")


class Browsing:
    def submit(self, path, **fields):
        """Posts a form with the CSRF token that this visitor's pages carry."""
        token = re.search(r'name="csrf_token"[^>]*value="([^"]+)"', self.get("/account").text)[1]
        return self.post(path, data={"csrf_token": token, **fields})

    def press(self, page, action, **typed):
        """Posts the form of a page that was opened earlier."""
        forms = [form for form in Forms(page.text).found if action in form[0]]
        address, fields = next((form for form in forms if form[0] == action), forms[0])
        return self.post(address, data=fields | typed)

    def follow(self, link):
        """Signs in by an HTTPS link, as someone without scripts does."""
        return self.press(self.press(self.get("/sign-in/link"), "/sign-in/link", link=link), "/sign-in")

    def enter(self, key):
        return self.press(self.get("/sign-in", params={"key": key}), "/sign-in")


class Visitor(Browsing, TestClient):
    pass


class Site:
    def __init__(self, root):
        self.root = root
        self.workspace = OpenWorkspace.open(root)
        self.app = create_app(self.workspace)
        self.accounts = Accounts(self.workspace.record.engine)

    def stranger(self):
        return Visitor(self.app)

    def user(self, name="ann", role=Role.REVIEWER, clinics=None):
        visitor = self.stranger()
        assert visitor.enter(self.accounts.add(name, AccountKind.USER, role, clinics)).is_success
        return visitor

    def software(self, name="emr", role=Role.VIEWER, clinics=None):
        token = self.accounts.add(name, AccountKind.TOKEN, role, clinics)
        return Visitor(self.app, headers={"Authorization": f"Bearer {token}"})


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("web") / "network"
    build(root)
    return root


@pytest.fixture
def site(built, tmp_path):
    return Site(shutil.copytree(built, tmp_path / "network"))
