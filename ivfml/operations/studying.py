"""A simulation study's design from a clinic's own model."""

from ivfml.errors import NotApplicableError
from ivfml.models.model import Model
from ivfml.models.predictors.adjusted import Adjusted
from ivfml.models.predictors.embryo_uterus import EmbryoUterus
from ivfml.operations.opening import OpenWorkspace
from ivfml.stats.study.population import Design


def design_of(workspace: OpenWorkspace, clinic: str) -> Design:
    """A study's design from the clinic's `embryo_uterus` champion or, if none serves, its latest version."""
    family = "embryo_uterus"
    standing = workspace.standing(clinic, family)
    version = standing.champion or max(standing.versions, default=None)
    if not version:
        raise NotApplicableError(
            f"{clinic} has no {family} model. Run `ivfml retrain --clinic {clinic} --family {family}`."
        )
    name = f"{clinic}.{family} version {version}{'' if standing.champion else ', which is not in service'}"
    model = Model.from_json(workspace.version(clinic, family, version).model)
    predictor = model.predictor
    while isinstance(predictor, Adjusted):
        predictor = predictor.base
    name = name if predictor is model.at_level else f"the model behind {name}"
    if not isinstance(predictor, EmbryoUterus):
        raise NotApplicableError(f"{name} has no embryo and uterus parts to simulate. Leave out --clinic.")
    return Design(name=name, splitting=predictor.splitting, **predictor.population.model_dump())
