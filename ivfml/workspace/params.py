"""params.yaml: everything, beside data and code, that decides a result."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from ivfml.data.layout import Extra
from ivfml.data.mistakes import nearest, parse_yaml, validate
from ivfml.data.settings import Checks
from ivfml.exhibits import Record
from ivfml.families.options import FAMILY_NAMES, Options
from ivfml.promotion.policy import Policy, policy_for

FILE = "params.yaml"


def _family(name: str) -> str:
    if name not in FAMILY_NAMES:
        raise ValueError(f"'{name}' is not a family.{nearest(name, FAMILY_NAMES)}")
    return name


FamilyName = Annotated[str, AfterValidator(_family)]


class ClinicParams(Record):
    share: bool = Field(True, description="Whether other clinics' models may learn from this clinic's cycles.")
    families: tuple[FamilyName, ...] | None = Field(None, description="Families to train here, if not the usual ones.")
    extra_columns: dict[str, Extra] = Field({}, description="The clinic's own predictors, with type and moment.")
    checks: dict[str, Any] = Field({}, description="Settings of `checks` that differ at this clinic.")


class Params(Record):
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds every random choice.")
    families: tuple[FamilyName, ...] = Field(FAMILY_NAMES, description="Families to train.")
    methods: Options = Options()
    gate: dict[str, dict[str, Any]] = Field({}, description="The policy: `default`, and what differs for a family.")
    checks: Checks = Checks()
    clinics: dict[str, ClinicParams] = {}

    @classmethod
    def parse(cls, text: str) -> Self:
        params = parse_yaml(cls, text, FILE)
        for section, policy in params.gate.items():
            validate(Policy, params.gate.get("default", {}) | policy, f"{FILE}: gate: {section}")
        for clinic in params.clinics:
            params.checks_at(clinic)
        return params

    @model_validator(mode="after")
    def _gate_names_families(self) -> Self:
        for section in self.gate.keys() - {"default"}:
            _family(section)
        return self

    def clinic(self, name: str) -> ClinicParams:
        return self.clinics.get(name, ClinicParams())

    def families_at(self, clinic: str) -> tuple[str, ...]:
        own = self.clinic(clinic).families
        return self.families if own is None else own

    def checks_at(self, clinic: str) -> Checks:
        merged = self.checks.model_dump() | self.clinic(clinic).checks
        return validate(Checks, merged, f"{FILE}: clinics: {clinic}: checks")

    def policy(self, family: str) -> Policy:
        return policy_for(family, self.gate.get("default", {}), self.gate.get(family, {}))

    @property
    def opted_out(self) -> list[str]:
        return sorted(name for name, clinic in self.clinics.items() if not clinic.share)
