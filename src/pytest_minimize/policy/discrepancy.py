"""How an actual value differs from the expected one, and whether a smaller case still does."""

from __future__ import annotations

import difflib
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..values.inputs import bundle
from ..values.source import source_of
from ..values.tree import Node, Tree, identity

_TOKEN = re.compile(r"\w+|\s+|[^\w\s]")
_MOST_TO_ALIGN = 20_000  # difflib is quadratic
_FEWEST_AGREEING = 2  # with less around it, a wrong part is a wrong whole


class _Hunk(NamedTuple):
    wrong: list[Any]
    right: Sequence[Any]


def _hunks(
    actual: Sequence[Hashable], expected: Sequence[Hashable]
) -> Iterator[tuple[slice, slice]]:
    start, limit = 0, min(len(actual), len(expected))
    while start < limit and actual[start] == expected[start]:
        start += 1
    tail = 0
    while tail < limit - start and actual[-1 - tail] == expected[-1 - tail]:
        tail += 1
    one, other = actual[start : len(actual) - tail], expected[start : len(expected) - tail]
    codes: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(one), 0, len(other))]
    if 0 < len(one) < _MOST_TO_ALIGN and 0 < len(other) < _MOST_TO_ALIGN:
        codes = difflib.SequenceMatcher(None, one, other, autojunk=len(one) > 2000).get_opcodes()
    for tag, a, b, c, d in codes:
        if tag != "equal" and (a < b or c < d):
            yield slice(start + a, start + b), slice(start + c, start + d)


def _joined(spans: list[tuple[slice, slice]], parts: Sequence[Any]) -> list[tuple[slice, slice]]:
    """Wrong parts with only separators between them are one."""
    joined = spans[:1]
    for wrong, right in spans[1:]:
        was_wrong, was_right = joined[-1]
        if "".join(parts[was_wrong.stop : wrong.start]).strip(" \t\r\n,;"):
            joined.append((wrong, right))
        else:
            joined[-1] = slice(was_wrong.start, wrong.stop), slice(was_right.start, right.stop)
    return joined


def _is_blank(tree: Tree) -> bool:
    """Returns whether a missing input would give this as well."""
    return not (tree.children if isinstance(tree, Node) else tree)


@dataclass(frozen=True)
class Discrepancy:
    """What the original test got, and what it expected."""

    actual: Tree
    expected: Tree

    def expected_for(self, actual: Node, there: Node | None) -> Node | None:
        """Returns the expected operand of a smaller case, where there is no reference to ask."""
        rebuilt = self.rebuilt(actual.children[0])
        return rebuilt and bundle({"value": rebuilt[0]})

    @property
    def is_structured(self) -> bool:
        has_parts = _is_record(self.expected) or len(self._parts(self.expected)) > _FEWEST_AGREEING
        return has_parts and _same_type(self.actual, self.expected)

    def rebuilt(self, actual: Tree) -> tuple[Tree] | None:
        """Returns what is expected of a smaller case, or None if that shows no wrong part."""
        if not self.is_structured:
            return None
        corrected = self._corrected(actual, self.actual, self.expected)
        return corrected if corrected and identity(corrected[0]) != identity(actual) else None

    def _corrected(self, now: Tree, actual: Tree, expected: Tree) -> tuple[Tree] | None:
        """Returns `now` with its wrong parts put right, or None where we cannot tell how."""
        if identity(actual) == identity(expected):
            return (now,)
        if not (_same_type(now, actual) and _same_type(actual, expected)):
            return (expected,) if identity(now) == identity(actual) and not _is_blank(now) else None
        if isinstance(now, Node) and _is_record(now):
            return self._corrected_record(now, _fields(actual), _fields(expected))
        if len(self._parts(expected)) > _FEWEST_AGREEING:
            return self._corrected_sequence(now, actual, expected)
        is_inner = actual is not self.actual and not _is_blank(now)
        return (expected,) if is_inner and identity(now) == identity(actual) else None

    def _corrected_record(
        self, now: Node, actual: dict[object, Tree], expected: dict[object, Tree]
    ) -> tuple[Tree] | None:
        if expected.keys() - actual.keys():
            return None  # whether the missing key is still due, we cannot tell
        children: list[Tree] = []
        for position, (key, value) in enumerate(_fields(now).items()):
            corrected: tuple[Tree] | None = (value,)
            if key in expected:
                corrected = self._corrected(value, actual[key], expected[key])
            elif key in actual and now.kind == "dict":
                continue
            if corrected is None:
                return None
            if now.kind == "dict":
                children.append(now.children[2 * position])
            children += corrected
        return (now.with_children(children),)

    def _corrected_sequence(self, now: Tree, actual: Tree, expected: Tree) -> tuple[Tree] | None:
        parts, before, wanted = (self._parts(tree, expected) for tree in (now, actual, expected))
        keys = [[identity(part) for part in own] for own in (parts, before, wanted)]
        spans = list(_hunks(keys[1], keys[2]))
        spans = spans if isinstance(now, Node) else _joined(spans, before)
        hunks = [_Hunk(keys[1][a], wanted[b]) for a, b in spans]
        if len(before) - sum(len(hunk.wrong) for hunk in hunks) < _FEWEST_AGREEING:
            return None
        right = set(keys[2])
        # A part that is right elsewhere, or one that is missing, proves nothing in a smaller case.
        if not all(set(hunk.wrong) - right for hunk in hunks):
            return None
        corrected: list[Any] = []
        position = 0
        while position < len(parts):
            here = (h for h in hunks if keys[0][position : position + len(h.wrong)] == h.wrong)
            if hunk := next(here, None):
                corrected += hunk.right
                position += len(hunk.wrong)
                continue
            if keys[0][position] not in right:
                return None
            corrected.append(parts[position])
            position += 1
        if isinstance(now, Node):
            return (now.with_children(corrected),)
        text = "".join(corrected)
        return (text if isinstance(now, str) else text.encode("latin-1"),)

    @staticmethod
    def _parts(tree: Tree, like: Tree = None) -> Sequence[Tree]:
        """Returns lines or fields apart from their separators, so each reads the same anywhere."""
        if isinstance(tree, Node):
            return tree.children if tree.kind in ("list", "tuple") else ()
        if not isinstance(tree, str | bytes):
            return ()
        text, model = _as_text(tree), _as_text(like if isinstance(like, str | bytes) else tree)
        if model.count("\n") > _FEWEST_AGREEING:
            return re.findall(r"[^\n]+|\n", text)
        return re.findall(r"[^\s,;]+|[\s,;]", text)

    def is_part_of_it(self, actual: Tree, expected: Tree) -> bool:
        """Another difference from the reference may be an intended change."""
        if not self.is_structured:
            return _same_type(actual, self.actual) and _same_type(expected, self.expected)
        known = list(_differences(self.actual, self.expected))
        return any(
            _is_within(wrong, was_wrong) and _is_within(right, was_right)
            for wrong, right in _differences(actual, expected)
            for was_wrong, was_right in known
        )


def _as_text(tree: Tree) -> str:
    if isinstance(tree, str | bytes):
        return tree if isinstance(tree, str) else tree.decode("latin-1")
    return source_of(bundle({"value": tree})).statements["value"]


def _same_type(one: Tree, other: Tree) -> bool:
    if isinstance(one, Node) and isinstance(other, Node):
        return (one.kind, one.details.get("class")) == (other.kind, other.details.get("class"))
    return type(one) is type(other)


def _is_record(tree: Tree) -> bool:
    is_named = isinstance(tree, Node) and tree.kind == "call" and all(tree.details["fields"])
    return is_named or (isinstance(tree, Node) and tree.kind == "dict")


def _fields(tree: Tree) -> dict[object, Tree]:
    assert isinstance(tree, Node)
    if tree.kind == "dict":
        return dict(zip(map(identity, tree.children[::2]), tree.children[1::2], strict=True))
    return dict(zip(tree.details["fields"], tree.children, strict=True))


def _differences(actual: Tree, expected: Tree) -> Iterator[tuple[str, str]]:
    """Yields what each side has that the other lacks, as text."""
    if _is_record(actual) and _same_type(actual, expected):
        ours, theirs = _fields(actual), _fields(expected)
        for key in ours.keys() | theirs.keys():
            if key not in ours or key not in theirs:
                yield ("key", "") if key in ours else ("", "key")
            elif identity(ours[key]) != identity(theirs[key]):
                yield from _differences(ours[key], theirs[key])
        return
    texts = [_as_text(tree) for tree in (actual, expected)]
    if isinstance(actual, Node):  # where its code breaks into lines is no part of a value
        texts = [re.sub(r"[\s,]+", "\n", text) for text in texts]
    lines = [text.splitlines(keepends=True) for text in texts]
    for ours_, theirs_ in _hunks(*lines):
        one, other = (_TOKEN.findall("".join(own)) for own in (lines[0][ours_], lines[1][theirs_]))
        pairs = [("".join(one[a]), "".join(other[b])) for a, b in _hunks(one, other)]
        yield from pairs
        if len(pairs) > 1:
            yield "".join(wrong for wrong, _ in pairs), "".join(right for _, right in pairs)


def _is_within(part: str, whole: str) -> bool:
    """Ignores the order, since shrinking shortens a difference and alignment shifts it."""
    return set(part) <= set(whole) and bool(part) == bool(whole)
