"""Which changes of code make a model due."""

import ast
import re
from pathlib import Path

import pytest

import ivfml
from ivfml.operations import code

PACKAGE = Path(ivfml.__file__).parent


@pytest.fixture
def kept(tmp_path):
    def statements(text):
        (tmp_path / "fit.py").write_bytes(text.encode())
        return code.statements(tmp_path / "fit.py")

    return statements


def test_comments_docstrings_and_line_endings_are_no_change_of_code(kept):
    prose = (
        '"""A fit."""\n# Why.\r\ndef f():\r\n    """It\n\n    is "so"."""\n    return 1  # One.\r\n\r\n  # And more.'
    )
    assert kept("def f():\n    return 1\n") == kept(prose) != kept("def f():\n    return 2\n")


@pytest.mark.parametrize(
    "text", ['x = """A"""', 'f(\n    """A"""\n)', 'x = {1:\n  """A"""\n}', 'x = "#A"', "x = '''\n\"\"\"A\"\"\"\n'''"]
)
def test_text_that_the_code_uses_is(kept, text):
    assert kept(text) != kept(text.replace("A", "B"))


def test_what_is_dropped_from_the_source_is_what_pythons_parser_takes_for_docstrings():
    class WithoutDocstrings(ast.NodeTransformer):
        def visit_Expr(self, node):
            return None if isinstance(node.value, ast.Constant) else node

    def words(text):
        return re.findall(r"\w+", text)

    for path in code.decisive_files()[::4]:
        if path.suffix == ".py":
            parsed = ast.unparse(WithoutDocstrings().visit(ast.parse(path.read_bytes())))
            left = code.statements(path).decode()
            # A class whose body was only a docstring needs one again.
            whole = re.sub(r"(?m)^(( *)(?:class|def) .*:)$(?!\n\2 )", r"\1 pass", left)
            assert words(ast.unparse(ast.parse(whole)).replace(" pass", "")) == words(parsed.replace(" pass", "")), path


def test_what_only_describes_is_used_by_nothing_that_decides():
    decisive = {path.resolve() for path in code.decisive_files()}
    every = {path.resolve() for name in code.DECISIVE for path in (PACKAGE / name).rglob("*.py")}
    names = "|".join(".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in every - decisive)
    users = {path for path in decisive if re.search(rf"from ivfml\.({names}) import", path.read_text(encoding="utf-8"))}
    assert (PACKAGE / "training/describing.py").resolve() not in decisive
    # These only hand them on: to a `Family`, to a report, or to the users of `ivfml.stats`.
    assert {path.name for path in users} <= {"definition.py", "job.py", "retraining.py", "__init__.py"}
