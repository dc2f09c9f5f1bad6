"""Stores what this release writes, for every later release to open: `python -m tests.formats.make NAME`.

Run it when a stored format changes, under a new name. Never make an existing set again. All patients are simulated.
"""

import gzip
import os
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.runs import COMMAND, succeed
from ivfml.candidates.settings import Lineup
from ivfml.data.patients import draft_of_files, judged
from ivfml.data.read.source import read_sources
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training import job
from ivfml.training.external import pool_of

HERE = Path(__file__).parent
FIRST, SECOND = date(2024, 6, 30), date(2026, 6, 30)
PARAMS = "families: [multi_cycle, ectopic]\nmethods: {folds: 2}\ngate: {default: {approval_required: true}}\n"
# The formula has every function that keeps something from its training rows.
FORMULA = "bs(oocyte_age, df=4) + cr(bmi, df=3) + poly(amh, 2) + scale(afc) + C(embryos_transferred) + diagnosis"
OWN = {
    "formula": {"formula": FORMULA},
    "forest": {"estimator": "RandomForestClassifier", "parameters": {"n_estimators": 10, "min_samples_leaf": 40}},
    "network": {"estimator": "MLPClassifier", "parameters": {"hidden_layer_sizes": [4], "tol": 0.01}},
}


def patients(folder):
    return judged(draft_of_files(read_sources([folder / "patients.csv"]), None, ()))


def make_models(folder):
    """The model of each family, and a losing candidate for each kind of predictor that none of those has."""
    history, lender = (simulate(Clinic(name, 4000), seed) for seed, name in enumerate(("harbour", "lakeside")))
    testing = simulate(Clinic("harbour", 4000, tested_share=0.5, aneuploidy=True, egg_freezers=4000), seed=2)
    table = testing.table()
    chosen = table["patient_id"].drop_duplicates().sample(70, random_state=0)
    table[table["patient_id"].isin(chosen)].to_csv(folder / "patients.csv", index=False)
    models, rivals = {}, {}
    for family in catalogue.names():
        order = job.Job(
            "harbour",
            family,
            (history if family in catalogue.usual() else testing).export(),
            Options(folds=2),
            policy_for(family, {}, {}),
            network=pool_of({"lakeside": lender.export()}, (), Options()).network("harbour"),
            lineup=Lineup(own=OWN if family == "multi_cycle" else {}),
        )
        with patch.object(job, "choose", wraps=job.choose) as choose:
            trained = job.train(order)
        models[family] = trained.model
        (folder / f"{family}.report.json.gz").write_bytes(
            gzip.compress(trained.report.model_dump_json().encode(), mtime=0)
        )
        for trial in choose.call_args.args[0]:
            if trial.predictor:
                rival = trained.model.model_copy(
                    update={"predictor": trial.predictor, "level": None, "candidate": trial.candidate.name}
                )
                rivals.setdefault(type(trial.predictor), (f"{family}-{trial.candidate.name}", rival))
    kinds = {type(model.predictor) for model in models.values()}
    for name, model in (models | dict(rival for kind, rival in rivals.items() if kind not in kinds)).items():
        (folder / f"{name}.model.json.gz").write_bytes(gzip.compress(model.to_json().encode(), mtime=0))
        answer(model, patients(folder)).table.to_csv(folder / f"{name}.predictions.csv", index=False)


def make_workspace(folder):
    """Two exports, an approval, a model that awaits one, monitoring results and a token."""
    history = simulate(Clinic("harbour", 1500), seed=0)
    os.environ.update({f"GIT_{role}_{part}": "ivfml" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")})
    with TemporaryDirectory() as scratch:
        root = Path(scratch) / "workspace"
        succeed(Path(scratch), *COMMAND, "init", root)

        def ivfml(*arguments):
            return succeed(root, *COMMAND, *arguments).output

        (root / "params.yaml").write_text(PARAMS)
        for as_of in (FIRST, SECOND):
            history.table(as_of).to_csv(root.parent / "cycles.csv", index=False)
            ivfml("add", "harbour", "../cycles.csv", "--as-of", as_of)
            ivfml("retrain")
            if as_of == FIRST:
                ivfml("approve", "harbour", "multi_cycle", "--override", "--reason", "A stored example.")
        ivfml("monitor")
        ivfml("tokens", "add", "example", "--all-clinics")
        (folder / "history.json").write_text(ivfml("history", "--json"))
        (folder / "workspace.predictions.csv").write_text(
            ivfml("predict", "harbour", "multi_cycle", folder / "patients.csv")
        )
        ivfml("backup", folder / "workspace.tar.gz")


if __name__ == "__main__":
    target = HERE.resolve() / sys.argv[1]
    target.mkdir()
    make_models(target)
    make_workspace(target)
