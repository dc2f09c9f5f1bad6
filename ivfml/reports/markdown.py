"""Text as Markdown, in which it stays text."""

import re
from collections.abc import Iterable, Sequence


def plain(text: str) -> str:
    """The text, escaped. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|#&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {plain(item)}" for item in items)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(plain, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])
