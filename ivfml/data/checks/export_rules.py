"""Rules about an export as a whole. Each measures a single number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ivfml.arrays import Floats, Integers
from ivfml.data.checks.history_rules import row_hashes
from ivfml.data.checks.rules import Rule, where
from ivfml.data.layouts.draft import Draft
from ivfml.data.quality import Handling
from ivfml.data.read.cells import known
from ivfml.data.schema import Kind

MAX_CATEGORIES = 50
ENOUGH, _ENOUGH_FOR_A_BIRTH, _FEW_BIRTHS = 30, 100, 10
STATE_UNIT = "State the file's unit under `unit` in a layout file."
# No clinic's median lies outside these, but the usual mistake does. A handful of new patients' may.
_CLINIC_MEDIANS = {
    "amh": (0.4, 8, "pmol/L, or ng/mL that was converted as if it were"),
    "bmi": (18, 38, "weights in the wrong unit, such as pounds for kilograms"),
    "gonadotropin_iu": (400, None, "ampoules or a daily dose"),
    "endometrium_mm": (3, None, "cm"),
    "infertility_years": (None, 12, "months"),
    "hcg14": (30, None, "IU/mL"),
    "hcg21": (30, None, "IU/mL"),
}
_RUN, _SEVERAL, _MOST_CODES = 60, 5, 0.03
# An AMH of 0 can be a real result under the assay's limit.
_CODES_FOR_MISSING = (
    *((name, 99, Handling.REFUSE) for name in ("amh", "fsh", "afc", "oocytes")),
    ("fsh", 0, Handling.REFUSE),
    ("amh", 0, Handling.WARN),
)
_STEADY = ("bmi", "amh", "fsh", "gonadotropin_iu", "endometrium_mm")


@dataclass(frozen=True)
class Gauge:
    """A rule about the whole export, with the number that it measured."""

    rule: Rule
    value: float
    rows: Integers | None = None


def gauge(
    rule: str,
    column: str,
    value: float,
    what: str,
    remedy: str,
    *,
    low: float | None = None,
    high: float | None = None,
    action: Handling = Handling.REFUSE,
    rows: Integers | None = None,
) -> Gauge:
    columns = (column,) if column else ()
    return Gauge(Rule(rule, action, columns, what, remedy, lambda _: np.array([value]), low, high), value, rows)


def share(part: float, whole: float, enough: int = 1) -> float:
    """NaN if the whole is too small to judge by."""
    return part / whole if whole >= enough else np.nan


def median_limits(values: Floats) -> Floats:
    """The median, between values about 1.5 standard errors below and above it. A zero is the same in every unit."""
    positive = values[values > 0]
    if len(positive) < ENOUGH:
        return np.full(3, np.nan)
    reach = 0.75 / np.sqrt(len(positive))
    return np.asarray(np.quantile(positive, [0.5 - reach, 0.5, 0.5 + reach]))


def fold_change(*groups: Floats) -> tuple[float, float]:
    """How many times the groups' highest median is their lowest, and the least that chance allows that to be."""
    limits = [each for each in map(median_limits, groups) if known(each).all()]
    lows, medians, highs = np.transpose(limits) if len(limits) > 1 else np.full((3, 1), np.nan)
    return medians.max() / medians.min(), lows.max() / highs.min()


def plausibility(draft: Draft) -> Iterator[Gauge]:
    """The rules on rates, medians and codes, which need many rows."""
    years = draft["cycle_date"].astype("M8[Y]")
    by_year = [np.flatnonzero(years == year) for year in np.unique(years)]
    yield from _birth_rates(draft, by_year)
    yield _hcg_rises(draft, by_year)
    yield from _codes_for_missing(draft)
    if "patient_id" in draft.values:
        yield _respelt_ids(draft)
    in_order = np.argsort(draft["cycle_date"].astype("M8[M]").astype(np.int16), kind="stable")
    yield from (_unit(draft, name, in_order) for name in _CLINIC_MEDIANS if name in draft.values)
    yield from (_one_unit(name, draft[name], by_year) for name in _STEADY if name in draft.values)
    for name, column in draft.schema.items():
        if column.kind is Kind.CATEGORY and not column.codes and name in draft.values:
            what = f"more than {MAX_CATEGORIES} different values, like free text or an id"
            distinct = len(draft[name].drop_null().unique())
            yield gauge(f"{name}.categories", name, distinct, what, "Group them with `codes`.", high=MAX_CATEGORIES)
    if len(draft.places.files) > 1 and not draft.values.keys() & {"cycle_id", "patient_id"}:
        yield _overlap(draft)


def _unit(draft: Draft, name: str, in_order: Integers) -> Gauge:
    """Judges the whole column and each run of cycles, since a unit may have changed only lately."""
    low, high, mistake = _CLINIC_MEDIANS[name]
    # Only a pregnancy has a usual hCG.
    values = (np.where(draft["live_births"] > 0, draft[name], 0) if name.startswith("hcg") else draft[name])[in_order]
    values = values[values > 0]
    ends = low or 0, high or np.inf
    # Of the medians that chance allows, the most plausible is judged.
    under, median, over = median_limits(values)
    median, when = np.clip(np.clip(median, *ends), under, over), ""
    if len(values) >= _RUN and ends[0] <= median <= ends[1]:
        # A run is judged by its quartiles, since among many runs chance would carry some median out.
        runs = np.sort(values[len(values) % _RUN :].reshape(-1, _RUN))
        lowest, highest = runs[:, 3 * _RUN // 4].min(), runs[:, _RUN // 4].max()
        median, when = lowest if lowest < ends[0] else max(highest, median), " of one period"
    what = f"the median{when} is implausible in {draft.schema[name].unit}, and looks like {mistake}"
    remedy = "Convert the column to one unit." if when else STATE_UNIT
    return gauge(f"{name}.unit", name, median, what, remedy, low=low, high=high)


def _one_unit(name: str, values: Floats, by_year: list[Integers]) -> Gauge:
    fold, least = fold_change(*map(values.take, by_year))
    what = f"the median differs {fold:.1f}-fold between years, as if the unit changed"
    return gauge(f"{name}.one_unit", name, least, what, "Convert the column to one unit.", high=3)


def _birth_rates(draft: Draft, by_year: list[Integers]) -> Iterator[Gauge]:
    """Birth rates by year and overall. An export is often one file a year, and only some may be wrong."""
    births = np.where(draft["embryos_transferred"] > 0, draft["live_births"], np.nan)

    def rates(groups: Iterable[Integers], enough: int) -> Floats:
        shares = [share((births[rows] > 0).sum(), known(births[rows]).sum(), enough) for rows in groups]
        return np.array([np.nan, *shares])

    yield gauge(
        "failures_recorded",
        "live_births",
        np.fmax.reduce(rates([np.arange(len(births)), *by_year], ENOUGH)),
        "nearly every transfer with a known outcome is a birth, in one year or in all",
        "Write 0 for no birth and include failed cycles. A blank means that the outcome is not yet known.",
        high=0.9,
    )
    # In the last two years the births may all be pending.
    yield gauge(
        "births_recorded",
        "live_births",
        np.fmin.reduce(rates(by_year[:-2], _ENOUGH_FOR_A_BIRTH)),
        "a whole year of transfers has no birth",
        "Fill in that year's births, or leave its outcomes blank.",
        low=0.01,
    )


def _hcg_rises(draft: Draft, by_year: list[Integers]) -> Gauge:
    both = (draft["live_births"] > 0) & (draft["hcg14"] > 0) & (draft["hcg21"] > 0)
    fell = both & (draft["hcg21"] < draft["hcg14"])
    found = np.fmax.reduce([share(fell[rows].sum(), both[rows].sum(), _FEW_BIRTHS) for rows in (both, *by_year)])
    what = "is below hcg14 before most births, in one year or in all"
    return gauge("hcg_rises", "hcg21", found, what, "Check whether the two columns have changed places.", high=0.5)


def _share_coded(values: Floats, code: int) -> float:
    """0 for a few strays."""
    count = int(np.count_nonzero(values == code))
    return share(count * (count >= _SEVERAL), known(values).sum(), ENOUGH)


def _stray_code(name: str, code: int) -> Rule:
    def strays(draft: Draft) -> Floats:
        return where(known(draft[name]), (draft[name] == code) & (not _share_coded(draft[name], code) > _MOST_CODES))

    what, remedy = f"{code}, which usually stands for not measured", "Leave it blank if it was not measured."
    return Rule(f"{name}.stray_{code}", Handling.BLANK, (name,), what, remedy, strays)


STRAY_CODES = tuple(_stray_code(name, code) for name, code, action in _CODES_FOR_MISSING if action is Handling.REFUSE)
"""Blank the codes that are too few to refuse the export."""


def _codes_for_missing(draft: Draft) -> Iterator[Gauge]:
    for name, code, action in _CODES_FOR_MISSING:
        if name in draft.values:
            rows, part = np.flatnonzero(draft[name] == code), _share_coded(draft[name], code)
            what = f"{part:.0%} of the values are {code}, which may stand for not measured"
            remedy = f"If so, list {code} under this column's `missing` in a layout file."
            yield gauge(f"{name}.not_{code}", name, part, what, remedy, high=_MOST_CODES, action=action, rows=rows)


def _respelt_ids(draft: Draft) -> Gauge:
    """Count ids such as 007 and 7 that are one patient, as shown by most such pairs sharing a year of birth."""
    encoded = pc.dictionary_encode(draft["patient_id"])
    plain = pc.dictionary_encode(pc.utf8_ltrim(pc.utf8_lower(encoded.dictionary), "0"))
    respelt = 0
    if len(plain.dictionary) < len(encoded.dictionary):
        born = pd.Series(draft["cycle_date"].astype(np.int64) / 365.25 - draft["age"])
        born = born.groupby(encoded.indices.to_numpy(zero_copy_only=False)).first()
        spellings = born.groupby(plain.indices.to_numpy()[born.index.astype(int)]).agg(["min", "max", "size"])
        alike = (spellings["max"] - spellings["min"] <= 1.1)[spellings["size"] > 1]
        respelt = int(alike.sum()) if alike.mean() > 0.5 else 0
    what = f"{respelt:,} patients' ids are written in two ways, with and without leading zeros or capitals"
    remedy = "Export every file with ids as text, and do not open and save it in a spreadsheet."
    return gauge("patient_id.one_spelling", "patient_id", respelt, what, remedy, high=4)


def _overlap(draft: Draft) -> Gauge:
    """For files without ids: the largest share of one file's rows in a month that an earlier file also has."""
    rows = pd.DataFrame({"hash": row_hashes(draft, np.arange(len(draft))), "file": draft.places.file})
    repeats = rows["file"] > rows.groupby("hash")["file"].transform("min")
    months = draft["cycle_date"].astype("M8[M]").astype(np.int64)
    shares = repeats.groupby([rows["file"], months]).agg(["mean", "size"]).query("size >= 5")["mean"]
    what = "files overlap: in one period most rows of a file are also in another"
    remedy = "Send each cycle once, or add a cycle id."
    return gauge("files_overlap", "", shares.max(), what, remedy, high=0.5, rows=np.flatnonzero(repeats))
