"""Compute every validation statistic for each event of an outcome."""

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.data.outcome import Event
from ivfml.errors import FitError
from ivfml.stats.chances import FLOOR
from ivfml.validation.calibration import (
    agreement,
    calibration_in_the_large,
    calibration_slope,
    hosmer_lemeshow,
    spiegelhalter,
)
from ivfml.validation.counts import assess_count
from ivfml.validation.curves import curves_of, moved, risk_groups
from ivfml.validation.discrimination import Concordance, auc, bootstrap_auc, concordance
from ivfml.validation.evidence import MIN_PATIENTS, Estimate, EventEvidence, Evidence, ModelComparison, Scores, Subgroup
from ivfml.validation.intervals import Clusters, mean_estimate
from ivfml.validation.log_loss import row_log_loss
from ivfml.validation.predictions import Predictions

_ROUNDING = 1e-6
# With fewer events or non-events than this, a percentile interval of the AUC is too narrow.
_FEWEST_TO_RESAMPLE = 50


def assess(predictions: Predictions, *, seed: int = 0, curves: bool = True, resamples: int = 0) -> Evidence:
    """Validate predictions against what happened.

    `curves=False` leaves out the curves and the subgroups' AUCs, which the gate does not use. With `resamples`, each
    AUC also gets a bootstrap interval, drawn with `seed`; every other figure is in closed form.
    """
    _require_probabilities(predictions, predictions.model)
    against_control = None if predictions.control is None else compare(predictions, predictions.control)
    patients = Clusters(predictions.patients)
    subgroups = {
        label: (rows, members)
        for label, rows in predictions.subgroups.items()
        if not rows.all() and (members := Clusters(patients.codes[rows])).count >= MIN_PATIENTS
    }
    observed, levels = predictions.observed, len(predictions.outcome.levels)
    likeliest, counted = predictions.model.argmax(axis=1), predictions.outcome.count is not None
    confusion = np.bincount(observed * levels + likeliest, minlength=levels**2).reshape(levels, levels)
    return Evidence(
        rows=len(observed),
        patients=patients.count,
        levels=list(predictions.outcome.levels),
        events=[
            _assess_event(event, predictions, patients, subgroups, curves=curves, resamples=resamples, seed=seed)
            for event in predictions.outcome.events
        ],
        log_loss=float(row_log_loss(observed, predictions.model).mean()),
        misclassification=float((likeliest != observed).mean()),
        confusion=[] if counted else confusion.tolist(),
        against_control=against_control,
        count=assess_count(predictions, patients, subgroups) if counted else None,
        second=predictions.second and assess(predictions.second, seed=seed, curves=curves),
        when=predictions.when,
    )


def compare(predictions: Predictions, other: Floats) -> ModelComparison:
    """The model against `other`, row by row: log loss over every level, and the main event's AUC."""
    for probabilities in (predictions.model, other):
        _require_probabilities(predictions, probabilities)
    patients, main = Clusters(predictions.patients), predictions.outcome.events[0]
    happened = main.happened(predictions.observed)
    loss, other_loss = (row_log_loss(predictions.observed, side) for side in (predictions.model, other))
    ours, theirs = (concordance(happened, _chance(main, side)) for side in (predictions.model, other))
    return ModelComparison(
        rows=len(loss),
        patients=patients.count,
        events=int(happened.sum()),
        log_loss=float(loss.mean()),
        other_log_loss=float(other_loss.mean()),
        log_loss_gain=mean_estimate(other_loss - loss, patients),
        log_likelihood_ratio=float((other_loss - loss).sum()),
        auc_gain=ours.gain_over(theirs, patients) if ours and theirs else None,
    )


def _require_probabilities(predictions: Predictions, probabilities: Floats) -> None:
    shape = len(predictions.observed), len(predictions.outcome.levels)
    if not shape[0] or probabilities.shape != shape:
        raise ValueError(f"Expected probabilities of shape {shape} and at least one row, got {probabilities.shape}.")
    if not ((probabilities >= -_ROUNDING).all() and (np.abs(probabilities.sum(axis=1) - 1) < _ROUNDING).all()):
        raise FitError("A model's probabilities are missing, negative or do not sum to one, so it cannot be validated.")


def _chance(event: Event, probabilities: Floats) -> Floats:
    # Summing levels leaves rounding errors that would order predictions which are really tied.
    return np.clip(np.round(event.chance(probabilities), 14), 0, 1)


def _assess_event(
    event: Event,
    predictions: Predictions,
    patients: Clusters,
    subgroups: dict[str, tuple[Mask, Clusters]],
    *,
    curves: bool,
    resamples: int,
    seed: int,
) -> EventEvidence:
    happened, chance = event.happened(predictions.observed), _chance(event, predictions.model)
    control = None if predictions.control is None else _chance(event, predictions.control)
    ours, theirs = concordance(happened, chance), None if control is None else concordance(happened, control)
    bootstrap = None
    if resamples and ours and min(ours.events, len(chance) - ours.events) >= _FEWEST_TO_RESAMPLE:
        draws = bootstrap_auc(happened, chance, patients, resamples=resamples, seed=seed)
        low, high = np.quantile(draws, [0.025, 0.975])
        bootstrap = Estimate(value=ours.value, low=low, high=high, se=float(draws.std()))
    return EventEvidence(
        name=event.name,
        label=event.label,
        model=_scores(happened, chance, ours, patients),
        control=None if control is None else _scores(happened, control, theirs, patients),
        auc_gain=ours.gain_over(theirs, patients) if ours and theirs else None,
        reclassified=None if control is None else float((moved(chance, control) != 0).mean()),
        subgroups=[
            Subgroup(
                label=label,
                agreement=agreement(happened[rows], chance[rows], members),
                auc=auc(happened[rows], chance[rows], members) if curves else None,
            )
            for label, (rows, members) in subgroups.items()
        ],
        curves=curves_of(happened, chance, control, patients) if curves else None,
        bootstrap_auc=bootstrap,
        risk_groups=risk_groups(happened, chance, patients),
    )


def _scores(happened: Mask, chance: Floats, ranking: Concordance | None, patients: Clusters) -> Scores:
    return Scores(
        agreement=agreement(happened, chance, patients),
        auc=ranking.estimate(patients) if ranking else None,
        intercept=calibration_in_the_large(happened, chance, patients),
        slope=calibration_slope(happened, chance, patients),
        brier=float(np.mean((happened - chance) ** 2)),
        log_loss=float(row_log_loss(happened.astype(np.int64), np.column_stack([1 - chance, chance])).mean()),
        hosmer_lemeshow=hosmer_lemeshow(happened, chance),
        spiegelhalter=spiegelhalter(happened, chance),
        impossible=int((np.where(happened, chance, 1 - chance) <= FLOOR).sum()),
    )
