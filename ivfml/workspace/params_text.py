"""Editing params.yaml and other YAML files as text, so that a team's comments and order survive."""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from ivfml.errors import UsageError
from ivfml.workspace.params import FILE

Keys = tuple[str, ...]
"""The way to a value from the top of a file."""


def found(text: str, *pattern: str) -> list[tuple[Keys, Any]]:
    """The values at these keys, of which `*` stands for any."""

    def under(node: yaml.Node | None, keys: Keys) -> Iterator[tuple[Keys, Any]]:
        if len(keys) == len(pattern):
            yield keys, yaml.SafeLoader("").construct_document(node)
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if pattern[len(keys)] in ("*", key.value):
                    yield from under(value, (*keys, key.value))

    return list(under(yaml.compose(text, Loader=yaml.SafeLoader), ()))


def without(text: str, keys: Keys) -> str:
    """With this key and its value deleted, and any section that this leaves empty."""
    section, at = _place(text, keys)
    if len(section.value) == 1 and len(keys) > 1:
        return without(text, keys[:-1])
    key, value = section.value[at]
    start, end = key.start_mark.index, _end(key, value)
    if not section.flow_style:
        return text[: text.rfind("\n", 0, start) + 1] + text[end:].partition("\n")[2]
    if at:
        start = _end(*section.value[at - 1])
    elif len(section.value) > 1:
        end = section.value[1][0].start_mark.index
    return text[:start] + text[end:]


def with_list(text: str, keys: Keys, names: Sequence[str]) -> str:
    """With these names as the key's value."""
    section, at = _place(text, keys)
    key, value = section.value[at]
    listed = yaml.safe_dump(list(names), default_flow_style=True, width=2**20).strip()
    return f"{text[: key.end_mark.index]}: {listed}{text[_end(key, value) :]}"


def with_entry_before(text: str, keys: Keys, entry: str) -> str:
    """With a further `key: value` before this key."""
    section, at = _place(text, keys)
    start = section.value[at][0].start_mark
    between = ", " if section.flow_style else "\n" + " " * start.column
    return text[: start.index] + entry + between + text[start.index :]


def with_clinic_renamed(text: str, old: str, new: str) -> str:
    names = [keys[-1] for keys, _ in found(text, "clinics", "*")]
    if old not in names:
        return text
    if new in names:
        raise UsageError(f"{FILE} has settings for both {old} and {new}. Keep only those of {old}.")
    section, at = _place(text, ("clinics", old))
    key = section.value[at][0]
    # A name such as 2024 or no must stay text.
    written = new if yaml.safe_load(new) == new else f'"{new}"'
    return text[: key.start_mark.index] + written + text[key.end_mark.index :]


def _place(text: str, keys: Keys) -> tuple[yaml.MappingNode, int]:
    """The section that holds the last key, and the key's position in it."""
    node: Any = yaml.compose(text, Loader=yaml.SafeLoader)
    for name in keys:
        section, at = node, [key.value for key, _ in node.value].index(name)
        node = section.value[at][1]
    return section, at


def _end(key: yaml.Node, value: yaml.Node) -> int:
    """Of an entry's own text. A block's end mark lies past the comments that follow it."""
    if isinstance(value, yaml.CollectionNode) and not value.flow_style:
        return _end(*value.value[-1]) if isinstance(value, yaml.MappingNode) else _end(key, value.value[-1])
    # An alias has the marks of its anchor.
    return int(max(key.end_mark.index, value.end_mark.index))
