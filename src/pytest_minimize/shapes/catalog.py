"""Every shape, and the order in which they are offered a value."""

from __future__ import annotations

from . import containers, opaque
from .shape import Shape, Splitter
from .tree import Node

SPLITTERS: tuple[Splitter, ...] = (containers.split,)

SHAPES: dict[str, Shape] = {
    "inputs": Shape(),
    "ref": Shape(),
    **containers.SHAPES,
    **opaque.SHAPES,
}


def shape_of(node: Node) -> Shape:
    return SHAPES[node.kind]
