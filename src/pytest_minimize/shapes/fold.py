"""Walking inputs from the leaves up, through shared values and around cycles."""

from __future__ import annotations

import abc
from collections.abc import Iterator
from typing import Generic, TypeVar

from .inputs import entries
from .tree import Atom, Node, Tree, collector_paused

T = TypeVar("T")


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
        """A stand-in for a node that turned out to contain itself."""

    @abc.abstractmethod
    def fill(self, shell: T, node: Node, children: list[T]) -> None: ...

    def atoms(self, node: Node) -> list[T]:
        return [self.atom(child) for child in node.children if not isinstance(child, Node)]

    def share(self, label: str, made: T) -> T:
        return made

    @collector_paused()
    def make(self, name: str) -> T:
        top: list[T] = []
        stack: list[tuple[Node | None, str | None, Iterator[Tree], list[T]]]
        stack = [(None, None, iter([self._table[name]]), top)]
        while stack:
            node, label, remaining, made = stack[-1]
            for child in remaining:
                if not isinstance(child, Node):
                    made.append(self.atom(child))
                elif child.flat and child.kind != "ref":
                    made.append(self.whole(child, self.atoms(child), len(stack)))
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
        node = self._table[label]
        assert isinstance(node, Node)
        return node

    def _frame(
        self, node: Node, label: str | None
    ) -> tuple[Node, str | None, Iterator[Tree], list[T]]:
        if node.flat:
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
