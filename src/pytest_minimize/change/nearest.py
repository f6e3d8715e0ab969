"""How near the edits are to a failure, going by the lines that it runs."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from .diff import Diff
from .edit import Edit
from .statements import Statement, parse


def nearest_first(diff: Diff, ran: Sequence[tuple[str, int]]) -> Iterator[list[Edit]]:
    """Those of each outermost function or class that ran, starting with what was reached last.

    `ran` are today's files and lines, in the order that they first ran.
    """

    @functools.cache
    def outermost(name: str) -> list[Statement]:
        text = diff.text(diff.versions[name].today)
        return (parse(text.lines) or []) if text else []

    seen = set[Statement]()
    for name, line in reversed(ran):
        around = next((each for each in outermost(name) if each.first < line <= each.last), None)
        if around and around not in seen:
            seen.add(around)
            span = range(around.first, around.last + 1)
            if edits := [e for e in diff.edits(name) if e.start in span and e.end in span]:
                yield edits


def within_reach(diff: Diff, name: str, ran: Sequence[tuple[str, int]]) -> list[Edit]:
    """The edits of a file, less those in functions that did not run."""
    text = diff.text(diff.versions[name].today)
    outermost = (parse(text.lines) or []) if text and name.endswith(".py") else []
    lines = {line for file, line in ran if file == name}
    functions = (each for outer in outermost for each in outer.walk() if each.is_function)
    spans = (range(each.start + 1, each.last + 1) for each in functions)
    idle = {line for span in spans if lines.isdisjoint(span) for line in span}
    return [edit for edit in diff.edits(name) if edit.end not in idle]
