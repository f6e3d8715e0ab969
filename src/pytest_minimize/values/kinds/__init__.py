"""A file for each kind of value, and the order in which the kinds are offered a value."""

from __future__ import annotations

from ..shape import Shape, Splitter
from ..tree import Node
from . import (
    arrays,
    calls,
    containers,
    databases,
    files,
    frames,
    graphs,
    images,
    opaque,
    scalars,
    tables,
)

SPLITTERS: tuple[Splitter, ...] = (
    arrays.split,
    frames.split,
    tables.split,
    graphs.split,
    images.split,
    scalars.split,
    calls.split_record,
    calls.split_wrapper,
)
SHAPES: dict[str, Shape] = {"inputs": Shape(), "ref": Shape()}


for _kind in (
    arrays,
    calls,
    containers,
    databases,
    files,
    frames,
    graphs,
    images,
    opaque,
    scalars,
    tables,
):
    SHAPES.update(_kind.SHAPES)


def shape_of(node: Node) -> Shape:
    return SHAPES[node.kind]
