"""Finding the strings and numbers in a tree, and making numbers simpler, alone or together."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...search.ddmin import bisect, sweep
from ...search.view import Search, View, attempt
from ..inputs import edited
from ..kinds import shape_of
from ..tree import Node, Place, Tree, at, identity, node_at

_LIMIT = re.compile(
    r"(?:^|_)(?:time_?out|deadline|[ar]?tol|tolerance|eps|epsilon)s?(?:_|$)", re.IGNORECASE
)
_EXACT_BITS = 32  # beyond this, finding the exact boundary costs a rerun per bit and saves nothing
_SMALL = 10
_MOST_THRESHOLDS = 4
_Renumber = Callable[[int], int]


def is_limit(name: object) -> bool:
    """Returns whether it names a timeout or a tolerance. To shrink one makes any test fail."""
    return isinstance(name, str) and _LIMIT.search(name[:100]) is not None


def subtrees(root: Node) -> Iterator[tuple[Place, Tree]]:
    """Yields everything that passes may edit, level by level."""
    pending = deque[tuple[Place, Tree]]([((), root)])
    while pending:
        place, tree = pending.popleft()
        yield place, tree
        if isinstance(tree, Node) and shape_of(tree).editable:
            limits = _limit_positions(tree)
            pending.extend(((*place, n), c) for n, c in enumerate(tree.children) if n not in limits)


def _limit_positions(node: Node) -> set[int]:
    if node.kind == "dict":
        keys = enumerate(node.children[::2])
        return {2 * n + part for n, key in keys if is_limit(key) for part in (0, 1)}
    return {n for n, name in enumerate(node.details.get("fields", ())) if is_limit(name)}


def equal_atoms(root: Node, *types: type) -> list[list[Place]]:
    groups: defaultdict[object, list[Place]] = defaultdict(list)
    for place, tree in subtrees(root):
        if type(tree) in types:
            groups[identity(tree)].append(place)
    return list(groups.values())


def focus(search: Search[Node], places: Sequence[Place]) -> Search[Any]:
    """Returns a search over the atom that stands in all these places."""
    root = search.best
    return View(search, at(root, places[0]), lambda new: edited(root, dict.fromkeys(places, new)))


def is_sample(root: Node, place: Place) -> bool:
    """Returns whether it is in a series of floats. Those stay distinct, or statistics break."""
    parent = node_at(root, place[:-1])
    if parent.kind in ("dict", "call", "inputs") or not isinstance(at(root, place), float):
        return False
    return len(parent.children) > 2 and all(type(n) is float for n in parent.children[:8])


def lower(search: Search[Node], places: Sequence[Place]) -> None:
    root, number = search.best, focus(search, places)
    if isinstance(number.best, int):
        _lower_integer(number)
    elif is_sample(root, places[0]):
        taken = set(node_at(root, places[0][:-1]).children)
        unused = next(float(n) for n in itertools.count() if n not in taken)
        _round_float(View(number, number.best, lambda new: None if new in taken else new), [unused])
    else:
        _round_float(number)


def _lower_integer(search: Search[int]) -> None:
    if search.best == 0 or attempt(search, 0, 1):
        return
    if search.best < 0:
        attempt(search, -1, -search.best)
    sign, number = (-1 if search.best < 0 else 1), abs(search.best)
    if number < _SMALL:
        attempt(search, *(sign * n for n in range(2, number)))
        return
    # Most numbers are either needed as they are or free within a range. Find out cheaply.
    if not attempt(search, *(sign * n for n in (2, number // 10, number // 2, number - 1))):
        return
    number = abs(search.best)
    bits = number.bit_length()
    bisect(search, bits, lambda keep: sign * (number >> (bits - keep)))
    number = abs(search.best)
    floor = 1 << (number.bit_length() - 1)
    if number.bit_length() > _EXACT_BITS and attempt(search, sign * floor, sign * (floor + 1)):
        return
    low = number // 2 + 1
    bisect(search, number - low, lambda offset: sign * (low + offset))


def _round_float(search: Search[float], simplest: Iterable[float] = (0.0, 1.0, -1.0)) -> None:
    if attempt(search, *simplest) or not math.isfinite(search.best):
        return
    if search.best < 0:
        attempt(search, -search.best)
    fraction, whole = math.modf(search.best)
    attempt(search, whole, round(fraction, 1))
    number = search.best
    if abs(number) >= _SMALL**2:
        places = int(math.log10(abs(number)))
        bisect(search, places, lambda keep: float(math.trunc(number / 10 ** (places - keep))))
    number = search.best
    digits = len(repr(abs(number)).partition("e")[0].replace(".", "").strip("0"))
    bisect(search, digits - 1, lambda keep: float(f"{number:.{keep}e}"))


def _integers(root: Node) -> dict[Place, int]:
    return {place: tree for place, tree in subtrees(root) if type(tree) is int}


def replace_by_ranks(search: Search[Node]) -> None:
    """Replaces the integers by their ranks: order and equality are often all that matters."""
    root = search.best
    integers = _integers(root)
    ranks = {number: rank for rank, number in enumerate(sorted(set(integers.values())))}
    if len(ranks) > 1:
        attempt(search, edited(root, {place: ranks[n] for place, n in integers.items()}))


def lower_amounts(search: Search[Node], *, dense: bool) -> None:
    """Lowers amounts that must stay positive to 1, so that the steps which paid for them can go."""
    root = search.best
    places = [place for place, number in _integers(root).items() if number > 1]

    def assemble(kept: list[Place]) -> Node | None:
        return edited(root, dict.fromkeys(set(places).difference(kept), 1))

    if len(places) > 2:
        sweep(search, places, assemble, dense=dense)


def _delete_and_map(
    root: Node, place: Place, renumbering: Callable[[list[int]], _Renumber], kept: list[int]
) -> Node | None:
    """Deletes from the list at `place`, and renumbers the integers in all the inputs."""
    node = node_at(root, place)
    shorter = edited(root, {place: shape_of(node).select(node, 0, kept)})
    if shorter is None:
        return None
    renumber = renumbering(kept)
    changes = {at: renumber(n) for at, n in _integers(shorter).items() if renumber(n) != n}
    return edited(shorter, changes) if changes and min(changes.values()) >= 0 else None


def delete_and_renumber(search: Search[Node], place: Place) -> None:
    """Deletes from a list whose positions the integers refer to."""
    root = search.best
    count = len(node_at(root, place).children)
    integers = _integers(root).values()
    if count < 3 or 2 * sum(0 <= n < count for n in integers) <= len(integers):
        return

    def renumbering(kept: list[int]) -> _Renumber:
        moved = {old: new for new, old in enumerate(kept)}
        return lambda n: moved.get(n, 0) if 0 <= n < count else n

    sweep(search, range(count), functools.partial(_delete_and_map, root, place, renumbering))


def delete_and_count_down(search: Search[Node], place: Place) -> None:
    """Deletes from a list that the integers count: a length field, or handles in opening order."""
    for position in range(_MOST_THRESHOLDS):
        root = search.best
        children = node_at(root, place).children
        count = len(children)
        thresholds = sorted({n for n in _integers(root).values() if 0 < n <= count}, reverse=True)
        has_repeats = len(set(children)) < count
        if position >= len(thresholds) or not (has_repeats or thresholds[position] >= count - 1):
            return
        renumbering = functools.partial(_counting_down, thresholds[position], count)
        assemble = functools.partial(_delete_and_map, root, place, renumbering)
        sweep(search, range(count), assemble, dense=True)


def _counting_down(threshold: int, count: int, kept: list[int]) -> _Renumber:
    return lambda n: n - (count - len(kept)) if threshold <= n <= count else n


def merge_numbers(search: Search[Node], place: Place) -> None:
    """Adds one number to another, in a list whose total matters."""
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
