"""The immutable tree that stands for a value. Nothing here recurses: trees can be very deep."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import marshal
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

Atom: TypeAlias = bool | int | float | str | bytes | None
Tree: TypeAlias = "Node | Atom"
Place: TypeAlias = tuple[int, ...]  # child positions, from the root down

ATOM_TYPES = frozenset({bool, int, float, str, bytes, type(None)})
_NO_DETAILS: dict[str, Any] = {}
_DIGEST, _SIZE = operator.attrgetter("digest"), operator.attrgetter("size")
_STABLE_MARSHAL = 2  # later versions record which objects are shared

LARGEST_RECORD = 8  # a mapping with more keys is taken for a collection


class Origin(NamedTuple):
    """Where an object that we cannot make ourselves is found in the test's own input."""

    input: str
    steps: tuple[int | str, ...]
    type: str


class Node:
    """A value with parts. `details` holds plain data that its shape needs to rebuild it."""

    __slots__ = ("children", "details", "digest", "flat", "kind", "origin", "size")
    digest: bytes

    def __init__(
        self,
        kind: str,
        children: Iterable[Tree] = (),
        details: dict[str, Any] = _NO_DETAILS,
        origin: Origin | None = None,
    ) -> None:
        self.kind, self.details, self.origin = kind, details or _NO_DETAILS, origin
        self.children = parts = tuple(children)
        types = set(map(type, parts))
        self.flat = Node not in types
        self.size = _total_size(parts, types) + 2 * len(parts) + _label_size(details)
        keys: object = parts
        if len(types) == 1 and not self.flat:
            keys = b"".join(map(_DIGEST, parts))
        elif not self.flat:
            keys = [(part.digest,) if isinstance(part, Node) else part for part in parts]
        content: Any = (kind, keys, details, origin and tuple(origin))
        written = marshal.dumps(content, _STABLE_MARSHAL)
        self.digest = hashlib.blake2b(written, digest_size=16).digest()

    def with_children(self, children: Iterable[Tree], **details: Any) -> Node:
        merged = self.details | details if details else self.details
        return Node(self.kind, children, merged, self.origin)

    def keeping(self, positions: Iterable[int], **details: Any) -> Node:
        return self.with_children(map(self.children.__getitem__, positions), **details)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unflatten, (_flatten(self),)

    def __repr__(self) -> str:
        return f"<{self.kind} of {len(self.children)}>"


def size(tree: Tree) -> int:
    """Returns roughly the characters that it takes to write the value out."""
    if isinstance(tree, Node):
        return tree.size
    if isinstance(tree, str | bytes):
        return len(tree) + 2
    try:
        return len(repr(tree))
    except ValueError:  # Python refuses to print an int of more than 4,300 digits
        return len(f"{tree:o}")


def _total_size(parts: tuple[Any, ...], types: set[type]) -> int:
    if len(parts) > 50:  # these loops run in C, which is what makes a million elements quick
        if types == {Node}:
            return sum(map(_SIZE, parts))
        if types <= {str, bytes}:
            return sum(map(len, parts)) + 2 * len(parts)
        if types.isdisjoint((str, bytes, Node)):
            with contextlib.suppress(ValueError):
                return len(repr(parts)) - 2 * len(parts)
    total = 0
    for part in parts:
        kind = type(part)
        is_small = kind is int and part.bit_length() < 64
        total += len(part) + 2 if kind is str else len(str(part)) if is_small else size(part)
    return total


def _label_size(details: Mapping[str, Any]) -> int:
    if not details:
        return 2
    name = details.get("class", "").rpartition(":")[2]
    return 2 + len(name) + len(details.get("text", "")) + sum(map(len, details.get("fields", ())))


def identity(tree: Tree) -> object:
    """Returns a hashable key that, unlike ==, tells 1 from 1.0 and True, and holds for NaN."""
    if isinstance(tree, float):
        return float, repr(tree)
    return (bool, tree) if isinstance(tree, bool) else tree


def simpler(one: Tree, other: Tree) -> bool:
    """Returns whether it is less for people to read. The first difference breaks a tie."""
    if size(one) != size(other):
        return size(one) < size(other)
    while isinstance(one, Node) and isinstance(other, Node) and _rank(one) == _rank(other):
        for pair in zip(one.children, other.children, strict=True):
            if identity(pair[0]) != identity(pair[1]):
                one, other = pair
                break
        else:
            return False
    return _rank(one) < _rank(other)


def _rank(tree: Tree) -> tuple[Any, ...]:
    if isinstance(tree, Node):
        return "node", len(tree.children), tree.kind
    if isinstance(tree, int | float):
        return "a number", abs(tree), tree < 0
    return type(tree).__name__, tree or ""


def at(tree: Tree, place: Place) -> Tree:
    for position in place:
        assert isinstance(tree, Node)
        tree = tree.children[position]
    return tree


def node_at(tree: Tree, place: Place) -> Node:
    node = at(tree, place)
    assert isinstance(node, Node)
    return node


def child_nodes(node: Node) -> list[Node]:
    """Returns the children of a node that holds no atom."""
    return [node_at(child, ()) for child in node.children]


def nodes(tree: Tree) -> Iterator[Node]:
    """Yields every node, parents first."""
    pending = [tree] if isinstance(tree, Node) else []
    while pending:
        yield (node := pending.pop())
        if not node.flat:
            pending.extend(child for child in reversed(node.children) if isinstance(child, Node))


def places(root: Node) -> Iterator[tuple[Place, Node]]:
    pending: list[tuple[Place, Node]] = [((), root)]
    while pending:
        place, node = pending.pop()
        yield place, node
        below = () if node.flat else enumerate(node.children)
        pending += [((*place, n), child) for n, child in below if isinstance(child, Node)][::-1]


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, which a million new objects would set off over and over."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


Row: TypeAlias = tuple[str, Any, dict[str, Any], Origin | None, bool, int, bytes]


def row_of(node: Node) -> Row:
    """Returns the node as a tuple, with Ellipsis for each child node."""
    parts: tuple[Any, ...] = node.children
    if not node.flat:
        parts = tuple([... if isinstance(part, Node) else part for part in parts])
    return node.kind, parts, node.details, node.origin, node.flat, node.size, node.digest


def from_row(row: Row, made: list[Node]) -> Node:
    """Returns the node of a row. Its child nodes are taken from the end of `made`."""
    node = Node.__new__(Node)
    node.kind, parts, node.details, node.origin, node.flat, node.size, node.digest = row
    node.children = parts if node.flat else tuple([made.pop() if p is ... else p for p in parts])
    return node


@collector_paused()
def _flatten(root: Node) -> list[Row]:
    """Returns flat rows, children first, since pickle recurses."""
    return list(map(row_of, nodes(root)))[::-1]


@collector_paused()
def _unflatten(rows: list[Row]) -> Node:
    made: list[Node] = []
    for row in rows:
        made.append(from_row(row, made))
    return made.pop()
