"""The exceptions that the code under test caught or logged on its way to a failing check.

A web framework answers each with the same status, so only they tell two such failures apart.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from .signature import traceback_steps

CAUGHT = "caught"  # the field of a failure that holds them
_END_OF_A_LOOP = (StopIteration, StopAsyncIteration)


@contextlib.contextmanager
def exceptions_noted(found: set[str], is_under_test: Callable[[str], bool]) -> Iterator[None]:
    is_watched, make_record = functools.cache(is_under_test), logging.getLogRecordFactory()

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
        if not is_watched(frame.f_code.co_filename):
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
