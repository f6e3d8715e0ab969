"""Putting a descendant in its ancestor's place."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Hashable, Iterator

from ...search.ddmin import bisect
from ...search.view import Search
from ..inputs import edited
from ..kinds import shape_of
from ..tree import Node, Place, Tree, at, identity, node_at, nodes

_SAMPLE = 100


def hoist(search: Search[Node], place: Place, most: int) -> None:
    """Lift nodes of the same type, unless there are more than `most` to choose from."""
    while True:
        root = search.best
        nearest = _nearest_of_same_type(node_at(root, place), most)
        if len(nearest) == 1:
            while len(deeper := _nearest_of_same_type(nearest[-1], 1)) == 1:
                nearest += deeper
            _hoist_from_chain(search, place, nearest)
        else:
            search.first(edited(root, {place: node}) for node in nearest)
        if search.best == root:
            return


def _hoist_from_chain(search: Search[Node], place: Place, chain: list[Node]) -> None:
    root = search.best
    bisect(search, len(chain), lambda n: edited(root, {place: chain[-1 - n]}))


def _type(tree: Tree) -> object:
    return (tree.kind, tree.details.get("class")) if isinstance(tree, Node) else type(tree)


def _can_stand_for(inner: Node, outer: Node) -> bool:
    """A row is a list, but cannot stand for the list of rows."""
    if _type(inner) != _type(outer):
        return False
    if inner.kind in ("dict", "call") or _recurs(outer, inner):
        return True
    return set(map(_type, inner.children[:_SAMPLE])) <= set(map(_type, outer.children[:_SAMPLE]))


def _nearest_of_same_type(top: Node, most: int) -> list[Node]:
    found: list[Node] = []
    pending = deque([top])
    while pending and len(found) <= most:
        node = pending.popleft()
        if node is not top and _can_stand_for(node, top):
            found.append(node)
        elif not node.flat and shape_of(node).editable:
            pending.extend(child for child in node.children if isinstance(child, Node))
    return sorted(found, key=lambda node: node.size) if len(found) <= most else []


def hoist_leaf(search: Search[Node], place: Place) -> None:
    """In a recursive structure, replace a branch by the kind of leaf that ends such branches."""
    root = search.best
    parent, branch = node_at(root, place[:-1]), at(root, place)
    if isinstance(branch, Node) and _recurs(parent, branch):
        slot = shape_of(parent).slots(parent)[place[-1]]
        search.first(edited(root, {place: leaf}) for leaf in _leaves(branch, slot))


def level_branches(search: Search[Node], place: Place) -> None:
    """Replace all of a node's branches by one leaf, for a failure that needs them to be equal."""
    root = search.best
    node = node_at(root, place)
    slots = shape_of(node).slots(node)
    branches = [n for n, c in enumerate(node.children) if isinstance(c, Node) and _recurs(node, c)]
    if len(branches) > 1:
        leaves = itertools.islice(_leaves(node, slots[branches[0]]), 2)
        search.first(edited(root, {(*place, n): leaf for n in branches}) for leaf in leaves)


def _recurs(parent: Node, child: Node) -> bool:
    """Both are records of one type, or tuples of one length that start with a tag."""
    if _type(parent) != _type(child):
        return False
    if parent.kind in ("tuple", "list"):
        tagged = all(n.children and isinstance(n.children[0], str) for n in (parent, child))
        return tagged and len(parent.children) == len(child.children)
    return parent.kind == "call" or shape_of(parent).slots(parent) == shape_of(child).slots(child)


def _leaves(branch: Node, slot: Hashable) -> Iterator[Tree]:
    seen = set()
    for node in nodes(branch):
        if _recurs(branch, node):
            for own, child in zip(shape_of(node).slots(node), node.children, strict=True):
                if own == slot and _type(child) != _type(branch) and identity(child) not in seen:
                    seen.add(identity(child))
                    yield child
