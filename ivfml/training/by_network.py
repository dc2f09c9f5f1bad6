"""The journey at a clinic whose own patients are too few to judge it. The other clinics' validations count too."""

from dataclasses import replace
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd

from ivfml.data.accepted import read_export
from ivfml.data.export import Export
from ivfml.data.read.source import Source
from ivfml.data.schema import COLUMNS
from ivfml.errors import NotApplicableError
from ivfml.families.cohort import Cohort, prepare
from ivfml.families.family import Candidate, Training, Tuned
from ivfml.families.folds import predictor_of
from ivfml.level.following import Followers
from ivfml.network.measures import LEAST_VALIDATORS
from ivfml.network.summary import Network
from ivfml.promotion.gate import judge_with_network
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Judgement, Verdict
from ivfml.training.external import against_control
from ivfml.training.fingerprints import fingerprint
from ivfml.training.groups import withheld
from ivfml.training.scoring import follow_up_limit
from ivfml.training.selection import Trial
from ivfml.training.split import Split, enough_to_fit
from ivfml.training.validating import Validated, freeze
from ivfml.validation.assess import assess
from ivfml.validation.predictions import Predictions

_OWN_EVENTS = 100
"""With so many births, and as many failures, the clinic's level is known to about a tenth from its own patients."""
_OWN_COUNTS = 200
_ONE_CYCLE = b"patient_id,cycle_date,cycle_type,age,embryos_transferred,live_births\nA,2000-01-01,fresh,30,1,0\n"
"""Only to give the columns their types."""


@lru_cache(maxsize=1)
def no_history(as_of: date) -> Export:
    """The export of a clinic that has treated nobody yet."""
    made_up = read_export([Source("none.csv", _ONE_CYCLE)])
    return prepare(Export(made_up.cycles.head(0), {"patient_id": COLUMNS["patient_id"]}, as_of))


@lru_cache(maxsize=1)
def expecting(export: Export, network: Network | None) -> Export:
    """A clinic in its first year is taken to record what the others do, though it has had nothing to enter yet."""
    if not (network and network.clinics >= LEAST_VALIDATORS and export.is_young):
        if export.cycles.empty:
            raise NotApplicableError(
                f"The clinic has no cycles yet, and needs at least {LEAST_VALIDATORS} other clinics that share."
            )
        return export
    linked = prepare(export)
    return replace(linked, columns={**{name: COLUMNS[name] for name in network.columns}, **linked.columns})


def unsplit(journey: Candidate, followers: Followers, training: Training) -> Validated:
    """Where the clinic has too few rows to keep some back. It is fitted to them all, and has yet to be judged."""
    cohort = followers.cohort
    today = pd.Timestamp(cohort.export.as_of)
    split = Split(training, cohort.rows.head(0), training, today, today, cohort.left_out)
    model = freeze(cohort, Trial(journey, predictor_of(journey.fit(replace(training, is_refit=True)))), split)
    model = followers.of(model).moved
    unjudged = Judgement(verdict=Verdict.INSUFFICIENT_EVIDENCE, reasons=[])
    none = np.empty((0, len(training.outcome.levels)))
    predictions = Predictions(training.outcome, training.levels[:0], none, training.patients[:0])
    return Validated(split, model, "", model, 0, split.validation, predictions, [], 0, None, unjudged)


def with_network(validated: Validated, journey: Candidate, cohort: Cohort, policy: Policy) -> Validated:
    """Judged again, with each of the clinic's patients scored once, by a fit that is without her own rows."""
    family, options = cohort.family, validated.model.options
    own = replace(validated.split.everything, export=cohort.export, is_refit=False)
    happened = family.outcome.events[0].happened(own.levels)
    evidence, chances = None, np.full((len(own.rows), len(family.outcome.levels)), np.nan)
    if enough_to_fit(happened):
        fitted = journey.fit(own)
        assert isinstance(fitted, Tuned)
        chances = fitted.out_of_fold
        evidence = assess(against_control(family, own, chances), curves=False)
    since = validated.split.until if len(validated.split.validation) else pd.Timestamp.min
    limits = [*follow_up_limit(cohort, since, options.validation.max_lost)]
    judgement = judge_with_network(evidence, cohort.validations, family.outcome, policy, rate_limits=limits)

    if family.outcome.count:
        mostly_own = len(np.unique(own.patients)) >= _OWN_COUNTS
    else:
        mostly_own = min(happened.sum(), (~happened).sum()) >= _OWN_EVENTS
    groups = withheld(family, policy, (own.rows, chances), (own.rows.head(0), chances[:0]), cohort.validations)
    changed = {"on_network": not mostly_own, "withheld": tuple(groups)}
    model = validated.model.model_copy(update=changed)
    return replace(validated, model=model, fingerprint=fingerprint(model), judgement=judgement)
