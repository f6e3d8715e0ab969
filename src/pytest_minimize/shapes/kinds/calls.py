"""Values that are rebuilt by calling their class, so that its own validation applies."""

from __future__ import annotations

import keyword
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

from ..shape import Code, Naming, Parts, Shape, Workshop, qualified_name
from ..tree import Node


def call(
    value: object,
    *positional: Any,
    named: Mapping[str, Any] | None = None,
    optional: Collection[str] = (),
    immutable: bool = False,
) -> Parts:
    """Deleting an `optional` argument returns that field to its default."""
    named = named or {}
    details = {
        "class": qualified_name(type(value)),
        "fields": ("",) * len(positional) + tuple(named),
        "optional": tuple(name for name in named if name in optional),
    }
    return Parts("call", [*positional, *named.values()], details, immutable)


def wrapper(value: object, *positional: Any, **named: Any) -> Parts:
    """A container, whose content is its last positional argument."""
    parts = call(value, *positional, named=named)
    parts.details["content"] = len(positional) - 1
    return parts


def _arguments(node: Node, children: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    pairs = list(zip(node.details["fields"], children, strict=True))
    return [child for name, child in pairs if not name], {n: child for n, child in pairs if n}


class Call(Shape):
    def build(self, node: Node, children: list[Any], workshop: Workshop) -> Any:
        positional, named = _arguments(node, children)
        value = workshop.class_of(node)(*positional, **named)
        if node.origin:  # attributes that were hung on the container afterwards
            for name, attribute in vars(workshop.original(node)).items():
                vars(value).setdefault(name, attribute)
        return value

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        items, named = _arguments(node, children)
        for field, value in named.items():
            plain = field.isidentifier() and not keyword.iskeyword(field)
            items.append(f"{field}={value}" if plain else f"**{{{field!r}: {value}}}")
        return Code(f"{name(node.details['class'])}(", items, ")")

    def labels(self, node: Node, axis: int) -> Sequence[Hashable]:
        return list(node.details["optional"])

    def slots(self, node: Node) -> Sequence[Hashable]:
        return [name or position for position, name in enumerate(node.details["fields"])]

    def select(self, node: Node, axis: int, kept: Sequence[int]) -> Node:
        optional = tuple(node.details["optional"][n] for n in kept)
        gone = set(node.details["optional"]).difference(optional)
        pairs = [
            p for p in zip(node.details["fields"], node.children, strict=True) if p[0] not in gone
        ]
        fields = tuple(name for name, _ in pairs)
        return node.with_children((child for _, child in pairs), fields=fields, optional=optional)

    def content(self, node: Node) -> int | None:
        position: int | None = node.details.get("content")
        return position

    def alternatives(self, node: Node) -> Iterator[Node]:
        if node.details["class"] in ("datetime:date", "datetime:datetime"):
            # Calendar bugs follow the weekday and the leap year, not the size of the year.
            for year in range(1, 10):
                yield node.with_children((year, 1, 1, *node.children[3:]))
                yield node.with_children((year, *node.children[1:]))

    def shell(self, node: Node, workshop: Workshop) -> Any:
        kind = workshop.class_of(node)
        return kind.__new__(kind)

    def fill(self, shell: Any, node: Node, children: list[Any]) -> None:
        positional, named = _arguments(node, children)
        shell.__init__(*positional, **named)

    def cycle_code(self, node: Node, children: list[str], name: Naming) -> tuple[str, Code]:
        kind = name(node.details["class"])
        return f"{kind}.__new__({kind})", Code(
            "__init__(", self.code(node, children, name).items, ")"
        )


SHAPES = {"call": Call()}
