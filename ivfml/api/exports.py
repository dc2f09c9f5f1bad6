"""`Workspace`'s methods to add clinics' exports and to see what the checks found in them."""

from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING

from ivfml.api.arguments import Day, Ids, Location, Tables, as_day, as_files, as_ids, as_layout, as_path
from ivfml.api.opened import Opened, warn
from ivfml.api.results import QualityReport
from ivfml.operations.clinics import membership
from ivfml.operations.exports import adding, quality
from ivfml.operations.exports.adding import Added
from ivfml.workspace.git import identity

if TYPE_CHECKING:
    from ivfml.operations.exports.pulling import Pulled
    from ivfml.operations.exports.sourcing import Sourced


class Exports(Opened):
    def clinics(self) -> list[str]:
        """List the clinics' names."""
        return self._workspace.clinics()

    def add(
        self,
        clinic: str,
        export: Tables | None = None,
        *,
        layout: Location | None = None,
        as_of: Day | None = None,
        update: bool = False,
        delete: Ids = (),
        empty: bool = False,
    ) -> Added:
        """Add a clinic's new export. Earlier ones are kept in the workspace's history.

        Args:
            clinic: Up to 40 small letters, digits, - and _.
            export: A file or a DataFrame, or a list of those that make up one export.
            layout: A built-in layout's name, or a layout file. The clinic's last one if left out.
            as_of: The day it was taken. Its latest date if left out.
            update: It holds only new and changed rows. The newest row of a cycle wins.
            delete: With `update`, the ids of cycles to delete.
            empty: The clinic has no history yet, and gets the network's figures.
        """
        if empty:
            given = export is not None or bool(layout or as_of or update or as_ids(delete))
            return membership.add_empty(self._workspace, clinic, actor=identity(self.root), with_export=given)
        files, day = as_files(export, "cycles"), as_day(as_of)
        added = adding.add(self._workspace, clinic, files, as_layout(layout), day, update=update, delete=as_ids(delete))
        warn(added.warnings)
        warn(f"As it stands, retraining will refuse this export: {refusal}" for refusal in added.refusals)
        return added

    def source(
        self,
        clinic: str,
        *,
        database: Location | None = None,
        folder: Location | None = None,
        query: Location | None = None,
        layout: Location | None = None,
        remove: bool = False,
    ) -> "Sourced":
        """Say where a clinic's exports come from. What is left out stays as it was.

        Args:
            clinic: Up to 40 small letters, digits, - and _.
            database: A SQLAlchemy address with no password, or a SQLite file.
            folder: A folder into which files are dropped.
            query: A file of SQL that gives one row for each cycle.
            layout: The rows' layout, or a draft that holds the query too.
            remove: Stop pulling this clinic. Its exports stay.
        """
        from ivfml.operations.exports.sourcing import set_source

        found = set_source(
            self._workspace,
            clinic,
            database=None if database is None else fspath(database),
            folder=None if folder is None else as_path(folder),
            query=None if query is None else as_path(query),
            layout=as_layout(layout),
            remove=remove,
        )
        warn(found.warnings)
        return found

    def pull(
        self,
        clinic: str | None = None,
        *,
        as_of: Day | None = None,
        accept_changes: bool = False,
        records: Location | None = None,
    ) -> "list[Pulled]":
        """Fetch and add what is new at the clinics' sources. A clinic that stops is a result, and raises nothing.

        Args:
            clinic: Only this clinic.
            as_of: The day that the records are of. Their latest date if left out.
            accept_changes: Take a loss or a gap that the last pull questioned.
            records: A file in which to write the findings, by the clinic's own ids.
        """
        from ivfml.operations.exports import pulling

        path = None if records is None else as_path(records)
        pulls = pulling.pull(self._workspace, clinic, as_day(as_of), accept_changes=accept_changes, records=path)
        warn(notice for each in pulls for notice in each.notices)
        return pulls

    def quality(self, clinic: str) -> QualityReport:
        """Return what the checks found in the clinic's export at its last retraining."""
        return QualityReport(quality.report(self._workspace, clinic), f"Export of {clinic}")

    def data_docs(self, clinic: str) -> Path:
        """Write the clinic's latest check as a Great Expectations Data Docs page, and return its path."""
        return quality.write_data_docs(self._workspace, clinic)
