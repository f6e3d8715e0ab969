"""How near the edits are to a failure, going by the functions that it runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from .diff import Diff
from .edit import Edit, Kind
from .statements import Statement

Place: TypeAlias = tuple[str, int]  # a file of today's code, and a line in it


class Course(NamedTuple):
    """Where a failing test went."""

    functions: Sequence[Place]  # by their first lines, in the order that they first ran
    traceback: Sequence[Place]


def nearest_first(diff: Diff, course: Course) -> Iterator[list[Edit]]:
    """Yields the edits of each outermost definition that ran, the one reached last first."""
    seen = set[Statement]()
    for name, line in reversed((*course.functions, *course.traceback)):
        around = next((s for s in diff.statements(name) if s.first < line <= s.last), None)
        if around and around not in seen:
            seen.add(around)
            if edits := [edit for edit in diff.edits(name) if _is_inside(edit, around)]:
                yield edits


def within_reach(diff: Diff, name: str, course: Course) -> list[Edit]:
    """Returns the edits of a file that can have a part in the failure.

    A call may fail on the signature of a function that it never enters, so that counts too.
    """
    ran = {line - 1 for file, line in course.functions if file == name}
    idle = [each for each in _functions(diff, name) if each.first not in ran]
    return [
        edit
        for edit in diff.edits(name)
        if edit.kind not in (Kind.DOCSTRING, Kind.ANNOTATION)
        and not any(_is_inside(edit, each) and edit.end > each.end for each in idle)
    ]


def in_the_traceback(diff: Diff, edits: Collection[Edit], course: Course) -> list[Edit]:
    around = [
        (name, function)
        for name, line in course.traceback
        for function in _functions(diff, name)
        if function.first < line <= function.last
    ]
    return [e for e in edits if any(e.file == name and _is_inside(e, f) for name, f in around)]


def _functions(diff: Diff, name: str) -> list[Statement]:
    return [each for outer in diff.statements(name) for each in outer.walk() if each.is_function]


def _is_inside(edit: Edit, statement: Statement) -> bool:
    # Old lines that come back at its very end may be a part of it, or the next statement.
    if edit.start == edit.end == statement.last:
        return statement.start in edit.groups and statement.name in edit.within.split(".")
    return edit.old is not None and statement.first <= edit.start and edit.end <= statement.last
