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
_KINDS = (
    *(arrays, calls, containers, databases, files, frames),
    *(graphs, images, opaque, scalars, tables),
)
SHAPES: dict[str, Shape] = {"inputs": Shape(), "ref": Shape()}
SHAPES.update(item for kind in _KINDS for item in kind.SHAPES.items())


def shape_of(node: Node) -> Shape:
    return SHAPES[node.kind]
