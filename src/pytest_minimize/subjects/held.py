"""Values that higher-scoped fixtures were built from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..shapes.tree import Node
from .loans import fingerprint


class Held:
    """Hands out the same object while it is still right, so that those fixtures can stay alive."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[Node, Any, bytes | None]] = {}

    def get(self, name: str, tree: Node, make: Callable[[str], Any]) -> Any:
        if name in self._held:
            made_from, value, state = self._held[name]
            if made_from == tree and state is not None and state == fingerprint(value):
                return value
        value = make(name)
        self._held[name] = tree, value, fingerprint(value)
        return value

    def forget(self, name: str) -> None:
        self._held.pop(name, None)
