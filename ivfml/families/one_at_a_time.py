"""The chance of a birth from embryos that are transferred one after another. See docs/methods/one-at-a-time.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.grades import parts
from ivfml.data.linkage import HISTORY, PLANNED
from ivfml.data.patients import Patients
from ivfml.data.schema import GRADES
from ivfml.families.answers import answer
from ivfml.models.answers import Answers
from ivfml.models.model import Model
from ivfml.models.predictors.features import numbers
from ivfml.models.ranges import Bands
from ivfml.stats.chances import expit, log_odds

_YEARS_BETWEEN = 0.25
_FAILED = "previous_failed_transfers"


@dataclass(frozen=True)
class Course:
    """Arrays are (rows, embryos): the chance by the end of each embryo's turn, and NaN from the first refusal."""

    birth: Floats
    low: Floats
    high: Floats
    multiple: Floats
    transfers: Sequence[Answers]
    """The model's answer for each transfer, with its refusals and cautions."""


def one_at_a_time(
    model: Model,
    patients: Patients,
    embryos: int,
    bands: Bands | None = None,
    *,
    thaw_first: bool = False,
    days: Mapping[str, float] = {},
) -> Course:
    """Embryo 1 now, and after each failure the next in a frozen transfer. Each has its own column's grade.

        P(birth by embryo k) = 1 - Π (1 - s_j p_j)

    p_j is the chance at a transfer after j - 1 more failures, and s_j that of surviving the thaw. The first embryo is
    taken to be ready for transfer, unless it is frozen and `thaw_first` is set. `days` has, by column of
    grades, the day of a later embryo whose grade stated one.
    """
    first, later = answer(model, patients, bands, embryos=1), model.later_transfers
    rows, frozen = first.rows, (first.rows["cycle_type"] == "frozen").to_numpy(bool)
    usual = np.where(frozen, later.usual_failures["frozen"], later.usual_failures["fresh"])
    failed = np.where(rows[_FAILED].isna(), usual, rows[_FAILED])
    reads_history = not model.predictor.columns.isdisjoint(HISTORY)

    transfers, chances = [first], [_chances(first, 0.0) * np.where(frozen & thaw_first, later.survival, 1)]
    for turn in range(1, embryos):
        transfers.append(answer(model, patients.changed_to(_after(rows, turn, days)), bands, embryos=1))
        shift = later.shift(failed + turn, reads_history=reads_history)
        chances.append(_chances(transfers[-1], shift) * later.survival)
    birth, low, high, multiple = np.dstack(chances)
    reached = np.cumprod(np.column_stack([np.ones(len(rows)), 1 - birth[:, :-1]]), axis=1)
    birth, low, high = (1 - np.cumprod(1 - each, axis=1) for each in (birth, low, high))
    return Course(birth, low, high, np.cumsum(reached * multiple, axis=1), transfers)


def _chances(answers: Answers, shift: Floats | float) -> Floats:
    """(4, rows): the chance of a birth, the ends of its range, and the chance of twins or more."""
    chance = 1 - answers.probabilities[:, 0]
    birth, low, high = (expit(log_odds(each) + shift) for each in (chance, *answers.range_of("live_birth", chance)))
    return np.array([birth, low, high, answers.probabilities[:, 2:].sum(axis=1) * birth / np.fmax(chance, 1e-12)])


def _after(rows: pd.DataFrame, failures: int, days: Mapping[str, float]) -> pd.DataFrame:
    """Linked rows as they would stand at the frozen transfer that follows so many failures."""
    years, fresh = failures * _YEARS_BETWEEN, (rows["cycle_type"] != "frozen").to_numpy(bool)
    added = {"previous_cycles": failures, _FAILED: failures, "previous_retrievals": fresh}
    # Linking has done its work, and must not tie these rows to each other again.
    no_text = pd.Series(index=rows.index, dtype="str")
    return rows.assign(
        **dict.fromkeys(("patient_id", "source_cycle_id"), no_text),
        **{name: rows[name] + years for name in ("age", "partner_age", "infertility_years")},
        **{name: np.nan_to_num(numbers(rows, name)) + more for name, more in added.items()},
        cycle_type=no_text.fillna("frozen"),
        embryos_transferred=rows[PLANNED],
        embryo1_grade=rows[GRADES[failures]],
        embryo_day=days.get(GRADES[failures]) or _likely_day(Cycles.of(rows), GRADES[failures]),
    )


def _likely_day(rows: Cycles, embryo: str) -> Floats:
    """The first embryo's day, unless the stage rules it out: the spares of a day-3 transfer are often blastocysts."""
    first = rows["embryo_day"]
    blastocyst = rows.coded(embryo, lambda grade: parts(grade).stage.isdecimal()) == 1
    cleavage = rows.coded(embryo, lambda grade: parts(grade).cells > 0) == 1
    return np.select([blastocyst & (first <= 3), cleavage & (first >= 5)], [5.0, 3.0], first)
