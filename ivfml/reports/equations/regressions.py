"""The equations of every regression but the journey, and the example's way through them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.exhibits import Cell, Exhibit, Text
from ivfml.models.model import Model
from ivfml.models.predictors.adjusted import Adjusted
from ivfml.models.predictors.counts import CountRegression, Equation, WhenKnown
from ivfml.models.predictors.embryo_uterus import EmbryoUterus, grade_terms
from ivfml.models.predictors.encoding import Variable
from ivfml.models.predictors.features import GRADE_PARTS
from ivfml.models.predictors.formula import Formula
from ivfml.models.predictors.levelled import OLDER, Level
from ivfml.models.predictors.linear import Linear
from ivfml.models.predictors.predictor import Predictor
from ivfml.models.predictors.published import Published
from ivfml.models.predictors.published_file import Conditions, Span
from ivfml.models.predictors.random_intercept import RandomIntercept
from ivfml.models.predictors.some_levels import SomeLevels
from ivfml.reports.cells import exact
from ivfml.reports.equations.notation import NOTATION, cell, code, is_code, minus, table
from ivfml.reports.equations.regression_terms import her_values, if_blank, quantities, term_rows
from ivfml.stats.chances import log_odds

_SHARES = "P(k) = exp(score_k) / (1 + sum(exp(score)))"
_BETA_BINOMIAL = """\
p    = expit(score)
P(k) = choose(n, k) * beta(k + size * p, n - k + size * (1 - p)) / beta(size * p, size * (1 - p))"""
_LEVEL = """\
w_k  = P(k) * exp(min(k, max(embryos_transferred, 1)) * shift)
P(k) becomes w_k * (1 - 0.45 * P(0)) / (0.55 * P(0) + sum(w))"""


@dataclass
class _Writer:
    model: Model
    rows: Cycles | None
    levels: Sequence[str]
    equations: list[Exhibit] = field(default_factory=list)
    read: list[Variable] = field(default_factory=list)
    sums: list[list[Cell]] = field(default_factory=list)

    def write(self, predictor: Predictor) -> None:
        _WRITERS[type(predictor)](self, predictor)

    def rule(self, name: str, title: str, note: str, formulas: str = "") -> None:
        self.equations.append(Text(name=f"rule-{name}", title=title, note=note, preformatted=formulas))

    def scores(
        self, name: str, title: str, encoded: Sequence[Variable], by_score: Mapping[str, Sequence[float]]
    ) -> None:
        self.read += encoded
        inputs = {each.column.name: each.column for each in self.model.inputs}
        terms = [[*row, blank] for row, blank in zip(term_rows(encoded, inputs), if_blank(encoded), strict=True)]
        self.terms(name, title, ["Term", "x", "x if blank"], terms, her_values(encoded, self.rows), by_score)

    def terms(
        self,
        name: str,
        title: str,
        columns: list[str],
        terms: Sequence[Sequence[Cell]],
        hers: Sequence[float] | None,
        by_score: Mapping[str, Sequence[float]],
    ) -> None:
        values = map(cell, hers or [np.nan] * len(terms))
        rows = ([*term, *each] for term, *each in zip(terms, values, *by_score.values(), strict=True))
        headings = [*columns, "Her x", *(f"b of {score}" for score in by_score)]
        self.equations.append(table(f"equation-{name}", title, headings, rows))
        self.sums += [[title, score, cell(np.dot(hers, each))] for score, each in by_score.items() if hers]

    def by_level(self, coefficients: Sequence[Sequence[float]]) -> dict[str, list[float]]:
        return dict(zip(self.levels[1:], np.array(coefficients).T.tolist(), strict=True))

    def shares_rule(self) -> None:
        note = f"Each outcome k but the first, {self.levels[0]}, has a score. The first has the chance that remains."
        self.rule("shares", "From scores to chances", note, _SHARES)


def can_write(predictor: Predictor) -> bool:
    parts = (part for _, part in predictor if isinstance(part, Predictor))
    return type(predictor) in _WRITERS and all(map(can_write, parts))


def written(model: Model, rows: Cycles | None) -> tuple[list[Exhibit], list[Exhibit]]:
    """The equations, and the steps of the example."""
    writer = _Writer(model, rows, model.outcome.levels)
    writer.write(model.predictor)
    if model.level:
        writer.rule("level", "The clinic's current level", _level_note(model.level), _LEVEL)
    blanks = "For an input that she leaves out, ivfml gives the mean over eight values that it might have. " * bool(
        model.blanks
    )
    note = f"{NOTATION} {blanks}A term that has no value takes that of the column `x if blank`."
    opening: list[Exhibit] = [
        Text(name="rule-scores", title="From a table to a score", note=note, preformatted="score = sum(b * x)")
    ]
    opening += [quantities(writer.read, {each.column.name: each.column for each in model.inputs}, rows)] * bool(
        writer.read
    )
    if rows is None:
        return [*opening, *writer.equations], []
    chances: dict[str, Floats] = {"From the equations": model.predictor.chances(rows)[0]}
    chances |= {"At the current level": model.at_level.chances(rows)[0]} if model.level else {}
    by_outcome = zip(model.outcome.levels, *(each.tolist() for each in chances.values()), strict=True)
    steps: list[Exhibit] = [table("example-scores", "Her scores", ["Table", "Score", "sum(b * x)"], writer.sums)]
    steps.append(table("example-chances", "Her chances", ["Outcome", *chances], by_outcome))
    return [*opening, *writer.equations], steps


def _level_note(level: Level) -> str:
    groups = {"a thawed embryo": level.thawed, f"eggs of {OLDER:g} and over": level.older}
    further = "".join(f" For {group}, {exact(shift)} is added to it." for group, shift in groups.items() if shift)
    return (
        f"Last, the chances of k = 1, 2 and more babies are moved, with shift = {exact(level.shift)}.{further} For a "
        "yes or no, k is 1. No birth has the chance that remains."
    )


def _linear(writer: _Writer, fit: Linear) -> None:
    writer.shares_rule()
    writer.scores("linear", "The regression", fit.variables, writer.by_level(fit.coefficients))


def _random_intercept(writer: _Writer, fit: RandomIntercept) -> None:
    note = (
        f"She has an effect z of her own, which is normal with mean 0 and SD {exact(fit.sd)}. Her earlier transfers "
        "say which values are likely. The means are over z."
    )
    formulas = (
        "p = expit(score + z)\nw = (1 - p)^previous_failed_transfers * p^previous_successful_transfers\n"
        "P(yes) = mean(p * w) / mean(w)"
    )
    writer.rule("patient", "From the score to a chance", note, formulas)
    writer.scores("linear", "The regression", fit.variables, {"yes": fit.coefficients})


def _counts(writer: _Writer, fit: CountRegression) -> None:
    note = "She is served by the first equation for which she has every value that it needs."
    if fit.out_of:
        name, title = "share", f"The count, out of n = {fit.out_of}"
        formulas = _BETA_BINOMIAL
    else:
        name, title, formulas = "count", "The count", "P(k) = dnbinom(k, size = size, mu = exp(score))"
    numbered = list(enumerate(fit.equations, 1))
    rows: list[list[Cell]] = [
        [f"Equation {at}", ", ".join(each.needs) or "Nothing", each.size, *_base(fit, each)] for at, each in numbered
    ]
    writer.rule(
        name, title, f"{note} Where it has a base, the base's score times the weight is added to its own.", formulas
    )
    columns = ["Equation", "Needs", "size", "Base", "Weight"]
    writer.equations.append(table(f"equations-{name}", f"{title}: its equations", columns, rows))
    for at, each in numbered:
        own = each.coefficients[:-1] if each.base else each.coefficients
        writer.scores(f"{name}-{at}", f"{title}: equation {at}", each.variables, {name: own})


def _base(fit: CountRegression, equation: Equation) -> list[Cell]:
    if equation.base is None:
        return [None, None]
    return [f"Equation {fit.equations.index(equation.base) + 1}", equation.coefficients[-1]]


def _when_known(writer: _Writer, fit: WhenKnown) -> None:
    writer.rule("before", f"While {fit.column} is blank", "These equations serve, as they do in the example.")
    writer.write(fit.before)
    writer.rule("after", f"Once {fit.column} is known", "These serve in their place.")
    rows, writer.rows = writer.rows, None
    writer.write(fit.after)
    writer.rows = rows


def _adjusted(writer: _Writer, fit: Adjusted) -> None:
    writer.write(fit.base)
    note = (
        "The chances so far are then corrected. Each outcome k but the first has a further score, and the first has 0. "
        f"`log_odds` is logit(1 - P({writer.levels[0]})) so far."
    )
    writer.rule("adjusted", "The correction", note, "P(k) becomes P(k) * exp(score_k) / sum(P * exp(score))")
    inputs = {each.column.name: each.column for each in writer.model.inputs}
    writer.read += fit.variables
    terms = [
        [*row, blank] for row, blank in zip(term_rows(fit.variables, inputs), if_blank(fit.variables), strict=True)
    ]
    hers = her_values(fit.variables, writer.rows)
    if hers and writer.rows:
        hers.append(float(log_odds(1 - fit.base.chances(writer.rows)[:, 0])[0]))
    terms.append(["The log-odds so far", code("log_odds"), None])
    by_level = writer.by_level([*fit.coefficients, fit.slopes])
    writer.terms("correction", "The correction", ["Term", "x", "x if blank"], terms, hers, by_level)


def _some_levels(writer: _Writer, fit: SomeLevels) -> None:
    seen = [level for level, is_seen in zip(writer.levels, fit.seen, strict=True) if is_seen]
    writer.rule("seen", "Outcomes", f"Training saw only {', '.join(seen)}. Any other outcome has no chance.")
    writer.levels = seen
    writer.write(fit.base)


def _embryo_uterus(writer: _Writer, fit: EmbryoUterus) -> None:
    note = (
        "The uterus is receptive with chance u. If it is, embryo j is viable with chance e_j, independently of the "
        f"others. A viable embryo gives one baby, and then each further one with chance {exact(fit.splitting)}. An "
        "embryo with no grade has a grade score of 0."
    )
    formulas = "u   = expit(uterus)\ne_j = expit(embryo + grade_j)\nP(birth) = u * (1 - prod(1 - e_j))"
    writer.rule("transfer", "One transfer", note, formulas)
    writer.scores("uterus", "The uterus", fit.uterus.variables, {"uterus": fit.uterus.coefficients})
    writer.scores("embryo", "Every embryo", fit.embryo.variables, {"embryo": fit.embryo.coefficients})
    if fit.grade_effect is not None:
        letters = "The mean of its letters, with 1 for A, 0 for B and otherwise -1"
        terms: list[list[Cell]] = [[letters, code(minus("letters", fit.typical_grade))]]
        terms += [[GRADE_PARTS[name][0], code(minus(name, mean))] for name, mean in fit.typical_parts.items()]
        hers = grade_terms(writer.rows, fit.typical_grade, fit.typical_parts)[0, 0].tolist() if writer.rows else None
        effects = {"grade": [fit.grade_effect, *fit.part_effects]}
        writer.terms("grade", "Each embryo's grade", ["Term", "x"], terms, hers, effects)


def _formula(writer: _Writer, fit: Formula) -> None:
    held = ", ".join(
        f"{each.feature} from {exact(each.low)} to {exact(each.high)}" for each in fit.variables if not each.codes
    )
    note = f"Each number is first held within its range: {held}." * bool(held)
    note += " What its functions learnt in training, such as a spline's knots, stands below it." * bool(fit.state)
    learnt = (f"{call}: {json.dumps(state)}" for call, state in fit.state.items())
    writer.rule("formula", "The formula", note.strip(), "\n".join([fit.text, *learnt]))
    if count := fit.count:
        mean = f"exp({minus('score', -count.intercept)})"
        writer.rule("count", "The count", "", f"P(k) = dnbinom(k, size = {exact(count.size)}, mu = {mean})")
    else:
        writer.shares_rule()
    by_score = {"count": [each[0] for each in fit.coefficients]} if count else writer.by_level(fit.coefficients)
    hers = fit.design(writer.rows)[0].tolist() if writer.rows else None
    writer.terms("formula", "The regression", ["Term"], [[term] for term in fit.terms], hers, by_score)


def _published(writer: _Writer, fit: Published) -> None:
    medians = ", ".join(f"{name} {exact(value)}" for name, value in fit.typical.items())
    note = (
        f"{fit.model.source.rstrip('.')}. For each outcome, the first formula whose condition holds gives the log-odds."
    )
    note += f" A number that is still blank takes the clinic's median: {medians}." * bool(medians)
    writer.rule("published", fit.model.label, note, f"score = {exact(fit.intercept)} + {exact(fit.slope)} * log_odds")
    writer.shares_rule()
    for at, formula in enumerate(fit.model.formulas, 1):
        rows: list[list[Cell]] = [["Constant", code("1"), formula.intercept]]
        for term in formula.terms:
            value = (f"log({term.column})" if term.log else term.column or "") + f"^{exact(term.power)}" * (
                term.power != 1
            )
            factors = [*[value] * bool(term.column), *_conditions(term.when)]
            rows.append([term.column or ", ".join(term.when), code(" * ".join(factors) or "1"), term.coefficient])
        title = f"Formula {at}{f', for {formula.level}' * bool(formula.level)}"
        condition = f"It applies if {code(' * '.join(_conditions(formula.when)))}." * bool(formula.when)
        writer.equations.append(table(f"equation-published-{at}", title, ["Term", "x", "b"], rows, condition))
    if writer.rows:
        hers = fit.published_log_odds(writer.rows)[0].tolist()
        writer.sums += [[fit.model.label, level, each] for level, each in zip(writer.levels[1:], hers, strict=True)]


def _conditions(conditions: Conditions) -> list[str]:
    def written(name: str, wanted: Span | float | str | None) -> list[str]:
        if isinstance(wanted, Span):
            ends = ((">=", wanted.at_least), ("<", wanted.below))
            return [f"({name} {sign} {exact(end)})" for sign, end in ends if end is not None]
        if wanted is None:
            return [f"is.na({name})"]
        return [is_code(name, wanted) if isinstance(wanted, str) else f"({name} == {exact(wanted)})"]

    return [each for condition in conditions.items() for each in written(*condition)]


_WRITERS: dict[type[Predictor], Callable[[_Writer, Any], None]] = {
    Adjusted: _adjusted,
    CountRegression: _counts,
    EmbryoUterus: _embryo_uterus,
    Formula: _formula,
    Linear: _linear,
    Published: _published,
    RandomIntercept: _random_intercept,
    SomeLevels: _some_levels,
    WhenKnown: _when_known,
}
