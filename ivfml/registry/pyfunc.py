"""A model in MLflow's pyfunc format: its JSON, and this module as the loader. Nothing is pickled."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.pyfunc import scoring_server
from mlflow.types.schema import ColSpec, Schema

from ivfml.data.patients import draft_of_files, judged, patients_from
from ivfml.data.read.source import Source
from ivfml.families.answers import table
from ivfml.models.model import Model
from ivfml.models.ranges import BANDS, Bands, bands_in
from ivfml.registry import wheels

MODEL_FILE, BANDS_FILE = "model.json", "bands.json"
_NULLABLE = {"float64": "Float64", "str": "string"}
_CSV = "ivfml.csv"
_parse_csv = scoring_server.parse_csv_input


@dataclass(frozen=True)
class PyfuncModel:
    model: Model
    bands: Bands

    def predict(self, model_input: Any) -> pd.DataFrame:
        """From a DataFrame, a list of patients, a dict of columns or one patient's dict."""
        rows, extras = _frame(model_input), self.model.extra_columns
        if _CSV in rows.attrs:
            patients = judged(draft_of_files([Source("request.csv", rows.attrs[_CSV])], None, extras))
            index: pd.Index = pd.RangeIndex(len(patients.typed))
        else:
            patients, index = patients_from(rows, extras), rows.index
        for warning in patients.warnings:
            warnings.warn(warning, stacklevel=2)
        answers = table(self.model, patients, self.bands).set_axis(index)
        # MLflow's server writes pandas' NA as null, and NaN as a bare word that is not JSON.
        return answers.astype({name: _NULLABLE.get(str(kind), kind) for name, kind in answers.dtypes.items()})


def _frame(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    given = _plain(given)
    one = isinstance(given, dict) and not any(map(pd.api.types.is_list_like, given.values()))
    return pd.DataFrame([given] if one else given)


def _plain(value: Any) -> Any:
    """MLflow wraps each value of JSON's `instances` and `inputs` in an array, in which a null is no longer a blank."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, np.ndarray) and (value.dtype == object or not value.ndim):
        value = value.tolist()
    return list(map(_plain, value)) if isinstance(value, list) else value


def _parse_csv_keeping_text(csv_input: str | IO[str], schema: Any = None) -> pd.DataFrame:
    """MLflow's own table, with the text that it came from. pandas makes 1.15 of `1.150`, and one id of 0412 and 412."""
    text = None if isinstance(csv_input, str) else csv_input.read()
    rows: pd.DataFrame = _parse_csv(csv_input if text is None else io.StringIO(text), schema)
    rows.attrs[_CSV] = Path(str(csv_input)).read_bytes() if text is None else text.encode()
    return rows


def _load_pyfunc(data_path: str) -> PyfuncModel:
    # MLflow has no hook for a request's text. A signature of strings would keep it, but would refuse typed tables.
    scoring_server.parse_csv_input = _parse_csv_keeping_text
    model, bands = Model.from_json(Path(data_path).read_bytes()), Path(data_path).with_name(BANDS_FILE)
    if bands.exists():
        return PyfuncModel(model, BANDS.validate_json(bands.read_bytes()))
    warnings.warn(
        "An earlier ivfml saved this model, so MLflow drops any column that is not spelt exactly as the native one, "
        "and there are no ranges. Run `ivfml upgrade` in its workspace, and load it again.",
        stacklevel=2,
    )
    return PyfuncModel(model, {})


def save(model_json: str, report_json: str, folder: Path) -> None:
    model = Model.from_json(model_json)
    carried = wheels.wheels_for(model.family)
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        data = Path(scratch) / MODEL_FILE
        data.write_bytes(model_json.encode())
        # Left to infer requirements, MLflow takes six seconds a model. It warns that there is no example row.
        mlflow.pyfunc.save_model(
            folder,
            loader_module=__name__,
            data_path=str(data),
            signature=_signature(model),
            pip_requirements=[*(wheel.path for wheel in carried), *wheels.pinned_dependencies()],
        )
    (folder / "data" / BANDS_FILE).write_bytes(BANDS.dump_json(bands_in(report_json)))
    for path, content in carried:
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_bytes(content)


def _signature(model: Model) -> ModelSignature:
    """Outputs only. MLflow drops every column that an input schema does not name exactly, such as `AMH`."""
    outputs = [ColSpec("double", name) for name in model.outcome.columns(np.empty((0, len(model.outcome.levels))))]
    return ModelSignature(outputs=Schema([*outputs, ColSpec("string", "reason")]))
