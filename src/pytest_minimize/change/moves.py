"""Following a function or a file that has moved, or has a new name.

At first it seems that the callers broke the test. The edits inside it tell more.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .alignment import ALIKE, similarity
from .diff import Diff, with_line_end
from .edit import Edit, Kind, in_order, words_of
from .python import SourceComparison
from .statements import Statement, parse

_ANY_BLOCK = "if 1:\n"  # so that indented lines parse


class Definition(NamedTuple):
    """A function or a class that only today's code has."""

    file: str
    statement: Statement


def new_definitions(diff: Diff, names: Collection[str]) -> Iterator[Definition]:
    for name in (name for name in names if name.endswith(".py")):
        deleted = [e for e in diff.edits(name) if e.kind is Kind.DEFINITION and not e.old]
        starts, is_new = {edit.start for edit in deleted}, diff.versions[name].old is None
        for top in diff.statements(name) if deleted or is_new else ():
            for each in top.walk():
                if each.name and (is_new or each.first in starts):
                    yield Definition(name, each)


def at_their_new_places(
    diff: Diff, chosen: Sequence[Edit], undone: Collection[Edit], names: Collection[str]
) -> list[Edit] | None:
    """Returns the edits inside what has moved, in place of those that bring the old back."""
    inner: list[Edit] = []
    followed: set[str] = set()
    restored = in_order(e for e in undone if e.restores or (e.kind is Kind.DEFINITION and e.old))
    definitions = list(new_definitions(diff, names)) if restored else []
    for edit in restored:
        if found := _in_a_new_file(diff, edit, names) or list(_inside(diff, edit, definitions)):
            inner += found
            # An import may have taken the place of the definition, so that no name is gone.
            followed |= edit.restores or {each.name for each in _outermost(diff.old_lines(edit))}
    files = {edit.file for edit in inner}

    def stays(edit: Edit) -> bool:
        is_deletion = edit.kind in (Kind.FILE, Kind.DEFINITION) and not edit.restores
        names = (*edit.restores, *edit.defines, *words_of(diff.old_lines(edit)))
        names_it = not followed.isdisjoint(names)
        return not names_it and not (is_deletion and edit.file in files)

    return [*filter(stays, chosen), *dict.fromkeys(inner)] if inner else None


def _in_a_new_file(diff: Diff, edit: Edit, names: Collection[str]) -> list[Edit]:
    def score(name: str) -> float:
        return similarity(words_of(diff.old_lines(edit)), words_of(diff.new_lines(Edit(name))))

    new = [name for name in names if diff.versions[name].old is None]
    if edit.kind is Kind.FILE and new and score(name := max(new, key=score)) >= ALIKE:
        return diff.between(name, diff.versions[edit.file].old)
    return []


def _inside(diff: Diff, edit: Edit, definitions: list[Definition]) -> Iterator[Edit]:
    lines = diff.old_lines(edit)
    is_python = edit.file.endswith(".py") and definitions
    for number, old in enumerate(_outermost(lines) if is_python else ()):

        def score(new: Definition, old: Statement = old) -> float:
            bonus = ALIKE * (old.name == new.statement.name)
            return similarity(old.all_words, new.statement.all_words) + bonus

        if old.name and score(new := max(definitions, key=score)) >= ALIKE:
            today = diff.text(diff.versions[new.file].today)
            assert today
            renamed = (re.sub(rf"\b{old.name}\b", new.statement.name, line) for line in lines)
            before = with_line_end(_as_a_module(list(renamed)), today.line_end)
            comparison = SourceComparison(new.file, before, today.lines)
            was = _outermost(with_line_end(before, "\n"))[number]
            yield from comparison.of_statements(was, new.statement)


def _as_a_module(lines: list[str]) -> list[str]:
    return [_ANY_BLOCK, *lines] if lines and lines[0][0].isspace() else lines


def _outermost(lines: list[str]) -> list[Statement]:
    tops = parse(lines := _as_a_module(lines)) or []
    return tops[0].body if tops and lines[0] == _ANY_BLOCK else tops
