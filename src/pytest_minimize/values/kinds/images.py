"""Pillow images. Pillow is used only if the tests have imported it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ..shape import MOST_CHARACTERS, ROWS, Code, LeftWhole, Naming, Originals, Parts, Shape
from ..tree import Node

_ONE_BYTE_EACH = {"1": "1;8"}  # as it is, this mode packs eight pixels into a byte


def split(value: Any) -> Parts | None:
    pillow = sys.modules.get("PIL.Image")
    if pillow is None or not issubclass(type(value), pillow.Image):
        return None
    if getattr(value, "tile", None) or value.format:  # it is tied to its file, which can shrink
        return None
    if 4 * value.width * value.height > MOST_CHARACTERS:
        raise LeftWhole(f"it has more than {MOST_CHARACTERS // 4:,} pixels")
    details = {"mode": value.mode, "size": value.size}
    if value.mode in ("P", "PA"):
        details["palette"] = tuple(value.getpalette() or ())
    if value.info:
        return None
    pixels = (value.convert("L") if value.mode in _ONE_BYTE_EACH else value).tobytes()
    return Parts("image", [pixels], details)


def _decoding(node: Node) -> tuple[str, ...]:
    raw = _ONE_BYTE_EACH.get(node.details["mode"])
    return ("raw", raw) if raw else ()


def _pixels(node: Node) -> bytes:
    pixels = node.children[0]
    assert isinstance(pixels, bytes)
    return pixels


class Image(Shape):
    """The one child holds the pixels, row by row."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        mode, size = node.details["mode"], node.details["size"]
        pillow = importlib.import_module("PIL.Image")
        image = pillow.frombytes(mode, size, children[0], *_decoding(node))
        if palette := node.details.get("palette"):
            image.putpalette(palette)
        return image

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        pillow, given = name("PIL:Image"), [repr(node.details[key]) for key in ("mode", "size")]
        if not any(_pixels(node)):
            return Code(f"{pillow}.new(", given, ")")
        return Code(f"{pillow}.frombytes(", [*given, *children, *map(repr, _decoding(node))], ")")

    def afterwards(self, node: Node, children: list[str], variable: str) -> list[str]:
        palette = node.details.get("palette")
        return [f"{variable}.putpalette({list(palette)})"] if palette else []

    def axes(self, node: Node) -> int:
        return 2

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        width, height = node.details["size"]
        return range(height if axis == ROWS else width)

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        (width, height), pixels = node.details["size"], _pixels(node)
        depth = len(pixels) // max(width * height, 1)
        rows = [pixels[n * width * depth : (n + 1) * width * depth] for n in range(height)]
        if axis == ROWS:
            return node.with_children([b"".join(rows[n] for n in kept)], size=(width, len(kept)))
        cut = b"".join(row[n * depth : (n + 1) * depth] for row in rows for n in kept)
        return node.with_children([cut], size=(len(kept), height))

    def alternatives(self, node: Node) -> Iterator[Node]:
        yield node.with_children([bytes(len(_pixels(node)))])

    def unit(self, node: Node) -> tuple[int, str]:
        width, height = node.details["size"]
        return width * height, "pixel"


SHAPES = {"image": Image(editable=False)}
