"""The child processes of a runner: taking the guard to them, hearing from them, and ending them.

A Python child finds `startup/sitecustomize.py` on its path, and so starts a guard of its own. All
of a runner's processes write what they see to one log, in the folder of the runner's guard.
"""

from __future__ import annotations

import contextlib
import enum
import signal
import time
from collections.abc import Collection, Mapping
from json import dumps, loads
from typing import Any

from . import disk
from .disk import paths, real

VARIABLE = "PYTEST_MINIMIZE_GUARD"  # startup/sitecustomize.py has the same name
_STARTUP: str = paths.join(paths.dirname(paths.abspath(__file__)), "startup")
_EXIT_SECONDS = 2
_TRIES_WHILE_LOADING = 50


class Life(enum.StrEnum):
    """How long a child is meant to last."""

    TEST = "test"
    RUNNER = "runner"  # an import or a higher-scoped fixture has started it
    SESSION = "session"  # it is a pytest of ours


class Entry(enum.StrEnum):
    STARTED = enum.auto()  # process id (0 if unknown), start time, life, program, is it given data
    GUARDED = enum.auto()  # process id
    EFFECT = enum.auto()  # verb, target
    REFUSED = enum.auto()  # what it was about to do
    UNSAVED = enum.auto()  # the path, and why
    SERVER = enum.auto()  # the one that was off limits
    NEW_SERVER = enum.auto()


def with_guard(variables: Mapping[Any, Any], folder: str, life: Life) -> dict[str, str]:
    plain = without_guard(variables)
    path = real.pathsep.join(filter(None, [_STARTUP, plain.get("PYTHONPATH")]))
    return plain | {"PYTHONPATH": path, VARIABLE: f"{life} {folder}"}


def without_guard(variables: Mapping[Any, Any]) -> dict[str, str]:
    plain = {real.fsdecode(name): real.fsdecode(value) for name, value in variables.items()}
    first, _, rest = plain.get("PYTHONPATH", "").partition(real.pathsep)
    if plain.pop(VARIABLE, None) and first == _STARTUP:
        del plain["PYTHONPATH"]
        plain |= {"PYTHONPATH": rest} if rest else {}
    return plain


class ChildLog:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file: str = paths.join(folder, "children")
        self._read_up_to = 0

    def add(self, entry: Entry, *fields: object) -> None:
        with contextlib.suppress(OSError):  # its runner is gone
            disk.make_folder(self._folder)
            disk.append(self._file, dumps([entry, *fields]).encode())

    def news(self) -> list[list[Any]]:
        lines = disk.read(self._file, self._read_up_to).rpartition(b"\n")[0]
        self._read_up_to += len(lines) + bool(lines)
        return [loads(line) for line in lines.splitlines()]


def start_time(pid: int) -> str:
    """Returns what tells a process from a later one with its id, or "" if ended or off Linux."""
    with contextlib.suppress(OSError, IndexError):
        state, *fields = disk.read(f"/proc/{pid}/stat").rpartition(b")")[2].split() or [b"Z"]
        return "" if state == b"Z" else fields[18].decode()
    return ""


class Descendants:
    """The processes that a runner has started, also outside its group. Only Linux shows them."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._log = ChildLog(folder)
        self._started: dict[int, tuple[str, Life]] = {}

    def has_leaked(self) -> bool:
        """Returns whether a child of the last rerun still runs."""
        return self.catch_up() and bool(self._running([Life.TEST]))

    def end(self, lives: Collection[Life] = tuple(Life)) -> None:
        self.catch_up()
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._started and (running := self._running(lives)):
            for pid in running:
                with contextlib.suppress(OSError):
                    real.kill(pid, signal.SIGKILL)
            if time.monotonic() > deadline:
                return
            time.sleep(0.002)

    def catch_up(self) -> bool:
        """Reads the log, which goes with its runner. Returns whether a child has started."""
        started = [fields for entry, *fields in self._log.news() if entry == Entry.STARTED]
        self._started |= {pid: (time, Life(life)) for pid, time, life, *_ in started}
        return bool(started)

    def _running(self, lives: Collection[Life]) -> set[int]:
        found = {
            pid
            for pid, (time, life) in self._started.items()
            if life in lives and time and start_time(pid) == time
        }
        marks = {real.fsencode(f"{VARIABLE}={life} {self._folder}") for life in lives}
        for name in real.listdir("/proc") if disk.is_folder("/proc") else ():
            with contextlib.suppress(OSError):
                if name.isdigit() and marks & _variables_of(name):
                    found.add(int(name))
        return found


def _variables_of(pid: str) -> set[bytes]:
    """Returns a process's variables. It waits while that loads a program, and so shows none."""
    for _ in range(_TRIES_WHILE_LOADING):
        state = disk.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:1]
        if variables := disk.read(f"/proc/{pid}/environ"):
            return set(variables.split(b"\0"))
        if state not in ([b"R"], [b"D"]) or not paths.exists(f"/proc/{pid}/exe"):
            break
        time.sleep(0.002)
    return set()
