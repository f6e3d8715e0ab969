"""Running a test as it is written, after earlier tests. Each such rerun has a fresh process."""

from __future__ import annotations

import functools
import time
from dataclasses import replace

from ..guard.rules import Footprint
from ..search.flakiness import CONFIRMATION
from .process import Launcher, Limits, ReachesServers, raise_for_faults, run_once
from .protocol import Job, Request, Watch
from .scenario import ALONE, Ending, Observation, Scenario
from .task import Task

_FEW, _QUICK = 4, 0.1  # tests and seconds, up to which a second opinion is cheap
_SLACK, _ALLOWANCE = 5, 5.0
_MOST_LESSONS = 2  # the second shows which names are new in every run


class EarlierTestsReachServers(ReachesServers):
    """Earlier tests reach such servers, and are left out of every order from now on."""


class Orders:
    """The part of a runner that knows what orders cost, and what the real one may touch."""

    def __init__(self, task: Task, known: Footprint | None) -> None:
        self.footprint = Footprint(is_loose=True)  # of the tests as they are written
        self.writers: dict[str, int] = {}  # the test that first touched each file
        self._task, self._history, self._deadline = task, task.history, task.deadline
        self._alone = 0.0  # what a rerun with no earlier test takes
        self._lessons = 0
        self._has_learnt_a_start = False
        if known:
            self.footprint.learn(known)
            self.footprint.patterns |= known.patterns

    @functools.cached_property
    def real(self) -> Scenario:
        """The order that really ran before the test, less the tests that must not run again."""
        return ALONE.after(n for n in self._task.before if self._task.run.may_rerun(n))

    def seconds(self, order: Scenario) -> float:
        return self._alone + sum(map(self._history.weigh, order.tests))

    def is_slow(self, order: Scenario) -> bool:
        """Returns whether an order is slow or has edits, which each need their own process."""
        return bool(order.variants) or len(order.tests) > _FEW or self.seconds(order) > _QUICK

    def fits(self, order: Scenario) -> bool:
        return self._deadline.elapsed + self.seconds(order) + self.reserve < self._deadline.budget

    @property
    def reserve(self) -> float:
        """The seconds that it takes to confirm a short order, and to check its command."""
        return (len(CONFIRMATION) + 1) * self._alone + self._task.launchers.startup_seconds

    def run_unedited(self, launcher: Launcher, order: Scenario) -> Observation:
        """Runs tests as written. Only the real order may show the guard what they can touch."""
        is_free = self._task.settings.unguarded or (bool(order.earlier) and order == self.real)
        allowed = None if is_free else self.footprint
        observation = self.run(launcher, order, Watch(), allowed)
        while observation.ending is Ending.BLOCKED and self._learn(launcher, order, observation):
            observation = self.run(launcher, order, Watch(), allowed)
        return observation

    def run(
        self,
        launcher: Launcher,
        order: Scenario,
        watch: Watch,
        allowed: Footprint | None,
        last: int | None = None,
    ) -> Observation:
        """Runs an order in a fresh process. `last` takes the place of the failing test."""
        deadline, began = self._deadline, time.monotonic()
        request = Request((*map(order.variants.get, order.tests), None), watch, allowed)
        set_ups = sum(self._history.set_ups.values()) if order.earlier else 0
        expected = self.seconds(order) + deadline.expected + set_ups
        limits = Limits(_SLACK * expected + 2 * deadline.cold_seconds + _ALLOWANCE, _ALLOWANCE)
        deadline.check()
        process = launcher.start(self._job(order, watch, last), deadline.check)
        observation = run_once(process, request, limits, deadline.check)
        if observation.reaching:
            reaching = {order.tests[n]: names for n, names in observation.reaching.items()}
            self._history.reaching |= reaching
            raise EarlierTestsReachServers(sorted({n for each in reaching.values() for n in each}))
        raise_for_faults(observation, allowed)
        if observation.ending is not Ending.INVALID:
            deadline.count_rerun()
        if order == ALONE and last is None:
            self._alone = time.monotonic() - began
        self.footprint.learn(observation.footprint)
        for file, number in observation.writers.items():
            self.writers.setdefault(file, order.tests[number])
        return replace(observation, is_first=True, seconds=time.monotonic() - began)

    def _job(self, order: Scenario, watch: Watch, last: int | None) -> Job:
        test, run = self._task.test, self._task.run
        carryovers = [replace(test.carryover, draws={})] if last is None else []
        job = run.job_for(order, [test.position if last is None else last], carryovers)
        if watch.survey_earlier is None:
            return job
        surveyed = self._history.items[order.tests[watch.survey_earlier]]
        return replace(job, edited_files=job.edited_files | {surveyed.path})

    def _learn(self, launcher: Launcher, order: Scenario, blocked: Observation) -> bool:
        """Runs the real order, or its start, unguarded. Returns False if that teaches no more."""
        if self._lessons == _MOST_LESSONS:
            return False
        if blocked.stopped_at is not None and not self._has_learnt_a_start:
            start = ALONE.after(n for n in self.real.tests if n <= order.tests[blocked.stopped_at])
            if 2 * self.seconds(start) < self.seconds(self.real) and self.fits(start):
                self._has_learnt_a_start = True
                self.run(launcher, ALONE.after(start.tests[:-1]), Watch(), None, start.tests[-1])
                return True
        if not self.fits(self.real):
            return False
        self._lessons += 1
        self.run(launcher, self.real, Watch(), None)
        return True
