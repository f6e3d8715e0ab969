"""numpy arrays and scalars. numpy is used only if the tests have imported it."""

from __future__ import annotations

import ast
import contextlib
import importlib
import itertools
import math
import sys
from collections.abc import Hashable, Sequence
from typing import Any

from ..shape import Code, Naming, Originals, Parts, Shape
from ..tree import ATOM_TYPES, Node
from .calls import call


def split(value: Any) -> Parts | None:
    if (numpy := sys.modules.get("numpy")) is None:
        return None
    if type(value) is numpy.ndarray:
        dtype = value.dtype
        if (name := _name_of(dtype, numpy)) is None:
            return None
        cells = (value.astype("int64") if dtype.kind in "mM" else value).ravel().tolist()
        details = {"dtype": name, "shape": value.shape}
        details |= {"order": "F"} if value.flags.fnc else {}
        return Parts("array", cells, details)
    is_number = issubclass(type(value), numpy.generic) and value.dtype.kind in "iuf"
    if is_number and type(value.item()) in ATOM_TYPES:
        return call(value, value.item(), immutable=True)
    return None


def _name_of(dtype: Any, numpy: Any) -> str | None:
    """Returns the name that reads best, of those that lead back to the dtype."""
    for text in (str(dtype), dtype.char):
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            if numpy.dtype(_evaluated(text)) == dtype:
                return text
    return None


def _evaluated(text: str) -> Any:
    return ast.literal_eval(text) if text.startswith(("[", "{")) else text


class Array(Shape):
    """The children are the cells, with the last axis running fastest."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        numpy, dtype = importlib.import_module("numpy"), _evaluated(node.details["dtype"])
        make = numpy.fromiter if dtype == "object" else numpy.array
        array = make(children, dtype=dtype).reshape(node.details["shape"])
        return array.copy(order="F") if "order" in node.details else array

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        shape, dtype = node.details["shape"], _evaluated(node.details["dtype"])
        # array() would turn cells that are lists into another axis.
        make = name("numpy:fromiter" if dtype == "object" else "numpy:array")
        reshape = "" if len(shape) == 1 else f".reshape({shape})"
        reshape += ".copy(order='F')" if "order" in node.details else ""
        return Code(f"{make}([", children, f"], dtype={dtype!r}){reshape}")

    def axes(self, node: Node) -> int:
        return len(node.details["shape"])

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return range(node.details["shape"][axis] if self.axes(node) else 0)

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        shape, cells = node.details["shape"], node.children
        new_shape = (*shape[:axis], len(kept), *shape[axis + 1 :])
        if len(shape) == 1:
            return node.keeping(kept, shape=new_shape)
        inner, outer = math.prod(shape[axis + 1 :]), math.prod(shape[:axis])
        starts = ((block * shape[axis] + n) * inner for block in range(outer) for n in kept)
        slabs = (cells[start : start + inner] for start in starts)
        return node.with_children(itertools.chain.from_iterable(slabs), shape=new_shape)

    def unit(self, node: Node) -> tuple[int, str]:
        return len(node.children), "element"


SHAPES = {"array": Array()}
