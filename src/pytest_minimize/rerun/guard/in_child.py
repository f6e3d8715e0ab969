"""The guard inside a Python process that a rerun, or the plugin, has started."""

from __future__ import annotations

import contextlib
import os
import sys

from .children import VARIABLE, Life, without_guard
from .fence import Fence
from .rules import read_rules

_for_life = contextlib.ExitStack()


def start() -> None:
    life, _, folder = os.environ[VARIABLE].partition(" ")
    plain = without_guard(os.environ)
    for name in ("PYTHONPATH", VARIABLE):
        del os.environ[name]
    os.environ.update(plain)
    fence = Fence(read_rules(folder), Life(life))
    _for_life.enter_context(fence.watching_as_child())
    fence.report_guarded([os.getpid(), *([os.getppid()] if sys.platform == "win32" else [])])
