"""Running a script inside a process that has nothing of the project, and saying how it ended."""

from __future__ import annotations

import ast
import contextlib
import importlib
import os
import sys
import tempfile
import threading
import traceback
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..paths import is_installed, is_standard, project_modules
from .literals import plain_copy
from .outcomes import Outcome
from .text import NOTE

_LINGERING_SECONDS = 0.2


class Tried(NamedTuple):
    outcome: Outcome
    has_files: bool
    lingers: bool  # a thread would keep Python from exiting


def prepare(modules: Iterable[str]) -> None:
    """Imports the libraries once, for all the forks of this process."""
    sys.path[:] = [each for each in sys.path if is_installed(os.path.join(each, ""))]
    importlib.invalidate_caches()
    for name in modules:
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(name)


def tried(text: str) -> Tried | None:
    """Returns None if it failed before its last statement, or has imported the project."""
    notes, modules = list[Any](), project_modules()
    (file := Path(tempfile.mkdtemp(), "script.py")).write_text(text, "utf-8")
    os.chdir(folder := tempfile.mkdtemp())
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    setattr(main, NOTE, lambda *value: notes.append(plain_copy(*value) if value else None))
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT * (NOTE in text)
    try:
        if work := eval(compile(text, file, "exec", flags, dont_inherit=True), vars(main)):
            importlib.import_module("asyncio").run(work)
        outcome = Outcome(notes[-1] if notes else None)
    except (Exception, SystemExit) as error:
        outcome = _raised(error)
    if (NOTE in text and not notes) or project_modules() != modules:
        return None
    threads = [t for t in threading.enumerate() if not (t.daemon or t is threading.main_thread())]
    for thread in threads if NOTE not in text else ():
        thread.join(_LINGERING_SECONDS)
    return Tried(outcome, bool(os.listdir(folder)), any(t.is_alive() for t in threads))


def _raised(error: BaseException) -> Outcome:
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    inside = [c for c in codes if is_installed(c.co_filename) and not is_standard(c.co_filename)]
    functions = (each.co_name for each in inside if "pytest_minimize" not in each.co_filename)
    name = f"{type(error).__module__}:{type(error).__qualname__}"
    return Outcome(None, True, name, str(error), tuple(functions))
