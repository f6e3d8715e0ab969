"""Deleting from a value: all that it holds, some of its parts, or all that is around one."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence

from ...search.ddmin import FEW_PARTS, bisect, ddmin
from ...search.view import Search
from ..inputs import edited
from ..kinds import shape_of
from ..kinds.files import file_name
from ..text.fields import is_document
from ..text.formats import Texts, as_text, like, recognize
from ..tree import LARGEST_RECORD, Node, Place, Tree, at, identity, node_at, nodes
from .atoms import focus

_EMPTIABLE = (int, float, str, bytes)
_SAMPLE = 100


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
    if tree.kind == "database":
        return tree.with_children(map(emptied, tree.children))
    return shape.select(tree, 0, []) if shape.labels(tree, 0) else tree


def _emptied_text(value: str | bytes, file_name: str) -> str | bytes:
    """Returns the least text of its format, since text that parsed has to go on parsing."""
    text = as_text(value)
    start = text[:1000].lstrip("\ufeff \t\r\n")[:1]
    empty = ""
    if (start in ("{", "[", "<") or file_name) and not recognize(text, file_name).accepts(""):
        empty = {"{": "{}", "[": "[]", "<": "<a/>"}.get(start, text)
    return like(value, empty)


def all_emptied(inputs: Node) -> Node:
    return edited(inputs, {(n,): emptied(t) for n, t in enumerate(inputs.children)}) or inputs


def delete_parts(search: Search[Node], places: Sequence[Place], *, dense: bool) -> None:
    """Deletes from one node, or the same positions or keys from several at once."""
    first = node_at(search.best, places[0])
    for axis in range(shape_of(first).axes(first)):
        delete_along(search, places, axis, dense=dense)


def delete_along(search: Search[Node], places: Sequence[Place], axis: int, *, dense: bool) -> None:
    root = search.best
    members = {place: node_at(root, place) for place in places}
    labels = {place: shape_of(node).labels(node, axis) for place, node in members.items()}
    is_alone = len(places) == 1  # then positions will do, and there may be millions
    everything = labels[places[0]]
    if not is_alone:
        everything = list(dict.fromkeys(label for own in labels.values() for label in own))

    def assemble(kept: list[int]) -> Node | None:
        positions = {places[0]: kept}
        if not is_alone:
            wanted = {everything[n] for n in kept}
            for place, own in labels.items():
                positions[place] = [n for n, label in enumerate(own) if label in wanted]
        selected = {p: shape_of(n).select(n, axis, positions[p]) for p, n in members.items()}
        return edited(root, selected)

    ddmin(search, range(len(everything)), assemble, dense=dense or len(everything) <= FEW_PARTS)


def alike(root: Node, places: Iterable[Place]) -> list[list[Place]]:
    """Groups the nodes that probably line up: sequences of one length, mappings with like keys."""
    groups: defaultdict[Hashable, list[Place]] = defaultdict(list)
    for place in places:
        while (node := node_at(root, place)).kind in ("entry", "npy") and not node.flat:
            place = (*place, 0)  # the arrays of one file have to keep one length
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
    """Groups the children that play one role in these nodes."""
    roles: defaultdict[Hashable, list[Place]] = defaultdict(list)
    for place in places:
        node = node_at(root, place)
        slots = shape_of(node).slots(node)
        for child in child_places(root, place):
            roles[slots[child[-1]]].append(child)
    return [group for role in roles.values() for group in alike(root, role)]


def delete_elements(search: Search[Node], *, top_only: bool = False, sparing: bool = False) -> None:
    """Deletes whole elements and lines, and leaves each record as it is.

    With `sparing`, a collection stays whole if the failure needs nothing of it. The code behind the
    failure may need any part, as of a table that it looks things up in.
    """
    pending: deque[Place] = deque((n,) for n in range(len(search.best.children)))
    texts = Texts()
    while pending:
        tree = at(root := search.best, place := pending.popleft())
        if isinstance(tree, str | bytes) and not top_only:
            if (name := file_name(root, place)) or is_document(tree) or not sparing:
                texts.delete_elements(focus(search, [place]), name, sparing=sparing)
        elif isinstance(tree, Node):
            if top_only or _is_collection(tree):
                if sparing and _is_idle(search, place, tree):
                    continue
                delete_along(search, [place], 0, dense=False)
            tree = at(search.best, place)
            if not top_only and isinstance(tree, Node) and shape_of(tree).editable:
                inner = enumerate(tree.children)
                pending += ((*place, n) for n, c in inner if _has_elements(c))


def _is_idle(search: Search[Node], place: Place, node: Node) -> bool:
    """Returns whether it fails with no part, or with either half of parts that are looked up."""

    def fails_with(part: Tree) -> bool:
        return any(search.promising([edited(search.best, {place: part})]))

    shape = shape_of(node)
    count = len(shape.labels(node, 0))
    halves = (shape.select(node, 0, each) for each in (range(count // 2), range(count // 2, count)))
    has_names = node.kind in ("dict", "archive", "folder") and count > 1
    return fails_with(emptied(node)) or (has_names and all(map(fails_with, halves)))


def most_elements(root: Node) -> int:
    """Returns the length of its longest collection, or of its longest text in lines."""
    counts = [0]
    for node in (each for each in nodes(root) if shape_of(each).editable):
        counts += [len(shape_of(node).labels(node, 0))] if _is_collection(node) else []
        counts += (len(c.splitlines()) for c in node.children if isinstance(c, str | bytes))
    return max(counts)


def _has_elements(tree: Tree) -> bool:
    return isinstance(tree, Node) or (isinstance(tree, str | bytes) and is_document(tree))


def _is_collection(node: Node) -> bool:
    count = len(shape_of(node).labels(node, 0))
    if node.kind in ("dict", "tuple", "list"):
        values = node.children[1::2] if node.kind == "dict" else node.children
        is_uniform = len(set(map(_type, values[:_SAMPLE])) - {type(None)}) <= 1
        if node.kind == "list" or count > _SAMPLE:
            return count > LARGEST_RECORD or (is_uniform and count > 0)
        records = (v for v in values if isinstance(v, Node) and v.kind in ("dict", "call"))
        forms = Counter(tuple(shape_of(each).slots(each)) for each in records)
        is_of_records = count > 1 and [*forms.values()] == [count]
        return is_of_records or (count > LARGEST_RECORD and (is_uniform or node.kind == "tuple"))
    return count > 0 and node.kind not in ("call", "graph")


def hoist(search: Search[Node], place: Place, most: int) -> None:
    """Lifts nodes of the same type, unless there are more than `most` to choose from."""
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
    """Returns whether it fits there. A row is a list, but cannot stand for the list of rows."""
    if _type(inner) != _type(outer) or "name" in outer.details:  # a file keeps its place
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
            pending.extend(c for c in node.children[:_SAMPLE] if isinstance(c, Node))
    return sorted(found, key=lambda node: node.size) if len(found) <= most else []


def hoist_leaf(search: Search[Node], place: Place) -> None:
    """Replaces a branch of a recursive structure by the kind of leaf that ends such branches."""
    root = search.best
    parent, branch = node_at(root, place[:-1]), at(root, place)
    if isinstance(branch, Node) and _recurs(parent, branch):
        slot = shape_of(parent).slots(parent)[place[-1]]
        search.first(edited(root, {place: leaf}) for leaf in _leaves(branch, slot))


def level_branches(search: Search[Node], place: Place) -> None:
    """Replaces all of a node's branches by one leaf, for a failure that needs them to be equal."""
    root = search.best
    node = node_at(root, place)
    slots = shape_of(node).slots(node)
    branches = [n for n, c in enumerate(node.children) if isinstance(c, Node) and _recurs(node, c)]
    if len(branches) > 1:
        leaves = itertools.islice(_leaves(node, slots[branches[0]]), 2)
        search.first(edited(root, {(*place, n): leaf for n in branches}) for leaf in leaves)


def _recurs(parent: Node, child: Node) -> bool:
    """Returns whether both are records of one type, or tuples of one length with a tag first."""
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
