"""The clinic's printable table.

A report keeps only each row's age and number of transfers. The figures are asked of the model when the table is
shown, through the same guard as a consultation, so the two always agree.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, with_blanks
from ivfml.data.linkage import PLANNED
from ivfml.data.patients import patients_from
from ivfml.data.schema import GRADES
from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.families.transfer.options import TransferOptions
from ivfml.models.model import Model
from ivfml.models.predictors.transfer_rates import TransferRates
from ivfml.stats.universal_factors import BLASTOCYST, CATEGORIES, FROZEN, AgeGroups, Tally

_NAMES = [f"transfer-table-{name.replace(' ', '-')}" for name in CATEGORIES]
_COUNTED = ["Egg age", "Embryos", "Transfers"]
_AGE = "Predicted at age"
_SHADES = [0.1, 0.2, 0.3]
_AS_GIVEN = ["Birth", "Multiples", "Twins", "Triplets or more"]
_SUITED_TO_ONE = ["Birth, if suited to one", "Multiples, if suited to one"]
_IF_GOOD = "Multiples, if good embryos"
_GOOD = (("good", "good"), ("8A", "4AA"), ("8A", "5AA"))
"""Ways in which a clinic may grade its best cleavage-stage embryos and blastocysts."""
_GOOD_ODDS = 1.6
"""What good embryos are assumed to do to the odds that a birth is multiple, where a model reads no grades."""
_PLAN_NOTE = (
    "Clinicians give more embryos to poorer prognoses, so the first four figures describe the patients who were "
    "given that number, and rows are not comparable. To weigh one number against another for one patient, use the "
    "two for patients suited to one: they hold the prognosis at that of patients who were given one embryo. They "
    "are estimates from past cycles, not from a trial."
)
_NO_PLAN_NOTE = (
    "These figures take patients to be alike whatever number of embryos they were given. Where more embryos go to "
    "poorer prognoses, they understate the risk of twins for a patient whose prognosis is good."
)


def transfer_counts(tally: Tally, options: TransferOptions) -> list[Table]:
    """For the report: the rows of each category's table, without their figures."""
    transfers = tally.in_windows(tally.transfers)
    labels, ages = _printed_labels(tally.ages), tally.ages.representative
    most = int(tally.embryos[(transfers >= options.fewest_transfers).any(axis=(0, 1))].max(initial=2))
    return [
        Table(
            name=name,
            title=f"Outcomes of a {category} transfer",
            columns=[*_COUNTED, _AGE],
            rows=[
                [labels[group], position + 1, int(count), float(ages[group])]
                for (group, position), count in np.ndenumerate(counts)
            ],
            counts=["Transfers"],
        )
        for name, category, counts in zip(_NAMES, CATEGORIES, transfers[..., :most], strict=True)
        if counts.any()
    ]


def printable_tables(model: Model, exhibits: Sequence[Exhibit]) -> list[Table]:
    options = model.options.of(TransferOptions)
    stored = {_NAMES.index(each.name): each for each in exhibits if isinstance(each, Table) and each.name in _NAMES}
    if not stored:
        note = "Its rows rest on the clinic's own transfers. Ask about each patient instead."
        return [Table(name="no-table", title="No table yet", note=note, columns=["Remark"], rows=[["Too little data"]])]
    labels, ages = _age_groups(model, next(iter(stored.values())))
    transfers = _transfers(stored, len(labels))
    enough = transfers >= options.fewest_transfers
    uses_plan = PLANNED in model.predictor.columns
    as_given, suited_to_one = _figures(model, ages, transfers.shape[2])
    if_good = _if_good(model, ages, np.maximum(as_given, suited_to_one)[..., 1])
    figures = np.concatenate([as_given, suited_to_one[..., : 2 * uses_plan], if_good[..., None]], axis=-1)
    figures[~enough] = np.nan
    percents = [*_AS_GIVEN, *_SUITED_TO_ONE * uses_plan, _IF_GOOD]
    in_windows = labels == _printed_labels(AgeGroups.moving())
    counted = "Transfers within 2 years of that age" if in_windows else "Transfers"
    good = (
        "Good embryos are those of the best grades."
        if GRADES[0] in model.reads
        else f"No grades are read, so good embryos are assumed to have {_GOOD_ODDS} times the odds of multiples."
    )

    def row(kind: int, group: int, position: int) -> list[Cell]:
        cell = kind, group, position
        remark = "" if np.isfinite(figures[cell]).all() else "Too little data"
        return [labels[group], position + 1, int(transfers[cell]), *with_blanks(figures[cell]), remark]

    note = (
        "Birth is the chance of a live birth per transfer. Multiples, twins and triplets are shares of those "
        f"births, identical twins included. The figures are for embryos of average quality, but for the last. {good} "
        f"{_PLAN_NOTE if uses_plan else _NO_PLAN_NOTE} A row that rests on "
        f"fewer than {options.fewest_transfers} transfers has no figures, and there are none for older eggs."
        + " From 35 on, a count pools five years of age, so far fewer may be of the row's own age."
        * in_windows
    )
    tables = [
        Table(
            name=table.name,
            title=table.title,
            note=note,
            columns=[*_COUNTED[:2], counted, *percents, "Remark"],
            rows=[row(kind, group, position) for group, position in np.ndindex(transfers.shape[1:])],
            counts=[counted],
            percents=percents,
            shaded={column: _SHADES for column in percents if column.startswith("Multiples")},
        )
        for kind, table in stored.items()
    ]
    return [_most_embryos(figures[..., -1], labels, options.multiples_limit, good), *tables]


def _age_groups(model: Model, table: Table) -> tuple[list[str], Floats]:
    """Each age group's label, and the age at which the model is asked about that group."""
    groups = [dict(zip(table.columns, row, strict=True)) for row in table.rows if row[1] == 1]
    labels = [str(group["Egg age"]) for group in groups]
    if _AGE in table.columns:
        return labels, np.array([group[_AGE] for group in groups], dtype=float)
    # Format 1 stored no ages. Where the export had bands, its predictor has one step, with one rate, for each group.
    if isinstance(model.predictor, TransferRates) and len(model.predictor.age_starts) == len(groups):
        youngest = next(each.low for each in model.inputs if each.column.name == "oocyte_age")
        return labels, np.maximum(model.predictor.age_starts, youngest or 0)
    return _printed_labels(AgeGroups.moving()), AgeGroups.moving().representative


def _printed_labels(ages: AgeGroups) -> list[str]:
    """A last group of several years is named by its first, since its figures hold only at that age."""
    if (ages.group == ages.group[-1]).sum() == 1:
        return list(ages.labels)
    return [*ages.labels[:-1], f"{ages.representative[-1] // 1:g}"]


def _transfers(stored: dict[int, Table], groups: int) -> Integers:
    """The number of transfers by (category, age group, embryos - 1). A category without a table has none."""
    counts = {kind: np.reshape([row[2] for row in table.rows], (groups, -1)) for kind, table in stored.items()}
    none = np.zeros_like(next(iter(counts.values())))
    return np.array([counts.get(kind, none) for kind in range(len(CATEGORIES))])


def _if_good(model: Model, ages: Floats, average: Floats) -> Floats:
    """The share of multiples with the best embryos. One embryo splits whatever its grade."""
    most = average.shape[2]
    if GRADES[0] not in model.reads:
        odds = np.where(np.arange(most) > 0, _GOOD_ODDS, 1) * average / (1 - average)
        return np.asarray(odds / (1 + odds))
    shares = [each[..., 1] for grades in _GOOD for each in _figures(model, ages, most, grades)]
    return np.asarray(np.maximum(average, np.fmax.reduce(shares)))


def _figures(model: Model, ages: Floats, most: int, grades: tuple[str, str] | None = None) -> tuple[Floats, Floats]:
    """`_AS_GIVEN` by (category, age group, embryos - 1, figure): as given, and for patients who were given one."""
    kind, group = np.indices((len(CATEGORIES), len(ages))).reshape(2, -1)
    grid = pd.DataFrame(
        {
            "cycle_type": np.where(FROZEN[kind], "frozen", "fresh"),
            "embryo_day": np.where(BLASTOCYST[kind], 5, 3),
            "age": ages[group],
            "oocyte_age": ages[group],
        }
    )

    if grades:
        grid = grid.assign(**dict.fromkeys(GRADES[:most], np.take(grades, BLASTOCYST[kind].astype(int))))
    linked = patients_from(grid, model.extra_columns).linked

    def figures(chosen: int, transferred: int) -> Floats:
        cycles = linked.assign(**{PLANNED: np.full(len(grid), float(chosen))})
        none, _, twins, more = model.answers(cycles, embryos=transferred).probabilities.T
        births = np.where(none < 1, 1 - none, np.nan)
        shares = np.stack([1 - none, (twins + more) / births, twins / births, more / births], axis=-1)
        return shares.reshape(len(CATEGORIES), len(ages), -1)

    numbers = range(1, most + 1)
    return np.stack([figures(n, n) for n in numbers], axis=2), np.stack([figures(1, n) for n in numbers], axis=2)


def _most_embryos(multiples: Floats, labels: Sequence[str], limit: float, good: str) -> Table:
    def most(shares: Floats) -> str:
        under = int(np.cumprod(shares < limit).sum())
        if under < len(shares) and shares[under] >= limit:
            return str(under or "None")
        return f"{under} (too little data on more)" if under else "Too little data"

    return Table(
        name="most-embryos",
        title=f"The most good embryos that keep multiples under {100 * limit:g}% of births",
        note=(
            f"{good} Poorer embryos give fewer multiples, and a patient with a better outlook than most of her age may "
            "have more: use the consultation for her own figure. These are estimates from past cycles, not from a "
            "trial. The limit is the clinic's setting."
        ),
        columns=["Egg age", *(name.capitalize() for name in CATEGORIES)],
        rows=[[label, *map(most, multiples[:, group])] for group, label in enumerate(labels)],
    )
