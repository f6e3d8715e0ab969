"""The reference of one run, set up when the first failure needs it."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import pytest

from ..rerun.invocation import Invocation
from ..rerun.quarters import make_temp
from ..rerun.warden import remove_tree
from .interpreter import is_interpreter, other_python
from .place import NoReference, Place
from .revision import old_revision


class Reference:
    def __init__(self, given: str, invocation: Invocation, items: Collection[pytest.Item]) -> None:
        self.given = given
        self._invocation, self._items = invocation, items
        self._temp: Path | None = None
        self._place: Place | NoReference | None = None

    def place(self) -> Place:
        """Raises NoReference."""
        if self._place is None:
            self._temp = temp = make_temp()
            try:
                if is_interpreter(self.given, self._invocation.folder):
                    self._place = other_python(self.given, self._invocation, temp)
                else:
                    tests = set(_test_files(self._items))
                    self._place = old_revision(self.given, self._invocation, temp, tests)
            except (NoReference, OSError) as error:
                self._place = NoReference(str(error))
        if isinstance(self._place, NoReference):
            raise self._place
        return self._place

    def not_used(self, cause: object) -> str:
        return (
            f"--minimize-against={self.given} was not used: {str(cause).strip().splitlines()[-1]}"
        )

    def close(self) -> None:
        if self._temp:
            remove_tree(self._temp)


def _test_files(items: Collection[pytest.Item]) -> Iterator[Path]:
    """Wherever pytest has found them. A module with a doctest is code under test."""
    for item in items:
        if not (isinstance(item, pytest.DoctestItem) and item.path.suffix == ".py"):
            yield item.path
    functions = [item for item in items if isinstance(item, pytest.Function)]
    # A test can be inherited or imported from a file that is not collected.
    for name in {getattr(each.function, "__module__", None) for each in functions}:
        if file := getattr(sys.modules.get(name or ""), "__file__", None):
            yield Path(file)
