"""The second step: the chosen fit becomes a model, and is judged on later patients whom it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from ivfml.errors import FitError
from ivfml.families.cohort import Cohort
from ivfml.families.control import age_control
from ivfml.families.family import PATIENT, RateLimit, Training
from ivfml.families.folds import predictor_of
from ivfml.families.journey import JOURNEY
from ivfml.level.following import Followers
from ivfml.models.blanks import Blanks, learn_blanks
from ivfml.models.inputs import DEFINING, Input, describe_inputs
from ivfml.models.model import Model
from ivfml.models.predictors.predictor import Predictor
from ivfml.models.scope import RowCondition
from ivfml.models.support import describe_pairs
from ivfml.network.pooling import widest
from ivfml.network.summary import Usual
from ivfml.promotion.gate import judge
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Judgement, Verdict
from ivfml.training.as_known import as_validated
from ivfml.training.fingerprints import fingerprint, window_uses
from ivfml.training.groups import withheld
from ivfml.training.report import Period
from ivfml.training.scoring import follow_up_limit, safety_limits, score
from ivfml.training.second_answer import later_input, with_second_answer
from ivfml.training.selection import Trial
from ivfml.training.split import Split, TooFewRowsError
from ivfml.validation.assess import assess
from ivfml.validation.evidence import Evidence
from ivfml.validation.predictions import Predictions

_MOST_CATCHING_UP, _SMALL_CLINIC = 0.5, 500


@dataclass(frozen=True)
class Validated:
    split: Split
    model: Model
    """The fit to the training period, at the clinic's current level."""
    fingerprint: str
    known: Model
    """The same fit, at the level that was known on each cycle's date."""
    settled: int
    """How many of the period's rows are of months in which the level was not catching up."""
    rows: pd.DataFrame
    """Those of them that the model gives a number for."""
    predictions: Predictions
    limits: list[RateLimit]
    """Those that are the same for every candidate."""
    window_uses: int
    evidence: Evidence | None
    """None where the clinic has too few rows to keep any back."""
    judgement: Judgement
    everyone: Mapping[str, float] = field(default_factory=dict)
    """Where the evidence leaves out withheld groups, the size and log loss with them. Trials are compared on those."""


def validate(
    chosen: Trial, split: Split, followers: Followers, policy: Policy, earlier: Mapping[str, Period], *, curves: bool
) -> Validated:
    """Only here are later outcomes opened. `earlier` is the periods of earlier challengers, by fingerprint."""
    cohort, training = followers.cohort, split.training
    model = followers.of(freeze(cohort, chosen, split)).moved
    known, settled = as_validated(model, followers, split.validation)
    assert chosen.predictor
    fitted = chosen.predictor.chances(training.cycles) if chosen.out_of_fold is None else chosen.out_of_fold
    elsewhere = cohort.validations if model.candidate == JOURNEY else ()
    groups = withheld(
        cohort.family, policy, (training.rows, fitted), (settled, known.probabilities(settled)), elsewhere
    )
    model = model.model_copy(update={"withheld": tuple(groups)})
    identity = fingerprint(model)
    uses = window_uses(identity, split.periods()[1], earlier)
    limits = [*follow_up_limit(cohort, split.until, training.options.validation.max_lost), *_unsettled(split, settled)]

    def judged(tried: Model) -> Validated:
        rows, predictions = score(tried, settled)
        if rows.empty:
            raise TooFewRowsError("The model can score none of the validation rows: an input that it needs is blank.")
        evidence = assess(predictions, seed=training.seed, curves=curves)
        verdict = judge(evidence, policy, rate_limits=[*safety_limits(tried, predictions), *limits], window_uses=uses)
        return Validated(
            split, model, identity, tried, len(settled), rows, predictions, limits, uses, evidence, verdict
        )

    served = judged(known.model_copy(update={"withheld": model.withheld}))
    if not model.withheld:
        return served
    # The patients who get a number decide. Evidence that takes in the others also shows why they get none.
    everyone = judged(known)
    if served.judgement.verdict is everyone.judgement.verdict is Verdict.PASS:
        return everyone
    assert everyone.evidence
    return replace(served, everyone={"n": everyone.evidence.rows, "log_loss": everyone.evidence.log_loss})


def _unsettled(split: Split, settled: pd.DataFrame) -> list[RateLimit]:
    """A level that is always catching up has not been shown to follow the clinic."""
    rows, left_out = len(split.validation), len(split.validation) - len(settled)
    label = "Validation cycles in which the level was catching up"
    return [RateLimit("catching_up", label, left_out, rows, _MOST_CATCHING_UP)] if left_out else []


def blanks_for(predictor: Predictor, training: Training) -> Blanks | None:
    if predictor.averages_blanks:
        return None
    return learn_blanks(training.cycles, [each for name, each in training.inputs.items() if name in predictor.columns])


def freeze(cohort: Cohort, chosen: Trial, split: Split) -> Model:
    family, training, predictor = cohort.family, split.training, chosen.predictor
    assert predictor is not None
    recorded = cohort.export.columns
    later = {family.second_answer.column} if family.second_answer and chosen.candidate.name == JOURNEY else set()
    if late := [
        name
        for name in predictor.columns & recorded.keys() - later
        if not recorded[name].moment.known_by(family.moment)
    ]:
        raise FitError(f"{chosen.candidate.label} reads columns that are not known in time: {', '.join(sorted(late))}.")
    scope, predictor = tuple(family.scope(training.options)), with_second_answer(family, training, predictor)
    inputs = describe_inputs(
        predictor,
        family.outcome.events[0],
        training.cycles,
        training.export,
        moment=family.moment,
        requires=family.requires,
        scope_reads=[name for rule in scope for name in rule.reads],
    )
    model = Model(
        family=family.name,
        candidate=chosen.candidate.name,
        outcome=family.outcome,
        caveat=cohort.caveat,
        options=training.options,
        scope=scope if all(isinstance(rule.applies, RowCondition) for rule in scope) else None,
        inputs=[*inputs, *later_input(family, training, predictor)],
        blanks=blanks_for(predictor, training),
        pairs=describe_pairs(inputs, training.cycles) if len(training.rows) else (),
        predictor=predictor,
        control=predictor_of((family.control if len(split.validation) else age_control()).fit(training)),
        trained_until=split.until.date(),
        validated_until=split.last.date(),
    )
    return _widened(model, cohort, training) if cohort.validations and model.candidate == JOURNEY else model


def _widened(model: Model, cohort: Cohort, training: Training) -> Model:
    """The journey has learnt from the other clinics' patients too. A large clinic knows which treatments it gives."""
    assert cohort.network
    theirs, small = cohort.network.usual.get(model.family, {}), training.rows[PATIENT].nunique() < _SMALL_CLINIC

    def wider(each: Input) -> Input:
        name, own = each.column.name, Usual(**each.model_dump(include=set(Usual.model_fields)))
        if name not in theirs or (name in DEFINING and not small):
            return each
        typical = theirs[name].typical if own.typical is None else own.typical
        return each.model_copy(update=dict(widest([own, theirs[name]])) | {"typical": typical})

    return model.model_copy(update={"inputs": list(map(wider, model.inputs)), "pairs": () if small else model.pairs})
