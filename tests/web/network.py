"""A workspace with something on every page. It is trained by the retraining's own steps, without starting Prefect."""

import numpy as np

from ivfml.data.read.source import Source
from ivfml.data.schema import COLUMNS
from ivfml.operations.champions import monitoring, reviews, status
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import running
from ivfml.operations.retraining.planning import Request
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes

MARKUP = '"><img src=x>'
FIRST_RECORDED = [*(name for name, column in COLUMNS.items() if column.required), "patient_id", "amh", "afc"]
PARAMS = f"""
methods: {{folds: 3, borrowing: {{clinics: 0}}, ectopic: {{low_risk_limit: 0.05}}}}
gate: {{live_birth: {{approval_required: WAIT}}}}
clinics:
  harbour:
    extra_columns:
      referral: {{type: category, moment: before_treatment, label: '{MARKUP}'}}
"""
PATIENT = {
    "cycle_type": "fresh",
    "age": 34.25,
    "partner_age": 36,
    "bmi": 23.4,
    "amh": 2.125,
    "fsh": 6.5,
    "afc": 14,
    "infertility_years": 3,
    "previous_pregnancies": 0,
    "previous_births": 0,
    "previous_cycles": 0,
    "endometrium_mm": 9.5,
    "diagnosis": "tubal",
    "donor_eggs": "no",
    "gonadotropin_iu": 2250,
    "oocytes": 11,
    "fertilized": 7,
    "eight_cell_embryos": 4,
    "blastocysts": 3,
    "embryos_frozen": 2,
    "embryo_day": 5,
    "embryos_transferred": 1,
    "embryo1_grade": "4AA",
    "referral": "direct",
    "hcg14": 180,
    "hcg21": 620,
}
MODELS = "/api/v1/clinics/harbour/models"


def build(root):
    """harbour has champions, and a better `live_birth` waiting as version 2. meadow is too small for any."""
    changes.create(root)
    harbour = simulate(Clinic("harbour", 4500), seed=0).table()
    # An extra column that matters, so that its markup reaches forms and dossiers.
    harbour["referral"] = np.where(harbour["amh"] > 2.5, MARKUP, "direct")
    add(root, "meadow", simulate(Clinic("meadow", 25), seed=0).table())
    add(root, "harbour", harbour[FIRST_RECORDED])
    network = OpenWorkspace.open(root)
    retrain(network, PARAMS.replace("WAIT", "false"), Request(clinics=("harbour",), families=("live_birth",)))
    add(root, "harbour", harbour)
    retrain(network, PARAMS.replace("WAIT", "true"), Request())
    for row in status.status(network):
        if row.clinic == "harbour" and row.champion is None:
            reviews.approve(network, row.clinic, row.family, actor="ann", reason="A pilot", override=True)
    list(monitoring.monitor(network))
    network.mlflow.catch_up()


def add(root, clinic, table):
    export = [Source("cycles.csv", table.to_csv(index=False).encode())]
    changes.add_export(root, clinic, export, "native", Clinic(clinic).last)


def retrain(network, params, request):
    (network.root / "params.yaml").write_text(params)
    running.retrain(network, request, servers=False, publish=False)
