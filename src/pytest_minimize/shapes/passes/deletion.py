"""Deleting the parts of containers, from the top down."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from ...search.ddmin import FEW_PARTS, ddmin
from ...search.view import Search
from ..catalog import shape_of
from ..inputs import edited
from ..tree import Node, Place, node_at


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
