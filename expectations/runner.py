"""Runs suites with Great Expectations, in memory."""

import copy
import logging
import threading
from collections.abc import Sequence
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from ivfml.arrays import Floats, Integers
from ivfml.data.checks.rules import Rule, judge_plainly
from ivfml.errors import ExportRefusedError
from ivfml.expectations import suite

# Importing the library sends every warning to a logger that shows none, and a notebook would miss ours.
logging.captureWarnings(capture=False)

# The library keeps its context in a global, and threads have been seen to validate each other's frames.
_ONE_AT_A_TIME = threading.Lock()
# Only COMPLETE lists every failing row. Results are never stored, since they quote values.
_EVERY_ROW: Any = {"result_format": "COMPLETE", "partial_unexpected_count": 0, "return_unexpected_index_query": False}


def validate(expectations: Sequence[Expectation], frame: pd.DataFrame) -> list[ExpectationValidationResult]:
    """Run the expectations on the frame, and return their results in the same order."""
    with _ONE_AT_A_TIME:
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
        context = gx.get_context(project_config=config, mode="ephemeral")
        asset = context.data_sources.add_pandas("export").add_dataframe_asset("cycles")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        for position, expectation in enumerate(expectations):
            expectation.meta = (expectation.meta or {}) | {"position": position}
        together = gx.ExpectationSuite(name="export", expectations=list(expectations))
        results = batch.validate(together, result_format=_EVERY_ROW).results
    by_position = {
        result.expectation_config.meta["position"]: result for result in results if result.expectation_config
    }
    return [by_position[position] for position in range(len(expectations))]


def crashed(result: ExpectationValidationResult) -> bool:
    """Whether the expectation raised an error. The library reports that at the top level or under a metric's key."""
    about = result.exception_info or {}
    return bool(about.get("raised_exception") or (about and "raised_exception" not in about))


def failing_rows(result: ExpectationValidationResult) -> Integers:
    return np.array(result.result.get("unexpected_index_list") or (), np.int64)


def build(expected: suite.Expected) -> Expectation:
    """Build an expectation from the JSON that the library saves."""
    return ExpectationConfiguration(**copy.deepcopy(expected)).to_domain_obj()


def judge(rules: Sequence[Rule], measures: Sequence[Floats]) -> list[Integers]:
    """Find the rows that break each rule. The library judges columns' ranges; it has no form for the other rules."""
    pairs = list(zip(rules, measures, strict=True))
    ranges = [rule for rule in rules if rule.bounds_values]
    frame = pd.DataFrame({rule.columns[0]: measure for rule, measure in pairs if rule.bounds_values}, copy=False)
    results = validate([build(suite.within_range(rule)) for rule in ranges], frame) if ranges else []
    broken = {}
    for rule, result in zip(ranges, results, strict=True):
        if crashed(result):
            raise ExportRefusedError(f"Great Expectations could not run {rule.id}, so nothing is accepted.")
        broken[rule.id] = failing_rows(result)
    return [broken[rule.id] if rule.bounds_values else judge_plainly([rule], [measure])[0] for rule, measure in pairs]
