"""From an export to the rows that a family can learn from, with a count of every row left out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Integers, Mask
from ivfml.data.belief import believe
from ivfml.data.export import Export
from ivfml.data.linkage import FOLLOW_UP_MONTHS, RETRIEVAL, link_export, only_froze_eggs
from ivfml.data.maturity import maturity
from ivfml.data.outcome import BABIES, BIRTH
from ivfml.data.schema import Column
from ivfml.errors import NotApplicableError
from ivfml.families.family import CATEGORY, DATE, LATER, PATIENT, Family, Training
from ivfml.families.scopes import TRANSFER_MONTHS
from ivfml.models.options import Options
from ivfml.network.measures import Validation
from ivfml.network.summary import Network

IMMATURE = "Too recent for every outcome to be known"
DISBELIEVED = "In a period whose records of the outcome cannot be believed"
LOST = "Lost to follow-up: old enough, but the outcome is blank"
_LONGEST_HABIT = timedelta(days=3 * 365)


@dataclass(frozen=True)
class Cohort:
    family: Family
    export: Export
    """Linked, with `CATEGORY`, `DATE` and `PATIENT` on every cycle."""
    clinic: Export
    """The same, as every family shares it."""
    in_scope: Integers
    """Positions of the rows in scope, mature or not, by date."""
    usable: Integers
    """Those of them that are mature and whose outcome is known."""
    mature_until: pd.Timestamp
    left_out: Mapping[str, int]
    inputs: Mapping[str, Column]
    question: str
    caveat: str
    network: Network | None = None

    @cached_property
    def eligible(self) -> pd.DataFrame:
        return self.export.cycles.take(self.in_scope)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.export.cycles.take(self.usable)

    @property
    def validations(self) -> list[Validation]:
        """The other clinics' validations of this very question."""
        found = self.network.validations.get(self.family.name, ()) if self.network else ()
        return [each for each in found if each.question == self.question and "skill" in each.measures]

    def keys(self) -> pd.DataFrame:
        """The patient and date of each of `rows`. A lender's other columns are copied only for rows that it lends."""
        return self.export.cycles[["patient_id", "cycle_date", "age", PATIENT, DATE]].take(self.usable)

    @property
    def lost(self) -> pd.DataFrame:
        outcomes = self.export.cycles[[DATE, CATEGORY]].take(self.in_scope)
        columns, months = _read_from(self.family)
        due = (outcomes[DATE] <= self.mature_until) & self.export.believed(columns, outcomes[DATE], months)
        return outcomes[due & outcomes[CATEGORY].isna()]

    def training(self, options: Options, seed: int) -> Training:
        """Every mature row, for analyses that hold nothing back."""
        return Training(
            self.rows, self.export, self.family.outcome, self.inputs, options, seed, self.network, clinic=self.clinic
        )


def build_cohort(family: Family, export: Export, options: Options) -> Cohort:
    export = prepare(export)
    if missing := family.lacks(export):
        raise NotApplicableError(f"{family.name} needs columns that the export does not record: {', '.join(missing)}.")
    _refuse_long_habits(family, export)
    observed = family.observe(export)
    cycles = export.cycles.assign(**{CATEGORY: observed.level, DATE: observed.date, **observed.added})
    if second := family.second_answer:
        exact = second.column not in export.bands
        cycles = cycles.assign(**{LATER: cycles[second.column] if exact else np.nan, second.column: np.nan})

    reasons = [(rule.reason, rule.applies(cycles)) for rule in family.scope(options)]
    if not family.counts_egg_freezing:
        reasons.append(("Eggs were frozen, and no embryo made", pd.Series(only_froze_eggs(cycles))))
    marked = "In a period marked as unrepresentative", ~export.representative(cycles[DATE])
    kept, left_out = _leave_out(len(cycles), [*reasons, *observed.excluded.items(), marked])
    # Sort the rows, so that row sampling in a fit does not depend on the file's order.
    order = np.lexsort([cycles[name].to_numpy() for name in ("cycle_date", PATIENT, DATE)])
    in_scope = order[kept[order]]
    eligible = cycles[[DATE, CATEGORY]].take(in_scope)

    # Failures are known months before births, so the cut is by date, whatever the outcome.
    wait, (columns, months) = pd.DateOffset(months=family.maturity_months), _read_from(family)
    mature_until = maturity(export, eligible[DATE], eligible[CATEGORY].isna().to_numpy(), wait, columns, months).until
    immature = IMMATURE, ~(eligible[DATE] <= mature_until)
    disbelieved = DISBELIEVED, ~export.believed(columns, eligible[DATE], months)
    usable, unknown = _leave_out(len(eligible), [disbelieved, immature, (LOST, eligible[CATEGORY].isna())])
    return Cohort(
        family=family,
        export=replace(export, cycles=cycles),
        clinic=export,
        in_scope=in_scope,
        usable=in_scope[usable],
        mature_until=mature_until,
        left_out=left_out | unknown,
        inputs={name: column for name, column in export.columns.items() if family.may_read(column)},
        question=observed.question or family.question,
        caveat=observed.caveat,
    )


def _refuse_long_habits(family: Family, export: Export) -> None:
    for habit in export.habits:
        lasting = habit.ongoing and habit.last - habit.first > _LONGEST_HABIT
        if lasting and {*habit.hides} & {*_read_from(family)[0]}:
            raise NotApplicableError(
                f"The outcome of {family.name} has not been believable for years. {habit.finding} "
                "Enter the results, or leave them blank."
            )


def _read_from(family: Family) -> tuple[tuple[str, ...], int]:
    """The columns that give the family's outcome, and for how many months after a row's date."""
    if family.outcome not in (BIRTH, BABIES):
        return tuple(family.requires), 0
    return ("live_births",), FOLLOW_UP_MONTHS if family.maturity_months > TRANSFER_MONTHS else 0


def prepare(export: Export) -> Export:
    """The export's believable records, linked and with patients numbered. All start from this; it is safe to repeat."""
    if RETRIEVAL in export.cycles:
        return export
    export = link_export(believe(export))
    patient = export.cycles["patient_id"].factorize(sort=True)[0]
    # A row without an id stands for a patient of its own.
    patient = np.where(patient < 0, len(patient) + np.arange(len(patient)), patient)
    return replace(export, cycles=export.cycles.assign(**{PATIENT: patient}))


def _leave_out(rows: int, reasons: Iterable[tuple[str, pd.Series]]) -> tuple[Mask, dict[str, int]]:
    """Counts each row under the first reason that applies to it."""
    kept = np.ones(rows, dtype=bool)
    counts: dict[str, int] = {}
    for reason, applies in reasons:
        dropped = kept & np.asarray(applies, dtype=bool)
        if dropped.any():
            counts[reason] = counts.get(reason, 0) + int(dropped.sum())
        kept &= ~dropped
    return kept, counts
