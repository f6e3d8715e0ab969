"""Lists, tuples, sets and dicts."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from ..shape import Code, Listed, Naming, Originals, Parts, Shape
from ..tree import Node, identity
from .opaque import stable_repr


def split(value: Any) -> Parts | None:
    kind = type(value)
    if kind is list or kind is tuple:
        return Parts(kind.__name__, value, immutable=kind is tuple)
    if kind is dict:
        return Parts("dict", list(itertools.chain.from_iterable(value.items())))
    if kind is set or kind is frozenset:
        return Parts(kind.__name__, sorted(value, key=_set_order), immutable=kind is frozenset)
    return None


def _set_order(member: Any) -> tuple[str, Any]:
    """Returns a sort key that is the same in every process, unlike the order of iteration."""
    kind = type(member)
    return kind.__name__, member if kind in (int, str, bytes) else stable_repr(member)


def _distinct(members: Sequence[Any]) -> bool:
    return len(set(members)) == len(members)


class List(Listed):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return children

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        return Code("[", children, "]")

    def shell(self, node: Node, originals: Originals) -> Any:
        return []

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        shell.extend(children)

    def cycle_code(self, node: Node, children: list[str], name: Naming) -> tuple[str, Code]:
        return "[]", Code("extend([", children, "])")


class Tuple(Listed):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return tuple(children)

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        return Code("(", children, ",)" if len(children) == 1 else ")")


class FrozenSet(Listed):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return frozenset(children)

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        whole = name("builtins:frozenset")
        return Code(f"{whole}({{", children, "})") if children else Code(f"{whole}()")

    def accepts(self, node: Node) -> bool:
        return _distinct(node.children)


class Set(FrozenSet):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return set(children)

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        return Code("{", children, "}") if children else Code(f"{name('builtins:set')}()")

    def shell(self, node: Node, originals: Originals) -> Any:
        return set()

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        shell.update(children)

    def cycle_code(self, node: Node, children: list[str], name: Naming) -> tuple[str, Code]:
        return f"{name('builtins:set')}()", Code("update([", children, "])")


class Dict(Shape):
    """Keys and values alternate among the children."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        parts = iter(children)
        return dict(zip(parts, parts, strict=True))

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        pairs = zip(children[::2], children[1::2], strict=True)
        return Code("{", [f"{key}: {value}" for key, value in pairs], "}")

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return [identity(key) for key in node.children[::2]]

    def slots(self, node: Node) -> Sequence[Hashable]:
        return [(role, key) for key in self.labels(node, 0) for role in ("key", "value")]

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        children = node.children
        return node.with_children([part for n in kept for part in children[2 * n : 2 * n + 2]])

    def accepts(self, node: Node) -> bool:
        return _distinct(node.children[::2])

    def unit(self, node: Node) -> tuple[int, str]:
        return len(node.children) // 2, "key"

    def shell(self, node: Node, originals: Originals) -> Any:
        return {}

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        shell.update(zip(children[::2], children[1::2], strict=True))

    def cycle_code(self, node: Node, children: list[str], name: Naming) -> tuple[str, Code]:
        return "{}", Code("update({", self.code(node, children, name).items, "})")


SHAPES = {
    "list": List(counts="item"),
    "tuple": Tuple(counts="item"),
    "set": Set(counts="item"),
    "frozenset": FrozenSet(counts="item"),
    "dict": Dict(),
}
