"""What a comparison compared in one rerun, and the expected value that it is given."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..values.capture import capture
from ..values.rebuild import Builder
from ..values.shape import Fixed, Unbuildable
from ..values.tree import Node

_SNAPSHOT = re.compile(r"(?:syrupy|inline_snapshot|snapshottest)\.")
_VALUE_MODULES = {"builtins", "collections", "datetime", "fractions", "numpy", "types"}


class Seen(NamedTuple):
    """The operands of the last comparison, each as inputs with one named "value"."""

    sides: tuple[Node | None, Node | None] = (None, None)
    times: int = 0  # that it was reached


class _Snapshot:
    """Stands for a snapshot object, which does not show what it holds."""


class Operands:
    """Edited test code calls `see` and `expect`."""

    def __init__(self) -> None:
        self.expected: list[Node] = []
        self._sides: list[Node | None] = [None, None]
        self._counts = [0, 0]

    @property
    def seen(self) -> Seen:
        return Seen((self._sides[0], self._sides[1]), max(self._counts))

    def see(self, side: int, value: object) -> object:
        self._counts[side] += 1
        self._sides[side] = None
        with contextlib.suppress(Exception):
            is_approximate = type(value).__name__.startswith("Approx")
            exact = getattr(value, "expected", value) if is_approximate else value
            if _SNAPSHOT.search(f"{type(value).__module__}.{type(value).__name__}"):
                exact = Fixed(_Snapshot())
            self._sides[side] = capture({"value": exact}).inputs
        return value

    def expect(self) -> object:
        return Builder(self.expected[0], _ValueClasses()).make("value")

    def __repr__(self) -> str:
        return "minimize"


class _ValueClasses:
    """A replay file names these, so only classes that hold data, and are imported, will do."""

    def class_of(self, node: Node) -> Any:
        module, _, qualname = node.details["class"].partition(":")
        with contextlib.suppress(KeyError, AttributeError):
            kind = functools.reduce(getattr, qualname.split("."), sys.modules[module])
            if isinstance(kind, type) and _holds_data(kind):
                return kind
        raise Unbuildable(f"an expected value cannot be a {qualname}")

    def original(self, node: Node) -> Any:
        raise Unbuildable("an expected value cannot hold an opaque object")

    def rebuilder(self, node: Node) -> Callable[[Any], Any]:
        raise Unbuildable("an expected value cannot hold a custom type")

    def scratch(self) -> Path:
        raise Unbuildable("an expected value cannot hold a file")


def _holds_data(kind: type) -> bool:
    if kind.__module__ in _VALUE_MODULES:
        return kind.__module__ != "types" or kind.__name__ == "SimpleNamespace"
    is_record = any(hasattr(kind, mark) for mark in ("__attrs_attrs__", "__fields_set__"))
    is_container = issubclass(kind, tuple | list | dict | set | str | enum.Enum)
    return is_record or is_container or dataclasses.is_dataclass(kind)
