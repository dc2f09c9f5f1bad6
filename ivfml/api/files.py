"""The functions that need no workspace: `check`, `suggest_layout` and `validate`."""

from ivfml.api.arguments import (
    Day,
    Location,
    Names,
    Table,
    Tables,
    as_day,
    as_file,
    as_files,
    as_layout,
    as_names,
    as_path,
)
from ivfml.api.results import CheckedExport, Validation
from ivfml.operations.exports import checking
from ivfml.operations.validating import validate_predictions
from ivfml.validation.prediction_files import Columns


def check(
    export: Tables | None = None,
    layout: Location = "native",
    *,
    as_of: Day | None = None,
    previous: Tables | None = None,
    expectations: Location | list[Location] | None = None,
    params: Location | None = None,
    database: str | None = None,
) -> CheckedExport:
    """Check an export, as `ivfml check` does. A refused export is a result, and raises nothing.

    Args:
        export: A file or a DataFrame, or a list of those that make up one export.
        layout: A built-in layout's name, or a layout file.
        as_of: The day it was exported. Its latest date if left out.
        previous: The clinic's previous export, to compare with.
        expectations: Great Expectations suites of your own.
        params: A params.yaml whose `checks` to use.
        database: In place of `export`, the address of a database in which to run the layout's query.
    """
    checked = checking.check_files(
        as_files(export),
        as_layout(layout) or "native",
        as_of=as_day(as_of),
        previous=as_files(previous, "previous"),
        suites=as_files(expectations),
        params=as_path(params) if params else None,
        database=database,
    )
    return CheckedExport(checked.quality, checked.export)


def suggest_layout(export: Tables | None = None, *, database: str | None = None) -> str:
    """Draft a layout file for this export or database and return its text, as `ivfml check --suggest` prints it."""
    return checking.suggest(as_files(export), database)


def validate(
    predictions: Table,
    outcome: str,
    prediction: str,
    *,
    patient: str | None = None,
    control: str | None = None,
    subgroup: Names = None,
    event: Names = None,
    percent: bool = False,
    seed: int = 0,
) -> Validation:
    """Validate anyone's predictions of a yes-or-no outcome, as `ivfml validate` does.

    Args:
        predictions: A file or a DataFrame with one row for each prediction.
        outcome: The column of what happened: yes or no, 1 or 0.
        prediction: The column of chances, from 0 to 1.
        patient: The column of patient ids. Give it if a patient can recur, or the intervals will be too narrow.
        control: A column of other predictions, to compare with.
        subgroup: Columns by whose values to report.
        event: The outcome's values that count as the event, where it is not yes or no.
        percent: The predictions run from 0 to 100.
        seed: For the bootstrap of the AUC.
    """
    columns = Columns(outcome, prediction, patient, control, as_names(subgroup), as_names(event), percent)
    return Validation(validate_predictions(as_file(predictions), columns, seed))
