"""Estimators for IVF data on plain tables, in the manner of statsmodels.

Names load on first use, so that a stored model that needs one small module does not pay for the rest.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "Design": "study_design",
    "FitWarning": "result",
    "compare_embryo_uterus": "comparisons",
    "compare_methods": "comparisons",
    "discrete_survival": "cycles",
    "dropout": "cycles",
    "dropped_out": "cycles",
    "embryo_count_scale": "cycles",
    "embryo_uterus": "eu_formula",
    "first_cycle": "cycles",
    "gee": "regression",
    "last_cycle": "cycles",
    "logit": "regression",
    "mixed_logit": "regression",
    "multinomial_logit": "regression",
    "run_study": "study",
    "select_placements": "eu_formula",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
