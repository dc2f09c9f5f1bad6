"""Puts a team's own candidates beside a family's, and checks the settings that describe them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ivfml.candidates.inputs import check_inputs
from ivfml.candidates.settings import REPLACED_BY_THE_JOURNEY, Lineup, OwnCandidate
from ivfml.data.schema import Column
from ivfml.errors import FitError, IvfmlError, PluginError, UsageError
from ivfml.families import added_candidates
from ivfml.families.family import BORROWING, Candidate, Family, Training, Tuned
from ivfml.families.journey import JOURNEY
from ivfml.families.published import as_published, recalibrated
from ivfml.faults import describe
from ivfml.models.options import Options
from ivfml.models.predictors.predictor import Predictor
from ivfml.settings_errors import nearest


def line_up(family: Family, options: Options, lineup: Lineup, borrowing: Iterable[Candidate]) -> list[Candidate]:
    """Every candidate to fit. One that `compete` leaves out is still reported, but cannot be chosen."""
    own = (Candidate(name, f"{name}: {each.description}", partial(_fit, each)) for name, each in lineup.own.items())
    candidates = [*_family_candidates(family, options), *added_candidates.candidates(family.name), *borrowing, *own]
    if lineup.compete is None:
        return candidates
    names = [*other_names(family, options), *lineup.own]
    if missing := [name for name in lineup.compete if name not in names]:
        raise PluginError(f"{_no_candidate(family, missing[0], names)} If a plug-in adds it, install that.")
    return [replace(candidate, eligible=candidate.name in lineup.compete) for candidate in candidates]


def check_lineup(family: Family, options: Options, lineup: Lineup, columns: Mapping[str, Column]) -> None:
    """Raises `UsageError` for each mistake that shows without rows. `columns` are all that any clinic declares."""
    taken = other_names(family, options)
    for name, candidate in lineup.own.items():
        try:
            if name in (*taken, family.control.name):
                raise UsageError(f"{family.name} already has a candidate of this name. Choose another.")
            _check(candidate, family, columns)
        except UsageError as error:
            raise UsageError(f"candidates.{family.name}.{name}: {error}") from None
    names = [*taken, *lineup.own]
    for name in lineup.compete or ():
        # A name that is like no other may be that of a missing plug-in's candidate, which stops this model alone.
        if name not in names and (nearest(name, names) or name in REPLACED_BY_THE_JOURNEY):
            raise UsageError(_no_candidate(family, name, names))


def _family_candidates(family: Family, options: Options) -> list[Candidate]:
    return [*family.candidates, *(family.comparators(options) if family.comparators else ())]


def other_names(family: Family, options: Options) -> list[str]:
    """The names of the candidates that params.yaml does not describe."""
    own = [candidate.name for candidate in _family_candidates(family, options)]
    return [*own, *added_candidates.names(family.name), *(BORROWING if family.pooled else ())]


def _no_candidate(family: Family, name: str, names: Sequence[str]) -> str:
    if name in REPLACED_BY_THE_JOURNEY and JOURNEY in names:
        return f"compete.{family.name}: `journey` has replaced '{name}'. `ivfml upgrade` changes params.yaml for you."
    return (
        f"compete.{family.name}: there is no candidate '{name}'.{nearest(name, names)} "
        f"The candidates are {', '.join(names)}."
    )


def _check(candidate: OwnCandidate, family: Family, columns: Mapping[str, Column]) -> None:
    if candidate.published:
        candidate.published.require_levels(family.outcome.levels)
        check_inputs(sorted(candidate.published.columns), family, columns)
    elif candidate.estimator is not None:
        from ivfml.candidates.estimator import make_estimator

        make_estimator(candidate.estimator, candidate.parameters)
        check_inputs(candidate.inputs or (), family, columns)
    elif candidate.formula is not None:
        from ivfml.candidates.formula import check_formula, formula_inputs

        check_inputs(formula_inputs(candidate.formula), family, columns)
        check_formula(candidate.formula, columns)


def _fit(candidate: OwnCandidate, training: Training) -> Predictor | Tuned:
    try:
        if candidate.published:
            return (recalibrated if candidate.recalibrate else as_published)(candidate.published, training)
        if candidate.estimator is not None:
            from ivfml.candidates.estimator import fit_estimator

            return fit_estimator(candidate.estimator, candidate.parameters, candidate.inputs, training)
        from ivfml.candidates.formula import fit_formula

        assert candidate.formula is not None
        return fit_formula(candidate.formula, training)
    except (IvfmlError, MemoryError):
        raise
    except Exception as error:  # It must not stop the other candidates.
        raise FitError(f"It could not be fitted to these rows. {describe(error)}") from None
