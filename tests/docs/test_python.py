"""The Python API's page, run as a script with no main guard and under an event loop, as a notebook has."""

import subprocess
import sys
import textwrap

import pytest

from tests.docs.pages import PAGES, blocks
from tests.platform.workspaces import environment


@pytest.mark.slow
def test_the_examples_run_and_no_library_is_heard(tmp_path):
    examples = textwrap.indent("\n".join(blocks(PAGES["docs/reference/python.md"], "python")), "    ")
    script = f"import asyncio\n\nprint('begun')\n\nasync def cells():\n{examples}\nasyncio.run(cells())\n"
    (tmp_path / "script.py").write_text(script)
    finished = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=900
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("begun") == 1
    assert "harbour.live_birth version 1" in finished.stdout
    assert not [word for word in ("Warning", "Traceback", "INFO", "ERROR") if word in finished.stderr], finished.stderr


def test_importing_ivfml_loads_no_library():
    code = "import sys, ivfml; assert ivfml.__version__ and 'Workspace' in dir(ivfml); print('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
