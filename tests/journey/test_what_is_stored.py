"""A stored journey gives no patient away, and does not depend on the order of the export."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ivfml.data.schema import COLUMNS
from ivfml.journey import learning
from ivfml.journey.moments import square
from ivfml.simulate.clinic import Clinic, simulate
from tests.journey.conftest import Asked


@pytest.mark.parametrize(("column", "usual"), [("donor_sperm", 0.0), ("icsi", 1.0)])
def test_the_covariance_of_a_rare_term_does_not_hold_its_one_patient_s_values(column, usual):
    export = simulate(Clinic(patients=400), seed=3).export()
    cycles = export.cycles.assign(**{column: usual})
    single = cycles.query("cycle_type == 'fresh' and embryos_transferred == 1 and live_births == 1 and amh < 1.5")
    cycles.loc[single.index[0], column] = 1 - usual
    columns = {**export.columns, column: COLUMNS[column]}
    fit = Asked(replace(export, cycles=cycles, columns=columns)).learner.stage("implantation")

    def hers(information):
        """What one row adds is the product of its terms, so the rare term's row is in proportion to hers."""
        intercept, rare, amh = (fit.prior.names.index(f"embryo.{name}") for name in ("intercept", column, "amh"))
        row = information[rare] - information[intercept] * (usual - 0.5 * (column == "icsi"))
        return row[amh], row[intercept]

    amh, weight = hers(fit.information)
    assert 2 * np.exp(amh / weight) == pytest.approx(single["amh"].iloc[0], rel=0.01)
    root = square(fit.stage.root)
    _, stored = hers(np.linalg.inv(root @ root.T) - fit.prior.precision)
    assert abs(stored) < abs(weight) / 50


def test_an_export_with_no_ids_or_days_gives_the_same_chances_in_any_order(monkeypatch):
    monkeypatch.setattr(learning, "_RECENT_ROWS", 60)
    export = simulate(Clinic(patients=600), seed=3).export()
    years = pd.to_datetime(export.cycles["cycle_date"].dt.strftime("%Y-01-01"))
    cycles = export.cycles.assign(cycle_date=years, transfer_date=years).query("cycle_type == 'fresh'")
    cycles["patient_id"] = cycles["patient_id"].mask(cycles["age"] > 0)
    her = [{"cycle_type": "fresh", "age": 36, "embryos_transferred": 1}]
    up, down = (
        Asked(replace(export, cycles=cycles.sort_values("embryo_day", ascending=way, ignore_index=True)))
        for way in (True, False)
    )
    assert up.birth("transfer", her) == pytest.approx(down.birth("transfer", her), abs=1e-3)
