"""The units in which a measurement may be written."""

from ivfml.data.read.spelling import header_key

# For each native unit, how many of another unit make one of it.
UNITS: dict[str, dict[str, float]] = {
    "ng/mL": {"ng/mL": 1, "µg/L": 1, "ug/L": 1, "pmol/L": 7.14},
    "IU/L": {"IU/L": 1, "U/L": 1, "mIU/mL": 1, "IU/mL": 0.001},
    "IU": {"IU": 1, "ampoules": 1 / 75},
    "years": {"years": 1, "months": 12, "days": 365.25},
    "mm": {"mm": 1, "cm": 0.1},
    "m": {"m": 1, "cm": 100, "in": 1 / 0.0254},
    "kg": {"kg": 1, "lb": 1 / 0.45359237},
}
_OTHER_SPELLINGS = {
    "ng/mL": ("ng", "mcg/L"),
    "pmol/L": ("pmol", "pM"),
    "IU/L": ("IE/L", "UI/L", "E/L"),
    "mIU/mL": ("mU/mL", "mIE/mL", "mUI/mL"),
    "IU": ("IE", "UI", "units"),
    "ampoules": ("ampoule", "ampules", "amps"),
    "years": ("year", "yrs", "yr", "y"),
    "months": ("month", "mo"),
    "lb": ("lbs",),
}
_MEANS = {header_key(other): header_key(unit) for unit, others in _OTHER_SPELLINGS.items() for other in others}

# The median of a table of patients lies within these, but not in the usual other unit. A BMI's is that of the weight.
USUAL_MEDIANS = {
    "bmi": (None, 40, "lb"),
    "amh": (0.1, 8, "pmol/L"),
    "gonadotropin_iu": (100, None, "ampoules"),
    "endometrium_mm": (3, None, "cm"),
    "infertility_years": (None, 12, "months"),
}


def units_of(native: str) -> dict[str, float]:
    """The units that convert to a column's own, and how many of each make one of it."""
    return UNITS.get(native, {native: 1} if native else {})


def find_unit(written: str, native: str) -> str | None:
    """Which of `units_of(native)` is meant, whatever the case and punctuation."""
    key = header_key(written)
    return next((unit for unit in units_of(native) if header_key(unit) in (key, _MEANS.get(key))), None)
