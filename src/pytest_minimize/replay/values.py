"""Values as they are written in a replay file. docs/reference.md has the schema."""

from __future__ import annotations

import math
import re
from typing import Any

from ..shapes.catalog import SHAPES
from ..shapes.tree import Node, Origin, Tree

_DEEPEST = 40  # JSON readers recurse, so deeper parts go to a table
_EXACT_IN_JSON = 2**53
_SURROGATE = re.compile("[\ud800-\udfff]")


class ValueWriter:
    def __init__(self) -> None:
        self._waiting: list[Node] = []

    def write(self, tree: Tree, depth: int = 0) -> Any:
        if not isinstance(tree, Node):
            return _write_atom(tree)
        if depth == _DEEPEST:
            self._waiting.append(tree)
            return {"type": "part", "number": len(self._waiting) - 1}
        written = {"type": tree.kind, **tree.details}
        if tree.origin:
            written["origin"] = tree.origin._asdict()
        return written | {"items": [self.write(child, depth + 1) for child in tree.children]}

    def parts(self) -> list[Any]:
        return [self.write(node) for node in self._waiting]  # the list grows meanwhile


def _write_atom(atom: Tree) -> Any:
    if isinstance(atom, bytes):
        return {"type": "bytes", "hex": atom.hex()}
    if isinstance(atom, str) and _SURROGATE.search(atom):  # JSON would pair them up
        return {"type": "str", "hex": atom.encode("utf-8", "surrogatepass").hex()}
    if isinstance(atom, float) and not math.isfinite(atom):
        return {"type": "float", "text": repr(atom)}
    if isinstance(atom, int) and abs(atom) > _EXACT_IN_JSON:
        return {"type": "int", "hex": hex(atom)}
    return atom


def _frozen(detail: Any) -> Any:
    return tuple(map(_frozen, detail)) if isinstance(detail, list) else detail


class ValueReader:
    """Raises LookupError, TypeError or ValueError on anything that is not a value."""

    def __init__(self, parts: list[Any]) -> None:
        self._parts: dict[int, Tree] = {}
        for number in reversed(range(len(parts))):
            self._parts[number] = self.read(parts[number])

    def read(self, written: Any) -> Tree:
        if written is None or isinstance(written, bool | int | float | str):
            return written
        match kind := written["type"]:
            case "bytes":
                return bytes.fromhex(written["hex"])
            case "str":
                return bytes.fromhex(written["hex"]).decode("utf-8", "surrogatepass")
            case "float":
                return float(written["text"])
            case "int":
                return int(written["hex"], 16)
            case "part":
                return self._parts[written["number"]]
        if kind not in SHAPES:
            raise ValueError(f"unknown type {kind!r}")
        details = {
            key: _frozen(value)
            for key, value in written.items()
            if key not in ("type", "items", "origin")
        }
        origin = None
        if (place := written.get("origin")) is not None:
            origin = Origin(place["input"], tuple(place["steps"]), place["type"])
        return Node(kind, map(self.read, written["items"]), details, origin)
