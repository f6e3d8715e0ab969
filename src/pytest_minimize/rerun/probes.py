"""What a rerun can be asked to watch or to change, beyond its candidate."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..steps.facts import Line


@contextlib.contextmanager
def lines_noted(lines: dict[Line, None], is_wanted: Callable[[str], bool]) -> Iterator[None]:
    """They end up in the order in which each first ran."""
    files: dict[str, bool] = {}

    def on_line(frame: types.FrameType, event: str, argument: object) -> Any:
        if event == "line":
            lines[frame.f_code.co_filename, frame.f_lineno] = None
        return on_line

    def on_call(frame: types.FrameType, event: str, argument: object) -> Any:
        if (file := frame.f_code.co_filename) not in files:
            files[file] = is_wanted(file)
        return on_line if files[file] else None

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)


@contextlib.contextmanager
def variables_noted(read: dict[str, str], unset: Collection[str]) -> Iterator[None]:
    """Notes those that are read with the value that the process was given."""
    kind: Any = type(os.environ)
    look_up = kind.__getitem__
    removed = {name: os.environ.pop(name) for name in unset if name in os.environ}
    given = dict(os.environ)

    def noting(environment: object, name: str) -> Any:
        value = look_up(environment, name)
        if given.get(name) == value:
            read[name] = value
        return value

    kind.__getitem__ = noting
    try:
        yield
    finally:
        kind.__getitem__ = look_up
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
