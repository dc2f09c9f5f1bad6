"""An OpenID Connect provider, and what each of its groups may do here."""

from collections.abc import Collection
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.operations.roles import Role
from ivfml.operations.server_settings import is_local
from ivfml.settings_errors import load_yaml, validate

SECRET = "IVFML_OIDC_CLIENT_SECRET"
RETURN_PATH = "/sign-in/provider/return"


class Group(Frozen):
    role: Role = Role.VIEWER
    clinics: tuple[str, ...] = ()
    all_clinics: bool = False

    @model_validator(mode="after")
    def _has_clinics(self) -> Self:
        if self.role is Role.ADMINISTRATOR and not self.all_clinics:
            raise ValueError("an administrator must have `all_clinics: true`")
        if bool(self.clinics) == self.all_clinics:
            raise ValueError("give either `clinics` or `all_clinics: true`")
        return self


class ProviderSettings(Frozen):
    issuer: str
    client_id: str = Field(min_length=1)
    groups: dict[str, Group] = Field(min_length=1)
    title: str = Field("your work account", min_length=1, max_length=60)
    scopes: tuple[str, ...] = ("profile", "email")
    groups_claim: str = "groups"
    name_claim: str = "preferred_username"
    session_minutes: int = Field(60, ge=1, le=720)

    @field_validator("issuer")
    @classmethod
    def _is_safe(cls, issuer: str) -> str:
        parts = urlsplit(issuer)
        safe = parts.scheme == "https" or (parts.scheme == "http" and is_local(issuer))
        if not (safe and parts.hostname) or parts.username or parts.password or parts.query or parts.fragment:
            raise ValueError("must be an https:// address, with no password or query")
        return issuer.removesuffix("/.well-known/openid-configuration")

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        written = load_yaml(text, where, as_text=True)
        if isinstance(written, dict) and any("secret" in str(key).lower() for key in written):
            raise UsageError(f"{where} must not hold the secret. Set {SECRET} where `ivfml serve` runs.")
        return validate(cls, written, where)

    def access(self, groups: Collection[str]) -> tuple[Role, list[str] | None] | None:
        """The highest role of these groups, at the clinics for which a group gives that role.

        An account has one role, so adding a lesser group's clinics would let a viewer there approve.
        """
        mapped = [self.groups[name] for name in groups if name in self.groups]
        if not mapped:
            return None
        role = max((group.role for group in mapped), key=list(Role).index)
        giving = [group for group in mapped if group.role is role]
        if any(group.all_clinics for group in giving):
            return role, None
        return role, sorted({clinic for group in giving for clinic in group.clinics})

    def with_clinic_renamed(self, old: str, new: str) -> Self:
        groups = {
            name: group.model_copy(update={"clinics": tuple(new if each == old else each for each in group.clinics)})
            for name, group in self.groups.items()
        }
        return self.model_copy(update={"groups": groups})
