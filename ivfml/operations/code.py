"""The version of the code that decides a result."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from ivfml import plugins

DECISIVE = (
    "candidates",
    "data",
    "expectations",
    "families",
    "journey",
    "level",
    "models",
    "network",
    "promotion",
    "stats",
    "training",
    "validation",
)
DESCRIBING = (
    "analysis.py",
    "families/*/tables.py",
    "yield_tables.py",
    "exhibits.py",
    "printable.py",
    "stats/frames/*.py",
    "stats/study/*.py",
    "level/changes.py",
    "training/cohort_table.py",
    "training/describing.py",
    "training/stage_exhibits.py",
    *(f"validation/{name}.py" for name in ("charts", "*sections", "external", "meta", "sample_size")),
)
"""The files of those packages that only analyse or describe."""
_PROSE = re.compile(
    rb"""(?P<docstring>(?<![(\[{,=+\\])\n\s*r?"{3}(?:[^"\\]|\\.|"(?!""))*+"{3}(?=[ ]*\n(?!\s*[)\]},.%])))
    |(?P<comment>[ ]*\#[^\n]*)
    |"{3}(?:[^"\\]|\\.|"(?!""))*+"{3}|'{3}.*?'{3}|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""",
    re.DOTALL | re.VERBOSE,
)
LIBRARIES = ("formulaic", "lightgbm", "numpy", "pandas", "scikit-learn", "scipy", "statsmodels", "treelite")


@cache
def code_version() -> str:
    """The release, and a digest of those of its sources that can alter an answer."""
    return f"{version('ivfml')}+{_digest(decisive_files())}"


def deciding(code: str) -> str:
    """The part of a `code_version` on which results depend. A release that alters no answer makes nothing due."""
    return code.rpartition("+")[2]


def decisive_files() -> list[Path]:
    every = _files(Path(str(files(f"ivfml.{package}"))) for package in DECISIVE)
    return [path for path in every if not any(map(path.match, DESCRIBING))]


@cache
def plugin_code(family: str) -> list[str]:
    """The version and source digest of each plug-in that adds this family or a candidate to it."""
    return [
        f"{name}+{_digest(_files([source] if source else []))}"
        for name, source in sorted(plugins.sources(family).items())
    ]


def _files(sources: Iterable[Path]) -> list[Path]:
    """The source in these files and folders."""
    return [path for each in sources for path in (each, *sorted(each.rglob("*"))) if path.suffix in (".py", ".yaml")]


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(map(statements, paths))).hexdigest()[:12]


def statements(path: Path) -> bytes:
    """The file without docstrings, comments, blank lines and line endings. Parsing it would slow every command."""
    lines = [line.rstrip() for line in path.read_bytes().splitlines()]
    text = b"\n".join([b"", *(line for line in lines if line.lstrip()[:1] not in b"#"), b""])
    return _PROSE.sub(lambda found: b"" if found.lastgroup else found[0], text) if path.suffix == ".py" else text


@cache
def libraries() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}
