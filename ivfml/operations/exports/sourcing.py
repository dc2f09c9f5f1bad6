"""Recording where a clinic's exports come from."""

from pathlib import Path

from ivfml.data.layouts.layout import BUILT_IN, layout_text, load_layout, without_query
from ivfml.data.read.source import decode, read_sources
from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.operations.exports import source_states
from ivfml.operations.exports.source_states import PULL, LastPull
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.record import Note
from ivfml.sources import addresses, sql
from ivfml.workspace import changes, sources
from ivfml.workspace.snapshot import Snapshot
from ivfml.workspace.sources import ClinicSource


class Sourced(Frozen):
    clinic: str
    changed: bool
    source: ClinicSource | None
    """None once it is removed."""
    last_pull: LastPull | None = None
    warnings: list[str] = []


def check(source: ClinicSource, clinic: str) -> None:
    """Raises `UsageError` for what must not be committed, or cannot work."""
    if source.database:
        addresses.for_git(source.database)
        if source.query is None:
            raise UsageError("A database needs a --query. `ivfml check --suggest --database URL` drafts one.")
    if source.query is not None:
        sql.one_select(source.query)
    load_layout(source.layout, f"the layout of {clinic}'s source")


def set_source(
    workspace: OpenWorkspace,
    clinic: str,
    *,
    database: str | None = None,
    folder: Path | None = None,
    query: Path | None = None,
    layout: str | None = None,
    remove: bool = False,
) -> Sourced:
    """Change what is given, and keep the rest. With nothing given, only tell what the source is."""
    changes.check_name(clinic)
    workspace.require_active(clinic, may_be_new=True)
    root, given = workspace.root, any(each is not None for each in (database, folder, query, layout))
    if (database is not None and folder is not None) or (remove and given):
        raise UsageError("Give one of --database, --folder and --remove.")
    if remove:
        changed = sources.write(root, {clinic: None}, f"Remove the source of {clinic}")
        workspace.record.append(notes=[Note.cleared(PULL, clinic)])
        return Sourced(clinic=clinic, changed=changed, source=None)
    before = sources.read(root, clinic)
    if before is None and database is None and folder is None:
        raise UsageError(f"{clinic} has no source. Give it one with --database URL or --folder DIR.")
    if before and not given:
        check(before, clinic)
        return Sourced(
            clinic=clinic, changed=False, source=before, last_pull=source_states.last(workspace.record, clinic)
        )
    fields, warnings = before.model_dump() if before else {}, []
    if database is not None:
        fields |= {"database": addresses.for_git(database), "folder": None}
    if folder is not None:
        fields |= {"database": None, "folder": str(folder := folder.resolve())}
        if folder.is_file():
            raise UsageError(f"{folder} is a file. Give its folder or, if it is a SQLite database, use --database.")
        warnings += [] if folder.is_dir() else [f"There is no folder {folder} on this machine."]
        if folder.is_relative_to(root):
            warnings.append("The folder is inside the workspace. Move it out, or the clinic's whole files lie in here.")
    if layout is not None:
        text, drafted = (layout.lower(), None) if layout.lower() in BUILT_IN else without_query(layout_text(layout))
        fields |= {"layout": text.replace("\r\n", "\n")} | ({"query": drafted} if drafted else {})
    elif not before and not query and (export := Snapshot.at(root).exports.get(clinic)):
        fields["layout"] = export.latest_layout
    if query is not None:
        fields["query"] = decode(read_sources([query])[0]).replace("\r\n", "\n")
    source = ClinicSource(**fields)
    check(source, clinic)
    changed = sources.write(root, {clinic: source}, f"Set the source of {clinic}")
    return Sourced(clinic=clinic, changed=changed, source=source, warnings=warnings)
