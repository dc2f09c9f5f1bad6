"""What stood in the way on Windows and macOS, as far as Linux can show it."""

import subprocess
from pathlib import Path

import pytest

from tests.platform.workspaces import PARAMS, at_start, ivfml, results

ROOT = Path(__file__).parents[2]
WITHOUT_OPENMP = """
import ctypes

def load(path, real=ctypes.cdll.LoadLibrary):
    if "lightgbm" in path:
        raise OSError("dlopen(lib_lightgbm.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib")
    return real(path)

ctypes.cdll.LoadLibrary = load
"""


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This is no git checkout.")
def test_git_holds_no_link_which_windows_would_check_out_as_text():
    listed = subprocess.run(["git", "ls-files", "--stage"], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "pyproject.toml" in listed.stdout
    assert [line for line in listed.stdout.splitlines() if line.startswith("120000")] == []


@pytest.mark.slow
def test_without_openmp_a_retraining_says_what_to_install_and_changes_no_champion(workspace, tmp_path):
    (workspace / "params.yaml").write_text(PARAMS + "seed: 1")
    arguments = "retrain", "--clinic", "harbour", "--family", "live_birth", "--json"
    (row,) = results(ivfml(*arguments, cwd=workspace, **at_start(tmp_path, WITHOUT_OPENMP))).values()
    assert (row["verdict"], row["champion"]) == ("error", 1)
    assert "brew install libomp" in row["reasons"][0]
