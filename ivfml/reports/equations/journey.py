"""The journey's scores as tables, from a stored model's own terms, and the example's way through them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.schema import Moment
from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.journey.chain import Retrieval, after_failure, from_embryos
from ivfml.journey.counts import Harvest
from ivfml.journey.distributions import capped
from ivfml.journey.facts import MOST_EMBRYOS, Facts, cohort_size
from ivfml.journey.model import Journey, Stage
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question
from ivfml.journey.score import Scored
from ivfml.journey.stages import STAGES
from ivfml.journey.transfer import Transfer
from ivfml.reports.equations import journey_terms
from ivfml.reports.equations.journey_rules import rules
from ivfml.reports.equations.notation import cell, code, names_in, table
from ivfml.stats.chances import expit

HER, FRESH, THAWED = "Her", "Fresh", "Thawed"
_OF_A_TRANSFER = ("loss", "implantation")
_SHOWN_EMBRYOS = 3.0
_BY_EGGS = "by_eggs"
"""A score of the number of eggs alone, whose constant is not used."""

Uses = Mapping[str, Facts]
"""The example at each place where a stage is worked out for her."""


@dataclass(frozen=True)
class _Written:
    stage: str
    name: str
    fit: Stage
    errors: list[float]
    uses: Uses

    @property
    def title(self) -> str:
        return f"{STAGES[self.stage].label}: {self.name}"

    @property
    def splits(self) -> list[tuple[str, float]]:
        """Today's level, which moves a stage's first score: a shift for everyone, and one for each split."""
        shifts = zip(("", *self.fit.level.splits), self.fit.level.path[-1], strict=False)
        return [each for each in shifts if each[1]] if self.name == next(iter(self.fit.scores)) else []

    @property
    def expressions(self) -> list[str]:
        terms = map(journey_terms.expression, self.fit.scores[self.name].terms)
        return [*terms, *(journey_terms.of_fact(split) or "1" for split, _ in self.splits)]

    @property
    def is_constant(self) -> bool:
        return not self.expressions


def written(answer: JourneyAnswer, rows: Cycles | None) -> tuple[list[Exhibit], list[Exhibit]]:
    """The equations, and the steps of the example."""
    journey = answer.journey
    facts = journey.facts(rows, answer.moment) if rows else None
    if facts and answer.question is Question.NEXT_RETRIEVAL:
        facts = after_failure(journey, facts, journey.habits.months_to_return / 12).facts
    scores = [
        each
        for stage, fit in journey.stages.items()
        for each in _scores(stage, fit, _uses(answer.question, stage, facts) if facts else {})
    ]
    constants: list[list[Cell]] = [
        [each.title, each.fit.constant(each.name), each.errors[0]] for each in scores if each.is_constant
    ]
    scores = [each for each in scores if not each.is_constant]
    equations: list[Exhibit] = [*rules(answer), _quantities(scores), *map(_coefficients, scores)]
    equations.append(table("constants", "Scores that are the same for everyone", ["Score", "b", "SE"], constants))
    return equations, [_sums(scores), *_steps(answer.question, journey, facts)] if facts else []


def _scores(stage: str, fit: Stage, uses: Uses) -> Iterator[_Written]:
    errors = (float(np.linalg.norm(row)) for row in fit.root)
    for name, score in fit.scores.items():
        yield _Written(stage, name, fit, [next(errors) for _ in score.coefficients], {} if name == _BY_EGGS else uses)


def _uses(question: Question, stage: str, facts: Facts) -> Uses:
    if question is Question.TRANSFER:
        return {HER: facts}
    if question is Question.EMBRYOS_KNOWN:
        later = _turn(facts.at(Moment.LABORATORY), 1, facts["available"])
        if stage in _OF_A_TRANSFER:
            return {FRESH: facts, THAWED: later}
        return {THAWED: later} if stage in ("number", "going_on") else {}
    before = facts.at(Moment.BEFORE_TREATMENT)
    fresh, later = (_turn(before, turn, np.array([_SHOWN_EMBRYOS])) for turn in (0, 1))
    if stage in (*_OF_A_TRANSFER, "number"):
        return {FRESH: fresh, THAWED: later}
    return {THAWED: later} if stage == "going_on" else {HER: before}


def _turn(facts: Facts, turn: int, embryos: Floats) -> Facts:
    """At the fresh transfer, or at the thawed one after it, of one embryo each."""
    return facts.at(
        facts.moment,
        thawed=float(turn),
        turn=np.log1p(turn),
        failures=np.log(np.exp(facts["failures"]) + turn),
        cohort=cohort_size(np.nan_to_num(embryos)),
        left=np.nan_to_num(embryos) - turn,
        spare=1.0 - turn,
    )


def _quantities(scores: list[_Written]) -> Table:
    own = {term.own.name: term.own.label for each in scores for term in each.fit.scores[each.name].terms if term.own}
    read: dict[str, dict[str, Cell]] = {}
    for each in (each for each in scores if each.name != _BY_EGGS):
        for name in names_in(each.expressions):
            values = {use: journey_terms.value(name, facts, own) for use, facts in each.uses.items()}
            read[name] = read.get(name, {}) | values
    uses = [use for use in (HER, FRESH, THAWED) if any(use in values for values in read.values())]
    rows = (
        [name, journey_terms.meaning(name, own), *(values.get(use, "") for use in uses)]
        for name, values in read.items()
    )
    note = "With the values of the worked example. A dash is a blank."
    if THAWED in uses:
        note += " Fresh is at her fresh transfer, and Thawed at the transfer after it."
    if HER in uses and THAWED in uses:
        note += f" Both are for a retrieval that gives {_SHOWN_EMBRYOS:g} embryos, which are transferred one at a time."
    return table("quantities", "What the terms read", ["Name", "Meaning", *uses], rows, note)


def _coefficients(each: _Written) -> Table:
    score = each.fit.scores[each.name]
    labels = [term.label for term in score.terms]
    labels += [f"Today's level{f', further if {split}' * bool(split)}" for split, _ in each.splits]
    columns: dict[str, list[Cell]] = {
        "Term": ["Constant", *labels],
        "x": [code(text) for text in ("1", *each.expressions)],
        "b": [*score.coefficients, *(shift for _, shift in each.splits)],
        "SE": [*each.errors, *(None for _ in each.splits)],
    }
    for use, facts in each.uses.items():
        values, scored = score.values(facts)[:, 0], each.fit.scored(each.name, facts)
        of_level = [float(facts[split][0]) if split else 1 for split, _ in each.splits]
        columns[f"{use} x"] = [1, *map(cell, values), *of_level]
        if np.isnan(values).any():
            slopes = scored.plans[: len(values), 0]
            constant = float(scored.guess[0] - slopes @ scored.values[:, 0])
            told = np.where(np.isnan(values), np.nan, slopes.round(9))
            columns[f"{use} g"] = [constant, *map(cell, told), *(0 for _ in each.splits)]
    rows = list(zip(*columns.values(), strict=True))[each.name == _BY_EGGS :]
    return table(f"equation-{each.stage}-{each.name}", each.title, list(columns), rows)


def _sums(scores: list[_Written]) -> Table:
    def row(each: _Written, use: str, scored: Scored) -> list[Cell]:
        least, most = (replace(scored, guess=np.array([end])).mean - scored.known for end in (-np.inf, np.inf))
        figures = (scored.known, scored.guess, least, most, scored.variance, scored.mean)
        chance = None if each.name in ("mean", "size") else float(expit(scored.log_odds)[0])
        return [each.title, use, *(float(figure[0]) for figure in figures), chance]

    rows = (row(each, use, each.fit.scored(each.name, facts)) for each in scores for use, facts in each.uses.items())
    columns = ["Score", "For", "sum(b * x)", "sum(g * x)", "least", "most", "v", "score", "P(score)"]
    return table("example-scores", "Her scores", columns, rows)


def _steps(question: Question, journey: Journey, facts: Facts) -> Iterator[Table]:
    if question is Question.TRANSFER:
        chances = Transfer.of(journey, facts).babies[:, 0].tolist()
        yield table(
            "example-babies", "Her transfer", ["Babies", "Chance"], zip(("0", "1", "2", "3+"), chances, strict=True)
        )
    elif question is Question.EMBRYOS_KNOWN:
        course = from_embryos(journey, facts)
        tried, born = (each.sum(axis=(1, 2)).tolist() for each in (course.tried, course.born))
        rows: list[list[Cell]] = [
            [str(at + 1), *pair] for at, pair in enumerate(zip(tried, born, strict=True)) if pair[0]
        ]
        columns = ["Transfer", "Chance that she has it", "Chance of a birth from it"]
        yield table("example-transfers", "Her transfers", columns, rows, "The last column adds up to her chance.")
    else:
        yield _by_count(question, journey, facts)


def _by_count(question: Question, journey: Journey, facts: Facts) -> Table:
    harvest, stages = Harvest(journey, facts), journey.stages
    counts = {"Eggs": harvest.eggs} if "eggs" in stages else {}
    if question is not Question.EGGS:
        counts["Embryos"] = harvest.made
    if "euploid" in stages and facts["euploid"][0]:
        counts["Euploid embryos"] = harvest.available
    columns = {name: capped(each.chances, MOST_EMBRYOS)[:, 0] for name, each in counts.items()}
    note = "The chance of each number."
    if "going_on" in stages:
        born, shares = np.r_[0, Retrieval(journey, facts).course.born.sum(axis=0)[:, 0]], [*columns.values()][-1]
        columns |= {"A birth, given so many": born / np.maximum(shares, 1e-300), "So many and a birth": born}
        note += " The last column adds up to her chance."
    numbers = [*map(str, range(MOST_EMBRYOS)), f"{MOST_EMBRYOS}+"]
    rows = zip(numbers, *(each.tolist() for each in columns.values()), strict=True)
    return table("example-counts", "Her retrieval", ["Number", *columns], rows, note)
