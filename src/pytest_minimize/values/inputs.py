"""The root of a tree: a test's named inputs, then the values that several places share.

Each place that holds a shared value has a `ref` node, which names it. That is how shared
references and cycles survive in a tree.
"""

from __future__ import annotations

import abc
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from .kinds import shape_of
from .tree import Atom, Node, Place, Tree, collector_paused, node_at, nodes

_SHARED = "#"
T = TypeVar("T")
# A node, its label if it is shared, the children still to be made, and those that have been.
_Frame = tuple[Node | None, str | None, Iterator[Tree], list[T]]


def bundle(trees: Mapping[str, Tree]) -> Node:
    return Node("inputs", trees.values(), {"names": tuple(trees)})


def entries(inputs: Node) -> dict[str, Tree]:
    return dict(zip(inputs.details["names"], inputs.children, strict=True))


def names(inputs: Node) -> list[str]:
    return [name for name in inputs.details["names"] if _SHARED not in name]


def shared_label(owner: str, number: int) -> str:
    return f"{owner}{_SHARED}{number}"


def resolved(inputs: Node, name: str) -> Tree:
    """Returns an input's tree, also where the whole of it is shared."""
    table = entries(inputs)
    tree = table[name]
    return table[tree.details["to"]] if isinstance(tree, Node) and tree.kind == "ref" else tree


def references(inputs: Node, wanted: Iterable[str]) -> Counter[str]:
    """Returns how often each shared value is referred to, from these inputs on."""
    table, uses = entries(inputs), Counter[str]()
    pending = list(wanted)
    while pending:
        for node in nodes(table[pending.pop()]):
            if node.kind == "ref":
                uses[label := node.details["to"]] += 1
                if uses[label] == 1:
                    pending.append(label)
    return uses


def subset(inputs: Node, wanted: Iterable[str]) -> Node:
    wanted = list(wanted)
    shares = len(names(inputs)) < len(inputs.children)
    kept = {*wanted, *(references(inputs, wanted) if shares else ())}
    return bundle({name: tree for name, tree in entries(inputs).items() if name in kept})


def edited(inputs: Node, edits: Mapping[Place, Tree]) -> Node | None:
    """Returns the inputs with these places replaced, or None if a shape refuses the result."""
    if not all(shape_of(new).accepts(new) for new in edits.values() if isinstance(new, Node)):
        return None
    levels: defaultdict[int, dict[Place, Tree]] = defaultdict(dict)
    for place, new in edits.items():
        levels[len(place)][place] = new
    parents = _ancestors(inputs, edits)
    for depth in range(max(levels, default=0), 0, -1):
        changed: dict[Place, list[Tree]] = {}
        for place, new in levels[depth].items():
            if (above := place[:-1]) not in changed:
                changed[above] = list(parents[above].children)
            changed[above][place[-1]] = new
        for above, children in changed.items():
            parent = parents[above].with_children(children)
            if not shape_of(parent).accepts(parent):
                return None
            levels[depth - 1].setdefault(above, parent)
    return _pruned(node_at(levels[0].get((), inputs), ()))


def _ancestors(inputs: Node, places: Iterable[Place]) -> dict[Place, Node]:
    found: dict[Place, Node] = {(): inputs}
    for place in places:
        if place[:-1] not in found:
            node = inputs
            for depth, position in enumerate(place[:-1], start=1):
                found[place[:depth]] = node = node_at(node, (position,))
    return found


def _pruned(inputs: Node) -> Node:
    """Blanks the shared values that nothing refers to. They keep their places."""
    named = names(inputs)
    if len(named) == len(inputs.children):
        return inputs
    used = {*named, *references(inputs, named)}
    return inputs.with_children(t if name in used else None for name, t in entries(inputs).items())


class Fold(abc.ABC, Generic[T]):
    def __init__(self, inputs: Node) -> None:
        self._table = entries(inputs)
        self._shared: dict[str, T] = {}
        self._open: set[str] = set()

    @abc.abstractmethod
    def atom(self, atom: Atom) -> T: ...

    @abc.abstractmethod
    def whole(self, node: Node, children: list[T], depth: int) -> T: ...

    @abc.abstractmethod
    def shell(self, node: Node) -> T:
        """Returns a stand-in for a node that turned out to contain itself."""

    def fill(self, shell: T, node: Node, children: list[T]) -> None:
        raise NotImplementedError

    def atoms(self, node: Node) -> list[T]:
        return [self.atom(child) for child in node.children if not isinstance(child, Node)]

    def records(self, node: Node) -> list[T] | None:
        """Returns all of its children at once, if there is a quick way."""
        return None

    def share(self, label: str, made: T) -> T:
        return made

    @collector_paused()
    def make(self, name: str) -> T:
        top: list[T] = []
        stack: list[_Frame[T]] = [(None, None, iter([self._table[name]]), top)]
        while stack:
            node, label, remaining, made = stack[-1]
            for child in remaining:
                if not isinstance(child, Node):
                    made.append(self.atom(child))
                elif shape_of(child).is_whole:
                    made.append(self.whole(child, [], len(stack)))
                elif child.flat and child.kind != "ref":
                    made.append(self.whole(child, self.atoms(child), len(stack)))
                elif (records := self.records(child)) is not None:
                    made.append(self.whole(child, records, len(stack)))
                elif child.kind != "ref":
                    stack.append(self._frame(child, None))
                    break
                elif (target := child.details["to"]) in self._shared or target in self._open:
                    if target not in self._shared:
                        self._shared[target] = self.shell(self._node(target))
                    made.append(self._shared[target])
                else:
                    self._open.add(target)
                    stack.append(self._frame(self._node(target), target))
                    break
            else:
                stack.pop()
                if node is not None:
                    stack[-1][3].append(self._finish(node, label, made, len(stack)))
        return top[0]

    def _node(self, label: str) -> Node:
        return node_at(self._table[label], ())

    def _frame(self, node: Node, label: str | None) -> _Frame[T]:
        if node.flat or shape_of(node).is_whole:
            return node, label, iter(()), self.atoms(node)
        return node, label, iter(node.children), []

    def _finish(self, node: Node, label: str | None, children: list[T], depth: int) -> T:
        if label is None:
            return self.whole(node, children, depth)
        if label in self._shared:
            self.fill(self._shared[label], node, children)
        else:
            self._shared[label] = self.share(label, self.whole(node, children, depth))
        return self._shared[label]
