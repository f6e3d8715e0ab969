"""What edited test code has compared or computed in one rerun, and the values that it is given."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..steps.plan import Site
from ..values.builder import Builder, NoOriginals
from ..values.capture import capture
from ..values.intake import as_expression
from ..values.shape import Fixed
from ..values.tree import Node, Tree

SNAPSHOT = re.compile(r"(?:syrupy|inline_snapshot|snapshottest|pytest_regressions)\.")


class Seen(NamedTuple):
    """The operands of the last comparison, each as inputs with one named "value"."""

    sides: tuple[Node | None, Node | None] = (None, None)
    times: int = 0  # that it was reached
    recorded: Mapping[tuple[Site, int], Tree] = {}  # of the expressions that ran just once


class _Snapshot:
    """Stands for a snapshot object, which does not show what it holds."""


class Operands:
    """The object whose `see`, `record` and `value` the edited test code calls."""

    def __init__(self) -> None:
        self.values: dict[bytes, Node] = {}
        self._recorded: dict[tuple[Site, int], Tree] = {}
        self._sides: list[Node | None] = [None, None]
        self._counts = [0, 0]

    @property
    def seen(self) -> Seen:
        recorded = {key: tree for key, tree in self._recorded.items() if tree is not None}
        return Seen((self._sides[0], self._sides[1]), max(self._counts), recorded)

    def see(self, side: int, value: object) -> object:
        self._counts[side] += 1
        self._sides[side] = None
        with contextlib.suppress(Exception):
            is_approximate = type(value).__name__.startswith("Approx")
            exact = getattr(value, "expected", value) if is_approximate else value
            if SNAPSHOT.search(f"{type(value).__module__}.{type(value).__name__}"):
                exact = Fixed(_Snapshot())
            self._sides[side] = capture({"value": exact}).inputs
        return value

    def record(self, function: str, statement: int, number: int, value: object) -> object:
        key = Site(function, statement), number
        is_first, self._recorded[key] = key not in self._recorded, None
        with contextlib.suppress(Exception):
            self._recorded[key] = as_expression(value) if is_first else None
        return value

    def value(self, digest: bytes) -> object:
        return Builder(self.values[digest], NoOriginals()).make("value")

    def __repr__(self) -> str:
        return "minimize"
