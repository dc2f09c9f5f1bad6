"""The tutorial, typed into one shell as it is written."""

import re
import shutil
import subprocess

import pytest

from tests.docs.pages import FENCE, PAGES, ROOT
from tests.platform.workspaces import environment

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tutorial")]

END_OF_STEP = "-- end of step --"


def steps():
    """Each block of commands, with the lines of output that the page shows for it."""
    found = []
    for language, body in FENCE.findall(PAGES["docs/tutorial.md"]):
        if language == "sh":
            found.append((body, []))
        else:
            found[-1][1].extend(body.splitlines())
    return found


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    checkout = tmp_path_factory.mktemp("tutorial") / "checkout"
    (checkout / "docs").mkdir(parents=True)
    shutil.copy(ROOT / "docs" / "tutorial_exports.py", checkout / "docs")
    script = "exec 2>&1\n" + "".join(f"{commands}echo '{END_OF_STEP}'\n" for commands, _ in steps())
    finished = subprocess.run(
        ["bash", "-e", "-c", script], cwd=checkout, env=environment(), capture_output=True, text=True, timeout=1800
    )
    assert finished.returncode == 0, finished.stdout
    return finished.stdout.split(END_OF_STEP)[:-1]


def test_each_step_prints_what_the_page_shows(printed):
    for (commands, shown), output in zip(steps(), printed, strict=True):
        lines = iter(" ".join(line.split()) for line in output.splitlines())
        for expected in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in expected.split("…"))
            assert any(re.match(pattern, line) for line in lines), f"{expected!r} is missing:\n{commands}{output}"


def test_no_library_is_heard(printed):
    assert not re.findall(r".*(?:Traceback|\w+Warning|\b(?:INFO|WARNING|ERROR)\b|\[LightGBM]).*", "".join(printed))
