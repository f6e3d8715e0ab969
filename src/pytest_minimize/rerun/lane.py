"""A place for one rerun at a time. It starts its runner when it has to, and replaces it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from .protocol import Ending, Job, Outcome, Request
from .runner import Launcher, Limits, Pulse, Runner


class Rerun(NamedTuple):
    outcome: Outcome
    fresh: bool  # nothing had run in that runner before
    seconds: float


class Lane:
    def __init__(self, launcher: Launcher, job: Job, end: Callable[[Runner], None]) -> None:
        """`end` closes a runner."""
        self.reruns = 0
        self.start_seconds = 0.0
        self.memory = 0
        self._launcher, self._job, self._end = launcher, job, end
        self._runner: Runner | None = None
        self._fresh = True

    def run(self, request: Request, limits: Callable[[bool], Limits], pulse: Pulse) -> Rerun:
        """`limits` is told whether the runner is fresh."""
        if self._runner and not self._runner.usable:
            self.close()
        if self._runner is None:
            began = time.monotonic()
            self._runner, self._fresh = self._launcher.start(self._job, pulse), True
            self.start_seconds = time.monotonic() - began
        fresh, self._fresh, began = self._fresh, False, time.monotonic()
        outcome = self._runner.run(request, limits(fresh), pulse)
        if outcome.ending is Ending.SPENT and self._launcher.fresh and not fresh:
            return self.run(request, limits, pulse)
        self.reruns += outcome.ending not in (Ending.INVALID, Ending.SPENT)
        self.memory, seconds = self._runner.memory, time.monotonic() - began
        if not self._runner.usable:  # its files are put back when it ends
            self.close()
        return Rerun(outcome, fresh, seconds)

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            self._end(runner)
