"""Every shape, and the order in which they are offered a value."""

from __future__ import annotations

from .kinds import (
    arrays,
    calls,
    containers,
    custom,
    files,
    frames,
    opaque,
    records,
    scalars,
    wrappers,
)
from .shape import Shape, Splitter
from .tree import Node

_TYPED = (arrays, frames, scalars, records, wrappers)  # a new kind joins these
_BASIC = (calls, containers, custom, files, opaque)

SPLITTERS: tuple[Splitter, ...] = tuple(kind.split for kind in _TYPED)
SHAPES: dict[str, Shape] = {"inputs": Shape(), "ref": Shape()}
for _kind in (*_TYPED, *_BASIC):
    SHAPES.update(getattr(_kind, "SHAPES", {}))


def shape_of(node: Node) -> Shape:
    return SHAPES[node.kind]
