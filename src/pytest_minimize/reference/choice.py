"""The reference of one run, set up when the first failure needs it."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ..rerun.invocation import Invocation
from ..rerun.quarters import make_temp
from ..rerun.warden import remove_tree
from .interpreter import is_interpreter, other_python
from .place import NoReference, Place
from .revision import old_revision


class Reference:
    def __init__(self, given: str, invocation: Invocation, tests: Collection[Path]) -> None:
        self.given = given
        self._invocation, self._tests = invocation, tests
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
                    self._place = old_revision(self.given, self._invocation, temp, self._tests)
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
