"""The test processes get the command's own settings: offline, and spared idle threads and collections."""

import gc

from ivfml import environment
from ivfml.startup import collect_seldom

environment.go_offline()
environment.update({"OPENBLAS_NUM_THREADS": "1"})
collect_seldom()

pytest_plugins = ["tests.platform.workspaces"]


def pytest_itemcollected(item):
    """A test of the pages is slow if it needs them served, as the browser does."""
    if item.path.parent.name == "web" and {"server", "team"} & {*item.fixturenames}:
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()
