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
from ivfml.models.predictors.levelled import Level
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training import job
from ivfml.training.by_network import no_history
from ivfml.training.external import pool_of
from ivfml.training.validating import freeze

HERE = Path(__file__).parent
FIRST, SECOND = date(2024, 6, 30), date(2026, 6, 30)
PARAMS = "families: [multi_cycle, ectopic]\nmethods: {folds: 2}\ngate: {default: {approval_required: true}}\n"
LEVEL = Level(shift=-0.1, thawed=0.2, older=-0.15, shift_sd=0.05, outcomes_until=SECOND)
# The formula has every function that keeps something from its training rows.
FORMULA = "bs(oocyte_age, df=4) + cr(bmi, df=3) + poly(amh, 2) + scale(afc) + C(embryos_transferred) + diagnosis"
OWN = {
    "formula": {"formula": FORMULA},
    "forest": {"estimator": "RandomForestClassifier", "parameters": {"n_estimators": 10, "min_samples_leaf": 40}},
    "network": {"estimator": "MLPClassifier", "parameters": {"hidden_layer_sizes": [4], "tol": 0.01}},
}


def patients(folder):
    return judged(draft_of_files(read_sources([folder / "patients.csv"]), None, ()))


def save_report(folder, name, report):
    (folder / f"{name}.report.json.gz").write_bytes(gzip.compress(report.model_dump_json().encode(), mtime=0))


def on_its_first_day():
    """A model that rests on other clinics' summaries and validations alone."""
    others = {f"clinic-{seed}": simulate(Clinic(f"clinic-{seed}", 900), seed).export() for seed in range(10, 14)}
    options, family = Options(folds=2), "pre_treatment"
    network = pool_of(others, [family], options).network("harbour")
    return job.train(job.Job("harbour", family, no_history(SECOND), options, policy_for(family), network=network))


def make_models(folder):
    """The model of each family, and a losing candidate for each kind of predictor that none of those has."""
    history, lender = (simulate(Clinic(name, 4000), seed) for seed, name in enumerate(("harbour", "lakeside")))
    testing = simulate(Clinic("harbour", 4000, tested_share=0.5, aneuploidy=True, egg_freezers=4000), seed=2)
    table = testing.table()
    chosen = table["patient_id"].drop_duplicates().sample(70, random_state=0)
    table[table["patient_id"].isin(chosen)].to_csv(folder / "patients.csv", index=False)
    models, rivals = {}, {}
    network = pool_of({"lakeside": lender.export()}, (), Options()).network("harbour")
    for family in catalogue.names():
        order = job.Job(
            "harbour",
            family,
            (history if family in catalogue.usual() else testing).export(),
            Options(folds=2),
            policy_for(family, {}, {}),
            network=network,
            lineup=Lineup(own=OWN if family == "multi_cycle" else {}),
        )
        with patch.object(job, "for_readers", wraps=job.for_readers) as described:
            trained = job.train(order)
        models[family] = trained.model
        save_report(folder, family, trained.report)
        _, followers, trials, validated, *_ = described.call_args.args
        # A rival of births gets a level with every part, so that those are stored too.
        level = None if trained.model.outcome.count or family == "ectopic" else LEVEL
        for trial in (trial for trial in trials if trial.predictor and trial.candidate.name != trained.model.candidate):
            rival = freeze(followers.cohort, trial, validated.split).model_copy(update={"level": level})
            rivals.setdefault(type(trial.predictor), (f"{family}-{trial.candidate.name}", rival))
    newcomer = on_its_first_day()
    models["pre_treatment-new_clinic"] = newcomer.model
    save_report(folder, "pre_treatment-new_clinic", newcomer.report)
    kinds = {type(model.predictor) for model in models.values()}
    for name, model in (models | dict(rival for kind, rival in rivals.items() if kind not in kinds)).items():
        (folder / f"{name}.model.json.gz").write_bytes(gzip.compress(model.to_json().encode(), mtime=0))
        answer(model, patients(folder)).table.to_csv(folder / f"{name}.predictions.csv", index=False)


def make_workspace(folder):
    """Two clinics with their summaries, two exports, a review, an approval, monitoring results, a user and a token."""
    history = simulate(Clinic("harbour", 1500), seed=0)
    os.environ.update({f"GIT_{role}_{part}": "ivfml" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")})
    with TemporaryDirectory() as scratch:
        root = Path(scratch) / "workspace"
        succeed(Path(scratch), *COMMAND, "init", root)

        def ivfml(*arguments):
            return succeed(root, *COMMAND, *arguments).output

        (root / "params.yaml").write_text(PARAMS)
        simulate(Clinic("lakeside", 600), seed=1).table(FIRST).to_csv(root.parent / "cycles.csv", index=False)
        ivfml("add", "lakeside", "../cycles.csv", "--as-of", FIRST)
        for as_of in (FIRST, SECOND):
            history.table(as_of).to_csv(root.parent / "cycles.csv", index=False)
            ivfml("add", "harbour", "../cycles.csv", "--as-of", as_of)
            ivfml("retrain")
            if as_of == FIRST:
                ivfml("approve", "harbour", "multi_cycle", "--override", "--reason", "A stored example.")
        ivfml("monitor")
        ivfml("review", "harbour")
        ivfml("users", "add", "reviewer", "--all-clinics")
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
