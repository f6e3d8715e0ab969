"""Reruns in pytest's own process, for --minimize-isolation=none."""

from __future__ import annotations

import contextlib
import os
import pathlib
import socket
import subprocess
import sys
from collections.abc import Iterator

import pytest

from .. import internals
from ..guard import redirect
from ..guard.rules import Footprint
from ..inputs.variation import Variation
from ..paths import make_temp
from .cleanup import Cleanup
from .descriptors import sent_to_copies
from .loop import Loop
from .process import Check, Limits
from .protocol import Job, Request
from .quiet import isolated_io
from .reaper import removing
from .scenario import Observation
from .signals import Alarm
from .stage import Stage

_MODULES = (
    *("builtins", "io", "json", "os", "os.path", "pickle", "select", "shutil", "signal"),
    *("socket", "subprocess", "tempfile", "threading", "time"),
)


class LocalLauncher:
    name = "none"
    fresh = False

    def __init__(self, item: pytest.Item, variation: Variation, alarm: Alarm) -> None:
        self._parts = item, variation, alarm

    def start(self, job: Job, check: Check) -> OwnProcess:
        return OwnProcess(*self._parts, job)


class OwnProcess:
    memory = 0

    def __init__(self, item: pytest.Item, variation: Variation, alarm: Alarm, job: Job) -> None:
        self.usable = True
        self._config = item.config
        self._alarm = alarm
        self._temp = make_temp()
        self._removal = contextlib.ExitStack()
        self._removal.enter_context(removing(self._temp))  # a rerun may crash this very process
        self._folder = os.getcwd()
        self._was_tidy: bool | None = None  # once its fixtures are torn down
        redirect.install()
        self._library = Pristine()
        stage = Stage(item.session, self._temp, alarm, job.protection._replace(databases=""))
        self._cleanup = Cleanup(stage.guard.files.rules)
        self._open_files = contextlib.ExitStack()
        self._open_files.enter_context(sent_to_copies(item.config, stage.guard.files))
        self._loop = Loop([item], job.carryovers, stage, lambda _: variation, is_reused=True)

    def run(self, request: Request, limits: Limits, check: Check) -> Observation:
        self._alarm.seconds = limits.seconds
        with isolated_io(self._config, self._temp):
            observation = self._loop.run(request)
            if self._library.is_patched:  # as by a fake file system, which must not reach us
                self._was_tidy = self._loop.close(request.allowed)
        is_last = observation.is_last or self._cleanup.descendants.has_leaked()
        self.usable = not is_last and self._was_tidy is None
        check()
        return observation

    def close(self, allowed: Footprint | None, seconds: float) -> bool:
        self._alarm.seconds = seconds
        try:
            self._cleanup.end_leaked_children()
            if self._was_tidy is not None:
                return self._was_tidy
            with isolated_io(self._config, self._temp):
                return self._loop.close(allowed)
        finally:
            internals.collect_garbage_quietly(self._config)  # or pytest would report it at its end
            self._open_files.close()
            with contextlib.suppress(OSError):
                os.chdir(self._folder)
            self._cleanup.finish()
            self._removal.close()


class Pristine:
    """The parts of the standard library that we rely on, as they are now."""

    def __init__(self) -> None:
        modules = filter(None, map(sys.modules.get, _MODULES))
        self._members = [
            (owner, name, member)
            for owner in (*modules, pathlib.Path, socket.socket, subprocess.Popen)
            for name, member in vars(owner).items()
            if callable(member)
        ]
        self._folder = os.getcwd()

    @property
    def is_patched(self) -> bool:
        return any(vars(owner).get(name, old) is not old for owner, name, old in self._members)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for owner, name, member in self._members:
                if (left := vars(owner).get(name, member)) is not member:
                    setattr(owner, name, member)
                    stack.callback(setattr, owner, name, left)
            with contextlib.suppress(OSError):  # pytest goes back there too, when it finishes
                os.chdir(self._folder)
            yield
