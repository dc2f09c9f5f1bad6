"""A notebook learns of lost values through warnings, so no library may swallow them."""

import subprocess
import sys

import pytest

PROGRAM = """
from ivfml import check
from ivfml.simulate.clinic import Clinic, simulate

table = simulate(Clinic(patients=200)).table()
check(table.assign(bmi=table["bmi"] * 2.2)).cycles
"""


@pytest.mark.slow
def test_a_warning_after_a_check_reaches_the_user_and_no_other_does():
    said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr
    assert "IvfmlWarning: The export is refused" in said
    assert said.count("Warning:") == 1
