"""The native columns, declared once. Checks, docs, forms and model signatures derive from here."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

MAX_EMBRYOS = 10


class Moment(StrEnum):
    """When a value becomes known. A model cannot be given a column later than its own moment."""

    KEY = "key"
    BEFORE_TREATMENT = "before_treatment"
    LABORATORY = "laboratory"
    TRANSFER = "transfer"
    EARLY_PREGNANCY = "early_pregnancy"
    OUTCOME = "outcome"

    def known_by(self, moment: "Moment") -> bool:
        order = list(Moment)
        return order.index(self) <= order.index(moment)


class Kind(StrEnum):
    """A column's type, and how `Export.cycles` holds it."""

    TEXT = "text"  # str
    DATE = "date"  # datetime64
    NUMBER = "number"  # float64
    COUNT = "count"  # float64, whole
    FLAG = "flag"  # float64, 1 for yes and 0 for no
    CATEGORY = "category"  # str, one of `codes` where the column has them
    GRADE = "grade"  # str, Gardner ("4AB") or good, fair, poor
    ASSAY = "assay"  # float64; a censored result holds its limit, and the column `censoring` says which side


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    moment: Moment
    kind: Kind
    label: str
    unit: str = ""
    low: float | None = None
    high: float | None = None
    codes: tuple[str, ...] = ()
    required: bool = False

    @property
    def numeric(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.COUNT, Kind.FLAG, Kind.ASSAY)

    @property
    def read_for_patients(self) -> bool:
        """Whether new patients' files are read for this column. Of the outcomes only births are, as their history."""
        return self.moment is not Moment.OUTCOME or self.name == "live_births"

    @property
    def censoring(self) -> str:
        """An assay's companion column: -1 below its limit, 1 above it, 0 measured or blank."""
        return f"{self.name}_censoring"


def _column(
    name: str,
    moment: Moment,
    kind: Kind,
    label: str,
    unit: str = "",
    *,
    between: tuple[float | None, float | None] = (None, None),
    codes: tuple[str, ...] = (),
    required: bool = False,
) -> Column:
    low, high = between
    return Column(
        name=name, moment=moment, kind=kind, label=label, unit=unit, low=low, high=high, codes=codes, required=required
    )


DIAGNOSES = ("male", "tubal", "anovulatory", "endometriosis", "diminished_reserve", "uterine", "unexplained", "other")
PROTOCOLS = ("long_agonist", "flare", "antagonist", "other")
PREGNANCIES = ("none", "biochemical", "ectopic", "intrauterine")
GRADES = tuple(f"embryo{position}_grade" for position in range(1, MAX_EMBRYOS + 1))
EMBRYO_LIST = "embryo_list"
"""Text, and so never a model's input: which embryos are left tells how the transfers went."""

_KEY, _BEFORE, _LAB, _TRANSFER, _EARLY, _OUTCOME = Moment
_TEXT, _DATE, _NUMBER, _COUNT, _FLAG, _CATEGORY, _GRADE, _ASSAY = Kind

# fmt: off
COLUMNS: dict[str, Column] = {column.name: column for column in (
    _column("patient_id", _KEY, _TEXT, "Patient id"),
    _column("cycle_id", _KEY, _TEXT, "Cycle id"),
    _column("cycle_date", _KEY, _DATE, "Start of the cycle", required=True),
    _column("cycle_type", _KEY, _CATEGORY, "Cycle type", codes=("fresh", "frozen"), required=True),
    _column("source_cycle_id", _KEY, _TEXT, "Retrieval that made the embryos"),
    _column("age", _BEFORE, _NUMBER, "Age", "years", between=(16, 60), required=True),
    _column("partner_age", _BEFORE, _NUMBER, "Partner's age", "years", between=(16, 90)),
    _column("oocyte_age", _BEFORE, _NUMBER, "Age at egg retrieval", "years", between=(16, 55)),
    _column("bmi", _BEFORE, _NUMBER, "BMI", "kg/m²", between=(12, 70)),
    _column("amh", _BEFORE, _NUMBER, "AMH", "ng/mL", between=(0, 150)),
    _column("fsh", _BEFORE, _NUMBER, "FSH", "IU/L", between=(0, 200)),
    _column("afc", _BEFORE, _COUNT, "Antral follicles", between=(0, 150)),
    _column("infertility_years", _BEFORE, _NUMBER, "Duration of infertility", "years", between=(0, 35)),
    _column("previous_pregnancies", _BEFORE, _COUNT, "Earlier pregnancies", between=(0, 25)),
    _column("previous_births", _BEFORE, _COUNT, "Earlier births", between=(0, 20)),
    _column("previous_cycles", _BEFORE, _COUNT, "Earlier IVF cycles", between=(0, 50)),
    _column("previous_retrievals", _BEFORE, _COUNT, "Earlier retrievals at this clinic", between=(0, 50)),
    _column("previous_failed_transfers", _BEFORE, _COUNT, "Earlier transfers here without a birth", between=(0, 50)),
    _column("previous_successful_transfers", _BEFORE, _COUNT, "Earlier transfers here with a birth", between=(0, 20)),
    _column("previous_oocytes", _BEFORE, _COUNT, "Eggs at her last retrieval", between=(0, 100)),
    _column("previous_embryos", _BEFORE, _COUNT, "Usable embryos from her last retrieval", between=(0, 100)),
    _column("diagnosis", _BEFORE, _CATEGORY, "Main cause of infertility", codes=DIAGNOSES),
    _column("donor_eggs", _BEFORE, _FLAG, "Donor eggs"),
    _column("donor_sperm", _BEFORE, _FLAG, "Donor sperm"),
    _column("carrier", _BEFORE, _FLAG, "Gestational carrier"),
    _column("pgt", _BEFORE, _FLAG, "Genetic testing of embryos"),
    _column("frozen_eggs", _BEFORE, _FLAG, "Frozen eggs"),
    _column("eggs_thawed", _BEFORE, _COUNT, "Eggs thawed", between=(0, 100)),
    _column("protocol", _LAB, _CATEGORY, "Stimulation protocol", codes=PROTOCOLS),
    _column("gonadotropin_iu", _LAB, _NUMBER, "Total gonadotropin", "IU", between=(0, 20_000)),
    _column("icsi", _LAB, _FLAG, "ICSI"),
    _column("oocytes", _LAB, _COUNT, "Oocytes", between=(0, 100)),
    _column("mature_oocytes", _LAB, _COUNT, "Mature oocytes", between=(0, 100)),
    _column("eggs_frozen", _LAB, _COUNT, "Eggs frozen", between=(0, 100)),
    _column("eggs_survived", _LAB, _COUNT, "Eggs that survived thawing", between=(0, 100)),
    _column("fertilized", _LAB, _COUNT, "Fertilized oocytes", between=(0, 100)),
    _column("eight_cell_embryos", _LAB, _COUNT, "Eight-cell embryos", between=(0, 100)),
    _column("blastocysts", _LAB, _COUNT, "Blastocysts", between=(0, 100)),
    _column("embryos_frozen", _LAB, _COUNT, "Embryos frozen", between=(0, 100)),
    _column("embryos_tested", _LAB, _COUNT, "Embryos tested for aneuploidy", between=(0, 100)),
    _column("embryos_euploid", _LAB, _COUNT, "Embryos found euploid", between=(0, 100)),
    _column("embryos_thawed", _TRANSFER, _COUNT, "Embryos thawed", between=(0, 100)),
    _column("embryos_survived", _TRANSFER, _COUNT, "Embryos that survived thawing", between=(0, 100)),
    _column("euploid_transferred", _TRANSFER, _FLAG, "A euploid embryo was transferred"),
    _column("endometrium_mm", _TRANSFER, _NUMBER, "Endometrium", "mm", between=(1, 35)),
    _column("transfer_date", _TRANSFER, _DATE, "Date of transfer"),
    _column("embryo_day", _TRANSFER, _COUNT, "Days of embryo culture", between=(1, 7)),
    _column("embryos_transferred", _TRANSFER, _COUNT, "Embryos transferred", between=(0, MAX_EMBRYOS), required=True),
    *(_column(name, _TRANSFER, _GRADE, f"Grade of embryo {position}") for position, name in enumerate(GRADES, 1)),
    _column(EMBRYO_LIST, _TRANSFER, _TEXT, "Each embryo of this retrieval"),
    _column("hcg14", _EARLY, _ASSAY, "hCG 14 days after transfer", "IU/L", between=(0, 100_000)),
    _column("hcg21", _EARLY, _ASSAY, "hCG 21 days after transfer", "IU/L", between=(0, 1_000_000)),
    _column("hcg14_day", _EARLY, _COUNT, "Day of the first hCG, if not 14", between=(1, 60)),
    _column("hcg21_day", _EARLY, _COUNT, "Day of the second hCG, if not 21", between=(1, 60)),
    _column("pregnancy", _OUTCOME, _CATEGORY, "Early pregnancy", codes=PREGNANCIES),
    _column("heartbeats", _OUTCOME, _COUNT, "Fetal hearts at 6-8 weeks", between=(0, 8)),
    _column("live_births", _OUTCOME, _COUNT, "Babies born alive", between=(0, 8), required=True),
)}

DETAIL: dict[str, Column] = {name: COLUMNS[name] for name in (
    "mature_oocytes", "eggs_frozen", "eggs_thawed", "eggs_survived", "embryos_tested", "embryos_euploid",
    "embryos_thawed", "embryos_survived", "euploid_transferred",
)}
"""The laboratory's detail on freezing and testing. It is an input only of a model that names it.

A clinic may declare a column of its own under one of these names, which then takes the native one's place.
"""
# fmt: on
