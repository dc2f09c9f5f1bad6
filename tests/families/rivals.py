"""For tests of what a family's other candidates do, where the journey would be chosen."""

from ivfml.candidates.settings import Lineup
from ivfml.families import catalogue
from ivfml.families.journey import JOURNEY


def rivals(family):
    candidates = catalogue.family(family).candidates
    return Lineup(compete=[each.name for each in candidates if each.eligible and each.name != JOURNEY])
