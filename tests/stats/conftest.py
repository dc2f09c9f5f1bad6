import json
from pathlib import Path

import pandas as pd
import pytest

REFERENCE = Path(__file__).parents[1] / "reference"


@pytest.fixture(scope="session")
def expected():
    return json.loads((REFERENCE / "expected.json").read_text())


@pytest.fixture
def cycles():
    return pd.read_csv(REFERENCE / "multicycle.csv")


@pytest.fixture
def transfers():
    return pd.read_csv(REFERENCE / "embryo_uterus.csv")


@pytest.fixture
def pregnancies():
    return pd.read_csv(REFERENCE / "early_pregnancy.csv")


@pytest.fixture
def graded():
    """How the reference table holds its embryos."""
    return {"transferred": "embryos", "per_embryo": {"grade": ["grade1", "grade2", "grade3"]}}
