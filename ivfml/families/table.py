"""Every family, by name."""

from ivfml.families import live_birth, multi_cycle, next_cycle
from ivfml.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        live_birth.FAMILY,
        next_cycle.FAMILY,
        multi_cycle.FAMILY,
    )
}
