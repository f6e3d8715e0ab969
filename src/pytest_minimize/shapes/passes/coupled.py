"""Edits to several numbers at once, where each alone would break the input."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ...search.ddmin import sweep
from ...search.view import Search, attempt
from ..catalog import shape_of
from ..inputs import edited
from ..tree import Node, Place, node_at
from .atoms import walk

_MOST_THRESHOLDS = 4


def _integers(root: Node, start: Place = ()) -> dict[Place, int]:
    return {place: tree for place, tree in walk(root, start) if type(tree) is int}


def replace_by_ranks(search: Search[Node]) -> None:
    """Order and equality are often all that matters about a number."""
    root = search.best
    integers = _integers(root)
    ranks = {number: rank for rank, number in enumerate(sorted(set(integers.values())))}
    if len(ranks) > 1:
        attempt(search, edited(root, {place: ranks[n] for place, n in integers.items()}))


def lower_amounts(search: Search[Node], *, dense: bool) -> None:
    """Amounts that must stay positive go to 1, so that the steps which paid for them can go."""
    root = search.best
    places = [place for place, number in _integers(root).items() if number > 1]

    def assemble(kept: list[Place]) -> Node | None:
        return edited(root, dict.fromkeys(set(places).difference(kept), 1))

    if len(places) > 2:
        sweep(search, places, assemble, dense=dense)


def _delete_and_map(
    root: Node,
    place: Place,
    renumbering: Callable[[list[int]], Callable[[int], int]],
    kept: list[int],
) -> Node | None:
    """Delete from the list at `place`, and renumber the integers in all the inputs."""
    node = node_at(root, place)
    shorter = edited(root, {place: shape_of(node).select(node, 0, kept)})
    if shorter is None:
        return None
    renumber = renumbering(kept)
    changes = {at: renumber(n) for at, n in _integers(shorter).items() if renumber(n) != n}
    return edited(shorter, changes) if changes and min(changes.values()) >= 0 else None


def delete_and_renumber(search: Search[Node], place: Place) -> None:
    """For a list whose positions the integers refer to."""
    root = search.best
    count = len(node_at(root, place).children)
    integers = _integers(root).values()
    if count < 3 or 2 * sum(0 <= n < count for n in integers) <= len(integers):
        return

    def renumbering(kept: list[int]) -> Callable[[int], int]:
        moved = {old: new for new, old in enumerate(kept)}
        return lambda n: moved.get(n, 0) if 0 <= n < count else n

    sweep(search, range(count), functools.partial(_delete_and_map, root, place, renumbering))


def delete_and_count_down(search: Search[Node], place: Place) -> None:
    """For a list whose elements the integers count: a length field, or handles in opening order."""
    for position in range(_MOST_THRESHOLDS):
        root = search.best
        children = node_at(root, place).children
        count = len(children)
        thresholds = sorted({n for n in _integers(root).values() if 0 < n <= count}, reverse=True)
        has_repeats = len(set(children)) < count
        if position >= len(thresholds) or not (has_repeats or thresholds[position] >= count - 1):
            return
        threshold = thresholds[position]
        renumbering = functools.partial(_counting_down, threshold, count)
        assemble = functools.partial(_delete_and_map, root, place, renumbering)
        sweep(search, range(count), assemble, dense=True)


def _counting_down(threshold: int, count: int, kept: list[int]) -> Callable[[int], int]:
    return lambda n: n - (count - len(kept)) if threshold <= n <= count else n


def merge_numbers(search: Search[Node], place: Place) -> None:
    """For a list whose total matters: add one number to another."""
    position = 0
    while position < len((node := node_at(search.best, place)).children) - 1:
        cells: Sequence[Any] = node.children
        if not all(type(cell) is type(cells[0]) and type(cell) in (int, float) for cell in cells):
            return
        root, others = search.best, range(position + 1, min(position + 3, len(cells)))
        merged = (_moved(node, position, other) for other in others)
        position += search.first(edited(root, {place: new}) for new in merged) is None


def _moved(node: Node, source: int, target: int) -> Node:
    cells: list[Any] = list(node.children)
    cells[target] += cells[source]
    kept = [n for n in range(len(cells)) if n != source]
    return shape_of(node).select(node.with_children(cells), 0, kept)
