"""A simulation study's design from a clinic's own model."""

from ivfml.errors import NotApplicableError
from ivfml.families.folds import predictor_of
from ivfml.journey.predictor import JourneyAnswer
from ivfml.models.predictors.adjusted import Adjusted
from ivfml.models.predictors.embryo_uterus import EmbryoUterus
from ivfml.models.predictors.predictor import Predictor
from ivfml.operations.champions.cohorts import Origin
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
    origin = Origin.of(workspace, clinic, family, version)
    predictor = origin.model.predictor
    while isinstance(predictor, Adjusted):
        predictor = predictor.base
    if isinstance(predictor, JourneyAnswer):
        predictor, name = _by_the_paper(origin), f"the paper's model of the transfers behind {name}"
    elif predictor is not origin.model.at_level:
        name = f"the model behind {name}"
    if not isinstance(predictor, EmbryoUterus):
        raise NotApplicableError(f"{name} has no embryo and uterus parts to simulate. Leave out --clinic.")
    return Design(name=name, splitting=predictor.splitting, **predictor.population.model_dump())


def _by_the_paper(origin: Origin) -> Predictor:
    """The journey keeps no summary of its patients, and the study simulates the paper's model."""
    cohort = origin.cohort(origin.export(origin.clinic))
    paper = next(each for each in cohort.family.candidates if each.from_paper)
    return predictor_of(paper.fit(cohort.training(origin.options, origin.lineage.seed)))
