"""Rules across the columns of one cycle."""

from collections.abc import Callable
from datetime import date

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.data import grades
from ivfml.data.checks.rules import Rule, days, where
from ivfml.data.layouts.draft import Draft
from ivfml.data.layouts.grade_days import days_in_grades
from ivfml.data.quality import Handling
from ivfml.data.read.cells import known
from ivfml.data.schema import GRADES

_COMPARE = "Compare both with the cycle's record."
_LONGEST_CYCLE_DAYS = 366


def among(draft: Draft, name: str, *codes: str) -> Mask:
    return draft.values[name].passes(codes.__contains__) if name in draft.values else np.zeros(len(draft), bool)


def _own_fresh_eggs(draft: Draft) -> Mask:
    """The cycles whose embryos come from the oocytes of the same row."""
    others: Mask = (draft["donor_eggs"] == 1) | (draft["frozen_eggs"] == 1) | (draft["carrier"] == 1)
    others |= draft["eggs_thawed"] > 0
    return ~(others | among(draft, "cycle_type", "frozen"))


def _beyond_oocytes(name: str, words: str, action: Handling) -> Rule:
    def excess(draft: Draft) -> Floats:
        return where(_own_fresh_eggs(draft), draft.at_least(name) - draft.at_most("oocytes"))

    return Rule(f"{name}_within_oocytes", action, (name, "oocytes"), f"more {words} than oocytes", _COMPARE, excess)


def no_more(part: str, whole: str, what: str, remedy: str = _COMPARE, action: Handling = Handling.BLANK) -> Rule:
    def excess(draft: Draft) -> Floats:
        return draft.at_least(part) - draft.at_most(whole)

    return Rule(f"{part}_within_{whole}", action, (part, whole), what, remedy, excess)


def _pregnant_without_embryo(draft: Draft) -> Floats:
    pregnant = among(draft, "pregnancy", "biochemical", "ectopic", "intrauterine") | (draft["heartbeats"] > 0)
    recorded = known(draft["pregnancy"]) | known(draft["heartbeats"])
    return where(recorded & (draft["embryos_transferred"] == 0) & ~(draft["live_births"] > 0), pregnant)


def _birth_without_pregnancy(draft: Draft) -> Floats:
    born = (draft["live_births"] > 0) & known(draft["pregnancy"])
    return where(born, ~among(draft, "pregnancy", "intrauterine"))


def _days_to_transfer(draft: Draft) -> Floats:
    # A cycle known only by its year is dated 1 July, and may have begun half a year before or after.
    apart = days(draft["transfer_date"], draft["cycle_date"])
    return (
        np.where(np.abs(apart) <= _LONGEST_CYCLE_DAYS, np.abs(apart), apart / 2) if draft.layout.years_only else apart
    )


def _eggs_older_than_patient(draft: Draft) -> Floats:
    own = (draft["donor_eggs"] == 0) & (draft["carrier"] != 1)
    return where(own, draft.at_least("oocyte_age") - draft.at_most("age"))


def _grades_beyond_embryos(draft: Draft) -> Floats:
    graded = np.sum([draft.values[name].known for name in GRADES if name in draft.values], axis=0)
    return where(graded > 0, graded - draft["embryos_transferred"])


def _graded_on_another_day(draft: Draft) -> Floats:
    gaps = [np.abs(day - draft["embryo_day"]) for day in days_in_grades(draft).values()]
    least: Floats = np.fmin.reduce(gaps or [0.0])
    return least


def _all_graded(draft: Draft, test: Callable[[grades.Grade], bool]) -> Mask:
    """The rows that have a grade, and whose every grade passes the test. A transfer of mixed stages does not."""
    some_pass, some_fail = np.zeros((2, len(draft)), bool)
    for name in draft.values.keys() & GRADES:
        # A grade that still names a day, as "D6 4AB" does, is found by another rule.
        passes = draft.values[name].passes(lambda grade: " " not in grade and test(grades.parts(grade)))
        some_pass |= passes
        some_fail |= draft.values[name].known & ~passes
    all_pass: Mask = some_pass & ~some_fail
    return all_pass


def _stage_of_another_day(draft: Draft) -> Floats:
    day = draft["embryo_day"]
    early = (day <= 3) & _all_graded(draft, lambda grade: grade.stage.isdecimal())
    late = (day >= grades.BLASTOCYST_DAY) & _all_graded(draft, lambda grade: grade.stage == grades.CLEAVAGE)
    return where(known(day), early | late)


STAGE_OF_ITS_DAY = Rule(
    "stage_of_its_day",
    Handling.BLANK,
    ("embryo_day",),
    "does not fit the grade: a blastocyst is of day 4 or later, and a count of cells is for day 4 or earlier",
    _COMPARE,
    _stage_of_another_day,
    blanks=GRADES,
)
GRADED_ON_ITS_DAY = Rule(
    "graded_on_its_day",
    Handling.BLANK,
    ("embryo_day",),
    "the grade names another day",
    _COMPARE,
    lambda draft: where(known(draft["embryo_day"]), _graded_on_another_day(draft)),
    needs=GRADES[:1],
    blanks=GRADES,
)
ROW_RULES = (
    Rule(
        "birth_needs_embryo",
        Handling.SET_ASIDE,
        ("live_births", "embryos_transferred"),
        "a birth with no embryo transferred",
        "Record the transfer, or move the birth to the frozen cycle that it came from.",
        lambda draft: where(draft["embryos_transferred"] == 0, draft["live_births"]),
    ),
    Rule(
        "pregnancy_needs_embryo",
        Handling.SET_ASIDE,
        ("embryos_transferred",),
        "a pregnancy with no embryo transferred",
        "Record the transfer, or move the pregnancy to the frozen cycle that it came from.",
        _pregnant_without_embryo,
    ),
    Rule(
        "babies_within_embryos",
        Handling.SET_ASIDE,
        ("live_births", "embryos_transferred"),
        "more babies than splitting embryos explain",
        _COMPARE,
        lambda draft: where(draft["embryos_transferred"] > 0, draft["live_births"] - draft["embryos_transferred"]),
        high=2,
    ),
    _beyond_oocytes("embryos_transferred", "embryos transferred", Handling.SET_ASIDE),
    _beyond_oocytes("fertilized", "fertilized", Handling.BLANK),
    _beyond_oocytes("eight_cell_embryos", "eight-cell embryos", Handling.BLANK),
    _beyond_oocytes("blastocysts", "blastocysts", Handling.BLANK),
    _beyond_oocytes("embryos_frozen", "embryos frozen", Handling.BLANK),
    _beyond_oocytes("mature_oocytes", "mature oocytes", Handling.BLANK),
    _beyond_oocytes("eggs_frozen", "eggs frozen", Handling.BLANK),
    no_more("eggs_survived", "eggs_thawed", "more eggs survived than were thawed"),
    no_more("embryos_survived", "embryos_thawed", "more embryos survived than were thawed"),
    no_more("embryos_euploid", "embryos_tested", "more embryos are euploid than were tested"),
    Rule(
        "transferred_embryos_survived",
        Handling.BLANK,
        ("embryos_survived",),
        "fewer embryos survived thawing than were transferred",
        _COMPARE,
        lambda draft: where(
            among(draft, "cycle_type", "frozen"), draft["embryos_transferred"] - draft.at_most("embryos_survived")
        ),
        needs=("embryos_transferred",),
    ),
    Rule(
        "euploid_needs_embryo",
        Handling.BLANK,
        ("euploid_transferred",),
        "a euploid embryo transferred in a cycle with no transfer",
        _COMPARE,
        lambda draft: where(draft["embryos_transferred"] == 0, draft["euploid_transferred"]),
        needs=("embryos_transferred",),
    ),
    Rule(
        "thawed_eggs_were_frozen",
        Handling.BLANK,
        ("frozen_eggs",),
        "eggs were thawed, but the eggs are marked as not frozen",
        _COMPARE,
        lambda draft: where(draft["frozen_eggs"] == 0, draft["eggs_thawed"]),
        needs=("eggs_thawed",),
    ),
    Rule(
        "birth_needs_pregnancy",
        Handling.BLANK,
        ("pregnancy",),
        "a birth without an intrauterine pregnancy",
        "Record a pregnancy that led to a birth as intrauterine.",
        _birth_without_pregnancy,
        needs=("live_births",),
    ),
    Rule(
        "birth_needs_heartbeat",
        Handling.BLANK,
        ("heartbeats",),
        "a birth with no fetal heart",
        "Record the scan, or leave it blank.",
        lambda draft: where(draft["live_births"] > 0, draft["heartbeats"]),
        low=1,
        high=None,
        needs=("live_births",),
    ),
    Rule(
        "heartbeat_needs_pregnancy",
        Handling.BLANK,
        ("pregnancy",),
        "a fetal heart without a clinical pregnancy",
        _COMPARE,
        lambda draft: where(among(draft, "pregnancy", "none", "biochemical"), draft["heartbeats"]),
        needs=("heartbeats",),
    ),
    Rule(
        "dates_in_order",
        Handling.BLANK,
        ("transfer_date",),
        "before the start of its cycle, or more than a year after",
        _COMPARE,
        _days_to_transfer,
        low=0,
        high=_LONGEST_CYCLE_DAYS,
        needs=("cycle_date",),
    ),
    Rule(
        "own_eggs_no_older",
        Handling.BLANK,
        ("oocyte_age",),
        "own eggs are older than the patient",
        "Correct the age, or mark the eggs as a donor's.",
        _eggs_older_than_patient,
        high=1,
        needs=("age", "donor_eggs"),
    ),
    Rule(
        "grades_within_embryos",
        Handling.WARN,
        ("embryos_transferred",),
        "more embryos are graded than were transferred",
        "Give the grades of transferred embryos only.",
        _grades_beyond_embryos,
        needs=GRADES[:1],
    ),
    GRADED_ON_ITS_DAY,
    STAGE_OF_ITS_DAY,
)


def calendar_rules(as_of: date, *, stated: bool) -> list[Rule]:
    """The rules that no date is later than the export's."""
    what = f"after the export's date, {as_of}" if stated else "in the future, or long after every other date"
    remedy = "Correct the date, or give the day on which the export was taken with --as-of."

    def started(draft: Draft) -> Floats:
        return days(draft["cycle_date"].astype("M8[Y]") if draft.layout.years_only else draft["cycle_date"], as_of)

    def transferred(draft: Draft) -> Floats:
        return days(draft["transfer_date"], as_of)

    return [
        Rule("cycle_date.past", Handling.SET_ASIDE, ("cycle_date",), what, remedy, started),
        Rule("transfer_date.past", Handling.BLANK, ("transfer_date",), what, remedy, transferred),
    ]
