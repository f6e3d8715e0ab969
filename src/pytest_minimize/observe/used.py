"""The files that this process opens, and the functions that it runs, its imports included."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import threading
import types
from typing import Any

from .. import events
from ..steps.code import Line

_files: set[str] = set()
_functions: dict[Line, None] = {}


def start_noting(with_files: bool, functions_in: tuple[str, ...]) -> None:
    """Takes notes until this process ends. `functions_in` are the ends of the watched paths."""
    absolute, decode = os.path.abspath, os.fsdecode
    is_watched = functools.cache(lambda file: file.replace(os.sep, "/").endswith(functions_in))

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        with contextlib.suppress(TypeError, OSError):
            _files.add(absolute(decode(arguments[0])))

    def call(frame: types.FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        if is_watched(code.co_filename) and code.co_flags & inspect.CO_OPTIMIZED:
            _functions[code.co_filename, code.co_firstlineno] = None

    if with_files:
        events.subscribe(("open", "sqlite3.connect"), hear)
    if functions_in:
        threading.settrace(call)
        sys.settrace(call)


def files() -> frozenset[str]:
    return frozenset(_files)


def functions() -> tuple[Line, ...]:
    return tuple(_functions)
