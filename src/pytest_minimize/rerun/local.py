"""Reruns in pytest's own process, for --minimize-isolation=none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import pytest

from ..subjects.variation import Variation
from .alarm import Alarm
from .cleanup import Cleanup
from .core import Core
from .databases import Connections
from .descriptors import Rewinder, writable
from .guard.footprint import Footprint
from .guard.journal import Journal
from .pristine import Pristine
from .protocol import Job, Outcome, Request
from .quarters import make_temp, quarters
from .runner import Limits, Pulse
from .stage import Stage
from .warden import remove_tree


class LocalLauncher:
    name = "none"
    fresh = False

    def __init__(self, item: pytest.Item, variation: Variation, alarm: Alarm) -> None:
        self._parts = item, variation, alarm

    def start(self, job: Job, pulse: Pulse) -> LocalRunner:
        return LocalRunner(*self._parts, job.journal)


class LocalRunner:
    memory = 0

    def __init__(
        self, item: pytest.Item, variation: Variation, alarm: Alarm, journal: Journal
    ) -> None:
        self.usable = True
        self._config = item.config
        self._alarm = alarm
        self._temp = make_temp()
        self._folder = os.getcwd()
        self._cleanup = Cleanup(journal, self._temp.name)
        self._connections = Connections()
        self._library = Pristine()
        self._was_tidy: bool | None = None  # once its fixtures are torn down
        self._open_files = Rewinder(files := writable(item.config))
        self._core = Core(item, variation, Stage(item.session, self._temp, alarm, journal, files))

    def run(self, request: Request, limits: Limits, pulse: Pulse) -> Outcome:
        self._alarm.seconds = limits.seconds
        self._cleanup.changes.lay_out(request.files)
        with self._as_a_runner():
            outcome = self._core.run(request)
            if self._library.is_patched:  # as by a fake file system, which must not reach us
                self._was_tidy = self._core.close(request.fence)
        self.usable = self._cleanup.after_rerun(request, outcome) and self._was_tidy is None
        pulse()
        return outcome

    def close(self, fence: Footprint | None, seconds: float) -> bool:
        self._alarm.seconds = seconds
        try:
            self._cleanup.end_leaked_children()
            if self._was_tidy is not None:
                return self._was_tidy
            with self._as_a_runner():
                return self._core.close(fence)
        finally:
            self._connections.release(self._cleanup.changes.images())
            self._cleanup.finish()
            with contextlib.suppress(OSError):
                os.chdir(self._folder)
            remove_tree(self._temp)

    @contextlib.contextmanager
    def _as_a_runner(self) -> Iterator[None]:
        try:
            with quarters(self._config, self._temp):
                yield
        finally:
            self._open_files.rewind()
