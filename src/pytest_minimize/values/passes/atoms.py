"""Finding the strings and numbers in a tree, and editing equal ones as one."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from ...search.view import Search, View
from ..inputs import edited
from ..kinds import shape_of
from ..tree import Node, Place, Tree, at, identity

_LIMIT = re.compile(
    r"(?:^|_)(?:time_?out|deadline|[ar]?tol|tolerance|eps|epsilon)s?(?:_|$)", re.IGNORECASE
)


def is_limit(name: object) -> bool:
    """Shrinking a timeout or a tolerance makes any test fail."""
    return isinstance(name, str) and _LIMIT.search(name[:100]) is not None


def subtrees(root: Node, start: Place = ()) -> Iterator[tuple[Place, Tree]]:
    """Everything that passes may edit, level by level."""
    pending = deque([(start, at(root, start))])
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
    """A search over the atom that stands in all these places."""
    root = search.best
    return View(search, at(root, places[0]), lambda new: edited(root, dict.fromkeys(places, new)))
