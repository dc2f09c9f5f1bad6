"""A dossier's text and tables are enough to work out what `predict` gives, for its example and for another patient."""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from ivfml.candidates.settings import Lineup
from ivfml.data.cycles import Cycles
from ivfml.data.layouts.layout import Extra
from ivfml.data.patients import patients_from
from ivfml.data.schema import Moment
from ivfml.families.answers import answer
from ivfml.families.cohort import prepare
from ivfml.journey.facts import Facts
from ivfml.journey.score import Score
from ivfml.journey.terms import TERMS
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.reports.dossier import render_dossier
from ivfml.reports.equations import equation_sections, has_equations, journey_terms
from ivfml.reports.equations.notation import names_in
from ivfml.reports.page import render_page
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from tests.reports import by_hand

STORED = Path(__file__).parents[1] / "formats"
OTHER = {"age": 39.5, "amh": 1.1, "afc": 9, "bmi": 29, "diagnosis": "tubal"}
PATIENTS = pytest.mark.parametrize("changed", [{}, OTHER], ids=["example", "another"])


@cache
def export():
    return simulate(Clinic("own", 1500), seed=5).export()


@cache
def trained(family, candidate, for_readers=False):
    lineup, options = Lineup(compete=(candidate,)), Options(folds=2)
    return train(Job("own", family, export(), options, policy_for(family), lineup=lineup, for_readers=for_readers))


def stored(name):
    return Model.from_json(gzip.decompress((STORED / f"{name}.model.json.gz").read_bytes()))


def page_of(model):
    return render_page("", equation_sections(model))


def predicted(model, reader, changed):
    row = answer(model, patients_from([reader.patient | changed])).table.iloc[0]
    if not changed:
        assert all(row[each["Column"]] == pytest.approx(each["Value"], 1e-5) for each in reader.table("example-result"))
    return row


def as_read(changed, years=0):
    ages = {name: changed["age"] + years for name in ("age", "oocyte_age") if "age" in changed}
    return changed | ages


@PATIENTS
def test_a_served_chance_comes_from_the_whole_dossier_alone(changed):
    found = trained("pre_treatment", "journey", for_readers=True)
    assert found.model.validated, "the fit that serves is not the one that was validated"
    reader = by_hand.Journey(render_dossier(found.report, found.model, {}, version=1), as_read(changed))
    assert reader.retrieval() == pytest.approx(predicted(found.model, reader, changed)["p_live_birth"], abs=2e-4)


@PATIENTS
@pytest.mark.parametrize(
    ("family", "column", "worked", "within"),
    [
        ("oocyte_yield", "oocytes_mean", lambda reader: reader.eggs() @ np.arange(71).clip(0, 60), 1e-3),
        ("embryo_yield", "embryos_mean", lambda reader: reader.embryos() @ np.arange(71), 5e-3),
        ("multi_cycle", "p_live_birth", lambda reader: reader.transfer("Her"), 1e-5),
        ("live_birth", "p_live_birth", by_hand.Journey.embryos_known, 1e-5),
        ("next_cycle", "p_live_birth", by_hand.Journey.retrieval, 2e-4),
    ],
)
def test_each_question_to_the_journey(family, column, worked, within, changed):
    model = trained(family, "journey").model
    page = page_of(model)
    years = by_hand.Page(page).number("rule-next", "whole retrieval,") if family == "next_cycle" else 0
    reader = by_hand.Journey(page, as_read(changed, years))
    assert worked(reader) == pytest.approx(predicted(model, reader, changed)[column], abs=within)


@PATIENTS
@pytest.mark.parametrize(
    ("family", "candidate", "worked"),
    [
        ("pre_treatment", "core", by_hand.Regression.linear),
        ("live_birth", "penalised", by_hand.Regression.linear),
        ("embryo_uterus", "penalised", by_hand.Regression.embryo_uterus),
    ],
)
def test_a_rival_of_births_at_the_clinics_level(family, candidate, worked, changed):
    model = trained(family, candidate).model
    model = model.model_copy(update={"level": model.level.model_copy(update={"shift": -0.3, "older": -0.2})})
    own = {f"own_{name}": changed[name] for name in ("amh", "afc") if name in changed}
    reader = by_hand.Regression(page_of(model), as_read(changed) | own)
    assert reader.birth(worked(reader)) == pytest.approx(predicted(model, reader, changed)["p_live_birth"], abs=1e-5)


@PATIENTS
@pytest.mark.parametrize("candidate", ["negative_binomial", "reshaped"])
def test_a_rival_of_counts(candidate, changed):
    model = trained("oocyte_yield", candidate).model
    reader, levels = by_hand.Regression(page_of(model), as_read(changed)), len(model.outcome.levels)
    chances = reader.corrected(reader.counts(levels)) if candidate == "reshaped" else reader.counts(levels)
    assert chances @ np.arange(levels) == pytest.approx(predicted(model, reader, changed)["oocytes_mean"], abs=1e-3)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
@pytest.mark.parametrize("changed", [{}, {"hcg14": 120, "hcg21": 600, "diagnosis": "tubal"}])
def test_an_ectopic_chance(release, changed):
    model = stored(f"{release}/ectopic")
    reader = by_hand.Regression(page_of(model), changed | ({"hcg_ratio": 5} if changed else {}))
    chance = reader.linear()[model.outcome.levels.index("ectopic")]
    assert chance == pytest.approx(predicted(model, reader, changed)["p_ectopic"], rel=1e-3)


def test_every_term_of_the_journey_is_its_expression():
    cycles, terms = prepare(simulate(Clinic("own", 300, tested_share=0.4), seed=2).export()).cycles, [*TERMS.values()]
    odd = Extra(type="category", moment="before_treatment").column("site")
    terms.append(terms[0].model_copy(update={"own": odd, "fact": 'a" or b\\', "low": 0, "high": 1, "centre": 0.5}))
    score, tried = Score(terms=tuple(terms), coefficients=[0] * (1 + len(terms))), set()
    for at in range(0, len(cycles), 12):
        facts = Facts(Cycles.of(cycles.iloc[[at]].assign(site=terms[-1].fact)), Moment.TRANSFER, at % 24 == 0)
        for term, value in zip(terms, score.values(facts)[:, 0], strict=True):
            if not np.isnan(value):
                written, eggs = journey_terms.expression(term), {"n": facts.number("oocytes")[0]}
                read = {name: journey_terms.value(name, facts, {"site": ""}) for name in {*names_in([written])} - {"n"}}
                assert by_hand.evaluate(written, read | eggs) == pytest.approx(value, abs=1e-4), term.name
                tried.add(term.name)
    assert len(tried) > 0.9 * len(TERMS)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.model.json.gz")), ids=lambda path: path.name[:-14])
def test_every_stored_regression_has_an_example_and_any_other_model_says_so(path):
    model = Model.from_json(gzip.decompress(path.read_bytes()))
    assert ("example-result" if has_equations(model) else "no-equation") in by_hand.Page(page_of(model)).figures
