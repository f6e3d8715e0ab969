"""The exceptions that the code under test caught or logged on its way to a failing check.

A web framework answers each with the same status, so only they tell two such failures apart.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import types
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from .signature import traceback_steps

CAUGHT = "caught"  # the field of a failure that holds them
_END_OF_A_LOOP = (StopIteration, StopAsyncIteration)


class CaughtExceptions:
    """A plugin that notes them, but not in fixtures: tracing slows those that make much data."""

    def __init__(self) -> None:
        self.found: set[str] = set()
        self.is_under_test: Callable[[str], bool] | None = None  # None turns it off

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        if self.is_under_test is None:
            return (yield)
        with _noted(self.found, self.is_under_test):
            return (yield)


@contextlib.contextmanager
def _noted(found: set[str], is_under_test: Callable[[str], bool]) -> Iterator[None]:
    make_record = logging.getLogRecordFactory()

    def note(error: object, traceback: types.TracebackType | None) -> None:
        if traceback and isinstance(error, Exception) and not isinstance(error, _END_OF_A_LOOP):
            *_, last = traceback_steps(traceback)
            file = os.path.basename(last.tb_frame.f_code.co_filename)
            line = last.tb_lineno if file.endswith(".py") else 0  # a template's lines move
            found.add(f"<{type(error).__name__} at {file}:{line}>")

    def inside(frame: types.FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            note(*argument[1:])
        return inside

    def call(frame: types.FrameType, event: str, argument: object) -> Any:
        """Traces the code under test. It avoids `f_code`, which raises an audit event."""
        file = frame.f_globals.get("__file__")
        if not (isinstance(file, str) and is_under_test(file)):
            return None
        frame.f_trace_lines = False
        return inside

    def noting_record(*given: Any, **options: Any) -> logging.LogRecord:
        if isinstance((record := make_record(*given, **options)).exc_info, tuple):
            note(*record.exc_info[1:])
        return record

    previous = sys.gettrace()
    logging.setLogRecordFactory(noting_record)
    sys.settrace(call)
    try:
        yield
    finally:
        sys.settrace(previous)
        if logging.getLogRecordFactory() is noting_record:
            logging.setLogRecordFactory(make_record)
