"""A layout file maps a clinic's own export onto the native columns."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ivfml.data.layouts.column_mapping import ColumnMapping, Condition, Several
from ivfml.data.read.source import WESTERN, decode, read_sources
from ivfml.data.read.spelling import DateOrder, Wanted, header_key
from ivfml.data.schema import COLUMNS, DETAIL, Column, Kind, Moment
from ivfml.errors import UsageError
from ivfml.frozen import Frozen
from ivfml.settings_errors import load_yaml, nearest, validate

BUILT_IN = ("native", "hfea", "anzard", "sart")
VERSION = 1


class Extra(Frozen):
    """A clinic's own predictor."""

    type: Literal["number", "count", "flag", "category"]
    moment: Literal["before_treatment", "laboratory", "transfer", "early_pregnancy", "outcome"]
    label: str = ""
    unit: str = ""
    low: float | None = None
    high: float | None = None
    codes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.codes and self.type != "category":
            raise ValueError("only a category has codes")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError("low is above high")
        return self

    def column(self, name: str) -> Column:
        if not re.fullmatch("[a-z][a-z0-9_]{0,59}", name):
            raise UsageError(f"extra_columns.{name}: write the name in lower-case letters, digits and underscores.")
        taken = COLUMNS if self.type == "category" else COLUMNS.keys() - DETAIL.keys()
        if header_key(name) in map(header_key, taken) or name.endswith("_censoring"):
            raise UsageError(f"extra_columns.{name}: a native column has this name. Choose another.")
        return Column(
            name=name,
            moment=Moment(self.moment),
            kind=Kind(self.type),
            label=self.label or name.replace("_", " ").capitalize(),
            unit=self.unit,
            low=0 if self.low is None and self.type == "count" else self.low,
            high=self.high,
            codes=self.codes,
        )


def extra_columns(extras: Mapping[str, Extra]) -> list[Column]:
    return [extra.column(name) for name, extra in extras.items()]


class Filter(Frozen):
    """Rows to leave out because they are not IVF treatment. They do not count as errors."""

    reason: str
    when: Several[Condition] = Field(min_length=1)


class EmbryoTable(Frozen):
    """A second table with a row for each embryo."""

    cycle_id: ColumnMapping
    grade: ColumnMapping
    order: ColumnMapping | None = None
    when: Several[Condition] = ()
    """Which rows were transferred, if the table lists other embryos too."""

    def headers(self) -> list[str]:
        mappings = filter(None, (self.cycle_id, self.grade, self.order))
        return [*(header for mapping in mappings for header in mapping.headers()), *_tested(self.when)]


class HcgTable(Frozen):
    """A second table with a row for each hCG result."""

    cycle_id: ColumnMapping | None = None
    patient_id: ColumnMapping | None = None
    date: ColumnMapping
    value: ColumnMapping
    when: Several[Condition] = ()
    """Which rows are hCG results, if the table lists other assays too."""

    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if (self.cycle_id is None) == (self.patient_id is None):
            raise ValueError("give exactly one of cycle_id and patient_id")
        return self

    def headers(self) -> list[str]:
        mappings = filter(None, (self.cycle_id, self.patient_id, self.date, self.value))
        return [*(header for mapping in mappings for header in mapping.headers()), *_tested(self.when)]


def _tested(conditions: Iterable[Condition]) -> list[str]:
    return [header for condition in conditions for header in condition.headers()]


class Edition(Frozen):
    """Another form in which the same source comes, with the columns that it holds differently."""

    title: str = ""
    columns: dict[str, ColumnMapping] = Field(min_length=1)


class Layout(Frozen):
    version: int = VERSION
    title: str = ""
    based_on: Literal["native", "hfea", "anzard", "sart"] | None = None
    sheet: Several[str] = ()
    """The sheets of a workbook that hold cycles. Needed only where several could."""
    encoding: str = WESTERN
    """Of text files that are not Unicode."""
    dates: DateOrder | None = None
    decimal: Literal["point", "comma"] | None = None
    missing: Several[str] = ()
    absent_headers: Literal["refuse", "blank"] = "refuse"
    outcomes_complete: bool = False
    limits: tuple[str, ...] = ()
    leave_out: tuple[Filter, ...] = ()
    columns: dict[str, ColumnMapping] = {}
    extra_columns: dict[str, Extra] = {}
    embryos: EmbryoTable | None = None
    hcg: HcgTable | None = None
    editions: tuple[Edition, ...] = ()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        from charset_normalizer.utils import iana_name

        try:
            return iana_name(name)
        except ValueError:
            raise ValueError(f"'{name}' is no known encoding. Write one such as windows-1250 or iso-8859-7") from None

    def in_each_edition(self) -> "list[Layout]":
        """The layout itself and then each edition, as layouts that have no editions."""
        if not self.editions:
            return [self]
        changes = ({}, *(edition.columns for edition in self.editions))
        return [self.model_copy(update={"columns": self.columns | each, "editions": ()}) for each in changes]

    def headers(self) -> list[str]:
        """Every header that is read from the table of cycles, in any edition."""
        mappings = (mapping for each in self.in_each_edition() for mapping in each.columns.values())
        mapped = [header for mapping in mappings for header in mapping.headers()]
        return [*dict.fromkeys(mapped), *(header for rows in self.leave_out for header in _tested(rows.when))]

    @cached_property
    def wanted(self) -> Wanted:
        return Wanted(self.headers())

    def schema_with(self, extras: Iterable[Column] = ()) -> dict[str, Column]:
        """The native columns, then the extra ones in order of name."""
        declared = {column.name: column for column in (*extra_columns(self.extra_columns), *extras)}
        return COLUMNS | dict(sorted(declared.items()))

    @property
    def years_only(self) -> bool:
        mapping = self.columns.get("cycle_date")
        return mapping is not None and any(part.year for part in mapping.walk())


def layout_text(name_or_path: str) -> str:
    """The YAML of a built-in layout, or of a file."""
    if name_or_path.lower() in BUILT_IN:
        return (
            resources.files("ivfml.data.layouts")
            .joinpath("built_in", f"{name_or_path.lower()}.yaml")
            .read_text("utf-8")
        )
    if not Path(name_or_path).is_file():
        raise UsageError(
            f"There is no layout '{name_or_path}'.{nearest(name_or_path, BUILT_IN)} "
            f"Give a layout file, or one of {', '.join(BUILT_IN)}."
        )
    return decode(read_sources([Path(name_or_path)])[0])


def without_query(text: str) -> tuple[str, str | None]:
    """A draft for several tables is a layout with a `query`. This gives each by itself, with its comments."""
    if not (block := re.search(r"^query:.*\n?(?:(?:[ \t].*|\r?)(?:\n|\Z))*", text, re.MULTILINE)):
        return text, None
    return text[: block.start()] + text[block.end() :], str(load_yaml(block[0], "the query", as_text=True)["query"])


def load_layout(name_or_yaml_text: str | None = None, where: str = "the layout") -> Layout:
    """A built-in layout by its name, or any layout from its YAML."""
    text = "native" if name_or_yaml_text is None else name_or_yaml_text
    if text.lower() in BUILT_IN:
        return _built_in(text.lower())
    if re.fullmatch(r"[\w./\\-]+", text):
        raise UsageError(f"There is no built-in layout '{text}'.{nearest(text, BUILT_IN)}")
    return _parse(text, where)


@cache
def _built_in(name: str) -> Layout:
    if name == "native":
        layout = validate(Layout, load_yaml(layout_text(name), name, as_text=True), name)
        return layout.model_copy(
            update={"columns": {column: ColumnMapping.model_validate(column) for column in COLUMNS}}
        )
    return _parse(layout_text(name), name)


def _parse(text: str, where: str) -> Layout:
    written = load_yaml(text, where, as_text=True)
    version = written.get("version", VERSION) if isinstance(written, dict) else VERSION
    if str(version) != str(VERSION):
        raise UsageError(f"{where}: version: this release reads layouts of version {VERSION}. Upgrade ivfml.")
    if isinstance(written, dict) and "query" in written:
        raise UsageError(f"{where} has a query, so it is for `ivfml source CLINIC --layout`, and then `ivfml pull`.")
    layout = validate(Layout, written, where)
    if base := layout.based_on or (None if layout.columns else "native"):
        layout = _extend(_built_in(base), layout)
    try:
        for edition in layout.in_each_edition():
            _check(edition)
    except (ValueError, UsageError) as error:
        raise UsageError(f"{where}: {str(error).rstrip('.')}.".replace("?.", "?")) from None
    return layout


def _extend(base: Layout, layout: Layout) -> Layout:
    given = {name: getattr(layout, name) for name in layout.model_fields_set}
    for name in ("columns", "extra_columns"):
        given[name] = getattr(base, name) | getattr(layout, name)
    for name in ("missing", "limits", "leave_out"):
        given[name] = getattr(base, name) + getattr(layout, name)
    # A column that the layout maps itself is read that way in every edition of its base.
    inherited = ({name: each.columns[name] for name in each.columns.keys() - layout.columns} for each in base.editions)
    given["editions"] = (*layout.editions, *(Edition(columns=columns) for columns in inherited if columns))
    return base.model_copy(update=given)


def _check(layout: Layout) -> None:
    schema = layout.schema_with()
    if layout.years_only and not layout.outcomes_complete:
        raise ValueError(
            "outcomes_complete: a cycle dated only by its year cannot be judged mature. "
            "Send only years whose outcomes are closed, and set this to true"
        )
    mappings = []
    for name, mapping in layout.columns.items():
        if name not in schema:
            hint = nearest(name, schema) or " Declare a clinic's own column under extra_columns."
            raise ValueError(f"columns.{name}: there is no such column.{hint}")
        mappings.append((f"columns.{name}", mapping, schema[name]))
    if embryos := layout.embryos:
        mappings.append(("embryos.grade", embryos.grade, COLUMNS["embryo1_grade"]))
    if hcg := layout.hcg:
        mappings += [("hcg.value", hcg.value, COLUMNS["hcg21"]), ("hcg.date", hcg.date, COLUMNS["transfer_date"])]
    for key, mapping, column in mappings:
        try:
            mapping.check(column)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
