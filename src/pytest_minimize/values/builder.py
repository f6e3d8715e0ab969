"""Making a fresh value from its tree, also where there is no original to point at."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .inputs import Fold, bundle
from .kinds import instances, opaque, shape_of
from .shape import Originals, Unbuildable
from .spelled import evaluate
from .tree import Atom, Node, Tree

_VALUE_MODULES = {"builtins", "collections", "datetime", "fractions", "numpy"}
_MANY = 16
_FORM, _CHILDREN = operator.attrgetter("kind", "flat"), operator.attrgetter("children")
_NAMESPACE = ("types", "SimpleNamespace")


class Builder(Fold[Any]):
    """Values made by one builder share what their trees share, and nothing with any other's."""

    def __init__(self, inputs: Node, originals: Originals) -> None:
        super().__init__(inputs)
        self._originals = originals

    def atom(self, atom: Atom) -> Any:
        return atom

    def atoms(self, node: Node) -> list[Any]:
        return list(node.children)

    def records(self, node: Node) -> list[Any] | None:
        rows: Any = node.children
        if len(rows) < _MANY or set(map(type, rows)) != {Node}:
            return None
        if len(forms := set(map(_FORM, rows))) > 1 or not rows[0].flat or rows[0].kind == "ref":
            return None
        if forms == {("dict", True)}:
            return [dict(zip(parts, parts)) for parts in map(iter, map(_CHILDREN, rows))]  # noqa: B905
        shape, originals = shape_of(rows[0]), self._originals
        return None if shape.is_whole else [shape.build(r, [*r.children], originals) for r in rows]

    def whole(self, node: Node, children: list[Any], depth: int) -> Any:
        return shape_of(node).build(node, children, self._originals)

    def shell(self, node: Node) -> Any:
        return shape_of(node).shell(node, self._originals)

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        shape_of(node).fill(shell, node, children)


def built(tree: Tree) -> Any:
    return Builder(bundle({"value": tree}), NoOriginals()).make("value")


class NoOriginals:
    """A replay file names these, so only classes that hold data, and are imported, will do."""

    def class_of(self, node: Node) -> Any:
        kind = _imported(node.details["class"])
        if isinstance(kind, type) and (_holds_data(kind) or instances.is_harmless(kind, node)):
            return kind
        raise Unbuildable(f"a {node.details['class']} cannot be made from its name")

    def original(self, node: Node) -> Any:
        if "code" not in node.details:
            raise Unbuildable("it holds an opaque object")
        names = {f"n{number}": name for number, name in enumerate(node.details["names"])}

        def look_up(dotted: str) -> Any:
            first, dot, rest = dotted.partition(".")
            found = _imported(name := names[first] + dot + rest)
            if name != "datetime:timezone.utc" and not opaque.has_a_faithful_repr(found):
                raise Unbuildable(f"{name} is no class of plain values")
            return found

        return evaluate(node.details["code"].format(*names), look_up)

    def rebuilder(self, node: Node) -> Callable[[Any], Any]:
        raise Unbuildable("it holds a custom type")

    def copy_of(self, node: Node) -> Path:
        raise Unbuildable("it holds a file")


def _imported(name: str) -> object:
    module, _, qualname = name.partition(":")
    try:
        return functools.reduce(getattr, qualname.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        return None


def _holds_data(kind: type) -> bool:
    if kind.__module__ in _VALUE_MODULES or (kind.__module__, kind.__name__) == _NAMESPACE:
        return True
    is_record = any(hasattr(kind, mark) for mark in ("__attrs_attrs__", "__fields_set__"))
    is_container = issubclass(kind, tuple | list | dict | set | str | enum.Enum)
    return is_record or is_container or dataclasses.is_dataclass(kind)
