"""Making fresh values from a tree."""

from __future__ import annotations

from typing import Any

from .catalog import shape_of
from .fold import Fold
from .shape import Workshop
from .tree import Atom, Node


class Builder(Fold[Any]):
    """Values made by one builder share what their trees share, and nothing with any other's."""

    def __init__(self, inputs: Node, workshop: Workshop) -> None:
        super().__init__(inputs)
        self._workshop = workshop

    def atom(self, atom: Atom) -> Any:
        return atom

    def atoms(self, node: Node) -> list[Any]:
        return list(node.children)

    def whole(self, node: Node, children: list[Any], depth: int) -> Any:
        return shape_of(node).build(node, children, self._workshop)

    def shell(self, node: Node) -> Any:
        return shape_of(node).shell(node, self._workshop)

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        shape_of(node).fill(shell, node, children)
