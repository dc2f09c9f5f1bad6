"""The number of usable embryos from a retrieval. See docs/methods/families.md."""

from dataclasses import replace

import numpy as np

from ivfml.data.export import Export
from ivfml.data.linkage import usable_embryos
from ivfml.data.notices import Notice, Severity
from ivfml.data.outcome import Event, Outcome
from ivfml.data.schema import Moment
from ivfml.families import yields
from ivfml.families.family import Family, Observed, SecondAnswer, Training
from ivfml.families.journey import Question, journey
from ivfml.families.regression import adjust
from ivfml.families.scopes import OWN_RETRIEVAL
from ivfml.models.answers import Answers
from ivfml.models.model import Model
from ivfml.models.predictors.counts import RESERVE
from ivfml.models.predictors.predictor import Predictor

_MOST = 40
_LAST = ("previous_embryos", "previous_oocytes")
_EVENTS = (
    Event(name="no_embryo", label="no usable embryo", levels=(0,)),
    Event(name="several_embryos", label="three or more usable embryos", levels=tuple(range(3, _MOST + 1))),
)
_EGGS_NOT_USED = Notice(
    "eggs_not_used",
    "The clinic's export has too few exact counts of oocytes, so these are the figures from before treatment",
    ("oocytes",),
    Severity.CAUTION,
)
_TOO_LATE = Notice(
    "fertilized_not_used",
    "These figures are from before fertilization, and do not allow for fertilized",
    ("fertilized",),
    Severity.CAUTION,
)


def _observe(export: Export) -> Observed:
    counts = usable_embryos(export.cycles)
    return yields.observed_yield(export, counts, _MOST, ["embryos_transferred", "embryos_frozen"])


def _out_of_eggs(training: Training) -> Predictor:
    """Fit the number of embryos given the number of eggs."""
    own = _with_eggs(training)
    # The markers of reserve tell of the number of eggs, which is now known.
    features = ["oocytes", *(name for name in yields.all_features(own) if name not in RESERVE)]
    regression = yields.yield_fit(own, features, _LAST, out_of="oocytes").fit()
    return adjust(own, regression, yields.yield_terms(own.rows, features)).predictor


def _with_eggs(training: Training) -> Training:
    eggs = training.rows["oocytes"]
    return replace(training, rows=training.rows[(eggs > 0) & (training.levels <= eggs)])


def _advise(model: Model, answers: Answers) -> Answers:
    """Says which of the two answers each row has, and takes the ranges of its chances from that one's validation."""
    given = answers.rows["oocytes"].notna().to_numpy()
    counted = given & ("oocytes" in model.predictor.columns)
    columns = {"eggs_counted": answers.spread(np.where(counted, "yes", "no")[answers.answered])}
    for event in () if answers.errors else model.outcome.events:
        chance = event.chance(answers.probabilities)
        ends = np.where(counted, answers.range_of(f"second.{event.name}", chance), answers.range_of(event.name, chance))
        # One egg cannot give three embryos, whatever validation saw in other patients with a small chance.
        ends = np.where((chance == 0) | (chance == 1), chance, ends)
        columns |= {f"{event.name}_low": ends[0], f"{event.name}_high": ends[1]}
    return answers.adding(
        columns, [(_EGGS_NOT_USED, given & ~counted), (_TOO_LATE, ~answers.cycles.blank("fertilized"))]
    )


FAMILY = Family(
    name="embryo_yield",
    question="How many usable embryos from the retrieval?",
    intended_use=(
        "Counselling a patient before a retrieval of her own eggs, and again once the eggs are counted. A usable "
        "embryo is one that is transferred or frozen, on whichever day the clinic does that."
    ),
    moment=Moment.BEFORE_TREATMENT,
    outcome=Outcome.counting("embryos", "usable embryos", _MOST, _EVENTS),
    maturity_months=yields.YIELD_MONTHS,
    requires=("embryos_transferred", "embryos_frozen"),
    inputs=None,
    scope=lambda options: OWN_RETRIEVAL,
    observe=_observe,
    control=yields.YIELD_CONTROL,
    candidates=(journey(Question.EMBRYOS), *yields.yield_candidates(_LAST)),
    subgroups=yields.subgroups,
    second_answer=SecondAnswer("oocytes", "once the eggs are counted", _out_of_eggs),
    advise=_advise,
    limits=(
        "A usable embryo is not a birth. A clinic that cultures longer or freezes more strictly has fewer and better "
        "embryos, so these figures do not compare clinics.",
    ),
)
