"""Types that a project has taught us, through the `pytest_minimize_take_apart` hook."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..shape import Code, Naming, Originals, Parts, Shape
from ..tree import ATOM_TYPES, Node
from .opaque import importable_name


@dataclass(frozen=True)
class Taught:
    """A splitter."""

    take_apart: Callable[[object], Any]

    def __call__(self, value: Any) -> Parts | None:
        kind = type(value)
        if kind in ATOM_TYPES or kind.__module__.startswith("pytest_minimize."):
            return None
        if (answer := self.take_apart(value)) is None:
            return None
        if not (isinstance(answer, tuple) and len(answer) == 2 and callable(answer[1])):
            raise TypeError("pytest_minimize_take_apart must return (data, rebuild) or None")
        data, rebuild = answer
        details = {"of": kind.__qualname__, "rebuild": importable_name(rebuild)}
        return Parts("custom", [data], details, needs_original=True, rebuild=rebuild)


class Custom(Shape):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return originals.rebuilder(node)(children[0])

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        if rebuild := node.details["rebuild"]:
            return Code(f"{name(rebuild)}(", children, ")")
        return Code(f"<{node.details['of']} rebuilt from {children[0]}>")

    def content(self, node: Node) -> int:
        return 0


SHAPES = {"custom": Custom()}
