"""How many babies from these embryos in this patient? See docs/methods/families.md."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.outcome import BABIES
from ivfml.data.schema import COLUMNS, GRADES, Moment
from ivfml.errors import NotApplicableError, UsageError
from ivfml.exhibits import Exhibit, Table
from ivfml.families.control import age_control
from ivfml.families.embryo_uterus.options import EmbryoUterusOptions, Placement
from ivfml.families.family import Candidate, Family, Fitted, Training, Tuned
from ivfml.families.folds import cross_validate
from ivfml.families.journey import Question, journey
from ivfml.families.scopes import CARRIER, NO_EGG_AGE, NO_TRANSFER, TRANSFER_MONTHS, babies_after_transfer
from ivfml.models.predictors.embryo_uterus import EmbryoUterus, Population, SubModel, grade_terms
from ivfml.models.predictors.encoding import ENOUGH_TO_LEARN, Variable, design, variable, variables
from ivfml.models.predictors.features import GRADE_PARTS, available, grade_scores, label_of, numbers
from ivfml.stats.eu import Transfers, fit_embryo_uterus
from ivfml.stats.selection import Selection, select

# Single transfers show only the product of E and U. Were the marker of prognosis in both parts, nothing would say
# how that product divides for patients given one embryo, and their risk of twins from two would be arbitrary.
_ALWAYS: dict[str, Placement] = {"oocyte_age": "E", "multiple_planned": "E", "blastocyst": "E"}
_PATIENT_VARIABLES = (
    "age",
    "previous_failed_transfers",
    "previous_cycles",
    "any_birth",
    "infertility_years",
    "diagnosis",
    "bmi",
    "endometrium_mm",
    "cycle_type",
    "donor_eggs",
    "pgt",
    "icsi",
    "gonadotropin_iu",
    "fertilized",
    "embryos_frozen",
    "blastocyst_rate",
    "triple_planned",
    "late_blastocyst",
)
_LOG_SCALE = ("previous_failed_transfers", "previous_cycles", "fertilized", "embryos_frozen")
# The first keeps a flat likelihood from wandering; the second shrinks a model that selects nothing away.
_WEAK_RIDGE, _RIDGE = 1.0, 25.0
# A part of a grade is expected to move the log-odds by about 0.4.
_PART_RIDGE = 6.0
_OF_EMBRYOS_ONLY = ("triple_planned", "late_blastocyst")
_LEAST_MULTIPLE_TRANSFERS = 30


def encode(training: Training) -> dict[str, Variable]:
    """The variables that are always in, then those whose place is open, the clinic's extra columns among them."""
    if (training.rows["embryos_transferred"] > 1).sum() < _LEAST_MULTIPLE_TRANSFERS:
        raise NotApplicableError(
            f"Fewer than {_LEAST_MULTIPLE_TRANSFERS} training transfers have two or more embryos. Single transfers "
            "show only the product of embryo viability and uterine receptivity; multi_cycle predicts that."
        )
    rows = training.cycles
    extra = [name for name in training.inputs if name not in COLUMNS]
    features = available([*_ALWAYS, *_PATIENT_VARIABLES, *extra], training.inputs)
    encoded = {}
    for each in variables(rows, features):
        bends = 2 * (each.feature == "oocyte_age") + (each.feature in _LOG_SCALE and len(rows) > 20_000)
        encoded[each.feature] = variable(rows, each.feature, log=each.feature in _LOG_SCALE, bends=bends) or each
    return encoded


def select_placements(training: Training, encoded: Mapping[str, Variable]) -> Selection:
    options = training.options.of(EmbryoUterusOptions)
    known = {*_ALWAYS, *_PATIENT_VARIABLES, *training.inputs}
    if unknown := sorted(options.placements.keys() - known):
        raise UsageError(
            f"methods.embryo_uterus.placements names {', '.join(unknown)}. "
            f"It takes a clinic's extra columns and: {', '.join([*_ALWAYS, *_PATIENT_VARIABLES])}."
        )
    return select(
        _with_one_grade(training, encoded),
        {name: design([each], training.cycles)[:, 1:] for name, each in encoded.items()},
        prespecified={name: place for name, place in (_ALWAYS | options.placements).items() if name in encoded},
        criterion=options.criterion,
        strategy=options.strategy,
        ridge=_WEAK_RIDGE,
    )


def _with_one_grade(training: Training, encoded: Mapping[str, Variable]) -> Transfers:
    """The transfers, with the parts of each embryo's grade joined into one score by their effects.

    The selection makes hundreds of fits, and every further term of an embryo slows each of them greatly.
    """
    parts = _typical_parts(training)
    transfers = _transfers(training, (), (), parts)
    if not parts:
        return transfers
    always: dict[str, Placement] = {name: _ALWAYS.get(name, "none") for name in encoded}
    graded = _fit(training, encoded, always, parts, _WEAK_RIDGE)[0]
    score = np.dot(np.asarray(transfers.per_embryo), [graded.grade_effect or 0.0, *graded.part_effects])
    return replace(transfers, per_embryo=score[:, :, None])


def _selected(training: Training) -> EmbryoUterus | Tuned:
    encoded = encode(training)
    placements = select_placements(training, encoded).placements
    return _cross_validated(training, encoded, placements, _WEAK_RIDGE)


def _unselected(encoded: Mapping[str, Variable], training: Training) -> dict[str, Placement]:
    placements: dict[str, Placement] = {name: "E" if name in _OF_EMBRYOS_ONLY else "both" for name in encoded}
    return placements | _ALWAYS | training.options.of(EmbryoUterusOptions).placements


def _penalised(training: Training) -> EmbryoUterus | Tuned:
    encoded = encode(training)
    return _cross_validated(training, encoded, _unselected(encoded, training), _RIDGE)


def _cross_validated(
    training: Training, encoded: Mapping[str, Variable], placements: Mapping[str, Placement], ridge: float
) -> EmbryoUterus | Tuned:
    model = encoded, placements, _typical_parts(training), ridge
    predictor, params = _fit(training, *model)
    if training.is_refit:
        return predictor
    return Tuned(predictor, cross_validate(lambda fold: _fit(fold, *model, params)[0], training))


def _fit(
    training: Training,
    encoded: Mapping[str, Variable],
    placements: Mapping[str, Placement],
    parts: dict[str, float],
    ridge: float,
    start: Floats | None = None,
) -> tuple[EmbryoUterus, Floats]:
    on_uterus = tuple(each for name, each in encoded.items() if placements[name] in ("U", "both"))
    on_embryo = tuple(each for name, each in encoded.items() if placements[name] in ("E", "both"))
    transfers = _transfers(training, on_uterus, on_embryo, parts)
    graded = transfers.per_embryo is not None

    def ridges(part: Sequence[Variable]) -> list[float]:
        return [0.1, *(_WEAK_RIDGE if each.feature in _ALWAYS else ridge for each in part for _ in range(each.width))]

    penalty = [*ridges(on_uterus), *ridges(on_embryo), *[_WEAK_RIDGE] * graded, *[_PART_RIDGE] * len(parts)]
    fit = fit_embryo_uterus(transfers, splitting=True, ridge=penalty, start=start).require_converged()
    uterus, embryo = np.dot(transfers.uterus, fit.uterus), np.dot(transfers.embryo, fit.embryo)
    counts, rows = np.unique(training.rows["embryos_transferred"], return_counts=True)
    predictor = EmbryoUterus(
        uterus=SubModel(variables=on_uterus, coefficients=fit.uterus.tolist()),
        embryo=SubModel(variables=on_embryo, coefficients=fit.embryo.tolist()),
        grade_effect=fit.per_embryo[0] if graded else None,
        typical_grade=_typical_grade(training),
        typical_parts=parts,
        part_effects=fit.per_embryo[1:].tolist(),
        splitting=fit.splitting,
        population=Population(
            uterus_mean=uterus.mean(),
            uterus_sd=uterus.std(),
            embryo_mean=embryo.mean(),
            embryo_sd=embryo.std(),
            grade_sd=abs(fit.per_embryo[0]) * np.nanstd(grade_scores(training.cycles)) if graded else 0.0,
            transferred={int(count): round(share, 3) for count, share in zip(counts, rows / rows.sum(), strict=True)},
        ),
    )
    return predictor, fit.params


def _transfers(
    training: Training, on_uterus: Sequence[Variable], on_embryo: Sequence[Variable], parts: Mapping[str, float]
) -> Transfers:
    rows = training.cycles
    grades = grade_terms(rows, _typical_grade(training), parts) if GRADES[0] in training.inputs else None
    return Transfers(
        uterus=design(on_uterus, rows),
        embryo=design(on_embryo, rows),
        transferred=numbers(rows, "embryos_transferred"),
        births=numbers(rows, "live_births"),
        per_embryo=grades,
    )


def _typical_grade(training: Training) -> float:
    grades = grade_scores(training.cycles)
    known = grades[~np.isnan(grades)]
    return float(known.mean()) if len(known) >= ENOUGH_TO_LEARN else 0.0


def _typical_parts(training: Training) -> dict[str, float]:
    """The mean of each part of a grade in which enough embryos differ."""
    means = {}
    for name in available(GRADE_PARTS, training.inputs):
        values = grade_scores(training.cycles, GRADE_PARTS[name][1])
        known = values[~np.isnan(values)]
        if min((known != 0).sum(), (known == 0).sum()) >= ENOUGH_TO_LEARN:
            means[name] = float(known.mean())
    return means


def _exhibits(fitted: Fitted) -> Sequence[Exhibit]:
    selected = fitted.candidates.get("selected")
    if not isinstance(selected, EmbryoUterus):
        return []
    on_embryo, on_uterus = ([each.feature for each in part.variables] for part in (selected.embryo, selected.uterus))
    grade = (
        ""
        if selected.grade_effect is None
        else f" A grade better multiplies an embryo's odds by {np.exp(selected.grade_effect):.2f}."
    )
    for name, effect in zip(selected.typical_parts, selected.part_effects, strict=True):
        grade += f" {GRADE_PARTS[name][0]}: by {np.exp(effect):.2f}."
    return [
        Table(
            name="placements",
            title="Where the selection placed each variable",
            note=(
                f"A viable embryo splits in {selected.splitting:.1%} of cases.{grade} A placement serves prediction; "
                "`ivfml analyse` shows how strong the evidence for each is."
            ),
            columns=["Variable", "Embryo viability", "Uterine receptivity"],
            rows=[
                [label_of(feature, fitted.training.inputs), feature in on_embryo, feature in on_uterus]
                for feature in dict.fromkeys(on_embryo + on_uterus)
            ],
        )
    ]


FAMILY = Family(
    name="embryo_uterus",
    question="How many babies from these embryos in this patient?",
    intended_use="Counselling a patient at a transfer on her chance of a birth and of twins, given the embryos.",
    moment=Moment.TRANSFER,
    outcome=BABIES,
    maturity_months=TRANSFER_MONTHS,
    requires=(),
    inputs=None,
    scope=lambda options: (NO_TRANSFER, CARRIER, NO_EGG_AGE),
    observe=lambda export: babies_after_transfer(export, most=3),
    control=age_control("oocyte_age", "Bands of egg age"),
    candidates=(
        journey(Question.TRANSFER),
        Candidate("selected", "Embryo-uterus model with selected placements", _selected, from_paper=True),
        Candidate("penalised", "Embryo-uterus model with every variable, penalised", _penalised),
    ),
    exhibits=_exhibits,
    limits=(
        "Clinics give two embryos to poorer prognoses. The number chosen is a marker of prognosis here, so a "
        "comparison of one embryo with two holds it fixed, and is not the result of a trial.",
    ),
)
