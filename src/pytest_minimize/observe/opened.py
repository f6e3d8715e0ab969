"""Every file that this process opens from some point on, those read at import included."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from .. import events

_paths: set[str] = set()


def start_noting() -> None:
    """For the rest of this process's life."""
    absolute, decode = os.path.abspath, os.fsdecode

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        with contextlib.suppress(TypeError, OSError):
            _paths.add(absolute(decode(arguments[0])))

    events.subscribe(("open", "sqlite3.connect"), hear)


def noted() -> frozenset[str]:
    return frozenset(_paths)
