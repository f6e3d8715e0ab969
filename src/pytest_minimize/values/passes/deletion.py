"""Deleting from a value: all that it holds, its parts from the top down, or whole elements."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from ...search.ddmin import FEW_PARTS, ddmin
from ...search.view import Search
from ..inputs import edited
from ..kinds import shape_of
from ..text.formats import Texts, recognize
from ..tree import Node, Place, Tree, at, node_at
from .atoms import focus

_EMPTIABLE = (int, float, str, bytes)
_LARGEST_RECORD = 8  # a mapping with more keys is taken for a collection
_SHORTEST_TEXT = 40


def emptied(tree: Tree, file_name: str = "") -> Tree:
    if isinstance(tree, str | bytes):
        return _emptied_text(tree, file_name)
    if not isinstance(tree, Node):
        return type(tree)() if type(tree) in _EMPTIABLE else tree
    shape = shape_of(tree)
    if (position := shape.content(tree)) is not None:
        children = list(tree.children)
        children[position] = emptied(children[position], tree.details.get("name", ""))
        return tree.with_children(children)
    return shape.select(tree, 0, []) if shape.labels(tree, 0) else tree


def _emptied_text(value: str | bytes, file_name: str) -> str | bytes:
    """Text that parsed has to go on parsing."""
    text = value if isinstance(value, str) else value.decode("latin-1")
    start = text[:1000].lstrip("\ufeff \t\r\n")[:1]
    empty = ""
    if (start in ("{", "[", "<") or file_name) and not recognize(text, file_name).accepts(""):
        empty = {"{": "{}", "[": "[]", "<": "<a/>"}.get(start, text)
    return empty if isinstance(value, str) else empty.encode("latin-1")


def all_emptied(inputs: Node) -> Node:
    return edited(inputs, {(n,): emptied(t) for n, t in enumerate(inputs.children)}) or inputs


def delete_parts(search: Search[Node], places: Sequence[Place], *, dense: bool) -> None:
    """Delete from one node, or the same positions or keys from several at once."""
    first = node_at(search.best, places[0])
    for axis in range(shape_of(first).axes(first)):
        delete_along(search, places, axis, dense=dense)


def delete_along(search: Search[Node], places: Sequence[Place], axis: int, *, dense: bool) -> None:
    root = search.best
    members = {place: node_at(root, place) for place in places}
    labels = {place: shape_of(node).labels(node, axis) for place, node in members.items()}
    if len(places) == 1:
        everything: Sequence[Hashable] = range(len(labels[places[0]]))
    else:
        everything = list(dict.fromkeys(label for own in labels.values() for label in own))

    def assemble(kept: list[int]) -> Node | None:
        if len(places) == 1:
            positions = {places[0]: kept}
        else:
            wanted = {everything[n] for n in kept}
            positions = {
                place: [n for n, label in enumerate(own) if label in wanted]
                for place, own in labels.items()
            }
        selected = {p: shape_of(n).select(n, axis, positions[p]) for p, n in members.items()}
        return edited(root, selected)

    ddmin(search, range(len(everything)), assemble, dense=dense or len(everything) <= FEW_PARTS)


def alike(root: Node, places: Iterable[Place]) -> list[list[Place]]:
    """Groups of nodes that probably line up: sequences of one length, mappings with like keys."""
    groups: defaultdict[Hashable, list[Place]] = defaultdict(list)
    for place in places:
        node = node_at(root, place)
        shape = shape_of(node)
        labels = shape.labels(node, 0)
        if len(labels) < 2:
            continue
        if isinstance(labels, range):
            groups[len(labels), shape.axes(node)].append(place)
        else:
            groups[node.kind, node.details.get("class"), labels[0]].append(place)
    return [group for group in groups.values() if len(group) > 1]


def child_places(root: Node, place: Place) -> list[Place]:
    node = node_at(root, place)
    if node.flat or not shape_of(node).editable:
        return []
    return [(*place, n) for n, child in enumerate(node.children) if isinstance(child, Node)]


def alike_below(root: Node, places: Sequence[Place]) -> list[list[Place]]:
    """Groups among the children that play one role in these nodes."""
    roles: defaultdict[Hashable, list[Place]] = defaultdict(list)
    for place in places:
        node = node_at(root, place)
        slots = shape_of(node).slots(node)
        for child in child_places(root, place):
            roles[slots[child[-1]]].append(child)
    return [group for role in roles.values() for group in alike(root, role)]


def delete_elements(search: Search[Node], *, top_only: bool = False) -> None:
    pending: deque[Place] = deque((n,) for n in range(len(search.best.children)))
    texts = Texts()
    while pending:
        tree = at(search.best, place := pending.popleft())
        if isinstance(tree, str) and not top_only:
            _delete_lines(focus(search, [place]), texts, is_input=len(place) == 1)
        elif isinstance(tree, Node) and shape_of(tree).editable:
            if _is_collection(tree) or top_only:
                delete_along(search, [place], 0, dense=False)
            if not top_only and isinstance(tree := at(search.best, place), Node):
                inner = enumerate(tree.children)
                pending += ((*place, n) for n, child in inner if isinstance(child, Node | str))


def _is_collection(node: Node) -> bool:
    if node.kind in ("dict", "tuple", "list"):
        count = len(shape_of(node).labels(node, 0))
        is_uniform = len({getattr(c, "kind", type(c)) for c in node.children}) == 1
        return count > _LARGEST_RECORD or (node.kind == "list" and is_uniform)
    return node.kind != "call"


def _delete_lines(search: Search[Any], texts: Texts, *, is_input: bool) -> None:
    text: str = search.best
    format = texts.format_of(text)
    parts = text.splitlines(keepends=True)
    if format.name in ("JSON", "XML") and len(text) > _SHORTEST_TEXT:
        texts.cut(search, "", dense=False)
        return
    if len(parts) == 1 and is_input:
        parts = re.findall(r"[^\s,;]*[\s,;]*", text)[:-1]
    if len(parts) > 1 or is_input:
        ddmin(search, parts, lambda kept: new if format.accepts(new := "".join(kept)) else None)
