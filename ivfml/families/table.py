"""Every family, by name."""

from ivfml.families import ectopic, embryo_uterus, live_birth, multi_cycle, next_cycle, pre_treatment, transfer
from ivfml.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        live_birth.FAMILY,
        next_cycle.FAMILY,
        pre_treatment.FAMILY,
        multi_cycle.FAMILY,
        embryo_uterus.FAMILY,
        transfer.FAMILY,
        ectopic.FAMILY,
    )
}
