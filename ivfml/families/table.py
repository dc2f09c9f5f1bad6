"""Every family, by name."""

from ivfml.families import ectopic, live_birth, multi_cycle, next_cycle, transfer
from ivfml.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        live_birth.FAMILY,
        next_cycle.FAMILY,
        multi_cycle.FAMILY,
        transfer.FAMILY,
        ectopic.FAMILY,
    )
}
