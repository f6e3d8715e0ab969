"""Which failures are taken to have one cause, before anything has been rerun."""

from __future__ import annotations

import ast
import functools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from .. import internals
from ..inputs.index import SourceIndex, parsed
from ..observe.failure import ASSERTING
from ..observe.signature import Frame, Signature
from ..paths import STANDARD_LIBRARY, is_installed, is_standard
from ..reduction.finding import digest
from ..runner.task import FailedTest
from ..steps.syntax import is_docstring
from ..values.kinds.opaque import stable_repr

_FEW = 3
_QUICKEST = 0.25  # seconds; below that, chance would decide which test stands for a cause


@dataclass
class Group:
    """Failures that count as one cause, until something shows that they differ."""

    tests: list[FailedTest]  # the cheapest first
    key: str  # the same on any machine
    is_check: bool = False  # they fail the same assertion of their own, which any bug can do


def grouped(tests: Iterable[FailedTest], was_saved: Callable[[FailedTest], bool]) -> list[Group]:
    """Returns the widest first."""
    by_place = defaultdict(list)
    for test in tests:
        by_place[_place(test)].append(test)
    found = []
    for (key, is_check), members in by_place.items():
        if len(members) > 1:
            members.sort(key=lambda test: (not was_saved(test), _cost(test)))
        found += [Group(_mixed(members), key, True)] if is_check else _by_words(key, members)
    return sorted(found, key=lambda group: -len(group.tests))


def _mixed(members: list[FailedTest]) -> list[FailedTest]:
    """Returns an order that soon meets every cause, also where the cases come sorted by cause."""
    rest = members[_FEW:]
    random.Random(0).shuffle(rest)
    return [*members[:_FEW], *rest]


def _by_words(key: str, members: list[FailedTest]) -> list[Group]:
    """Splits a group by its messages, less the words that a test's own parameters hold."""
    differ = len({_words(test.failure.signature) for test in members}) > 1
    common = frozenset.intersection(*(_words(test.failure.signature) for test in members))
    groups = defaultdict(list)
    for test in members:
        words = _words(test.failure.signature)
        if differ:
            given = stable_repr(dict(internals.parameters(test.item))).lower()
            words = frozenset(word for word in words if word in common or word not in given)
        groups[words].append(test)
    return [Group(tests, digest(key, sorted(words))) for words, tests in groups.items()]


def _words(signature: Signature | None) -> frozenset[str]:
    return signature.words if signature else frozenset()


def _cost(test: FailedTest) -> tuple[int, int, int]:
    values = internals.parameters(test.item).values()
    size = sum(len(v) for v in values if type(v) in (list, tuple, dict, set, str, bytes))
    return math.ceil(math.log2(max(test.seconds / _QUICKEST, 1))), size, test.position


def _place(test: FailedTest) -> tuple[str, bool]:
    """Returns a key that holds in any checkout, and whether the test code itself failed."""
    failure, root = test.failure, test.item.config.rootpath
    assert failure.signature
    is_test_code = SourceIndex(test.item).is_test_code
    frames = failure.signature.frames
    own = [n for n, f in enumerate(frames) if is_test_code(f.file) or _is_example(f, test)]
    beyond = [f for f in frames[max(own, default=-1) + 1 :] if not ASSERTING.search(f.file)]
    is_library_call = all(is_standard(frame.file) for frame in beyond)
    is_check = failure.exception in ("AssertionError", "Failed")
    if is_check and beyond and is_installed(beyond[0].file):
        is_library_call |= beyond[0].function.rpartition(".")[2].lstrip("_").startswith("assert")
    if is_library_call:
        last = [_portable(frame, root) for frame in frames[max(own, default=0) :][:1]]
        is_shared_fixture = failure.phase != "call" and not is_check and bool(last)
        return digest(failure.signature.exception, failure.phase, last), not is_shared_fixture
    return digest(_death(failure.signature, beyond, root)), False


def _death(signature: Signature, frames: list[Frame], root: Path) -> object:
    """Returns the exception, where the code under test let it out, and what was behind it."""
    ours = [n for n, frame in enumerate(frames) if not is_installed(frame.file)]
    ours = ours or [n for n, frame in enumerate(frames) if not is_standard(frame.file)]
    start = max(ours, default=0)
    while start and _raises_for_others(frames[start]):
        start -= 1
    behind = (*filter(None, [signature.cause]), *signature.members)
    return (
        signature.exception,
        [_portable(frame, root) for frame in frames[start:]],
        sorted(digest(_death(each, list(each.frames), root)) for each in behind),
    )


@functools.lru_cache(1024)
def _raises_for_others(frame: Frame) -> bool:
    """Returns whether its function only raises, so that the caller tells causes apart."""
    try:
        functions = parsed(Path(frame.file).read_bytes()).functions.values()
    except (OSError, SyntaxError, ValueError, RecursionError):
        return False
    around = [f for f in functions if f.lineno <= frame.line <= (f.end_lineno or 0)]
    if not around or frame.function.endswith("<lambda>"):
        return bool(around)
    body = max(around, key=lambda function: function.lineno).body
    first, *rest = [s for s in body if not is_docstring(s)]
    if isinstance(first, ast.If) and isinstance(first.test, ast.Name | ast.UnaryOp) and not rest:
        first, *rest = [*first.body, *first.orelse]  # it is told whether to raise
    *before, last = first, *rest
    only_prepares = all(isinstance(each, ast.Assign) for each in before)
    return only_prepares and isinstance(last, ast.Raise | ast.Assert)


def _is_example(frame: Frame, test: FailedTest) -> bool:
    return frame.function == test.item.name and frame.file == str(test.item.path)  # of a doctest


def _portable(frame: Frame, root: Path) -> Frame:
    file = frame.file.rpartition("site-packages")[2].removeprefix(str(root))
    return frame._replace(file=file.removeprefix(STANDARD_LIBRARY))
