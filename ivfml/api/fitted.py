"""One version of a model, with the evidence for it."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ivfml.api.arguments import Location, Table, as_layout, as_path, as_patients
from ivfml.api.frames import frame_of
from ivfml.api.opened import warn
from ivfml.api.results import Page, headline, tables_of
from ivfml.errors import UsageError
from ivfml.exhibits import Section
from ivfml.models.model import Model
from ivfml.models.ranges import bands_in
from ivfml.operations.champions import predicting, reviews, serving
from ivfml.operations.champions.cohorts import Origin
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.verdict import Criterion, Verdict
from ivfml.public import public_metrics
from ivfml.reports.curve_tables import charts_of, points
from ivfml.reports.page import distinct
from ivfml.validation.sections import evidence_sections

if TYPE_CHECKING:
    from ivfml.reports.figures import Plot


class ModelReview(Page):
    """The gate's verdict on one version, with its figures. In a notebook it shows the version's dossier."""

    def __init__(self, workspace: OpenWorkspace, found: reviews.Review) -> None:
        self._workspace, self._report = workspace, found.report
        self.clinic: str = found.clinic
        self.family: str = found.family
        self.version: int = found.version
        self.champion: int | None = found.champion
        """The version that was serving when this review was made."""
        self.last_decision: int = found.last_decision
        """The number of the model's latest decision. Pass it as `seen` to be refused if anyone decides after it."""
        self.waiting: bool = found.waiting
        """Whether it awaits approval."""
        self.objections: list[str] = found.objections
        """The gate's objections. If there are any, approving this version needs `override`."""
        self.verdict: Verdict = found.report.judgement.verdict
        self.reasons: list[str] = found.report.judgement.reasons
        exact = workspace.version(found.clinic, found.family, found.version).result.metrics
        self.metrics: dict[str, float] = public_metrics(exact)
        """Rounded as in every report, but for the AUCs, which can be checked against the cohort's rows."""
        self.metrics |= {name: exact[name] for name in ("auc", "control_auc") if name in self.metrics}
        self.criteria: pd.DataFrame = frame_of(Criterion, found.report.judgement.criteria)
        """The gate's criteria, each with its value, interval, limit and verdict."""
        period, serves = found.report.validation_period, found.version == found.champion
        self.title = f"{found.clinic}.{found.family} version {found.version}"
        self.facts = {
            "Question": found.report.question,
            "In service": "yes"
            if serves
            else "no, it awaits approval"
            if found.waiting
            else f"no. {found.set_aside}".strip(),
            **({"Gate overridden by": found.override} if found.override else {}),
            "Verdict": " ".join([f"{self.verdict.replace('_', ' ')}.", *self.reasons]),
            "Validated on": found.report.checked_on(f", {period.first} to {period.last}"),
            **headline(self.metrics),
        }

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The cohorts, the validation and the family's own tables, by name, with counts rounded."""
        return tables_of(self._sections)

    @property
    def curves(self) -> dict[str, pd.DataFrame]:
        """The points of each chart, by name, such as `calibration-live_birth` and `decision-live_birth`."""
        return tables_of([Section(title="", exhibits=list(map(points, charts_of(self._sections).values())))])

    def plot(self, name: str = "calibration") -> "Plot":
        """Draw one of `curves` as a matplotlib figure, which shows in a notebook.

        Args:
            name: Its name. For the main event, `calibration`, `roc`, `decision` or `residuals` is enough.
        """
        from ivfml.reports.figures import drawn

        charts = charts_of(self._sections)
        main = f"{name}-{self._report.evidence.main.name}" if self._report.evidence else name
        if not (chart := charts.get(name) or charts.get(main)):
            raise UsageError(f"{self.title} has no chart '{name}'. It has {', '.join(charts) or 'none'}.")
        return drawn(chart)

    @property
    def _sections(self) -> list[Section]:
        report = self._report
        own = Section(title="", exhibits=[*report.cohorts, *report.exhibits, *report.level])
        return distinct([*(evidence_sections(report.evidence) if report.evidence else ()), own])

    def html(self) -> str:
        return reviews.dossier(self._workspace, self.clinic, self.family, self.version)

    def save(self) -> Path:
        """Write the dossier under the workspace's `reports/`, and return its path."""
        return reviews.save_dossier(self._workspace, self.clinic, self.family, self.version)


class FittedModel(ModelReview):
    """One version of a model, in service or not: its review, its inputs and candidates, and its predictions."""

    def __init__(self, workspace: OpenWorkspace, found: reviews.Review, stored: Model) -> None:
        super().__init__(workspace, found)
        self.stored: Model = stored
        """The stored model itself. `to_json()` gives its file."""
        self.candidate: str = stored.candidate
        self.facts = {"Candidate": stored.candidate, **self.facts}

    @property
    def inputs(self) -> pd.DataFrame:
        """A row for each input: whether it is required, its range or categories in training, and its influence."""
        rows = {each.column.name: each.model_dump(exclude={"column"}) for each in self.stored.inputs}
        return pd.DataFrame.from_dict(rows, orient="index").sort_values("influence", ascending=False)

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each candidate: its cross-validated log loss, and its verdict and figures on the validation rows.

        The figures have the names of `metrics`, and are rounded as in every report.
        """
        wanted = {"name", "label", "chosen", "cross_validated_log_loss", "problem"}
        rows = [
            each.model_dump(include=wanted)
            | {"verdict": each.judgement.verdict if each.judgement else None}
            | (public_metrics(each.validation.metrics()) if each.validation else {})
            for each in self._report.candidates
        ]
        return pd.DataFrame(rows)

    def held_out(self) -> pd.DataFrame:
        """Every candidate's predictions for the validation rows. The candidates are fitted again, which takes seconds.

        Returns:
            A row for each candidate and cycle, with `candidate`, the ids that the clinic records, `outcome`, and each
            event's `observed_<event>` and `p_<event>`.
        """
        from ivfml.operations.champions.held_out import held_out_predictions

        table, differ = held_out_predictions(self._origin)
        if differ:
            warn([f"These do not give the dossier's figures for {', '.join(differ)}: ivfml or the rows have changed."])
        return table

    @property
    def equations(self) -> dict[str, pd.DataFrame]:
        """The dossier's tables of coefficients and of its worked example, by name."""
        from ivfml.reports.equations import equation_sections

        return tables_of(equation_sections(self.stored))

    def manuscript(self, folder: Location | None = None) -> Path:
        """Write `ivfml manuscript`'s files into a new folder, by default under `reports/`. Returns the text file."""
        from ivfml.operations import manuscripts

        return manuscripts.save(self._origin, as_path(folder) if folder else None)

    @property
    def _origin(self) -> Origin:
        return Origin.of(self._workspace, self.clinic, self.family, self.version)

    def predict(self, patients: Table, *, layout: Location | None = None, explain: bool = False) -> pd.DataFrame:
        """Predict as `Workspace.predict` does, but with this version. Warns if it is not the champion."""
        override = self._workspace.standing(self.clinic, self.family).override(self.version)
        bands = bands_in(self._workspace.version(self.clinic, self.family, self.version).report)
        model = serving.Champion(self.clinic, self.family, self.version, self.stored, bands, override)
        predicted = predicting.predict(
            self._workspace, model, as_patients(patients), as_layout(layout), explain=explain
        )
        if self._workspace.record.champion(self.clinic, self.family) != self.version:
            warn([f"{self.title} is not in service. Do not counsel patients from its numbers."])
        warn(predicted.warnings)
        return predicted.table
