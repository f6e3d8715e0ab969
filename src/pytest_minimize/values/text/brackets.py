"""Balanced brackets and what is listed between them. This is all the structure that JSON has."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..tree import LARGEST_RECORD, collector_paused
from .moves import Chain, Move, Span, columns, series, swap

_MARK = re.compile(r"""[()\[\]{},]|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'""")
_WORD = re.compile(r"\S+")
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_MOST_HOISTS = 16


@dataclass(slots=True)
class _Group:
    start: int
    end: int = 0
    commas: list[int] = field(default_factory=list)
    groups: list[_Group] = field(default_factory=list)

    @property
    def span(self) -> Span:
        return self.start, self.end


@collector_paused()
def _parse(text: str) -> list[_Group]:
    """Returns the outermost groups. A bracket with no partner is ordinary text."""
    stack = [_Group(0)]
    for mark in _MARK.finditer(text):
        symbol = mark[0]
        if symbol == ",":
            stack[-1].commas.append(mark.start())
        elif symbol in _CLOSER:
            stack.append(_Group(mark.start()))
        elif len(stack) > 1 and symbol == _CLOSER[text[stack[-1].start]]:
            group = stack.pop()
            group.end = mark.end()
            stack[-1].groups.append(group)
    return [group for unclosed in stack for group in unclosed.groups]


def _items(text: str, group: _Group) -> list[Span]:
    """Returns what the commas separate or, with no comma, what the spaces do."""
    first, last = group.start + 1, group.end - 1
    if group.commas or ":" in text[first : group.groups[0].start if group.groups else last]:
        edges = zip([first, *(c + 1 for c in group.commas)], [*group.commas, last], strict=True)
        return list(edges)
    masked, position = [], first
    for inner in group.groups:
        masked += [text[position : inner.start], "x" * (inner.end - inner.start)]
        position = inner.end
    words = _WORD.finditer("".join([*masked, text[position:last]]))
    return [(first + word.start(), first + word.end()) for word in words]


def _top_down(text: str) -> Iterator[_Group]:
    pending = deque(_parse(text))
    while pending:
        yield (group := pending.popleft())
        pending.extend(group.groups)


def delete_items(text: str) -> Iterator[Move]:
    for group in _top_down(text):
        yield series(text, _items(text, group))


def delete_elements(text: str) -> Iterator[Move]:
    """Deletes from lists, and from mappings that are too long to be records."""
    for group in _top_down(text):
        if text[group.start] == "[" or len(group.commas) >= LARGEST_RECORD:
            yield series(text, _items(text, group))


def hoist_groups(text: str) -> Iterator[Move]:
    """Puts an inner group in an outer one's place, at once as deep as the failure allows."""
    for group in _top_down(text):
        chain = [group]
        while len(chain[-1].groups) == 1:
            chain += chain[-1].groups
        if len(chain) > 1:
            alike = [inner.span for inner in chain[1:] if text[inner.start] == text[group.start]]
            yield Chain(group.span, alike or [chain[1].span])
        else:
            inner = group.groups if len(group.groups) <= _MOST_HOISTS else []
            yield swap(text, group.span, (text[g.start : g.end] for g in inner))


def delete_columns(text: str) -> Iterator[Move]:
    """Deletes one position from all lists of a length, as with an SQL table's column and values."""
    tables: defaultdict[object, list[list[Span]]] = defaultdict(list)
    for group in _top_down(text):
        if group.commas:
            tables[text[group.start], len(group.commas)].append(_items(text, group))
    for rows in tables.values():
        if len(rows) > 1:
            yield columns(text, rows)


def unwrap_groups(text: str) -> Iterator[Move]:
    """Removes a group, or just its pair of brackets, which single characters never could."""
    for group in _top_down(text):
        inside = text[group.start + 1 : group.end - 1]
        yield swap(text, group.span, ["", inside] if inside else ["", "0"])
