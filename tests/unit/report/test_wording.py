"""Only the report has words, and it has them for every remark that the source can make."""

import ast
import inspect
from pathlib import Path

import pytest

import pytest_minimize
from pytest_minimize import remarks
from pytest_minimize.remarks import Clue, RemarkKind
from pytest_minimize.report.wording import WORDING

SOURCE = Path(pytest_minimize.__file__).parent
KINDS = {kind.__name__: kind for kind in RemarkKind.__subclasses__()}
WITH_OWN_FIELDS = {
    Clue.PASSES_AFTER,
    Clue.ESSENTIAL,
    Clue.VARIABLE,
}


@pytest.fixture(scope="module")
def nodes():
    return [
        (file.relative_to(SOURCE).as_posix(), node)
        for file in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
    ]


def kind_of(node):
    owner = getattr(getattr(node, "value", None), "id", None)
    is_kind = isinstance(node, ast.Attribute) and owner in KINDS
    return getattr(remarks, owner)[node.attr] if is_kind else None


def test_every_kind_is_made_somewhere_and_has_its_words(nodes):
    every = {member for kind in KINDS.values() for member in kind}
    assert WORDING.keys() == every - WITH_OWN_FIELDS
    assert {kind_of(node) for file, node in nodes if file != "report/wording.py"} >= every


def test_remarks_are_made_with_the_facts_that_their_words_take(nodes):
    calls = [(file, node) for file, node in nodes if isinstance(node, ast.Call)]
    made = [(file, kind, c) for file, c in calls if (kind := kind_of(c.func)) in WORDING]
    assert len(made) > 100
    for file, kind, call in made:
        wanted = set(inspect.signature(WORDING[kind]).parameters)
        wanted -= {"reruns", "left"}  # the deadline adds these to the progress line
        assert {keyword.arg for keyword in call.keywords} == wanted, (file, kind)


def test_one_module_makes_results(nodes):
    calls = ((file, node.func) for file, node in nodes if isinstance(node, ast.Call))
    makers = {file for file, called in calls if getattr(called, "id", "") == "Result"}
    assert makers == {"report/describe.py"}
