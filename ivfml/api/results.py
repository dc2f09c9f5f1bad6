"""Results that are more than one table. Each shows its page in a notebook, and a few lines when printed."""

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

import pandas as pd

from ivfml.api.arguments import Location, as_path
from ivfml.api.frames import frame_of
from ivfml.api.opened import warn
from ivfml.data import quality
from ivfml.data.export import Export
from ivfml.data.read.frames import recorded
from ivfml.data.schema import COLUMNS
from ivfml.errors import ExportRefusedError
from ivfml.exhibits import Section, Table
from ivfml.operations.analysing import Analysis
from ivfml.operations.exports.checking import write_clean
from ivfml.operations.validating import Validated
from ivfml.promotion.verdict import Verdict
from ivfml.public import public
from ivfml.reports.page import distinct, render_page, write_report, write_table


class Page(ABC):
    """A result that shows as an HTML page in a notebook, and as its title and `facts` when printed."""

    title: str
    facts: Mapping[str, str]

    @abstractmethod
    def html(self) -> str:
        """The whole page. It opens offline and holds no patient's row."""

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"  {label}: {value}" for label, value in self.facts.items())])

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles do not change the notebook's.
        style = "width: 100%; height: 42rem; border: 1px solid #dfe5e8; resize: vertical"
        title, page = html.escape(self.title), html.escape(self.html())
        return f'<iframe title="{title}" sandbox style="{style}" srcdoc="{page}"></iframe>'


class Report(Page):
    """Tables and charts, with counts rounded."""

    def __init__(self, title: str, sections: Sequence[Section], facts: Mapping[str, str]) -> None:
        self.title, self.facts, self._sections = title, facts, sections

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables by name. `save` writes each to a CSV file of that name."""
        return tables_of(self._sections)

    def html(self) -> str:
        return render_page(self.title, self._sections, facts=self.facts)

    def save(self, folder: Location) -> Path:
        """Write the page into this folder, with each table as CSV. Returns the page."""
        return write_report(as_path(folder), self.title, self._sections, facts=self.facts)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n  Tables: {', '.join(self.tables) or 'none'}"


class Replay(Report):
    """What past retrainings would have served.

    `results` has a row for each family and period. `summary` has each family's error, for the models that would have
    served and for two baselines. `groups` has each year for fresh and thawed embryos, and for younger and older eggs.
    """

    def __init__(self, analysis: Analysis, results: pd.DataFrame, summary: pd.DataFrame, groups: pd.DataFrame) -> None:
        super().__init__(analysis.title, analysis.sections, analysis.facts)
        self.results, self.summary, self.groups = results, summary, groups


class QualityReport(Report):
    """What the checks found in an export."""

    def __init__(self, found: quality.Quality, title: str = "Data quality") -> None:
        result = f"Accepted, as of {found.as_of}" if found.accepted else f"Refused. {' '.join(found.refusals)}"
        facts = {"Result": result, "Rows used": f"{found.rows_used:,} of {found.rows_in:,}"}
        super().__init__(title, quality.sections(found), facts)
        self.accepted: bool = found.accepted
        self.refusals: list[str] = found.refusals
        self.as_of: date | None = found.as_of
        self.rows_in: int = found.rows_in
        self.rows_used: int = found.rows_used
        self.left_out: dict[str, int] = found.left_out
        self.families: dict[str, list[str]] = found.families
        """Each family, with the columns that it needs and the export lacks."""
        self.obstacles: dict[str, str] = found.obstacles
        """The families that have their columns but no cycle to learn from, each with the cause."""
        self._found = found
        self.problems: pd.DataFrame = frame_of(quality.Problem, found.problems)
        """A row for each broken rule: its code (`rule`), `action`, `column`, `count`, `rows` and `remedy`."""

    def save(self, folder: Location) -> Path:
        """Write the page into this folder, with each table and the rows to correct as CSV. Returns the page."""
        write_table(as_path(folder), quality.rows_to_correct(self._found))
        return super().save(folder)


class CheckedExport(QualityReport):
    """The result of `check`: the quality report and, if the export is accepted, its rows."""

    def __init__(self, found: quality.Quality, export: Export | None) -> None:
        super().__init__(found)
        self._export = export

    @property
    def cycles(self) -> pd.DataFrame:
        """The accepted rows, in native columns. An export that was read and refused has none, and warns of why.

        Raises `ExportRefusedError` if its rows could not be read.
        """
        if self._export is None and not self._found.stopped_early:
            warn([f"The export is refused, so no row is accepted. {' '.join(self.refusals)}"])
            return pd.DataFrame(columns=list(COLUMNS))
        export = self._accepted()
        return recorded(export, export.cycles)

    def write_csv(self, path: Location) -> None:
        """Write the accepted rows as a native CSV that only its owner can read."""
        write_clean(self._accepted(), as_path(path))

    def _accepted(self) -> Export:
        if self._export is None:
            raise ExportRefusedError(" ".join(self.refusals))
        return self._export


class Validation(Report):
    """How well predictions match what happened."""

    def __init__(self, found: Validated) -> None:
        self.metrics: dict[str, float] = found.metrics
        """`auc`, `observed_expected`, `calibration_slope` and more, with `_low` and `_high` for 95% intervals."""
        self.rows_in, self.left_out = found.counts
        self.verdict: Verdict | None = found.judgement.verdict if found.judgement else None
        """The gate's verdict on these rows. None unless the model is one of a workspace's."""
        super().__init__(found.title, found.sections, {"File": found.source, **found.facts, **headline(self.metrics)})


def headline(metrics: Mapping[str, float]) -> dict[str, str]:
    labels = {"auc": "AUC", "observed_expected": "Observed/expected", "calibration_slope": "Calibration slope"}
    return {
        label: f"{metrics[name]:.3f} ({metrics[f'{name}_low']:.3f} to {metrics[f'{name}_high']:.3f})"
        for name, label in labels.items()
        if {name, f"{name}_low", f"{name}_high"} <= metrics.keys()
    }


def tables_of(sections: Sequence[Section]) -> dict[str, pd.DataFrame]:
    exhibits = (exhibit for section in distinct(public(list(sections))) for exhibit in section.exhibits)
    return {each.name: pd.DataFrame(each.rows, columns=each.columns) for each in exhibits if isinstance(each, Table)}
