"""One history from a whole export and later deliveries, each in its own layout. The newest row wins by `cycle_id`."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ivfml.arrays import Integers, Mask
from ivfml.data.checks.history_rules import numbered
from ivfml.data.layouts.assembly import read_draft
from ivfml.data.layouts.draft import Draft, Places
from ivfml.data.layouts.editions import combined, in_bands
from ivfml.data.layouts.layout import Layout
from ivfml.data.quality import Handling, Problem
from ivfml.data.read.cells import TEXT, Values, known
from ivfml.data.read.source import Source, Sources
from ivfml.data.schema import COLUMNS, Column, Kind, Moment
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError

DELETED = Column(name="deleted", moment=Moment.KEY, kind=Kind.FLAG, label="Deleted")
"""Any export or delivery may have this column. A yes in it deletes the cycle."""


class Delivery(NamedTuple):
    sources: Sequence[Source]
    layout: Layout | None
    """None for a file that `deletions` made."""


def deletions(cycle_ids: Iterable[str]) -> Source:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([["cycle_id"], *([each] for each in sorted(set(cycle_ids)))])
    return Source("deleted.csv", text.getvalue().encode())


def read_history(
    sources: Sources, layout: Layout, updates: Sequence[Delivery], extras: Sequence[Column], limits: Limits
) -> Draft:
    whole = Delivery([Source(*each) for each in sources], layout)
    return merge([read_delivery(each, extras, limits) for each in (whole, *updates)])


def read_delivery(delivery: Delivery, extras: Sequence[Column], limits: Limits) -> Draft:
    if delivery.layout is None:
        (source,) = delivery.sources
        ids = [row[0] for row in csv.reader(io.StringIO(source.data.decode()))][1:]
        values = {"cycle_id": Values(pa.array(ids, TEXT)), DELETED.name: Values(np.ones(len(ids)))}
        places = Places([source.name], np.zeros(len(ids), np.int64), np.arange(len(ids)) + 2)
        return Draft(Layout(), COLUMNS | {DELETED.name: DELETED}, values, places, np.zeros(len(ids), bool))
    draft = read_draft(delivery.sources, delivery.layout, [*extras, DELETED], limits)
    # A file that only deletes needs no other column.
    only_deletes = len(draft) and is_deleted(draft).all()
    problems = [] if only_deletes else [problem for problem in draft.problems if problem.column != DELETED.name]
    if (marks := draft.values.get(DELETED.name)) and len(unclear := np.flatnonzero(marks.every_fault)):
        # `add` refuses it. It is only a warning here so that an export which is stored already still opens.
        problems.append(
            Problem(
                rule="deleted.readable",
                action=Handling.WARN,
                column=DELETED.name,
                what="it is not clear whether the cycle is deleted",
                remedy="It must be yes, no or blank.",
                count=len(unclear),
                rows=draft.places.rows(unclear),
            )
        )
    return replace(draft, problems=problems)


def deleted_ids(drafts: Sequence[Draft]) -> pa.Array:
    return pa.concat_arrays([draft["cycle_id"].filter(is_deleted(draft)) for draft in drafts])


def is_deleted(draft: Draft) -> Mask:
    deleted: Mask = draft[DELETED.name] == 1 if DELETED.name in draft.values else np.zeros(len(draft), bool)
    return deleted


def merge(drafts: Sequence[Draft]) -> Draft:
    """Each cycle as its latest delivery has it, in the place where it first appeared. The drafts are left as they were.

    A column that the latest delivery lacks altogether keeps the cycle's earlier value. Otherwise it would go blank in
    just the cycles that changed, which are mostly the pregnancies.
    """
    schema = {name: column for draft in drafts for name, column in draft.schema.items() if name != DELETED.name}
    if len(drafts) == 1:
        (only,) = drafts
        own = {name: values for name, values in only.values.items() if name in schema}
        return replace(only, schema=schema, values=own, filtered={**only.filtered, "deleted": is_deleted(only)})
    layout = _layout(drafts)
    sizes = [len(draft) for draft in drafts]
    delivery, positions = np.repeat(np.arange(len(drafts)), sizes), np.arange(sum(sizes))
    deleted = np.concatenate([is_deleted(draft) for draft in drafts])
    # A row without an id is a cycle of its own.
    cycle = numbered(pa.concat_arrays([draft["cycle_id"] for draft in drafts]))
    cycle = np.where(cycle < 0, len(cycle) + positions, cycle)
    kept = np.flatnonzero((delivery == _highest(delivery, cycle)) & ~deleted)
    kept = kept[np.argsort(-_highest(-positions, cycle)[kept], kind="stable")]

    values = {}
    for name, column in schema.items():
        if any(has := [name in draft.values for draft in drafts]):
            given = np.repeat(has, sizes) | deleted
            source = kept
            if not given[kept].all():
                earlier = _highest(np.where(given, positions, -1), cycle)[kept]
                source = np.where(given[kept] | (earlier < 0), kept, earlier)
            values[name] = Values.joined([_column(draft, column, layout) for draft in drafts]).take(source)
    first_files = np.cumsum([0, *(len(draft.places.files) for draft in drafts)])
    places = Places(
        [file for draft in drafts for file in draft.places.files],
        np.concatenate([draft.places.file for draft in drafts]) + first_files[delivery],
        np.concatenate([draft.places.row for draft in drafts]),
    )
    filtered = {
        reason: np.concatenate([draft.filtered.get(reason, np.zeros(len(draft), bool)) for draft in drafts])[kept]
        for reason in dict.fromkeys(reason for draft in drafts for reason in draft.filtered)
    }
    return Draft(
        layout,
        schema,
        values,
        places.take(kept),
        np.concatenate([draft.ragged for draft in drafts])[kept],
        filtered,
        [problem for draft in drafts for problem in draft.problems],
        list(dict.fromkeys(header for draft in drafts for header in draft.unused_headers)),
    )


def _highest(values: Integers, cycle: Integers) -> Integers:
    """For each row, the highest value among its cycle's rows."""
    highest = np.full(cycle.max(initial=0) + 1, np.iinfo(np.int64).min)
    np.maximum.at(highest, cycle, values)
    found: Integers = highest[cycle]
    return found


def _column(draft: Draft, column: Column, layout: Layout) -> Values:
    if column.name not in draft.values:
        return Values.blank(column, len(draft))
    bands = mapping.every_band() if (mapping := layout.columns.get(column.name)) else []
    if draft.schema[column.name].kind is not column.kind or set(draft.bands(column.name) or bands) != set(bands):
        raise ExportRefusedError(
            f"The clinic's layouts give {column.name} different types or bands. Make them agree, or map it in only one."
        )
    values = in_bands(draft.values[column.name], bands)
    return values.where(~is_deleted(draft)) if DELETED.name in draft.values else values


def _layout(drafts: Sequence[Draft]) -> Layout:
    """The merged history's layout, based on that of the latest cycles, which says whether outcomes may be pending."""

    def last_day(draft: Draft) -> np.datetime64:
        days = draft["cycle_date"]
        last: np.datetime64 = days[known(days)].max(initial=np.datetime64("0001-01-01"))
        return last

    layouts = [draft.layout for draft in sorted(drafts, key=last_day)][::-1]
    limits = tuple(dict.fromkeys(limit for layout in layouts for limit in layout.limits))
    return combined(layouts).model_copy(update={"limits": limits})
