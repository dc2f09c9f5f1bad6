"""How many babies from these embryos in this patient? See docs/methods/families.md."""

from ivfml.families.embryo_uterus.options import EmbryoUterusOptions
from ivfml.families.entry import Entry

ENTRY = Entry(title="Embryo and uterus", order=60, options=EmbryoUterusOptions)
