"""`Workspace`'s methods to predict, inspect and validate models, and to run analyses."""

from typing import TYPE_CHECKING

import pandas as pd

from ivfml.api.arguments import (
    Day,
    Location,
    Names,
    Table,
    Tables,
    as_day,
    as_files,
    as_layout,
    as_names,
    as_patients,
)
from ivfml.api.fitted import FittedModel
from ivfml.api.opened import Opened, warn
from ivfml.api.results import Replay, Report, Validation
from ivfml.operations import analysing
from ivfml.operations.champions import outside_validation, predicting, reviews, serving
from ivfml.operations.champions.cohorts import Origin, cohort_rows

if TYPE_CHECKING:
    from ivfml.stats.study.population import Design


class Models(Opened):
    def predict(
        self, clinic: str, family: str, patients: Table, *, layout: Location | None = None, explain: bool = False
    ) -> pd.DataFrame:
        """Predict with the clinic's champion. The columns are those of `ivfml predict`.

        Args:
            patients: A file or a DataFrame with one cycle a row. No outcomes are needed.
            layout: A built-in layout's name or a layout file, if neither native nor the clinic's.
            explain: Add `factors`, the inputs that move each chance most.

        Returns:
            A row for each input row, under a DataFrame's own index. Where there is no number, `reason` says why.
        """
        workspace = self._workspace
        champion = serving.champion(workspace, clinic, family)
        predicted = predicting.predict(workspace, champion, as_patients(patients), as_layout(layout), explain=explain)
        warn(predicted.warnings)
        return predicted.table

    def consult(
        self, clinic: str, patients: Table, *, embryos: Names = None, wait: float = 0, layout: Location | None = None
    ) -> pd.DataFrame:
        """Give each patient's whole outlook, from all of the clinic's champions.

        Args:
            patients: A file or a DataFrame with her cycles, past or planned, one a row.
            embryos: One patient's stored embryos, as `"4AB,3BC"` or a list of grades.
            wait: The months before she goes on.
            layout: A built-in layout's name or a layout file, if neither native nor the clinic's.

        Returns:
            A row for each patient, with the keys of `ivfml consult --json` as its columns.
        """
        from ivfml.operations.consulting.consult import consult_table
        from ivfml.operations.consulting.outlook import Outlook

        stored = str(embryos) if isinstance(embryos, int) else ",".join(as_names(embryos))
        found, warnings = consult_table(self._workspace, clinic, as_patients(patients), as_layout(layout), stored, wait)
        warn(warnings)
        return pd.DataFrame([each.model_dump(mode="json") for each in found], columns=list(Outlook.model_fields))

    def model(self, clinic: str, family: str, version: int | None = None) -> FittedModel:
        """Return a fitted model: by default the champion or, if none serves, the latest version."""
        origin = Origin.of(self._workspace, clinic, family, version)
        found = reviews.review(origin.workspace, clinic, family, origin.stored.result.version)
        return FittedModel(origin.workspace, found, origin.model)

    def cohort(self, clinic: str, family: str, version: int | None = None) -> pd.DataFrame:
        """Return the rows that a version was trained and validated on. The default version is as in `model`.

        Returns:
            The recorded columns, and then: `split`, which is `training` or `validation`; `outcome`, the level that
            was observed, counted from 0; and for each event `observed_<event>` (1 or 0), `p_<event>` and the control's
            `control_<event>`. The chances are blank in training rows, where they would flatter the model.
        """
        table, as_recorded = cohort_rows(Origin.of(self._workspace, clinic, family, version))
        if not as_recorded:
            warn(["These are not exactly the rows that were validated: ivfml has changed, or patients were erased."])
        return table

    def validate(
        self,
        clinic: str,
        family: str,
        export: Tables,
        *,
        layout: Location | None = None,
        as_of: Day | None = None,
        version: int | None = None,
        seed: int = 0,
    ) -> Validation:
        """Validate the champion, or the version named, on an export from outside. Nothing is stored.

        Cycles too recent for every outcome to be known are left out and counted. So are patients whom training may
        have seen.
        """
        files, day = as_files(export), as_day(as_of)
        return Validation(
            outside_validation.validate_model(
                self._workspace, clinic, family, files, as_layout(layout), as_of=day, version=version, seed=seed
            )
        )

    def analyse(self, clinic: str, families: Names = None) -> Report:
        """Run the papers' analyses on a clinic's data. The page also goes to `reports/`."""
        return _report(analysing.of_clinic(self._workspace, clinic, as_names(families)))

    def across_clinics(self, families: Names = None) -> Report:
        """Validate a model of the other clinics on each clinic in turn. The page also goes to `reports/`."""
        return _report(analysing.across_clinics(self._workspace, as_names(families)))

    def replay(self, clinic: str, families: Names = None, *, every: int = 3, start: Day | None = None) -> Replay:
        """Show what past retrainings would have served, against what then happened. It changes nothing.

        Args:
            every: The months between retrainings.
            start: The day of the first. By default, 42 months before the export's date.
        """
        from ivfml.operations.replaying import replay

        found = replay(self._workspace, clinic, as_names(families), every=every, start=as_day(start))
        return Replay(found.analysis, *map(pd.DataFrame, (found.results, found.summary, found.groups)))

    def study_design(self, clinic: str) -> "Design":
        """Return a `Design` for `ivfml.stats.run_study` that resembles the clinic, from its `embryo_uterus` model."""
        from ivfml.operations.studying import design_of

        return design_of(self._workspace, clinic)


def _report(analysis: analysing.Analysis) -> Report:
    return Report(analysis.title, analysis.sections, analysis.facts)
