"""params.yaml: everything, beside data and code, that decides a result."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from ivfml.candidates.settings import CandidateName, Lineup, Names, OwnCandidate
from ivfml.data.layouts.layout import Extra
from ivfml.data.settings import Checks
from ivfml.errors import PluginError, UsageError
from ivfml.families import added_candidates, catalogue
from ivfml.frozen import Frozen
from ivfml.models.options import Options, OwnOptions
from ivfml.promotion.policy import Policy, policy_for
from ivfml.settings_errors import load_yaml, nearest, validate

FILE = "params.yaml"
LOGO_TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".svg": "image/svg+xml"}

Gate = dict[str, dict[str, Any]]
Candidates = dict[str, dict[CandidateName, OwnCandidate | None]]
Read = Callable[[str], str]
"""Gives a workspace's file by its path."""


class Unrepresentative(Frozen):
    first: date = Field(description="The period's first day.")
    last: date = Field(description="Its last day.")
    reason: str = Field("", description="Why, for the reader of the settings.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last < self.first:
            raise ValueError("`last` must not be before `first`")
        return self


class Prices(Frozen):
    currency: str = Field(max_length=8, description="Such as EUR or $.")
    retrieval: float = Field(ge=0, lt=1e12, description="One cycle, with its drugs and any fresh transfer.")
    frozen_transfer: float = Field(ge=0, lt=1e12, description="One transfer of thawed embryos.")
    testing: float | None = Field(None, ge=0, lt=1e12, description="Added to a retrieval with genetic testing.")
    donor_eggs: float | None = Field(None, ge=0, lt=1e12, description="Added to a retrieval with a donor's eggs.")


def _picture(written: str) -> str:
    path = PureWindowsPath(written)
    if path.anchor or ".." in path.parts or path.suffix.lower() not in LOGO_TYPES:
        raise ValueError("give the path of a PNG, JPEG or SVG file from the workspace's top folder")
    return written


class ClinicParams(Frozen):
    name: str | None = Field(None, max_length=100, description="The name at the head of a patient's printout.")
    logo: Annotated[str, AfterValidator(_picture)] | None = Field(
        None, description="A PNG, JPEG or SVG file of up to 1 MB in the workspace, to go beside the name."
    )
    prices: Prices | None = Field(
        None,
        description="Its `currency`, `retrieval`, `frozen_transfer`, and any `testing` and `donor_eggs`.",
    )
    share: bool = Field(True, description="Whether other clinics' models may learn from this clinic's cycles.")
    families: tuple[str, ...] | None = Field(None, description="Families to train here, if not the usual ones.")
    extra_columns: dict[str, Extra] = Field({}, description="The clinic's own predictors, with type and moment.")
    methods: dict[str, Any] = Field({}, description="Settings of `methods` that differ at this clinic.")
    gate: Gate = Field({}, description="Settings of `gate` that differ at this clinic.")
    candidates: Candidates = Field({}, description="Candidates to add or replace here. `null` removes one.")
    compete: dict[str, Names | None] = Field({}, description="A family's list in its place. `null` lets all compete.")
    checks: dict[str, Any] = Field({}, description="Settings of `checks` that differ at this clinic.")
    unrepresentative: tuple[Unrepresentative, ...] = Field(
        (), description="Periods that no model learns from or is judged on, each with `first`, `last` and `reason`."
    )


class Params(Frozen):
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds every random choice.")
    families: tuple[str, ...] = Field(
        default_factory=catalogue.usual,
        description="Families to train. By default, all but those of testing and frozen eggs.",
    )
    methods: Options = Options()
    gate: Gate = Field({}, description="The policy: `default`, and what differs for a family.")
    candidates: Candidates = Field({}, description="Your own candidates, by family and then by name.")
    compete: dict[str, Names | None] = Field({}, description="By family, the only candidates that may be chosen.")
    checks: Checks = Checks()
    clinics: dict[str, ClinicParams] = {}

    @classmethod
    def parse(cls, read: Read) -> Self:
        """Reads and checks params.yaml and the files that it names.

        The settings of a plug-in that is missing or broken are kept unchecked, so that the other models go on.
        """
        written = load_yaml(read(FILE), FILE)
        if isinstance(written, dict) and isinstance(written.get("methods"), dict):
            written["methods"] = _checked_methods(written["methods"], {}, f"{FILE}: methods", read)
        params = validate(cls, written, FILE, {"read": _inside_workspace(read)})
        params._check_families_and_gate(None, FILE)
        clinics = {}
        for name, clinic in params.clinics.items():
            where = f"{FILE}: clinics: {name}"
            params._check_families_and_gate(name, where)
            params.checks_at(name)
            methods = _checked_methods(clinic.methods, params.methods.model_dump(), f"{where}: methods", read)
            clinics[name] = clinic.model_copy(update={"methods": methods})
        return params.model_copy(update={"clinics": clinics})

    @classmethod
    def on_disk(cls, root: Path) -> tuple[Self, list[str]]:
        """Load the settings from disk, committed or not. Also returns the files that they were read from."""
        paths = []

        def read(path: str) -> str:
            paths.append(path)
            try:
                return (root / path).read_text(encoding="utf-8-sig")
            except (OSError, UnicodeDecodeError) as error:
                raise UsageError(f"Cannot read the workspace's {path} as UTF-8 text: {error}") from None

        return cls.parse(read), paths

    def clinic(self, name: str | None) -> ClinicParams:
        return self.clinics.get(name or "", ClinicParams())

    def families_at(self, clinic: str | None) -> tuple[str, ...]:
        own = self.clinic(clinic).families
        return self.families if own is None else own

    def checks_at(self, clinic: str) -> Checks:
        merged = _merged(self.checks.model_dump(), self.clinic(clinic).checks)
        return validate(Checks, merged, f"{FILE}: clinics: {clinic}: checks")

    def methods_at(self, clinic: str | None, family: str | None = None) -> Options:
        """A clinic's options, or with None the network's. With a family: only those that bear on it, all filled in."""
        options = Options.model_validate(_merged(self.methods.model_dump(), self.clinic(clinic).methods))
        if family is None:
            return options
        own = {key: options.own[key] for key in (family, *added_candidates.names(family)) if key in options.own}
        if kind := catalogue.listing(family).options:
            own[family] = options.of(kind).model_dump()
        return Options.model_validate(options.model_dump(include=set(Options.model_fields)) | own)

    def policy_at(self, clinic: str | None, family: str) -> Policy:
        gate = _merged(self.gate, self.clinic(clinic).gate)
        return policy_for(family, gate.get("default", {}), gate.get(family, {}))

    def lineup_at(self, clinic: str | None, family: str) -> Lineup:
        """The family's own candidates and `compete` at a clinic, whose candidates replace the network's by name."""
        here = self.clinic(clinic)
        named = self.candidates.get(family, {}) | here.candidates.get(family, {})
        compete = (self.compete | here.compete).get(family)
        return Lineup(
            own={name: each for name, each in sorted(named.items()) if each},
            compete=tuple(sorted(set(compete))) if compete else None,
        )

    @property
    def opted_out(self) -> list[str]:
        return sorted(name for name, clinic in self.clinics.items() if not clinic.share)

    @property
    def not_installed(self) -> list[str]:
        """Names that have settings or are listed as families, and that no installed package knows."""
        named = {*self.families, *self.gate, *self.methods.own, *self.candidates, *self.compete}
        for clinic in self.clinics.values():
            named |= {*(clinic.families or ()), *clinic.gate, *clinic.methods, *clinic.candidates, *clinic.compete}
        return sorted(name for name in named - {"default", *Options.model_fields} if not _owner(name))

    def _check_families_and_gate(self, clinic: str | None, where: str) -> None:
        own_settings = self.clinic(clinic) if clinic else self
        for key in ("families", "candidates", "compete"):
            for name in getattr(own_settings, key) or ():
                if not catalogue.installed(name):
                    _refuse_misspelling(name, catalogue.names(), f"{where}: {key}", "is not a family")
        gate = _merged(self.gate, self.clinic(clinic).gate)
        for section in gate:
            if section != "default" and not catalogue.installed(section):
                _refuse_misspelling(section, ("default", *catalogue.names()), f"{where}: gate", "is not a family")
            own = {} if section == "default" else catalogue.listing(section).gate
            validate(Policy, {**gate.get("default", {}), **own, **gate[section]}, f"{where}: gate: {section}")


def _merged(usual: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `own` into `usual`, key by key at every depth. A list is replaced whole."""
    merged = dict(usual)
    for key, value in own.items():
        deeper = isinstance(value, dict) and isinstance(usual.get(key), dict)
        merged[key] = _merged(usual[key], value) if deeper else value
    return merged


def _checked_methods(written: Mapping[str, Any], usual: Mapping[str, Any], where: str, read: Read) -> dict[str, Any]:
    """The written keys of `methods`, on top of the usual ones, with each named file replaced by its content."""
    merged = _merged(usual, written)
    checked = {key: merged[key] for key in written}
    for key in [key for key in written if key not in Options.model_fields]:
        if not (owner := _owner(key)):
            known = (*Options.model_fields, *catalogue.names())
            _refuse_misspelling(key, known, where, "is an unknown key", surely=not isinstance(written[key], dict))
            continue
        with suppress(PluginError):
            kind = catalogue.entry(key).options if owner == key else added_candidates.options(owner, key)
            if kind is None:
                raise UsageError(f"{where}: {key} has no settings of its own. Remove the section.")
            own: OwnOptions = validate(kind, merged[key], f"{where}: {key}", {"read": _inside_workspace(read)})
            checked[key] = own.model_dump(mode="json")
    validate(Options, checked, where)
    return checked


def _owner(key: str) -> str | None:
    """The family whose section of `methods` this is: its own, or that of a candidate that a plug-in adds to it."""
    if catalogue.installed(key):
        return key
    return next((family for family in catalogue.names() if key in added_candidates.names(family)), None)


def _refuse_misspelling(name: str, known: Iterable[str], where: str, fault: str, *, surely: bool = False) -> None:
    """Refuse a name that is close to a known one. Any other may be that of a missing plug-in."""
    name, known = str(name), list(known)
    alike = [each for each in known if abs(len(each) - len(name)) <= 1]
    if surely or nearest(name, alike, cutoff=0.8) or not catalogue.NAME.fullmatch(name):
        hint = nearest(name, known) or f" The choices are {', '.join(known)}."
        raise UsageError(f"{where}: '{name}' {fault}.{hint}")


def _inside_workspace(read: Read) -> Read:
    def checked(written: str) -> str:
        path = posixpath.normpath(written)
        if path.startswith(("/", "../")):
            raise UsageError(
                f"{FILE}: the file {written} must be inside the workspace, so that git keeps it. "
                "Copy it there, and give its path from the workspace's top folder."
            )
        return read(path)

    return checked
