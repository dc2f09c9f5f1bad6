"""Leaving one clinic out: the other clinics' journey on this clinic's patients, as aggregates to hand over."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.schema import COLUMNS, Kind
from ivfml.errors import FitError, NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort, build_cohort, prepare
from ivfml.families.family import PATIENT, Candidate, Family, Training, Tuned
from ivfml.families.folds import cross_validate, predictor_of
from ivfml.families.journey import JOURNEY
from ivfml.models.inputs import describe_input
from ivfml.models.options import Options
from ivfml.models.predictors.predictor import Predictor
from ivfml.network.measures import Measure, Validation
from ivfml.network.pooling import Pool
from ivfml.network.summarising import NOISE, secret_noise, summarise
from ivfml.network.summary import Findings, Network, Usual
from ivfml.promotion.network_criteria import measures
from ivfml.promotion.policy import Policy
from ivfml.training.groups import LEAST_PATIENTS, named_groups, withheld
from ivfml.training.scoring import subgroups
from ivfml.training.split import enough_to_fit
from ivfml.validation.assess import assess, compare
from ivfml.validation.predictions import Predictions

_MOST_ROWS, _FOLDS = 3000, 3
"""More rows would add little, since clinics differ by more than these leave in doubt."""
_EXTREME_PATIENTS = 10


def journey_of(family: Family) -> Candidate | None:
    return next((each for each in family.candidates if each.name == JOURNEY), None)


def findings(export: Export, network: Network | None, options: Mapping[str, Options]) -> Findings:
    """For each of these families that the journey answers and the export can feed."""
    usual, validations = {}, {}
    for name, own in options.items():
        if journey_of(family := catalogue.family(name)):
            with suppress(FitError, NotApplicableError):
                cohort = replace(build_cohort(family, export, own), network=network)
                usual[name] = _usual(cohort)
                if network and (found := _validation(cohort, own)):
                    validations[name] = found
    return Findings(usual=usual, validations=validations)


def pool_of(exports: Mapping[str, Export], families: Iterable[str], options: Options) -> Pool:
    """What these clinics' summaries give, for a caller that holds all of their rows."""
    linked = {name: prepare(export) for name, export in exports.items()}
    pool, by_family = Pool({name: summarise(each) for name, each in linked.items()}), dict.fromkeys(families, options)
    found = {name: findings(each, pool.network(name, each.bands), by_family) for name, each in linked.items()}
    return replace(pool, findings=found)


def unseen(cohort: Cohort, options: Options) -> Predictor:
    """The journey of `cohort.network`, which has learnt nothing from this clinic's outcomes."""
    journey, training = journey_of(cohort.family), cohort.training(options, 0)
    assert journey
    nothing = replace(cohort.export, cycles=cohort.export.cycles.head(0))
    return predictor_of(journey.fit(replace(training, export=nothing, is_refit=True)))


def against_control(family: Family, training: Training, chances: Floats) -> Predictions:
    """With a control that has not seen the patient either."""
    control = family.control.fit(training)
    folds = control.out_of_fold if isinstance(control, Tuned) else cross_validate(family.control.fit, training, _FOLDS)
    groups = subgroups(family, training.rows, latest=False)
    return Predictions(family.outcome, training.levels, chances, training.patients, folds, groups)


def _validation(cohort: Cohort, options: Options) -> Validation | None:
    family, policy = cohort.family, Policy()
    training = replace(cohort.training(options, 0), rows=cohort.rows.tail(_MOST_ROWS))
    if not enough_to_fit(family.outcome.events[0].happened(training.levels)):
        return None
    predictor = unseen(cohort, options)
    first = against_control(family, training, predictor.chances(training.cycles))
    found = _measures(first, policy)
    if (second := family.second_answer) and second.column in predictor.columns:
        rows = second.revealed(training.rows)
        chances = predictor.probabilities(rows)
        found |= {f"second.{name}": each for name, each in _measures(replace(first, model=chances), policy).items()}

    moved, rows = _at_own_level(first), training.rows
    wrong = [each.applies for each in withheld(family, policy, (rows, moved), (rows.head(0), moved[:0]))]
    common = {
        label: applies
        for label, applies in named_groups(family).items()
        if rows[PATIENT][np.asarray(applies(rows))].nunique() >= LEAST_PATIENTS
    }
    noise = NOISE * secret_noise(training.levels.astype(float), first.model[:, 0]).normal(size=len(found))
    return Validation(
        question=cohort.question,
        measures={
            name: Measure(
                value=float(f"{each.value + z * each.se:.3g}"), se=float(f"{each.se * np.hypot(1, NOISE):.2g}")
            )
            for (name, each), z in zip(found.items(), noise, strict=True)
        },
        groups={label: applies not in wrong for label, applies in common.items()},
    )


def _measures(predictions: Predictions, policy: Policy) -> dict[str, Measure]:
    """The control knows the clinic's average, so the model is told it too before the two are compared."""
    assert predictions.control is not None
    evidence = assess(replace(predictions, control=None), curves=False)
    gain = compare(replace(predictions, model=_at_own_level(predictions)), predictions.control)
    return measures(evidence.model_copy(update={"against_control": gain}), policy)


def _at_own_level(predictions: Predictions) -> Floats:
    """Tilted to the mean that was seen. For a yes or no, that is one shift of the log-odds."""
    chances, values = predictions.model, np.arange(predictions.model.shape[1])
    for _ in range(3):
        mean = chances @ values
        step = (predictions.observed - mean).sum() / (chances @ values**2 - mean**2).sum()
        chances = chances * np.exp(np.clip(step, -1, 1) * values)
        chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _usual(cohort: Cohort) -> dict[str, Usual]:
    """From one row of each patient, so that every value here is shared by many of them."""
    family, rows = cohort.family, cohort.eligible.tail(2 * _MOST_ROWS)
    rows = family.second_answer.revealed(rows) if family.second_answer else rows
    cycles, found = Cycles.of(rows.drop_duplicates(PATIENT, keep="last")), {}
    later = family.second_answer.column if family.second_answer else None
    for name, column in COLUMNS.items():
        known = column.moment.known_by(family.moment) or name == later
        if known and column.kind not in (Kind.TEXT, Kind.DATE):
            each = describe_input(cycles, column, cohort.export.bands.get(name, ()), rank=_EXTREME_PATIENTS)
            if each.typical is not None:
                told = each.model_dump(include=set(Usual.model_fields))
                found[name] = Usual(**{k: float(f"{v:.2g}") if isinstance(v, float) else v for k, v in told.items()})
    return found
