"""One version of a model, with the evidence for it."""

from pathlib import Path

import pandas as pd

from ivfml.api.arguments import Location, Table, as_layout, as_patients
from ivfml.api.frames import frame_of
from ivfml.api.opened import warn
from ivfml.api.results import Page, headline, tables_of
from ivfml.exhibits import Section
from ivfml.models.model import Model
from ivfml.models.ranges import bands_in
from ivfml.operations.champions import predicting, reviews, serving
from ivfml.operations.opening import OpenWorkspace
from ivfml.promotion.verdict import Criterion, Verdict
from ivfml.public import public_metrics
from ivfml.validation.sections import evidence_sections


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
        own = Section(title="", exhibits=[*self._report.cohorts, *self._report.exhibits])
        evidence = self._report.evidence
        return tables_of([*(evidence_sections(evidence) if evidence else ()), own])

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
        """A row for each candidate, with the cross-validated log loss on the training rows by which one was chosen."""
        wanted = {"name", "label", "chosen", "cross_validated_log_loss", "problem"}
        return pd.DataFrame([each.model_dump(include=wanted) for each in self._report.candidates])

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
