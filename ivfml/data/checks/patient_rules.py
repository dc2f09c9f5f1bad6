"""Contradictions that refuse a new patient. An export keeps such rows: it may lack the column that explains them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from ivfml.arrays import Floats, Mask
from ivfml.data.checks.row_rules import GRADED_ON_ITS_DAY, STAGE_OF_ITS_DAY, among, no_more
from ivfml.data.checks.rules import Rule, where
from ivfml.data.layouts.draft import Draft
from ivfml.data.quality import Handling
from ivfml.data.read.cells import as_mask

_YOUNGEST_FERTILE = 12
_OLDEST_USUAL_DONOR = 35
_COMPARE = "Compare both with her record."


def _own_eggs(draft: Draft) -> Mask:
    """The cycles with her own eggs. A blank `donor_eggs` counts as own, unless another of her cycles had a donor."""
    donor = draft["donor_eggs"]
    if (inherited := np.isnan(donor) & among(draft, "cycle_type", "frozen")).any():
        inherited &= as_mask(pc.is_in(draft["patient_id"], draft["patient_id"].filter(donor == 1), skip_nulls=True))
    own: Mask = (donor != 1) & (draft["carrier"] != 1) & ~inherited
    return own


def _fresh_eggs_younger(draft: Draft) -> Floats:
    fresh = _own_eggs(draft) & ~among(draft, "cycle_type", "frozen") & (draft["frozen_eggs"] != 1)
    fresh &= ~(draft["eggs_thawed"] > 0)
    return where(fresh, draft.at_least("age") - draft.at_most("oocyte_age"))


def _embryos_beyond_eggs(draft: Draft) -> Floats:
    eggs = np.fmin(draft.at_most("fertilized"), np.where(draft["oocytes"] > 0, draft.at_most("oocytes"), np.nan))
    # Another rule finds a transfer of more embryos than there were oocytes.
    eggs[draft.at_least("embryos_transferred") > draft.at_most("oocytes")] = np.nan
    embryos = np.nansum([draft.at_least("embryos_transferred"), draft.at_least("embryos_frozen")], axis=0)
    return where(~among(draft, "cycle_type", "frozen"), embryos - eggs)


def _her_age_as_the_donors(draft: Draft) -> Floats:
    same = np.abs(draft["oocyte_age"] - draft["age"]) < 1
    return where((draft["donor_eggs"] == 1) & same, draft.at_least("oocyte_age"))


def _none_without(part: str, whole: str, what: str) -> Rule:
    """The rule that `part` is 0 where `whole` is. Clinics define these counts differently, so only a zero is sure."""

    def without(draft: Draft) -> Floats:
        return where(draft[whole] == 0, draft[part])

    return Rule(f"{part}_needs_{whole}", Handling.REFUSE, (part, whole), what, _COMPARE, without)


_no_more = partial(no_more, action=Handling.REFUSE)
_EVERY_EGG = "Count as fertilized every egg that became an embryo."
PATIENT_RULES = (
    replace(GRADED_ON_ITS_DAY, action=Handling.REFUSE),
    Rule(
        "fresh_eggs_same_age",
        Handling.REFUSE,
        ("oocyte_age", "age"),
        "her own fresh eggs are as old as she is",
        "Leave the age at egg retrieval blank, or say that the eggs are a donor's or were frozen.",
        _fresh_eggs_younger,
        high=1.25,  # A whole age beside a decimal one, and a birthday during the cycle.
    ),
    Rule(
        "own_eggs_no_older",
        Handling.REFUSE,
        ("oocyte_age", "age"),
        "own eggs are older than the patient",
        "Correct the age, or mark the eggs as a donor's.",
        lambda draft: where(_own_eggs(draft), draft.at_least("oocyte_age") - draft.at_most("age")),
        high=1,
    ),
    Rule(
        "donors_own_age",
        Handling.REFUSE,
        ("oocyte_age", "age"),
        "is the patient's own age, but the eggs are a donor's",
        "Give the donor's age. If the two are of one age, advise her without a figure from this model.",
        _her_age_as_the_donors,
        high=_OLDEST_USUAL_DONOR,
    ),
    replace(STAGE_OF_ITS_DAY, action=Handling.REFUSE),
    _no_more("eight_cell_embryos", "fertilized", "more eight-cell embryos than fertilized eggs", _EVERY_EGG),
    _no_more("blastocysts", "fertilized", "more blastocysts than fertilized eggs", _EVERY_EGG),
    Rule(
        "embryos_within_eggs",
        Handling.REFUSE,
        ("embryos_transferred",),
        "more embryos transferred and frozen than there were eggs fertilized",
        _EVERY_EGG,
        _embryos_beyond_eggs,
    ),
    _no_more("previous_retrievals", "previous_cycles", "more earlier retrievals than earlier cycles"),
    _no_more("previous_embryos", "previous_oocytes", "more embryos than eggs at her last retrieval"),
    _none_without("previous_births", "previous_pregnancies", "an earlier birth with no earlier pregnancy"),
    _none_without("previous_successful_transfers", "previous_births", "a transfer with a birth, but no earlier birth"),
    _none_without("previous_failed_transfers", "previous_cycles", "an earlier transfer with no earlier cycle"),
    _none_without("previous_successful_transfers", "previous_cycles", "an earlier transfer with no earlier cycle"),
    _none_without("euploid_transferred", "pgt", "a euploid embryo, but no genetic testing"),
    Rule(
        "infertile_within_age",
        Handling.REFUSE,
        ("infertility_years", "age"),
        "longer than her age allows",
        "If it is in months, write the unit after the number.",
        lambda draft: draft.at_least("infertility_years") - draft.at_most("age") + _YOUNGEST_FERTILE,
    ),
)
