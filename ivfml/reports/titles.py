"""What pages and dossiers call each family, in the order of treatment."""

from ivfml.families.options import FAMILY_NAMES
from ivfml.reports.page import words

_TITLES = {
    "pre_treatment": "Before treatment",
    "live_birth": "This retrieval",
    "next_cycle": "Next cycle",
    "multi_cycle": "This transfer",
    "transfer": "Transfer planning",
    "embryo_uterus": "Embryo and uterus",
    "ectopic": "Ectopic risk",
}
FAMILY_TITLES = _TITLES | {name: words(name) for name in FAMILY_NAMES if name not in _TITLES}


def treatment_order(family: str) -> int:
    return list(FAMILY_TITLES).index(family)
