"""Wheels of the installed ivfml and its plug-ins, to be kept with a logged model.

MLflow installs a model's requirements to serve it. A name alone would be looked up on the public index, where anyone
could publish a package under it.
"""

import base64
import filecmp
import hashlib
import io
import re
import zipfile
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution, distributions
from pathlib import Path
from typing import NamedTuple

from ivfml import plugins

# In a checkout, the last three are outside the package's folder.
OWN_MODULES = ("ivfml", "ivfml.expectations", "ivfml.flows", "ivfml.tasks")
FOLDER = "wheels"


class Wheel(NamedTuple):
    path: str
    """Within the model's folder. It names the content, because MLflow reuses an environment for equal requirements."""
    content: bytes


def wheels_for(family: str) -> list[Wheel]:
    added = plugins.modules(family)
    return [_wheel("ivfml", OWN_MODULES), *(_wheel(package, added[package]) for package in sorted(added))]


def keep_once(model: Path, shared: Path) -> None:
    """Make a saved model's wheels hard links to one copy in `shared`. A disk without links keeps them all."""
    for own in (model / FOLDER).glob("*/*.whl"):
        first, link = shared / f"{own.parent.name}.whl", own.with_suffix(".link")
        with suppress(OSError):
            if not first.exists():
                shared.mkdir(exist_ok=True)
                first.hardlink_to(own)
            elif not first.samefile(own) and filecmp.cmp(first, own, shallow=False):
                link.hardlink_to(first)
                link.replace(own)


@cache
def pinned_dependencies() -> list[str]:
    """Those of ivfml that every system needs, at the versions that are installed."""
    needed = (re.match(r"([\w.-]+)[^;]*$", line) for line in distribution("ivfml").requires or ())
    return [f"{found[1]}=={distribution(found[1]).version}" for found in needed if found]


@cache
def _wheel(package: str, modules: tuple[str, ...]) -> Wheel:
    # From within a checkout, the first that is found is setuptools' egg-info, which is not of the wheel's format.
    installed = next((each for each in distributions(name=package) if each.read_text("WHEEL")), distribution(package))
    name = f"{re.sub(r'[-_.]+', '_', package).lower()}-{installed.version}"
    about = {file: installed.read_text(file) for file in ("METADATA", "WHEEL", "entry_points.txt")}
    files = {path: content for module in modules for path, content in _files(module).items()}
    files |= {f"{name}.dist-info/{file}": text.encode() for file, text in about.items() if text}
    listing = "".join(f"{path},sha256={_hash(content)},{len(content)}\n" for path, content in files.items())
    files[f"{name}.dist-info/RECORD"] = f"{listing}{name}.dist-info/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    tag = re.findall(r"(?m)^Tag: (\S+)", about["WHEEL"] or "") or ["py3-none-any"]
    digest = hashlib.sha256(listing.encode()).hexdigest()[:12]
    return Wheel(f"{FOLDER}/{digest}/{name}-{tag[0]}.whl", packed.getvalue())


def _files(module: str) -> dict[str, bytes]:
    source = plugins.source_of(module)
    assert source
    if source.is_file():
        return {source.name: source.read_bytes()}
    paths = (path for path in sorted(source.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {Path(*module.split("."), path.relative_to(source)).as_posix(): path.read_bytes() for path in paths}


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
