"""The families of eggs and embryos on later patients, beside a plain negative binomial regression.

python -m benchmarks.yields [--network NETWORK] [--register REGISTER]

NETWORK is a folder of folders, each named after its date and holding a native export for each clinic. Models are
trained on the earliest and scored on the later cycles of the latest. REGISTER is the HFEA register of 2015-2016: models
are trained on 2015 and scored on 2016.
"""

import argparse
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import nbinom
from statsmodels.discrete.discrete_model import NegativeBinomial

from ivfml.arrays import Floats
from ivfml.data.accepted import read_export
from ivfml.data.export import Export
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import read_sources
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import CATEGORY, DATE
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.training.external import pool_of
from ivfml.training.job import Job, train
from ivfml.training.scoring import score
from ivfml.training.split import split_cohort
from ivfml.validation.assess import assess
from ivfml.validation.predictions import Predictions

FAMILIES = ("oocyte_yield", "embryo_yield")
PLAIN = ("age", "diagnosis", "previous_cycles", "previous_pregnancies", "previous_births", "donor_sperm", "pgt")


def figures(predictions: Predictions) -> dict[str, float]:
    evidence = assess(predictions, curves=False)
    assert evidence.count
    count, event = evidence.count.model, evidence.main.model
    return {
        "Cycles": evidence.rows,
        "Mean, O/E": count.means.observed / count.means.expected,
        "In range": count.coverage,
        "Predicted in range": count.coverage - count.coverage_error.value,
        "Event predicted": event.agreement.expected_rate,
        "Event observed": event.agreement.observed_rate,
        "Event's slope": event.slope.value if event.slope else np.nan,
        "Log loss": evidence.log_loss,
        "Ranked score": count.ranked_score,
    }


def plain_regression(training: pd.DataFrame, rows: pd.DataFrame, levels: int, *, eggs: bool) -> Floats:
    """statsmodels' negative binomial on the register's inputs, with a term for each band of age."""
    both = pd.concat([training, rows], ignore_index=True)
    terms = pd.get_dummies(both[list(PLAIN)], columns=["age", "diagnosis"], drop_first=True).astype(float).fillna(0)
    terms = terms.loc[:, terms.std() > 0].assign(intercept=1.0, **({"eggs": np.log1p(both["oocytes"])} if eggs else {}))
    fit = NegativeBinomial(training[CATEGORY].to_numpy(), terms[: len(training)].to_numpy()).fit(
        maxiter=500, disp=False
    )
    assert fit.mle_retvals["converged"]
    size, mean = 1 / fit.params[-1], fit.predict(terms[len(training) :].to_numpy())[:, None]
    at_most = nbinom.cdf(np.arange(levels - 1), size, size / (size + mean))
    return np.diff(at_most, axis=1, prepend=0, append=1)


def on_network(folder: Path) -> Iterator[dict[str, object]]:
    def read(day: Path) -> dict[str, Export]:
        as_of = date.fromisoformat(day.name)
        return {
            file.name.split(".")[0]: prepare(read_export(read_sources([file]), as_of=as_of))
            for file in sorted(day.iterdir())
        }

    first, last = read(min(folder.iterdir())), read(max(folder.iterdir()))
    pool = pool_of(first, FAMILIES, Options())
    for clinic, export in first.items():
        for family in FAMILIES:
            job = Job(clinic, family, export, Options(), policy_for(family), network=pool.network(clinic, export.bands))
            trained, rows = train(job), build_cohort(job.followers.cohort.family, last[clinic], Options()).rows
            found = score(trained.model, rows[rows[DATE] > pd.Timestamp(export.as_of)])[1]
            line = {"Clinic": clinic, "Family": family, "Model": trained.model.candidate}
            for each in filter(None, [found, found.second]):
                yield line | {"Gate": trained.report.judgement.verdict, "When": each.when, **figures(each)}


def on_register(file: Path) -> Iterator[dict[str, object]]:
    export = prepare(read_export(read_sources([file]), load_layout("hfea")))
    for family in FAMILIES:
        job = Job("register", family, export, Options(refit=False), policy_for(family))
        trained, cohort = train(job), job.followers.cohort
        split, second = split_cohort(cohort, job.options, 0), cohort.family.second_answer
        rows, found = score(trained.model, split.validation)
        line = {"Clinic": "register", "Family": family}
        for each in filter(None, [found, found.second]):
            ours = {"Model": trained.model.candidate, "Gate": trained.report.judgement.verdict, "When": each.when}
            yield line | ours | figures(each)
            training, later = split.training.rows, rows
            if second and each.when:
                training = second.revealed(training).dropna(subset=second.column)
                later = score(trained.model, second.revealed(rows).dropna(subset=second.column))[0]
            plain = plain_regression(training, later, len(each.outcome.levels), eggs=bool(each.when))
            beside = Predictions(each.outcome, each.observed, plain, each.patients)
            yield line | {"Model": "plain", "When": each.when} | figures(beside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--network", type=Path)
    parser.add_argument("--register", type=Path)
    given = parser.parse_args()
    lines = [
        *(on_network(given.network) if given.network else ()),
        *(on_register(given.register) if given.register else ()),
    ]
    print(pd.DataFrame(lines).to_string(index=False, float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
