"""Watching which lines of test code the unchanged test runs, and what they patch."""

from __future__ import annotations

import contextlib
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..steps.facts import Line

# A call of one of these, however far below a statement, makes that statement a fence.
_PATCHING = {
    "unittest.mock": ("_patch.__enter__", "_patch_dict._patch_dict", "_patch.decoration_helper"),
    "_pytest.monkeypatch": ("MonkeyPatch.set", "MonkeyPatch.del", "MonkeyPatch.syspath"),
    "contextlib": ("chdir.__enter__",),
    "django.test.utils": ("override_settings.enable",),
    "freezegun.api": ("_freeze_time.start",),
    "responses": ("RequestsMock.start",),
}


class Trace:
    def __init__(
        self, is_test_code: Callable[[str], bool], entered: Callable[[types.FrameType], None]
    ) -> None:
        """`entered` is called before a function of the test code first runs."""
        self.hits: dict[Line, int] = {}
        self.fences: set[Line] = set()
        self.codes: dict[types.CodeType, None] = {}  # in the order that they first ran
        self.lasting: defaultdict[types.CodeType, set[str]] = defaultdict(set)
        self.setting_up: list[str] = []  # higher-scoped fixtures, just now
        self.on_line: Callable[[], None] | None = None
        self._is_test_code = is_test_code
        self._entered = entered
        self._files: dict[str, bool] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        previous = sys.gettrace()
        sys.settrace(self._call)
        try:
            yield
        finally:
            sys.settrace(previous)

    def _call(self, frame: types.FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if (is_ours := self._files.get(code.co_filename)) is None:
            is_ours = self._files[code.co_filename] = self._is_test_code(code.co_filename)
        if not is_ours:
            patching = _PATCHING.get(frame.f_globals.get("__name__"))  # type: ignore[arg-type]
            if patching and code.co_qualname.startswith(patching):
                self.fences.update(lines_running(frame))
            return None
        if code not in self.codes:
            self.codes[code] = None
            self._entered(frame)
        if self.setting_up:
            self.lasting[code].update(self.setting_up)
        return self._line if code.co_name[0] != "<" else None

    def _line(self, frame: types.FrameType, event: str, argument: object) -> Any:
        if event == "line":
            line = frame.f_code.co_filename, frame.f_lineno
            self.hits[line] = self.hits.get(line, 0) + 1
            if self.on_line:
                self.on_line()
        return self._line


def lines_running(frame: types.FrameType | None) -> Iterator[Line]:
    while frame:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
