"""Ways in which a simulated clinic can change: as a whole, or in one part."""

from dataclasses import replace
from datetime import date, timedelta

from ivfml.simulate.design import Clinic, Shift


def kinds_of_change(clinic: Clinic, day: date) -> dict[str, Clinic]:
    """The clinic under each kind of change in all of its embryos, by name. Sudden changes happen on `day`."""
    kinds = {
        "steady": clinic,
        "rising": replace(clinic, trend=0.13),
        "step_up": replace(clinic, steps=((day, 0.7),)),
        "bad_year": replace(clinic, steps=((day, -1.0), (day + timedelta(days=365), 1.0))),
        "lasting_fall": replace(clinic, steps=((day, -1.3),)),
    }
    return {name: replace(each, name=name) for name, each in kinds.items()}


def changes_in_part(clinic: Clinic, day: date) -> dict[str, Clinic]:
    """The clinic under each change in one stage or group, by name. Each begins on `day`."""
    freezer, fertilization = Shift("viability", -1.3, day, group="thawed"), Shift("fertilization", -1.1, day)
    kinds = {
        "thawed": (freezer,),
        "older": (Shift("viability", -1.3, day, group="older"),),
        "losses": (Shift("loss", 1 / 3, day),),
        "fertilization": (fertilization,),
        "two_at_once": (freezer, Shift("eggs", -0.3, day)),
        "drift": (replace(fertilization, days_to_build=3 * 365),),
        "recovery": (replace(freezer, last=day + timedelta(days=273)),),
        "older_patients": (Shift("age", 3, day),),
        "single_transfers": (Shift("double_transfers", -4, day),),
    }
    return {name: replace(clinic, name=name, shifts=shifts) for name, shifts in kinds.items()}
