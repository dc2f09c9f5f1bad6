"""Runs suites with Great Expectations, in memory."""

import threading
from collections.abc import Sequence
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations import Expectation, ExpectColumnValuesToBeBetween

from ivfml.data.outcome import Floats, Integers
from ivfml.data.rules import Rule
from ivfml.errors import ExportRefusedError

# The library keeps its context in a global, and threads have been seen to validate each other's frames.
_ONE_AT_A_TIME = threading.Lock()
# Only COMPLETE lists every failing row. Results are never stored, since they quote values.
_EVERY_ROW: Any = {"result_format": "COMPLETE", "partial_unexpected_count": 0, "return_unexpected_index_query": False}


def validate(expectations: Sequence[Expectation], frame: pd.DataFrame) -> list[ExpectationValidationResult]:
    """The results in the order of the expectations."""
    with _ONE_AT_A_TIME:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("export").add_dataframe_asset("cycles")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        for position, expectation in enumerate(expectations):
            expectation.meta = (expectation.meta or {}) | {"position": position}
        suite = gx.ExpectationSuite(name="export", expectations=list(expectations))
        results = batch.validate(suite, result_format=_EVERY_ROW).results
    by_position = {
        result.expectation_config.meta["position"]: result for result in results if result.expectation_config
    }
    return [by_position[position] for position in range(len(expectations))]


def crashed(result: ExpectationValidationResult) -> bool:
    """An expectation that raised reports that under the key of a metric, or at the top."""
    about = result.exception_info or {}
    return bool(about.get("raised_exception") or (about and "raised_exception" not in about))


def failing_rows(result: ExpectationValidationResult) -> Integers:
    return np.array(result.result.get("unexpected_index_list") or (), np.int64)


def judge(rules: Sequence[Rule], measures: Sequence[Floats]) -> list[Integers]:
    """One suite, with an expectation for each rule over a column that holds the rule's measure."""
    if not rules:
        return []
    frame = pd.DataFrame({rule.id: measure for rule, measure in zip(rules, measures, strict=True)}, copy=False)
    suite = [ExpectColumnValuesToBeBetween(column=rule.id, min_value=rule.low, max_value=rule.high) for rule in rules]
    results = validate(suite, frame)
    for rule, result in zip(rules, results, strict=True):
        if crashed(result) or bool(result.success) == bool(len(failing_rows(result))):
            raise ExportRefusedError(f"Great Expectations could not run the rule {rule.id}, so nothing is accepted.")
    return [failing_rows(result) for result in results]
