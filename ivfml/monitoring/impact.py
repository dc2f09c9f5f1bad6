"""Scores a clinic's recent cycles with two versions of a model, to see what replacing one by the other would change."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.outcome import Outcome, count_mean
from ivfml.data.patients import Patients, patients_from
from ivfml.data.read.frames import recorded
from ivfml.data.schema import COLUMNS
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.families.family import PATIENT
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.stages import STAGES
from ivfml.models.model import Model
from ivfml.promotion.impact import MOVE, Cause, Group, Impact, Told, Why
from ivfml.public import in_fives, share, too_few

_AGES = {"Under 35": 0, "35 to 37": 35, "38 to 40": 38, "41 to 42": 41, "43 and over": 43}
_ENOUGH_FOR_A_SIZE, _ROWS_FOR_STAGES = 40, 200
_NOTABLE_SHARE, _NOTABLE_POINTS = 0.08, 0.01


class Numbered(NamedTuple):
    version: int
    model: Model
    method: str
    """Its candidate's label."""


def measure(export: Export, old: Numbered | None, new: Numbered) -> Impact:
    """On the last twelve months of a prepared export. Raises `NotApplicableError` if too few cycles get a number."""
    patients, outcome = _recent_patients(export), new.model.outcome
    # A family's own question is asked before its second answer's column is known. An old model may read a lost one.
    second = catalogue.family(new.model.family).second_answer
    blank = [each.name for each in old.model.extra_columns if each.name not in export.columns] if old else []
    unknown = dict.fromkeys([*blank, second.column] if second else blank, np.full(len(patients.typed), np.nan))
    patients = replace(patients, typed=patients.linked.assign(**unknown))
    rows, after = patients.cycles, _chances(new.model, patients)
    before = _chances(old.model, patients) if old and old.model.outcome == outcome else np.full_like(after, np.nan)
    had, has = ~np.isnan(before[:, 0]), ~np.isnan(after[:, 0])
    if too_few(has.sum()):
        raise NotApplicableError("It gives a number to too few of the last twelve months' cycles to show a change.")
    moves = np.array([event.chance(after) - event.chance(before) for event in outcome.events])

    def group(label: str, among: Mask) -> Group:
        both = among & had & has
        moved = np.abs(moves[0, both]) > MOVE
        return Group(
            label=label,
            cycles=in_fives((among & has).sum()),
            before=None if too_few((among & had).sum()) else _told(outcome, before[among & had]),
            after=_told(outcome, after[among & has]),
            share_moved=None if too_few(len(moved)) else share(moved.mean(), len(moved)),
        )

    def in_both(label: str, among: Mask) -> Group | None:
        return None if too_few((both := among & had & has).sum()) else group(label, both)

    age, either = rows["age"].to_numpy(float, na_value=np.nan), had | has
    bands = zip(_AGES, pairwise([*_AGES.values(), np.inf]), strict=True)
    ages = {label: (low <= age) & (age < high) for label, (low, high) in bands}
    return Impact(
        version=new.version,
        against=old.version if old else None,
        first=rows["cycle_date"].min().date(),
        last=rows["cycle_date"].max().date(),
        event=outcome.events[0].label,
        counted=outcome.count.label if outcome.count else "",
        everyone=group("All ages", either),
        by_age=[
            in_both(label, among) or group(label, among)
            for label, among in ages.items()
            if not too_few((among & has).sum())
        ],
        in_both=in_both("All ages", either),
        share_gaining=share((~had[either]).mean(), int(either.sum())),
        share_losing=share((~has[either]).mean(), int(either.sum())),
        size=_size(moves[:, either], [among[either] for among in ages.values()]),
        why=list(_why(old, new, rows[had & has])),
    )


@lru_cache(maxsize=1)
def _recent_patients(export: Export) -> Patients:
    """The last twelve months' cycles, read with their patients' earlier ones as `predict` reads a file."""
    dates, patients = export.cycles["cycle_date"], export.cycles[PATIENT]
    recent = dates > dates.max() - pd.DateOffset(months=12)
    theirs = patients.isin(patients[recent])
    extras = [column for name, column in export.columns.items() if name not in COLUMNS]
    return patients_from(recorded(export, export.cycles[theirs]), extras).part(recent[theirs].to_numpy())


def _chances(model: Model, patients: Patients) -> Floats:
    """NaN where `predict` gives no number."""
    answers = answer(model, patients)
    return np.where(answers.answered[:, None], answers.probabilities, np.nan)


def _told(outcome: Outcome, chances: Floats) -> Told:
    count = round(count_mean(chances).mean(), 2) if outcome.count else None
    return Told(chance=round(outcome.events[0].chance(chances).mean(), 4), count=count)


def _size(moves: Floats, ages: list[Mask]) -> float | None:
    """`moves` is (events, cycles), and NaN where only one version gives a number."""
    both = ~np.isnan(moves[0])
    if both.sum() < _ENOUGH_FOR_A_SIZE:
        return None
    largest = np.where(both, np.abs(moves).max(axis=0), 1)
    by_age = [largest[among & both].mean() for among in ages if not too_few((among & both).sum())]
    return round(float(max([np.quantile(largest, 0.95), *by_age])), 4)


def _why(old: Numbered | None, new: Numbered, rows: pd.DataFrame) -> Iterator[Why]:
    if old is None:
        yield Why(cause=Cause.FIRST_MODEL, text="The first model for this question.")
        return
    if old.model.candidate != new.model.candidate:
        found = [Why(cause=Cause.NEW_METHOD, text=f"A new method: “{new.method}” in place of “{old.method}”.")]
    else:
        found = list(_changed_stages(old.model, new.model, rows))
    if (now := new.model.learnt_until) > (then := old.model.learnt_until):
        found.append(Why(cause=Cause.NEW_OUTCOMES, text=f"New outcomes, to {now:%b %Y} instead of {then:%b %Y}."))
    yield from found or [Why(cause=Cause.REFITTED, text="Fitted again, with no later outcome.")]


def _changed_stages(old: Model, new: Model, rows: pd.DataFrame) -> Iterator[Why]:
    """Where the mean answer has notably moved: each stage that alone, put into the old journey, moves it that way."""
    was, now = old.predictor, new.predictor
    if not (isinstance(was, JourneyAnswer) and isinstance(now, JourneyAnswer)) or too_few(len(rows)):
        return
    some, count = Cycles.of(rows.iloc[:: max(len(rows) // _ROWS_FOR_STAGES, 1)]), old.outcome.count

    def mean(answer: JourneyAnswer) -> float:
        chances = answer.chances(some)
        return float(np.mean(count_mean(chances) if count else old.outcome.events[0].chance(chances)))

    base, moves = mean(was), {}
    way, notable = np.sign(mean(now) - base), max(_NOTABLE_SHARE * base, _NOTABLE_POINTS)
    # Fresh estimates of two stages often cancel out, and are then no news.
    for name in was.journey.stages.keys() & now.journey.stages.keys() if abs(mean(now) - base) > notable else ():
        stages = was.journey.stages | {name: now.journey.stages[name]}
        moves[name] = way * (mean(was.by(was.journey.model_copy(update={"stages": stages}))) - base)
    if changed := [f"“{design.label}”" for name, design in STAGES.items() if moves.get(name, 0) > notable / 2]:
        effect = "raises" if way > 0 else "lowers"
        yield Why(cause=Cause.CHANGED_STAGE, text=f"A new estimate of {' and '.join(changed)} {effect} the figure.")
