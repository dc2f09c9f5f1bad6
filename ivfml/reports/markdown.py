"""Text as Markdown, in which it stays text."""

import re
from collections.abc import Iterable, Sequence

_SPECIAL = re.compile(r"[\\`*\[\]<>|#&]|\b_|_\b")


def plain(text: str, *, code: bool = False) -> str:
    """The text, escaped. An underscore inside a word needs no escape. With `code`, what is in backticks is code."""
    line = " ".join(text.split())
    parts = re.split("(`[^`|]+`)", line) if code else [line]
    return "".join(part if at % 2 else _SPECIAL.sub(r"\\\g<0>", part) for at, part in enumerate(parts))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {plain(item)}" for item in items)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, code: bool = False) -> str:
    lines = [f"| {' | '.join(plain(cell, code=code) for cell in row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])
