"""Write the reference pages that are made from the code: `python docs/generate.py`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ivfml.candidates.lineup import other_names
from ivfml.candidates.settings import OwnCandidate
from ivfml.cli.app import app
from ivfml.data.embryo_list import TESTS
from ivfml.data.schema import COLUMNS, GRADES, Column, Kind, Moment
from ivfml.families import catalogue
from ivfml.models.options import Options
from ivfml.promotion.policy import Policy
from ivfml.workspace.params import ClinicParams, Params
from ivfml.workspace.services import Services

CLI = typer.main.get_command(app)
REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Made by `python docs/generate.py`. Edit the code, not this page. -->"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def codes(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def leaves(group: Any, path: str = "ivfml") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def _command(name: str, command: Any) -> str:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments and each.opts != ["--json"]]
    words = [
        name,
        *map(_argument, arguments),
        *(f"{each.opts[0]} VALUE" for each in options if each.required),
    ]
    others = codes(flag for each in options if not each.required for flag in (*each.opts, *each.secondary_opts))
    return f"- `{' '.join(words)}`: {command.help}" + (others and f" ({others})")


def _argument(argument: Any) -> str:
    name = (argument.metavar or argument.name.upper()).strip("[]")
    return name if argument.required else f"[{name}]"


def commands() -> Iterator[str]:
    found = dict(leaves(CLI))
    without_json = (name for name, command in found.items() if ["--json"] not in [each.opts for each in command.params])
    yield "# Commands"
    yield (
        "Commands act on the [workspace](workspace.md) that holds the current folder. Each is listed with its further "
        "options in brackets, and its `--help` explains them and gives their defaults."
    )
    yield "\n".join(_command(name, command) for name, command in found.items())
    yield (
        "Every command also takes [`--json`](workspace.md#exit-status-and-json), except "
        f"{codes(name.removeprefix('ivfml ') for name in without_json)}."
    )


def _default(value: object) -> str:
    return "" if value in (None, (), {}) else "`" + json.dumps(to_jsonable_python(value)).replace('"', "") + "`"


def _keys(model: type[BaseModel], prefix: str = "", without: Sequence[str] = ()) -> Iterator[list[str]]:
    for name, field in model.model_fields.items():
        if name in without:
            continue
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")
            continue
        if not field.description:
            raise ValueError(f"{model.__name__}.{name} needs a description.")
        choices = f" One of {codes(get_args(field.annotation))}." if get_origin(field.annotation) is Literal else ""
        yield [
            f"`{prefix}{name}`",
            _default(None if field.default_factory else field.default),
            field.description + choices,
        ]


def settings() -> Iterator[str]:
    header = ["Key", "Default", "Meaning"]
    yield "# Settings"
    yield (
        "These are the keys of a workspace's `params.yaml`, and last those of `services.yaml`. A key that is left out "
        "keeps its default, and an unknown one is refused. `a.b` is the key `b` under `a`."
    )
    yield table(header, _keys(Params, without=("methods", "gate", "checks", "clinics")))
    for section, page in (("methods", "[Training](../methods/training.md)"), ("checks", "[Checks](checks.md)")):
        yield f"## `{section}`"
        yield f"See {page}."
        own = filter(None, (catalogue.entry(family).options for family in catalogue.BUILT_IN if section == "methods"))
        keys = [_keys(type(Params.model_fields[section].default)), *(_keys(kind, f"{kind.key}.") for kind in own)]
        yield table(header, chain(*keys))
    yield "## `gate`"
    yield "Each key goes under `default`, or under a family's name. See [The promotion gate](../methods/gate.md)."
    yield table(header, _keys(Policy))
    for family in catalogue.BUILT_IN:
        for key, value in catalogue.entry(family).gate.items():
            yield f"For `{family}`, `{key}` is {_default(value)} unless it is set under `{family}`."
    yield "## `candidates`"
    yield "Each key goes under a family and a name of your choice. See [Add your own models](../how-to/own-models.md)."
    yield table(header, _keys(OwnCandidate))
    yield "## `compete`"
    yield "A family's list may name your own candidates, those of plug-ins, and these."
    sharing: dict[str, list[str]] = {}
    for family in catalogue.names():
        if family in catalogue.BUILT_IN:
            sharing.setdefault(codes(other_names(catalogue.family(family), Options())), []).append(family)
    yield table(["Family", "Candidates"], ([codes(families), names] for names, families in sharing.items()))
    yield "## `clinics`"
    yield "Each key goes under a clinic's name. See [A clinic's settings](workspace.md#a-clinics-settings)."
    yield table(header, _keys(ClinicParams))
    yield "## `services.yaml`"
    yield "See [Services](workspace.md#services) for what a blank means, and for credentials."
    yield table(["Key", "Meaning"], ([key, meaning] for key, _, meaning in _keys(Services)))


def _column(column: Column) -> list[str]:
    name, label = f"`{column.name}`", column.label
    if column.kind is Kind.GRADE:
        name, label = f"{name} to `{GRADES[-1]}`", "Grade of each embryo"
    if column.high is not None:
        values = f"{column.kind}, {column.low:,.0f} to {column.high:,.0f} {column.unit}".strip()
    else:
        plain = {Kind.FLAG: "yes or no", Kind.GRADE: "Gardner (`4AB`), `good`, `fair`, `poor`"}
        values = codes(column.codes) or plain.get(column.kind, column.kind)
    return [name + (" (required)" if column.required else ""), label, values]


def columns() -> Iterator[str]:
    yield "# Native columns"
    yield (
        "Columns are grouped by when they become known. A model is given only those known by its moment of "
        "prediction. [Exports and layouts](layouts.md) says what a blank means, and how to map other headers to these."
    )
    for moment in Moment:
        yield f"## {moment.replace('_', ' ').capitalize()}"
        shown = (column for column in COLUMNS.values() if column.moment is moment and column.name not in GRADES[1:])
        yield table(["Column", "Holds", "Values"], map(_column, shown))
    yield "## The list of embryos"
    yield (
        "`embryo_list` stands on a retrieval's row, and lists its embryos with semicolons or commas between them: "
        "`D5 4AB euploid stored; D6 3BC stored; D5 4AA transferred; discarded`. "
        "Each embryo has up to four parts, in any order and letter case. Only the fate is needed."
    )
    parts = {
        "Day": "`D1` to `D7`, or `day 5`",
        "Grade": "As [any other grade](../methods/grades.md). A discarded embryo's is dropped if it cannot be read",
        "Test result": codes(TESTS),
        "Fate": "`stored`; `transferred` fresh; `thawed`, for one that was frozen and has since been transferred or "
        "lost; `discarded`, for one that is gone in any other way; or `unknown`",
    }
    yield table(["Part", "Written as"], parts.items())
    yield (
        "A cell with an embryo that cannot be read is blanked, and reported. The list does not replace the counts, "
        "nor the grades on a transfer's row."
    )


def pages() -> dict[Path, str]:
    return {
        REFERENCE / f"{page.__name__}.md": "\n\n".join([NOTICE, *page()]) + "\n"
        for page in (commands, settings, columns)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
