"""Every shape, and the order in which they are offered a value."""

from __future__ import annotations

from . import arrays, calls, containers, custom, files, frames, opaque, records, scalars, wrappers
from .shape import Shape, Splitter
from .tree import Node

SPLITTERS: tuple[Splitter, ...] = (
    arrays.split,
    frames.split,
    scalars.split,
    records.split,
    wrappers.split,
)

SHAPES: dict[str, Shape] = {"inputs": Shape(), "ref": Shape()}
for _module in (arrays, calls, containers, custom, files, frames, opaque, scalars):
    SHAPES.update(_module.SHAPES)


def shape_of(node: Node) -> Shape:
    return SHAPES[node.kind]
