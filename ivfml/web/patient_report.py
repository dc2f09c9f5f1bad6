"""The report before treatment: eggs, embryos and births from one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ivfml.families.entry import Topic
from ivfml.families.scopes import DONOR_EGGS
from ivfml.operations.champions.serving import Champion
from ivfml.training.report import TrainingReport
from ivfml.web.consultation import Consultation, consult
from ivfml.web.forms import Field, fields_of

TOPIC = Topic(
    path="report",
    title="Report before treatment",
    question="The likely eggs and embryos, and the chance of a baby, to print for the patient.",
)
BIRTHS = "pre_treatment"
FAMILIES = (BIRTHS, "oocyte_yield", "embryo_yield")
DONOR_AGE = 27
_LEAST_DONOR_CYCLES, _DONOR_CYCLES_FOR_A_RANGE = 15, 200


@dataclass(frozen=True)
class ReportPart:
    champion: Champion
    report: TrainingReport
    fields: Sequence[Field]

    @property
    def donor_cycles(self) -> int:
        """The cycles with donor eggs on which the gate checked the model."""
        groups = self.report.evidence.main.subgroups if self.report.evidence else ()
        return sum(each.agreement.rows for each in groups if each.label == DONOR_EGGS.reason)


def part(champion: Champion, report: TrainingReport, units: Mapping[str, str]) -> ReportPart:
    """One champion's part of the report, without the fields that become known only during treatment."""
    fields = fields_of(champion.model, units, compares_embryos=False)
    return ReportPart(champion, report, [each for each in fields if each.name != "oocytes"])


def one_form(parts: Mapping[str, ReportPart]) -> list[Field]:
    """Each field once. It offers what any model answers for, and is starred if any needs it."""
    merged: dict[str, Field] = {}
    for field in (field for each in parts.values() for field in each.fields):
        known = merged.get(field.name, field)
        merged[field.name] = replace(
            known,
            choices={**known.choices, **field.choices},
            starred=known.starred or field.starred,
            prominent=known.prominent or field.prominent,
        )
    return list(merged.values())


def consult_all(parts: Mapping[str, ReportPart], typed: Mapping[str, str]) -> dict[str, Consultation]:
    before = {**typed, "oocytes": ""}
    return {name: consult(each.champion, each.fields, before, compares_embryos=False) for name, each in parts.items()}


def together(results: Sequence[Consultation]) -> Consultation:
    """Combine the parts' consultations: the form's errors or, if there are none, what all the answers share."""
    if problems := {name: problem for each in results for name, problem in each.problems.items()}:
        return Consultation(problems)
    as_read = {label: value for each in reversed(results) for label, value in each.as_read.items()}
    return Consultation(
        scenarios=[each.scenarios[0] for each in results],
        cautions=list(dict.fromkeys(caution for each in results for caution in each.cautions)),
        not_given=list(dict.fromkeys(label for each in results for label in each.not_given if label not in as_read)),
        as_read=as_read,
    )


def with_donor_eggs(births: ReportPart, typed: Mapping[str, str]) -> Consultation | None:
    """The same patient with a young donor's eggs. None unless the model was checked on enough such cycles."""
    if births.donor_cycles < _LEAST_DONOR_CYCLES:
        return None
    if births.champion.model.predictor.columns.isdisjoint(("donor_eggs", "oocyte_age")):
        return None
    donor = {**typed, "donor_eggs": "yes", "oocyte_age": str(DONOR_AGE)}
    # The ranges come from all patients, and would look far surer than a few donor cycles can make them.
    champion = (
        births.champion if births.donor_cycles >= _DONOR_CYCLES_FOR_A_RANGE else replace(births.champion, bands={})
    )
    found = consult(champion, births.fields, donor, compares_embryos=False)
    return found if found.has_numbers else None
