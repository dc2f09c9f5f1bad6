"""The wheel that a user installs, built by way of the sdist from a copy of the tree."""

import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packaging")]

ROOT = Path(__file__).parents[1]
FOLDERS = ("ivfml", "flows", "tasks", "expectations")
FILES = ("pyproject.toml", "README.md", "LICENSE", "params.yaml", "dvc.yaml")


def links_and_bytecode(folder, names):
    return [name for name in names if name == "__pycache__" or Path(folder, name).is_symlink()]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    copy = tmp_path_factory.mktemp("tree")
    for folder in (*FOLDERS, "docs", "infra", "benchmarks"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=links_and_bytecode)
    for file in FILES:
        shutil.copy(ROOT / file, copy)
    return copy


@pytest.fixture(scope="module")
def uv():
    found = shutil.which("uv", path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert found, "Run `make install`, which provides uv."
    return found


@pytest.fixture(scope="module")
def wheel(tree, uv):
    # With neither --sdist nor --wheel, uv builds the wheel from the sdist.
    built = subprocess.run([uv, "build"], cwd=tree, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tree.glob("dist/*.whl"))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_it_holds_every_module_and_data_file_as_written(tree, wheel):
    written = {
        "ivfml/" + path.relative_to(tree).as_posix().removeprefix("ivfml/"): path.read_bytes()
        for folder in FOLDERS
        for path in (tree / folder).rglob("*")
        if path.is_file()
    }
    packed = {name: content for name, content in wheel.items() if name.startswith("ivfml/")}
    assert packed.keys() == written.keys()
    assert [name for name in written if packed[name] != written[name]] == []


@pytest.mark.parametrize("name", ["params.yaml", "dvc.yaml"])
def test_init_hands_out_the_files_at_the_top_of_the_checkout(name):
    assert (ROOT / "ivfml/workspace/starter" / name).read_text() == (ROOT / name).read_text()


@pytest.mark.parametrize(
    ("tag", "system", "machine"),
    [
        ("win_amd64", "win32", "AMD64"),
        ("macosx.*(arm64|universal2)", "darwin", "arm64"),
        ("macosx.*(x86_64|universal2)", "darwin", "x86_64"),
    ],
)
def test_nothing_that_is_locked_needs_a_compiler_on_windows_or_a_mac(uv, tag, system, machine):
    command = [uv, "export", "--frozen", "--all-extras", "--no-hashes", "--no-emit-project", "--no-annotate"]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    there = {"sys_platform": system, "platform_machine": machine, "os_name": "nt" if system == "win32" else "posix"}
    wanted = [Requirement(line) for line in lines if not line.startswith("#")]
    needed = {f"{each.name}{each.specifier}" for each in wanted if not each.marker or each.marker.evaluate(there)}
    with_wheel = {
        f"{package['name']}=={package['version']}"
        for package in tomllib.loads((ROOT / "uv.lock").read_text(encoding="utf-8"))["package"]
        if any(re.search(f"none-any|{tag}", wheel["url"]) for wheel in package.get("wheels", []))
    }
    # This one, which DVC needs, is plain Python and has no wheel for any system.
    assert needed - with_wheel == {"antlr4-python3-runtime==4.9.3"}


def test_only_ivfml_reaches_site_packages(wheel):
    package, metadata = sorted({name.split("/")[0] for name in wheel})
    assert package == "ivfml"
    assert metadata.endswith(".dist-info")
    assert b"ivfml = ivfml.cli:main" in wheel[f"{metadata}/entry_points.txt"]
