"""What every page says of commands, settings, tests and other pages is held to the code."""

import re
import shlex

import pytest
import typer
import yaml

from docs import generate
from ivfml.workspace.params import Params
from tests.docs.pages import PAGES, ROOT, blocks, prose

every_page = pytest.mark.parametrize("page", PAGES)


def parse(line):
    """Raises on an unknown command or option. Gives the required parameters that the line lacks."""
    words = shlex.split(re.split(r" [>|&] ?", line)[0], comments=True)[1:]
    command = generate.CLI
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command = command.commands[words.pop(0)]
    known = {name: each for each in command.params for name in (*each.opts, *each.secondary_opts)}
    if words and words[-1].startswith("--") and not known[words[-1]].is_flag:
        return [words[-1]]
    given, surplus, _ = command.make_parser(typer.Context(command, resilient_parsing=True)).parse_args(list(words))
    for word in words:
        assert not word.startswith("--") or word in known, f"{line}: no option {word}"
    assert not surplus, f"{line}: too many arguments"
    return [each.name for each in command.params if each.required and not given.get(each.name)]


def anchors(text):
    headings = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(("path", "text"), generate.pages().items(), ids=lambda value: getattr(value, "stem", ""))
def test_the_generated_pages_are_current(path, text):
    assert path.read_text("utf-8") == text, "Run `python docs/generate.py`."


@every_page
def test_commands_to_copy_are_whole_and_those_in_the_text_exist(page):
    for block in blocks(PAGES[page], "sh", "bash"):
        for line in re.findall(r"^ivfml .*", block.replace("\\\n", " "), re.MULTILINE):
            assert not parse(line), line
    for line in re.findall(r"`(ivfml [^`]+)`", prose(PAGES[page])):
        parse(line)


@pytest.mark.parametrize("line", ["ivfml retrian", "ivfml retrain --clinics a", "ivfml status now", "ivfml users ad a"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises((KeyError, AssertionError)):
        parse(line)


@every_page
def test_examples_of_params_are_valid(page):
    files = {}
    for block in blocks(PAGES[page], "yaml"):
        example = yaml.safe_load(block)
        if "formulas" in example:  # A published model, which the page's next example names.
            files[f"models/{example['name']}.yaml"] = block
        elif example.keys() & Params.model_fields.keys():
            Params.parse((files | {"params.yaml": block}).__getitem__)


@every_page
def test_links_and_anchors_lead_somewhere(page):
    for link in re.findall(r"]\((?!https?:)(.*?)\)", prose(PAGES[page])):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text("utf-8")), link


@every_page
def test_the_tests_and_benchmarks_that_are_named_exist(page):
    for path in re.findall(r"\btests/[\w/.]*\w", PAGES[page]):
        assert (ROOT / path).exists(), path
    for name, file in re.findall(r"\[`(test_\w+)`]\((.*?)\)", PAGES[page]):
        assert f"def {name}(" in ((ROOT / page).parent / file).read_text("utf-8"), name
    for name in re.findall(r"-m benchmarks\.(\w+)", PAGES[page]):
        assert (ROOT / "benchmarks" / f"{name}.py").exists(), name


def test_the_readme_lists_every_page():
    assert not [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]]


@every_page
def test_no_figure_is_still_to_come(page):
    assert not re.findall(r"^[A-Z_]{4,}$", prose(PAGES[page]), re.MULTILINE)
