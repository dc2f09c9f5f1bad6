"""A birth within one, two or three retrievals, before treatment. See docs/methods/families.md."""

from ivfml.families.entry import Entry
from ivfml.families.pre_treatment.options import PreTreatmentOptions

ENTRY = Entry(title="Before treatment", order=10, options=PreTreatmentOptions)
