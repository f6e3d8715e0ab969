"""Watching a rerun: the lines that run, and the variables that are read."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..guard.patching import swapped
from ..paths import is_standard
from ..steps.code import Line
from .effects import Watcher


class Trace:
    def __init__(
        self,
        is_watched: Callable[[str], bool],
        entered: Callable[[types.FrameType], None] = lambda frame: None,
        *,
        with_expressions: bool = False,
        watcher: Watcher | None = None,
    ) -> None:
        """`entered` is called before a function of a watched file first runs.

        `with_expressions` also counts lines in lambdas, comprehensions and modules.
        """
        self.hits: dict[Line, int] = {}  # in the order that they first ran
        self.codes: dict[types.CodeType, None] = {}  # in the order that they first ran
        self.lasting: defaultdict[types.CodeType, set[str]] = defaultdict(set)
        self.setting_up: list[str] = []  # higher-scoped fixtures, just now
        self.on_line: Callable[[], None] | None = None
        self._is_watched, self._with_expressions = is_watched, with_expressions
        self._entered, self._watcher = entered, watcher
        self._files: dict[str, bool] = {}
        self._modules: set[object] = set()  # of the watched files
        self._other_modules: set[object] = set()  # of which no one has to hear

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        watcher, ours, others = self._watcher, self._modules, self._other_modules
        known = watcher.known if watcher else set()

        def call(frame: types.FrameType, event: str, argument: object) -> Any:
            """Hears of each of millions of calls, which is why `place_of` is written out."""
            if (module := frame.f_globals.get("__name__")) in others:
                return None
            if (module, frame.f_lineno) in known:
                if frame.f_back and frame.f_back.f_globals.get("__name__") not in ours:
                    return None
            return self._call(frame, event, argument)

        previous = sys.gettrace()
        sys.settrace(call)
        try:
            with watcher.hearing_native_calls() if watcher else contextlib.nullcontext():
                yield
        finally:
            sys.settrace(previous)

    def _call(self, frame: types.FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if (is_ours := self._files.get(code.co_filename)) is None:
            is_ours = self._files[code.co_filename] = self._is_watched(code.co_filename)
            if not is_ours and not self._watcher and is_standard(code.co_filename):
                self._other_modules.add(frame.f_globals.get("__name__"))
        if is_ours and code not in self.codes:
            self.codes[code] = None
            self._modules.add(frame.f_globals.get("__name__"))
            self._entered(frame)
        is_wanted = self._watcher is not None and self._watcher.hear(frame, event)
        if not is_ours:
            return self._line if is_wanted else None
        if self.setting_up:
            self.lasting[code].update(self.setting_up)
        return self._line if self._with_expressions or code.co_name[0] != "<" else None

    def _line(self, frame: types.FrameType, event: str, argument: object) -> Any:
        if event == "line" and self._files[file := frame.f_code.co_filename]:
            line = file, frame.f_lineno
            self.hits[line] = self.hits.get(line, 0) + 1
            if self.on_line:
                self.on_line()
        if self._watcher:
            self._watcher.hear(frame, event)
        return self._line


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Pauses tracing for our own work in a watched rerun, which would be five times slower."""
    trace, profile = sys.gettrace(), sys.getprofile()
    sys.settrace(None)
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(profile if callable(profile) else None)
        sys.settrace(trace)


@contextlib.contextmanager
def variables_noted(read: dict[str, str], unset: Collection[str]) -> Iterator[None]:
    """Notes in `read` each variable that is read with the value that the process was given."""
    kind: Any = type(os.environ)
    look_up = kind.__getitem__
    removed = {name: os.environ.pop(name) for name in unset if name in os.environ}
    given = dict(os.environ)

    def noting(environment: object, name: str) -> Any:
        value = look_up(environment, name)
        if given.get(name) == value:
            read[name] = value
        return value

    try:
        with swapped(kind, "__getitem__", noting):
            yield
    finally:
        os.environ.update(removed)


class Tally:
    """Counts the lines of test code that run: into a file, or up to the one before a crash."""

    def __init__(self, goal: Path | int) -> None:
        self._count = 0
        self._last = goal if isinstance(goal, int) else None
        self._file = None if isinstance(goal, int) else open(goal, "r+b", buffering=0)  # noqa: SIM115

    def __call__(self) -> None:
        self._count += 1
        if self._file:
            self._file.seek(0)
            self._file.write(self._count.to_bytes(8))
        if self._count == self._last:
            pytest.fail("this line would crash", pytrace=False)
