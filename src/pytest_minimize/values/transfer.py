"""Sending trees to another process, which is told of each element of a long list only once."""

from __future__ import annotations

import array
import itertools
from typing import Any

from .tree import Node, Row, collector_paused, from_row, row_of

_LONG = 32  # elements
_FOLLOWS = 0  # in place of the number of an element that is new


class Elements:
    """One end's record of those that both ends have. The ends have to take turns.

    An element's number is positive for the end that has sent it, and negative for the other.
    """

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # by id, as this end writes them
        self._nodes: dict[int, Node] = {}  # by number, as the other end writes them
        self._longest = 0

    @collector_paused()
    def pack(self, root: Node) -> tuple[Any, ...]:
        """Returns the tree as pickle takes it. The other end has to call its own `unpack`."""
        if len(self._nodes) > 4 * self._longest:  # edited elements would pile up
            self._forget()
        rows: list[Row] = []
        new: list[Node] = []
        pending: list[Any] = [root]
        while pending:
            node = pending.pop()
            if node.flat:
                rows.append(row_of(node))
            elif len(node.children) < _LONG or set(map(type, node.children)) != {Node}:
                rows.append(row_of(node))
                pending += (child for child in reversed(node.children) if type(child) is Node)
            else:
                ids, follows = map(id, node.children), itertools.repeat(_FOLLOWS)
                numbers = array.array("i", map(self._numbers.get, ids, follows))
                unknown = list(itertools.compress(node.children, map(_FOLLOWS.__eq__, numbers)))
                details = node.details, node.origin, False, node.size, node.digest
                rows.append((node.kind, numbers, *details))
                self._longest = max(self._longest, len(numbers))
                new += unknown
                pending += reversed(unknown)
        start = len(self._nodes) + 1
        self._note(new, start, 1)
        return Elements.unpack, (rows[::-1], start)

    def unpack(self, rows: list[Row], start: int) -> Node:
        """Returns the tree. `start` is the number of the first new element."""
        if start == 1:
            self._forget()
        made: list[Node] = []
        lists: list[list[Node]] = []
        for row in rows:
            if type(numbers := row[1]) is not array.array:
                made.append(from_row(row, made))
                continue
            lists.append([made.pop() for _ in range(numbers.count(_FOLLOWS))])
            self._longest = max(self._longest, len(numbers))
            node, new = from_row((row[0], (), *row[2:]), made), iter(lists[-1])
            if lists[-1]:
                node.children = tuple([self._nodes[n] if n else next(new) for n in numbers])
            else:
                node.children = tuple(map(self._nodes.__getitem__, numbers))
            made.append(node)
        self._note(list(itertools.chain.from_iterable(reversed(lists))), start, -1)
        return made.pop()

    def _note(self, new: list[Node], start: int, sign: int) -> None:
        self._numbers.update(zip(map(id, new), itertools.count(sign * start, sign)))
        self._nodes.update(zip(itertools.count(-sign * start, -sign), new))

    def _forget(self) -> None:
        self._numbers.clear()
        self._nodes.clear()
