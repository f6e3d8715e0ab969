"""Every remark that the source can make has words, and only the report makes results."""

import ast
import inspect
import pickle
import string
from pathlib import Path

import pytest

import pytest_minimize
from pytest_minimize import remarks
from pytest_minimize.remarks import Clue, Reason, RemarkKind
from pytest_minimize.remarks.text import ended
from pytest_minimize.runner.scenario import Ending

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
    assert {kind for kind in every if not kind.words} == WITH_OWN_FIELDS
    assert {kind_of(node) for _, node in nodes} >= every
    assert all(pickle.loads(pickle.dumps(kind)) is kind for kind in every)
    assert all(map(ended, Ending))


def test_format_string_spells_out_lists_and_other_remarks():
    remark = Reason.NO_ORDER_PASSED(alone=Reason.SIGNAL_FIRST(signal="{x}"), names=["a", "b"])
    assert str(remark).startswith("not tried: {x} came first; it fails in this way after a and b,")


def facts_taken_by(words):
    if isinstance(words, str):
        return {name for _, name, _, _ in string.Formatter().parse(words) if name}
    return set(inspect.signature(words).parameters)


def test_remarks_are_made_with_the_facts_that_their_words_take(nodes):
    calls = [(file, node) for file, node in nodes if isinstance(node, ast.Call)]
    made = [(file, kind, c) for file, c in calls if (kind := kind_of(c.func)) and kind.words]
    assert len(made) > 100
    for file, kind, call in made:
        wanted = facts_taken_by(kind.words)
        wanted -= {"reruns", "left"}  # the deadline adds these to the progress line
        assert {keyword.arg for keyword in call.keywords} == wanted, (file, kind)


def test_one_module_makes_results(nodes):
    calls = ((file, node.func) for file, node in nodes if isinstance(node, ast.Call))
    makers = {file for file, called in calls if getattr(called, "id", "") == "Result"}
    assert makers == {"report/describe.py"}
