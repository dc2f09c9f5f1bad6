"""The message and remedy for each reason why a cell cannot be read."""

from ivfml.data.read.cells import Fault
from ivfml.data.read.spelling import accepted
from ivfml.data.read.units import units_of
from ivfml.data.schema import Column

FATAL_FAULTS = (
    Fault.AMBIGUOUS_DATE,
    Fault.SWAPPED_DATE,
    Fault.MIXED_DATES,
    Fault.AMBIGUOUS_NUMBER,
    Fault.THOUSANDS_LOST,
)
"""These cast doubt on a whole column."""
_STRAYS, _STRAY_SHARE = 10, 0.01


def is_fatal(fault: Fault, count: int, rows: int) -> bool:
    """Whether cells with this fault refuse the export. A few ambiguous ones among many rows cost only themselves."""
    stray = fault in (Fault.AMBIGUOUS_DATE, Fault.AMBIGUOUS_NUMBER) and count < min(_STRAYS, _STRAY_SHARE * rows)
    return fault in FATAL_FAULTS and not stray


def explain_fault(fault: Fault, column: Column) -> tuple[str, str]:
    """What is wrong with a cell, and the remedy."""
    return {
        Fault.NOT_A_NUMBER: ("not a number", "Write the number alone, or list the text under `missing` or `codes`."),
        Fault.NOT_WHOLE: ("not a whole number", "Correct the count."),
        Fault.TURNED_INTO_DATE: (
            "a spreadsheet turned the number into a date",
            "The number cannot be recovered. Export it again, and do not open and save the file in a spreadsheet.",
        ),
        Fault.AMBIGUOUS_NUMBER: (
            "a mark before three digits could be a decimal mark or separate thousands",
            "Put `decimal: point` or `decimal: comma` in a layout file, or leave out thousands separators.",
        ),
        Fault.UNKNOWN_UNIT: (
            f"not a number in {' or '.join(units_of(column.unit))}",
            "Write the number in one of these units, or list the text under `missing` or `codes`.",
        ),
        Fault.THOUSANDS_LOST: (
            "a spreadsheet seems to have taken thousands separators for decimal marks",
            "Export it again without thousands separators. If the decimals are real, round them to two places.",
        ),
        Fault.NOT_A_DATE: ("not a date", "Write it as year-month-day."),
        Fault.AMBIGUOUS_DATE: (
            "the dates could be day-first or month-first",
            "Put `dates: day_first` or `dates: month_first` in a layout file, or write them as year-month-day.",
        ),
        Fault.SWAPPED_DATE: (
            "a spreadsheet converted only the dates up to the 12th, and so has swapped their day and month",
            "Export it again with dates as year-month-day.",
        ),
        Fault.MIXED_DATES: (
            "day-first and month-first dates are mixed, so other dates up to the 12th may be swapped too",
            "Export it again with dates as year-month-day.",
        ),
        Fault.UNKNOWN_CODE: (f"not {accepted(column)}", "Correct it, or translate it under `codes` in a layout file."),
        Fault.CELLS_OR_GRADE_C: (
            "every count of cells ends in C, so 8c may mean eight cells and not grade C",
            "Write each grade after its count, as in 8B. Or translate them, or leave them blank, under `codes`.",
        ),
        Fault.CELLS_OR_EXPANSION: (
            "a grade such as 4B could be four cells or a blastocyst's expansion",
            "Give embryo_day, or write it as 4-cell B or 4BB.",
        ),
        Fault.NOT_EMBRYOS: (
            "not a list of embryos",
            "Give each embryo's day, grade, test result and fate, as in D5 4AB euploid stored; D3 8A transferred. "
            "Only the fate is needed: stored, transferred, thawed, discarded or unknown.",
        ),
        Fault.ROUNDED_ID: ("a spreadsheet rounded the id to scientific notation", "Export it again, with ids as text."),
        Fault.CONFLICTING: ("two results of one day differ", "Keep the right result."),
    }[fault]


def explain_to_clinician(fault: Fault, column: Column) -> tuple[str, str]:
    """As `explain_fault`, for someone who typed the value and has no layout file."""
    what, remedy = explain_fault(fault, column)
    return {
        Fault.NOT_A_NUMBER: (what, "Write it in figures."),
        Fault.UNKNOWN_UNIT: (what, "Write it in one of these units."),
        Fault.AMBIGUOUS_NUMBER: (
            "could be thousands or a decimal: type four thousand as 4000, with no separator",
            "Leave out the thousands separator, or give at most two decimals.",
        ),
        Fault.AMBIGUOUS_DATE: (what, "Write it as year-month-day."),
        Fault.UNKNOWN_CODE: (what, "Correct it, or leave it blank."),
    }.get(fault, (what, remedy))
