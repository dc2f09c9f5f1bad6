"""Once a model has passed, fits it again with the validation period included."""

from typing import NamedTuple

from ivfml.errors import FitError, NotApplicableError
from ivfml.families import catalogue
from ivfml.families.family import Candidate
from ivfml.families.folds import predictor_of
from ivfml.level.following import Followers
from ivfml.models.model import Model
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Verdict
from ivfml.training.second_answer import with_second_answer
from ivfml.training.validating import Validated

_MOST_MEAN_CHANGE = 0.05


class Refit(NamedTuple):
    model: Model
    note: str


def what_serves(validated: Validated, candidate: Candidate, followers: Followers, policy: Policy) -> Refit:
    """The refit of a model of births or counts that has passed, if it agrees with it on the validation rows."""
    model, everything = validated.model, validated.split.everything
    if validated.judgement.verdict is not Verdict.PASS:
        return Refit(model, "")
    if shared := followers.of(model).shared_fit:
        return Refit(*shared)
    if not ((model.level or model.outcome.count) and model.options.refit):
        return Refit(model, "")
    kept = "The model serves as it was validated."
    try:
        predictor = predictor_of(candidate.fit(everything))
        predictor = with_second_answer(catalogue.family(model.family), everything, predictor)
    except (FitError, NotApplicableError) as error:
        return Refit(model, f"{kept} It could not be fitted again with the validation period. {error}")
    if not predictor.columns <= model.predictor.columns:
        return Refit(model, f"{kept} A fit that included the validation period would read further inputs.")
    refitted = followers.of(model.model_copy(update={"predictor": predictor, "validated": model.predictor})).moved
    before, after = (each.probabilities(validated.rows) for each in (model, refitted))
    change = model.outcome.mean_change(before, after)
    rates = [[float(event.chance(each).mean()) for each in (before, after)] for event in model.outcome.events]
    least, most = policy.material_ratio
    alike = all(abs(new - old) < policy.material_difference or least < new / old < most for old, new in rates)
    if not (alike and change <= _MOST_MEAN_CHANGE):
        return Refit(model, f"{kept} A fit that included the validation period did not agree with it.")
    return Refit(
        refitted,
        f"After it passed, the model was fitted again with the validation period included, and that fit serves. For "
        f"the validation cycles the two differ by {100 * change:.1f} points on average.",
    )
