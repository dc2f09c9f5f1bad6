"""Telling who is who in two of a clinic's exports, whose patient ids may have been drawn anew or given to others."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Mask

MEASURED = ("age", "bmi", "amh", "fsh", "afc", "oocytes", "fertilized", "endometrium_mm", "embryos_transferred")
IDS = ("patient_id", "cycle_id")
DESCRIBING = (*IDS, "cycle_date", "cycle_type", *MEASURED)
_ROUNDING = {"age": 1.0, "bmi": 0.5, "amh": 0.1, "fsh": 0.5, "endometrium_mm": 0.5}
"""How far another record system's value may be from the same one's."""
_SAME_BIRTH_YEARS, _MOST, _SAMPLE = 1.1, 0.97, 200


def id_key(text: str) -> str:
    """What the spellings of an id share, if a spreadsheet has changed its capitals or dropped its leading zeros."""
    return text.strip().casefold().removesuffix(".0").lstrip("0") or text.strip()


@dataclass(frozen=True)
class Roster:
    """The patients of one export."""

    cycles: pd.DataFrame
    """The `DESCRIBING` columns of each row that has a patient and a date."""
    ids: frozenset[str]
    """Every patient id, with those of tables that have no dates."""
    cycle_ids: frozenset[str]
    listed: frozenset[str]
    """What may be an id in the tables that no layout reads, such as a list of names."""

    @cached_property
    def spellings(self) -> dict[str, set[str]]:
        """The ids by their `id_key`."""
        found: dict[str, set[str]] = {}
        for each in self.ids:
            found.setdefault(id_key(each), set()).add(each)
        return found

    def of(self, ids: Iterable[str]) -> pd.DataFrame:
        return self.cycles[self.cycles["patient_id"].isin(list(ids))]

    def numbers_like(self, other: "Roster") -> bool:
        """Whether an id means the same woman in both, as a rule: they share their ids, with the same dates of birth."""
        if self is other:
            return True
        shared = self.spellings.keys() & other.spellings.keys()
        apart = (self._births - other._births).dropna().abs()
        enough = 2 * len(shared) >= max(min(len(self.spellings), len(other.spellings)), 1)
        return enough and bool((apart < _SAME_BIRTH_YEARS).sum() >= _MOST * len(apart))

    def overlaps(self, other: "Roster") -> bool:
        """Whether they hold the same cycles, as a rule: far more are alike than if one's were all a week later."""
        few, many = sorted((self.cycles, other.cycles), key=len)
        few = few[few["cycle_date"].between(many["cycle_date"].min(), many["cycle_date"].max())]
        few = few.iloc[:: len(few) // _SAMPLE + 1]
        later = few.assign(cycle_date=few["cycle_date"] + np.timedelta64(7, "D"))
        alike, by_chance = (_alike(each, many)["row"].nunique() for each in (few, later))
        return bool(2 * (alike - by_chance) > len(few) - by_chance)

    @cached_property
    def _births(self) -> "pd.Series[float]":
        first = self.cycles.dropna(subset="age").sort_values("cycle_date").drop_duplicates("patient_id")
        years = first["cycle_date"].to_numpy().astype("M8[D]").astype(float) / 365.25 - first["age"]
        return years.groupby([id_key(each) for each in first["patient_id"]]).first() if len(years) else years


def recognise(ids: Set[str], known: Roster, other: Roster) -> tuple[set[str], set[str]]:
    """The ids in `other` of the patients who have these in `known`, and the ids there that may or may not be theirs.

    Cycles decide. An id counts for itself only where both number their patients alike and no cycle says otherwise.
    """
    stable = known.numbers_like(other)
    namesakes = {each for hers in ids for each in other.spellings.get(id_key(hers), ())}
    on_her_days = other.cycles.loc[other.cycles["cycle_date"].isin(known.of(ids)["cycle_date"]), "patient_id"]
    pairs = _alike(known.cycles, other.of({*namesakes, *on_her_days} if known.overlaps(other) else namesakes))
    # Ids only break ties.
    same_id, same_cycle = (_same(pairs[name], pairs[f"{name}_"]) & stable for name in IDS)
    pairs = pairs.assign(score=pairs["score"] + 0.5 * same_id + 0.25 * same_cycle, same_cycle=same_cycle)
    # Two women's cycles can be alike in all that is recorded, so each cycle must be the other's best match.
    pairs = pairs[pairs["score"] == pairs.groupby("row_")["score"].transform("max")]
    hers = pairs["patient_id"].isin(list(ids))
    mutual = pairs["score"] == pairs.groupby("row")["score"].transform("max")
    sole = pairs["patient_id_"].where(mutual).groupby(pairs["row"]).transform("nunique") == 1
    possible, certain, claimed = (
        set(pairs.loc[rows, "patient_id_"])
        for rows in (hers & (mutual | pairs["same_cycle"]), hers & (mutual & sole | pairs["same_cycle"]), ~hers)
    )
    found = certain - claimed
    if stable:
        found |= (namesakes & ids) - (claimed - possible)
    return found, (possible | (namesakes - claimed)) - found


def _same(ours: Iterable[str], theirs: Iterable[str]) -> Mask:
    return np.array([bool(a) and id_key(a) == id_key(b) for a, b in zip(ours, theirs, strict=True)], bool)


def _alike(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """The pairs of cycles of one day that differ in nothing, with a score for how much is the same.

    The names of their columns end in `_`.
    """
    both = ours.reset_index(names="row").merge(theirs.reset_index(names="row"), on="cycle_date", suffixes=("", "_"))
    differ = both["cycle_type"].notna() & both["cycle_type_"].notna() & (both["cycle_type"] != both["cycle_type_"])
    score = np.zeros(len(both))
    for name in MEASURED:
        gap = (both[name] - both[f"{name}_"]).abs()
        differ |= gap > _ROUNDING.get(name, 0)
        score += np.where(gap.isna(), 0, np.where(gap == 0, 2, 1))
    return both.assign(score=score)[~differ]
