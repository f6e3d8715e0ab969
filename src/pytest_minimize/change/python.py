"""Edits of Python source, statement by statement. Layout and comments make no edit."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from .alignment import ALIKE, aligned, line_edits, similarity
from .edit import Edit, Kind
from .statements import Statement

_NEVER = -1.0


class _Place(NamedTuple):
    groups: tuple[object, ...] = ()
    within: str = ""
    is_local: bool = False  # in a function

    def inside(self, statement: Statement) -> _Place:
        name = ".".join(filter(None, (self.within, statement.name)))
        is_local = self.is_local or statement.is_function
        return _Place((*self.groups, statement.start), name, is_local)


class SourceComparison:
    """Compares old lines with today's lines of a file, and yields edits in today's order."""

    def __init__(self, file: str, old: Sequence[str], new: Sequence[str]) -> None:
        self._file, self._old, self._new = file, old, new
        self._orders = itertools.count()

    def of_modules(self, old: list[Statement], new: list[Statement]) -> Iterator[Edit]:
        return self._blocks(old, new, len(self._new), "", _Place())

    def of_statements(self, old: Statement, new: Statement) -> Iterator[Edit]:
        return self._pair(old, new, _Place())

    def _blocks(
        self, old: list[Statement], new: list[Statement], start: int, indent: str, place: _Place
    ) -> Iterator[Edit]:
        """`start` and `indent` are those that today's block would have, if it is empty."""
        position, indent = (new[0].first, new[0].indent) if new else (start, indent)
        namesakes = _namesakes(old, new)  # which may have changed places
        paired = set(namesakes.values())
        bound = {name for each in new for name in _bound(each, place)}
        pairs = aligned(
            [each if each in paired else each.all_words for each in old],
            [namesakes.get(each, each.all_words) for each in new],
            lambda was, now: _score(old[was], new[now], place),
        )
        found: list[Edit] = []
        one_sided: dict[Statement, list[Edit]] = {}
        chain = 0  # a statement and its clauses can only go together
        for number, (was, now) in enumerate(pairs):
            before = None if was is None or old[was] in paired else old[was]
            today = None if now is None else new[now]
            if (either := today or before) is None:
                continue
            chain = chain if either.is_clause else number
            here = place._replace(groups=(*place.groups, chain))
            gone = _called_by_name(before, place) - bound if before else frozenset()
            if today and (before := namesakes.get(today, before)):
                edits = list(self._pair(before, today, here))
                edits = [replace(edit, restores=edit.restores | gone) for edit in edits]
            elif today:
                edits = one_sided[today] = list(self._deleted(today, here))
            else:
                edits = list(self._restored(either, position, indent, here))
                edits = one_sided[either] = [replace(edits[0], restores=gone)] if gone else edits
            found += edits
            position = today.last if today else position
        moved = _moved_in_or_out(one_sided, set(new))
        return (replace(e, needs=(*e.needs, *moved[e])) if e in moved else e for e in found)

    def _pair(self, old: Statement, new: Statement, place: _Place) -> Iterator[Edit]:
        if old.all_words == new.all_words:
            return
        inside = place.inside(new)
        yield from self._blocks(old.decorators, new.decorators, new.start, new.indent, inside)
        if old.words != new.words:
            yield from self._own_lines(old, new, inside._replace(groups=(*inside.groups, "own")))
        body = inside._replace(groups=(*inside.groups, "body"))
        yield from self._blocks(old.body, new.body, new.end, f"{new.indent}    ", body)

    def _own_lines(self, old: Statement, new: Statement, place: _Place) -> Iterator[Edit]:
        # A long signature or table may have changed in many places.
        before, today = self._indented(old, old.start, old.end, old.indent, new.indent), self._new
        kind = Kind.DOCSTRING if old.is_docstring and new.is_docstring else Kind.LINES
        if kind is Kind.LINES and old.without_annotations == new.without_annotations:
            kind = Kind.ANNOTATION
        if kind is not Kind.LINES or 1 in (len(before), new.end - new.start):
            yield self._edit(new.start, new.end, before, place, kind)
            return
        keys = _keys(old, self._old), _keys(new, today)
        for edit in line_edits(self._file, before, today[new.start : new.end], keys):
            here = place._replace(groups=place.groups + edit.groups)
            yield self._edit(new.start + edit.start, new.start + edit.end, edit.old or (), here)

    def _deleted(self, new: Statement, place: _Place) -> Iterator[Edit]:
        inside = place.inside(new)
        if new.name or not new.body:
            edit = self._edit(new.first, new.last, (), inside, _kind(new, place))
            yield replace(edit, defines=_called_by_name(new, place))
            return
        body = [edit for each in new.body for edit in self._deleted(each, inside)]
        yield replace(self._edit(new.start, new.end, (), inside), needs=tuple(body))
        yield from body

    def _restored(
        self, old: Statement, position: int, indent: str, place: _Place
    ) -> Iterator[Edit]:
        inside, is_whole = place.inside(old), bool(old.name) or not old.body
        end = old.last if is_whole else old.end
        lines = self._indented(old, old.first, end, old.indent, indent)
        yield (header := self._edit(position, position, lines, inside, _kind(old, place)))
        for each in () if is_whole else old.body:
            deeper = indent + each.indent.removeprefix(old.indent)
            for edit in self._restored(each, position, deeper, inside):
                yield replace(edit, needs=(*edit.needs, header), kind=Kind.LINES)

    def _indented(self, old: Statement, start: int, end: int, was: str, now: str) -> list[str]:
        in_strings = {number for each in old.walk() for number in each.in_strings}
        return [
            line
            if number in in_strings or not line.startswith(was) or line.isspace()
            else now + line.removeprefix(was)
            for number, line in enumerate(self._old[start:end], start)
        ]

    def _edit(
        self, start: int, end: int, old: Sequence[str], place: _Place, kind: Kind = Kind.LINES
    ) -> Edit:
        order = next(self._orders)
        return Edit(self._file, start, end, tuple(old), order, kind, place.groups, place.within)


def _moved_in_or_out(
    one_sided: dict[Statement, list[Edit]], todays: set[Statement]
) -> dict[Edit, list[Edit]]:
    """Returns the edits of the block that a statement has entered or left, by that statement's.

    To undo only its own would run it twice, or not at all.
    """
    around = {
        (inner.all_words, block in todays): edits
        for block, edits in one_sided.items()
        for inner in (() if block.name else block.body)
    }
    return {
        edits[0]: around[key]
        for each, edits in one_sided.items()
        if (key := (each.all_words, each not in todays)) in around
    }


def _namesakes(old: list[Statement], new: list[Statement]) -> dict[Statement, Statement]:
    """Returns the old definition for each of today's. Decorators tell a getter from a setter."""
    found: dict[Statement, Statement] = {}
    for with_decorators in (True, False):

        def key(each: Statement, with_decorators: bool = with_decorators) -> object:
            return each.name, with_decorators and tuple(d.words for d in each.decorators)

        free, taken = defaultdict(list), set(found.values())
        for each in old:
            if each.name and each not in taken:
                free[key(each)].append(each)
        for each in reversed(new):
            if each not in found and free[key(each)]:
                found[each] = free[key(each)].pop()
    return found


def _score(old: Statement, new: Statement, place: _Place) -> float:
    if old.name or new.name or bool(old.body) != bool(new.body):
        return _NEVER
    if old.imports or new.imports:  # both can stay, unless they bind one name to two things
        clash = (old.imports.get(name, source) != source for name, source in new.imports.items())
        return 1 if any(clash) else _NEVER
    if _bound(old, place) != _bound(new, place) or old.is_docstring != new.is_docstring:
        return _NEVER
    starts_alike = (old.target or old.words[:1]) == (new.target or new.words[:1])
    points = similarity(old.words, new.words)
    if old.body:
        return (points + similarity(old.all_words, new.all_words) + ALIKE * starts_alike) / 2
    return points + ALIKE * starts_alike


def _bound(statement: Statement, place: _Place) -> set[str]:
    """Returns the names by which other code can refer to the statement."""
    target = statement.target if len(statement.target) == 1 and not place.is_local else ()
    imported = (name.rpartition(".")[2] for name in statement.imports)
    return {statement.name, *imported, *target} - {""}


def _called_by_name(statement: Statement, place: _Place) -> frozenset[str]:
    # Python finds a special method on its own, and a line that names one may mean any class's.
    names = _bound(statement, place)
    return frozenset(name for name in names if not (place.within and name.endswith("__")))


def _kind(statement: Statement, place: _Place) -> Kind:
    """Returns the kind of edit for a statement that only one version has."""
    if statement.imports:
        return Kind.IMPORT
    if _bound(statement, place):
        return Kind.DEFINITION
    return Kind.DOCSTRING if statement.is_docstring else Kind.LINES


def _keys(statement: Statement, lines: Sequence[str]) -> list[str]:
    numbers = range(statement.start, statement.end)
    return [lines[n] if n in statement.in_strings else lines[n].lstrip() for n in numbers]
