"""A real OpenID Connect provider on loopback: Debian's Glewlwyd, with a database of its own."""

import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from joserfc.jwk import RSAKey

from ivfml.services import ports
from ivfml.services.ports import LOOPBACK

SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
CLIENT_SECRET, PASSWORD = "a-secret-for-this-test", "a password at work"
CONFIGURATION = """
port={port}
bind_address="127.0.0.1"
external_url="{address}"
login_url="login.html"
api_prefix="api"
static_files_path="{home}/pages"
static_files_mime_types=({{ extension=".html"; mime_type="text/html"; }})
log_mode="file"
log_level="INFO"
log_file="{home}/glewlwyd.log"
cookie_secure=0
admin_scope="g_admin"
profile_scope="g_profile"
user_module_path="/usr/lib/glewlwyd/user"
client_module_path="/usr/lib/glewlwyd/client"
user_auth_scheme_module_path="/usr/lib/glewlwyd/scheme"
plugin_module_path="/usr/lib/glewlwyd/plugin"
hash_algorithm="SHA512"
database={{ type="sqlite3"; path="{home}/glewlwyd.db"; }}
"""


class Glewlwyd:
    def __init__(self, home, return_to):
        if not (shutil.which("glewlwyd") and SCHEMA.exists()):
            pytest.skip("Debian's package 'glewlwyd' is not installed. Run .ci/run.")
        with ports.listen(0) as free:
            self.port = free.getsockname()[1]
        self.home, self.address, self.return_to = home, f"http://{LOOPBACK}:{self.port}", return_to
        self.issuer, self.known = f"{self.address}/api/oidc", set()
        (home / "glewlwyd.conf").write_text(CONFIGURATION.format(port=self.port, address=self.address, home=home))
        (home / "pages").mkdir()
        (home / "pages" / "login.html").write_text("<p>Who are you?</p>")
        groups = json.dumps({"multiple": True, "read": True, "write": True})
        with closing(sqlite3.connect(home / "glewlwyd.db")) as database, database:
            database.executescript(f"BEGIN; {SCHEMA.read_text()}; COMMIT;")
            database.execute("UPDATE g_scope SET gs_password_required = 1 WHERE gs_name = 'openid'")
            database.execute(
                "UPDATE g_user_module_instance "
                "SET gumi_parameters = json_set(gumi_parameters, '$.data-format.groups', json(?))",
                [groups],
            )

    def __enter__(self):
        self.start()
        try:
            self._register()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.process = subprocess.Popen(["glewlwyd", "--config-file", self.home / "glewlwyd.conf"])
        while not ports.listening(LOOPBACK, self.port):
            assert self.process.poll() is None
            time.sleep(0.05)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def employ(self, name, *groups):
        """Adds someone, or replaces her groups."""
        person = {"username": name, "name": name.title(), "scope": ["openid"], "groups": groups, "enabled": True}
        if name in self.known:
            self._administer("PUT", f"/api/user/{name}", person)
        else:
            self._administer("POST", "/api/user/", person | {"password": PASSWORD})
        self.known.add(name)

    def answer(self, name, url):
        """What the provider's own pages do for someone who signs in. Returns the address that she is sent back to."""
        with closing(self.signed_in(name)) as browser:
            return browser.get(f"{url}&g_continue").headers["location"]

    def signed_in(self, name):
        browser = self._session(name, PASSWORD)
        browser.put("/api/auth/grant/ivfml", json={"scope": "openid"}).raise_for_status()
        return browser

    def _session(self, name, password):
        browser = httpx.Client(base_url=self.address, trust_env=False, timeout=60)
        browser.post("/api/auth/", json={"username": name, "password": password}).raise_for_status()
        return browser

    def _administer(self, method, path, body):
        # The account that the schema makes in a new database.
        with closing(self._session("admin", "password")) as administrator:
            answer = administrator.request(method, path, json=body)
        assert answer.is_success, answer.text

    def _register(self):
        key = RSAKey.generate_key(2048)
        parameters = {
            "iss": self.issuer,
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": key.as_pem(private=True).decode(),
            "cert": key.as_pem(private=False).decode(),
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "access-token-duration": 3600,
            "refresh-token-duration": 3600,
            "code-duration": 600,
            "pkce-allowed": True,
            "pkce-required": True,
            "name-claim": "mandatory",
            "claims": [{"name": "groups", "user-property": "groups", "type": "string", "mandatory": True}],
        }
        self._administer("POST", "/api/mod/plugin/", {"module": "oidc", "name": "oidc", "parameters": parameters})
        client = {
            "client_id": "ivfml",
            "confidential": True,
            "client_secret": CLIENT_SECRET,
            "redirect_uri": [self.return_to],
            "authorization_type": ["code"],
            "token_endpoint_auth_method": ["client_secret_basic"],
            "scope": [],
            "enabled": True,
        }
        self._administer("POST", "/api/client/", client)

    def settings(self):
        return f"""
issuer: {self.issuer}
client_id: ivfml
title: Hospital
scopes: []
groups:
  meadow-doctors: {{clinics: [meadow]}}
  directors: {{role: reviewer, all_clinics: true}}
"""


def leave(browser, page=None):
    """Presses the provider's button, and returns where that leads."""
    answer = browser.press(page or browser.get("/sign-in"), "/sign-in/provider")
    return answer.headers["refresh"].removeprefix("0; url=")
