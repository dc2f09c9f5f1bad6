import json
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from benchmarks.fault_rig import Rig
from tests.platform.workspaces import made_once


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("rig"))
    shared = made_once(tmp_path_factory, "rig-trained", lambda home: Rig(home).trained)
    rig.trained = shutil.copytree(shared / "trained", rig.home / "trained")
    return rig


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def webhook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server, pytest.MonkeyPatch.context() as patch:
        server.heard, server.status = [], 200
        patch.setenv("IVFML_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook/SECRETPATH")
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
