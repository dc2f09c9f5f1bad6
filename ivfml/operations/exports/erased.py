"""Keeping erased patients out of what a clinic sends later."""

from collections.abc import Sequence
from contextlib import suppress

from ivfml.data.layouts.layout import Layout, load_layout
from ivfml.data.read.source import Source
from ivfml.data.redaction import Redactor, joined
from ivfml.data.settings import Limits
from ivfml.errors import IvfmlError
from ivfml.operations import events
from ivfml.operations.exports import versions
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace.manifest import DELETIONS, Sent


def drop_erased(
    workspace: OpenWorkspace,
    clinic: str,
    present: Sent | None,
    sources: Sequence[Source],
    layout: Layout,
    limits: Limits,
) -> tuple[list[Source], list[str]]:
    """The files as they are to be stored, and what to warn of."""
    if not (sources and (erasures := events.erasures(workspace.record, clinic))):
        return list(sources), []
    sent = [present] if present else versions.ever_sent(workspace.root, workspace.record)
    latest = next((each.deliveries for each in sent if each.clinic == clinic), ())
    store, layouts, described = workspace.store, [load_layout()], []
    for delivery in (each for each in latest if each.layout != DELETIONS):
        layouts.insert(0, load_layout(delivery.layout))
        # A lost file is restored by adding it, so its loss must not stop this.
        with suppress(IvfmlError):
            files = [Source(file.name, store.fetch(clinic, file)) for file in delivery.files]
            described += Redactor(layouts[:1], limits).described(files)
    return Redactor([layout, *layouts], limits).without_erased(sources, joined(described), events.was_erased(erasures))
