"""What rebuilding takes from the test's own inputs: classes, and objects that we pass through."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..shapes.capture import Captured, capture, split, steps_of, unwrapped
from ..shapes.shape import Parts, Splitter, Unbuildable
from ..shapes.tree import Node, Origin
from .loans import Loan


class Missing(Unbuildable):
    """The test's input no longer holds something that the candidate points at."""


def require(wanted: Iterable[str], known: Container[str], kind: str) -> None:
    for name in wanted:
        if name not in known:
            raise Missing(f"the test no longer has the {kind} {name}")


class Supply:
    def __init__(
        self, values: Mapping[str, Any], splitters: Sequence[Splitter], *, reused: bool
    ) -> None:
        """`reused` says that the same objects serve more than one rerun."""
        self.values = values
        self.classes: dict[str, type] = {}
        self.splitters = splitters
        self._reused = reused
        self._objects: dict[Origin, Any] = {}
        self._parts: dict[int, Parts] = {}
        self._loans: dict[int, Loan] = {}
        self._lent: dict[int, Any] = {}
        self._folders: list[Path] = []

    def capture(self, names: Sequence[str]) -> Captured:
        captured = capture({name: self.values[name] for name in names}, self.splitters)
        self._objects |= captured.objects
        self.classes |= captured.classes
        return captured

    def lend_everything(self) -> None:
        """Take copies now: the test is about to get the originals."""
        for value in (*self.values.values(), *self._objects.values()):
            self.lend(value)

    def begin_rerun(self) -> None:
        self._lent.clear()

    @contextlib.contextmanager
    def not_lending(self) -> Iterator[None]:
        """For values that no test will get."""
        reused, self._reused = self._reused, False
        try:
            yield
        finally:
            self._reused = reused

    def scratch(self) -> Path:
        self._folders.append(folder := Path(tempfile.mkdtemp(prefix="minimize-data-")))
        return folder

    def discard_copies(self) -> None:
        while self._folders:
            shutil.rmtree(self._folders.pop(), ignore_errors=True)

    def rebuilder(self, node: Node) -> Callable[[Any], Any]:
        with self.not_lending():
            rebuild = self._split(self.original(node)).rebuild
        if rebuild is None:
            raise Missing(f"no hook takes a {node.details['of']} apart any more")
        return rebuild

    def lend(self, value: Any) -> Any:
        if not self._reused:
            return value
        if id(value) not in self._lent:
            if id(value) not in self._loans:
                self._loans[id(value)] = Loan(value)
            self._lent[id(value)] = self._loans[id(value)].take()
        return self._lent[id(value)]

    def original(self, node: Node) -> Any:
        assert node.origin
        if node.origin not in self._objects:
            self._objects[node.origin] = self._locate(node.origin)
        return self.lend(self._objects[node.origin])

    def class_of(self, node: Node) -> Any:
        name = node.details["class"]
        if name not in self.classes:
            for input_name in self.values:
                with contextlib.suppress(Exception):
                    self.classes |= self.capture([input_name]).classes
        if name not in self.classes:  # it may have moved to another module
            qualname = name.partition(":")[2]
            moved = [kind for kind in self.classes.values() if kind.__qualname__ == qualname]
            if not moved:
                raise Missing(f"the test's inputs no longer hold a {qualname}")
            self.classes[name] = moved[0]
        return self.classes[name]

    def _split(self, value: Any) -> Parts:
        if id(value) not in self._parts:
            self._parts[id(value)] = split(value, self.splitters)
        return self._parts[id(value)]

    def _locate(self, origin: Origin) -> Any:
        expected = origin.type.partition(":")[2]
        with contextlib.suppress(LookupError, ValueError):
            value = self.values[origin.input]
            for step in origin.steps:
                parts = self._split(value)
                value = parts.children[steps_of(parts).index(step)]
            if type(value := unwrapped(value)).__qualname__ == expected:
                return value
        raise Missing(f"{origin.input} no longer holds a {expected} where it did")
