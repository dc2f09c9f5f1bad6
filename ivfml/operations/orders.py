"""What passes between the flow and its workers: references and aggregates, never rows."""

from datetime import date

from ivfml.exhibits import Record
from ivfml.families.options import Options
from ivfml.operations.quality import Quality
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Succession
from ivfml.registry.entries import Lineage, Result
from ivfml.workspace.snapshot import StoredExport
from ivfml.workspace.store import Store


class CheckOrder(Record):
    store: Store
    export: StoredExport
    previous: StoredExport | None
    code: str


class FitOrder(Record):
    store: Store
    family: str
    own: Quality
    donors: list[Quality]
    options: Options
    policy: Policy
    lineage: Lineage
    champion: str | None
    """The JSON of version `lineage.against`."""
    earlier_windows: list[tuple[date, date]]

    @property
    def code(self) -> str:
        return self.lineage.code


class Fit(Record):
    """A worker's answer. Only the writer gives it a version number and acts on it."""

    result: Result
    model: str = ""
    report: str = ""
    succession: Succession | None = None
