"""Opens models of earlier formats. No other code knows how they differed.

Format 1 held no scope. The scopes here are those that its models were validated with: never edit them.
Format 2 kept the clinic's level in a predictor of the kind "levelled".
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ivfml.data import grades
from ivfml.data.notices import Code, Severity
from ivfml.errors import WorkspaceError
from ivfml.models.scope import Exclusion, among, blank, where

FORMAT_VERSION = 3
_ADDED = ("withheld", "blanks", "on_network")
_RATIO_MARGIN = 1.75
_YOUNGEST_BAND, _SURELY_BANDED = 18, 28
UNREAD: dict[str, object] = {
    "survival": 0.95,
    "survival_measured": False,
    "failure_effect": None,
    "usual_failures": {"fresh": 0.0, "frozen": 1.0},
}
"""The `later_transfers` of most models of format 2."""


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored model of any format, in the current one."""
    if stored["format_version"] > FORMAT_VERSION:
        raise WorkspaceError(
            f"This model has format {stored['format_version']}, and this ivfml reads up to {FORMAT_VERSION}. "
            "Upgrade ivfml."
        )
    for step in (_from_format_1, _from_format_2)[stored["format_version"] - 1 :]:
        stored = step(stored)
    return stored


def as_format_2(model: dict[str, Any]) -> dict[str, Any]:
    """A current model as format 2 held it, key for key. Fingerprints are taken of this, so stored ones still match."""
    level = model["level"]
    earlier = {
        "outcomes_until" if key == "level" else key: value for key, value in model.items() if value or key not in _ADDED
    }
    if level:
        unsaid = ("outcomes_until", *(group for group in ("thawed", "older") if not level[group]))
        moved = {key: value for key, value in level.items() if key not in unsaid}
        earlier["predictor"] = {"kind": "levelled", "base": model["predictor"], **moved}
    return earlier | {"format_version": 2, "outcomes_until": level and level["outcomes_until"]}


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    model, predictor = stored | {"format_version": 3}, stored["predictor"]
    until = model.pop("outcomes_until", None)
    if predictor["kind"] != "levelled":
        return model
    level = {"shift": predictor["shift"], "shift_sd": predictor.get("shift_sd", 0.0), "outcomes_until": until}
    return model | {"predictor": predictor["base"], "level": level}


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    scope = _scopes(stored["options"]).get(stored["family"])
    return stored | {
        "format_version": 2,
        "scope": scope and [*scope, *_unseen_rises(stored["predictor"])],
        "inputs": [_with_stages(_with_bands(each)) for each in stored["inputs"]],
    }


def _unseen_rises(predictor: dict[str, Any]) -> Iterator[Exclusion]:
    """The range of hCG21 / hCG14 is all that format 1 stored of how the two results went together."""
    for variable in predictor.get("variables", ()):
        if variable["feature"] == "hcg_ratio":
            low, high = (math.expm1(variable[end]) if variable["log"] else variable[end] for end in ("low", "high"))
            yield Exclusion(
                "The clinic has too few past pregnancies with this hcg14 and hcg21",
                where("hcg_ratio", "<", low / _RATIO_MARGIN) | where("hcg_ratio", ">", high * _RATIO_MARGIN),
                code=Code.OUTSIDE_DATA,
                columns=("hcg14", "hcg21"),
            )


def _with_bands(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not mark ages that came in bands. Their range began at the typical age of a band such as 18-34."""
    banded = stored["column"]["name"] in ("age", "oocyte_age") and (stored["low"] or 0) > _SURELY_BANDED
    banded = banded and all(stored[key] % 0.5 == 0 for key in ("low", "typical", "high"))
    return stored | {"low": _YOUNGEST_BAND, "banded": True} if banded else stored


def _with_stages(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 read only a grade's letters, so what it learnt of one full blastocyst holds for every expansion."""
    seen = stored["seen"] if stored["column"]["kind"] == "grade" else ()
    return stored | {"stages": [*"3456"]} if any(grades.parts(code).stage.isdecimal() for code in seen) else stored


def _scopes(options: dict[str, Any]) -> dict[str, list[Exclusion]]:
    frozen = _kind("A frozen transfer, not a retrieval", "cycle_type", "frozen")
    donor = _kind("Donor eggs", "donor_eggs", 1)
    frozen_eggs = _kind("Frozen eggs", "frozen_eggs", 1)
    carrier = _kind("Gestational carrier", "carrier", 1)
    no_transfer = _kind("No embryo transferred", "embryos_transferred", 0)
    no_egg_age = _needed("Egg age not known: oocyte_age is needed", "oocyte_age", "cycle_type", "donor_eggs")
    no_embryo = where("embryos_transferred", "==", 0) & ~where("embryos_frozen", ">", 0)
    return {
        "live_birth": [
            *(frozen, donor, frozen_eggs, carrier),
            Exclusion("No embryo transferred or frozen", no_embryo, ("embryos_transferred", "embryos_frozen")),
        ],
        "next_cycle": [
            *(frozen, donor, frozen_eggs, carrier),
            Exclusion("This retrieval led to a birth", where("live_births", ">", 0), columns=("live_births",)),
        ],
        "pre_treatment": [
            *(frozen, carrier, frozen_eggs),
            _needed("Earlier retrievals not known: previous_retrievals is needed", "previous_retrievals"),
            Exclusion("A fourth or later retrieval", where("previous_retrievals", ">=", 3), ("previous_retrievals",)),
            replace(
                _needed("Donor eggs of unknown age: oocyte_age is needed", "oocyte_age", "donor_eggs"),
                applies=where("donor_eggs", "==", 1) & blank("oocyte_age"),
            ),
        ],
        "multi_cycle": [no_transfer, carrier, no_egg_age],
        "embryo_uterus": [no_transfer, carrier, no_egg_age],
        "transfer": [
            *([] if options["transfer"]["include_donor_eggs"] else [donor]),
            *(no_transfer, carrier, _kind("Genetically tested embryos", "pgt", 1), frozen_eggs),
            _needed("Stage not known: embryo_day is needed", "embryo_day"),
            Exclusion("Embryos not of day 3, 5 or 6", ~among("embryo_day", 3, 5, 6), ("embryo_day",)),
            no_egg_age,
        ],
        "ectopic": [
            *(
                []
                if options["ectopic"]["include_frozen"]
                else [replace(frozen, reason="A frozen transfer, which the settings leave out")]
            ),
            no_transfer,
            Exclusion(
                "hCG is above 2,000 IU/L and has not doubled in a week: scan at once",
                where("hcg21", ">", 2000)
                & where("hcg14", ">", 0)
                & where("hcg_ratio", "<", 2)
                & ~where("hcg21_censoring", "==", 1),
                code="hcg_plateau",
                columns=("hcg14", "hcg21"),
                severity=Severity.URGENT,
            ),
            *_unusable_hcg(14),
            *_unusable_hcg(21),
        ],
    }


def _kind(reason: str, column: str, value: float | str) -> Exclusion:
    return Exclusion(reason, where(column, "==", value), (column,))


def _needed(reason: str, column: str, *others: str) -> Exclusion:
    return Exclusion(reason, blank(column), (column, *others), Code.NEEDED, (column,) if others else ())


def _unusable_hcg(day: int) -> Iterator[Exclusion]:
    name, censoring, taken = f"hcg{day}", f"hcg{day}_censoring", f"hcg{day}_day"
    yield _needed(f"{name} is blank", name)
    low = where(name, "<=", 5) & ~where(censoring, "==", 1)
    yield Exclusion(f"{name} is not above 5 IU/L", low, (name,), "hcg_negative")
    yield Exclusion(f"{name} is censored: its exact value is needed", among(censoring, -1, 1), (name,), "hcg_censored")
    other_day = where(taken, "<", day) | where(taken, ">", day)
    yield Exclusion(f"{name} was not taken on day {day}", other_day, (taken,), "hcg_wrong_day", (name, taken))
