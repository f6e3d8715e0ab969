"""Reruns in pytest's own process, for --minimize-isolation=none."""

from __future__ import annotations

import contextlib
import os

import pytest

from ..subjects.variation import Variation
from .alarm import Alarm
from .core import Core
from .guard.footprint import Footprint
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
        return LocalRunner(*self._parts)


class LocalRunner:
    usable = True
    memory = 0

    def __init__(self, item: pytest.Item, variation: Variation, alarm: Alarm) -> None:
        self._config = item.config
        self._alarm = alarm
        self._temp = make_temp()
        self._folder = os.getcwd()
        self._core = Core(item, variation, Stage(item.session, self._temp, alarm))

    def run(self, request: Request, limits: Limits, pulse: Pulse) -> Outcome:
        self._alarm.seconds = limits.seconds
        with quarters(self._config, self._temp):
            outcome = self._core.run(request)
        pulse()
        return outcome

    def close(self, fence: Footprint | None, seconds: float) -> bool:
        self._alarm.seconds = seconds
        try:
            with quarters(self._config, self._temp):
                return self._core.close(fence)
        finally:
            with contextlib.suppress(OSError):
                os.chdir(self._folder)
            remove_tree(self._temp)
