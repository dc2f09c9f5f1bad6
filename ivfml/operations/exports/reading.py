"""From a stored export to its accepted rows, on whichever machine needs them."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from ivfml.data.accepted import rebuild_export
from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.deliveries import Delivery, merge, read_delivery
from ivfml.data.export import Export
from ivfml.data.layouts.draft import Draft
from ivfml.data.layouts.layout import Layout, load_layout
from ivfml.data.read.source import Source
from ivfml.errors import ExportRefusedError
from ivfml.families.cohort import prepare
from ivfml.operations.code import code_version
from ivfml.operations.exports import quality
from ivfml.operations.exports.quality import ExportCheck
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace.manifest import DELETIONS, StoredDelivery
from ivfml.workspace.snapshot import StoredExport
from ivfml.workspace.store import Store


def fetch(store: Store, export: StoredExport) -> tuple[list[Source], Layout, list[Delivery]]:
    """The whole export's files and layout, and the deliveries that followed it."""

    def sources(delivery: StoredDelivery) -> list[Source]:
        return [Source(file.name, store.fetch(export.clinic, file)) for file in delivery.files]

    def layout(delivery: StoredDelivery) -> Layout:
        return load_layout(delivery.layout, f"the layout of {export.clinic}")

    updates = [Delivery(sources(each), None if each.layout == DELETIONS else layout(each)) for each in export.updates]
    return sources(export), layout(export), updates


def drafts(store: Store, export: StoredExport) -> list[Draft]:
    sources, layout, updates = fetch(store, export)
    deliveries = Delivery(sources, layout), *updates
    return [read_delivery(each, export.extra_columns, export.checks.limits) for each in deliveries]


def unchecked(store: Store, export: StoredExport, *, once_accepted: bool = False) -> Export:
    """Read an export under the built-in rules alone, which need no Great Expectations.

    An export that was `once_accepted` is read even if a later release's rules would refuse it.
    """
    draft = merge(drafts(store, export))
    return screen(draft, judge_plainly, export.checks, export.as_of, regardless=once_accepted).accepted()


def accepted(store: Store, check: ExportCheck, kept: int = 1) -> Export:
    """Rebuild a checked export's accepted rows. The `kept` most recently used exports stay in memory."""
    if not check.accepted:
        raise ExportRefusedError(f"The export was refused. {' '.join(check.report.refusals)}")
    return _remembering(kept)(store.model_dump_json(), check.model_dump_json())


def current(workspace: OpenWorkspace, export: StoredExport) -> Export:
    """An export's rows as the latest retraining accepted them or, if none has yet, as the built-in rules do."""
    store, check = workspace.store, quality.recorded(workspace, export, code_version())
    return accepted(store, check) if check else _prepared(unchecked(store, export), export)


@lru_cache(maxsize=1)
def _remembering(kept: int) -> Callable[[str, str], Export]:
    return lru_cache(maxsize=kept)(_rebuilt)


def _rebuilt(store_json: str, check_json: str) -> Export:
    store, check = Store.model_validate_json(store_json), ExportCheck.model_validate_json(check_json)
    export = check.export
    assert check.findings
    if any(file.md5 in store.replaced for file in export.all_files):
        # The findings go by position, and an erasure has moved the rows.
        return _prepared(unchecked(store, export), export)
    sources, layout, updates = fetch(store, export)
    try:
        rebuilt = rebuild_export(
            sources, layout, check.findings, extra_columns=export.extra_columns, settings=export.checks, updates=updates
        )
    except ExportRefusedError:
        # The release that made the findings read other rows from these files.
        rebuilt = unchecked(store, export, once_accepted=True)
    return _prepared(rebuilt, export)


def _prepared(export: Export, stored: StoredExport) -> Export:
    return prepare(replace(export, unrepresentative=stored.unrepresentative))
