"""Every file that this process opens from some point on, those read at import included."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

_paths: set[str] = set()


def start_noting() -> None:
    """For the rest of this process's life."""
    absolute, decode = os.path.abspath, os.fsdecode

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "sqlite3.connect"):
            with contextlib.suppress(TypeError, OSError):
                _paths.add(absolute(decode(arguments[0])))

    sys.addaudithook(hear)


def noted() -> frozenset[str]:
    return frozenset(_paths)
