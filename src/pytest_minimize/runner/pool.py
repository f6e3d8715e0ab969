"""Reruns side by side. They start before they are asked for, and answer in the order asked."""

from __future__ import annotations

import re
import sys
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pytest

from .process import TICK, CannotStart, Launcher, Limits, Pulse, Runner
from .protocol import Ending, Job, Outcome, Request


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


Work = Callable[[Lane, Request, Pulse], Rerun]

_MOST_PER_LANE = 8  # reruns that are waiting, and answers that no one has asked for yet


class _CalledOff(Exception):
    pass


@dataclass(eq=False)
class _Task:
    key: Hashable
    request: Request
    is_wanted: bool = False  # someone is waiting for it
    answer: futures.Future[Rerun] = field(default_factory=futures.Future)


class Pool:
    """Each busy lane has a thread, which only waits for its runner."""

    def __init__(self, lanes: Sequence[Lane], work: Work) -> None:
        self.lanes = list(lanes)  # less those that have lost their runner for good
        self._work = work
        self._lock = threading.Lock()
        self._queue: deque[_Task] = deque()
        self._started: list[_Task] = []
        self._threads: dict[Lane, threading.Thread] = {}
        self._is_draining = False

    def expect(self, requests: Sequence[tuple[Hashable, Request]], *, soon: bool) -> None:
        """Have a rerun under way or waiting for each. A key that comes twice gets two."""
        with self._lock:
            started = Counter(task.key for task in self._started)
            tasks = []
            for key, request in requests:
                started[key] -= 1
                if started[key] < 0:
                    tasks.append(self._unqueued(key) or _Task(key, request))
            self._queue = deque([*tasks, *self._queue] if soon else [*self._queue, *tasks])
            while len(self._queue) > _MOST_PER_LANE * len(self.lanes):
                self._queue.pop()
            self._dispatch()

    def take(self, key: Hashable, request: Request, pulse: Pulse) -> Rerun:
        """Every rerun answers just once. With no other work, it is the first lane that runs."""
        with self._lock:
            if (task := next((each for each in self._started if each.key == key), None)) is None:
                self._queue.appendleft(task := self._unqueued(key) or _Task(key, request))
            task.is_wanted = True
            self._dispatch()
        while not futures.wait([task.answer], TICK).done:
            pulse()
        with self._lock:
            self._started.remove(task)
        return task.answer.result()

    def change_course(self) -> None:
        with self._lock:
            self._queue.clear()

    def drain(self) -> None:
        """Forget all that is under way, and close the runners."""
        with self._lock:
            self._queue.clear()
            self._is_draining = True
            threads = list(self._threads.values())
        for thread in threads:
            thread.join()
        with futures.ThreadPoolExecutor(len(self.lanes)) as closing:
            list(closing.map(Lane.close, self.lanes))
        self._started.clear()
        self._is_draining = False

    def _unqueued(self, key: Hashable) -> _Task | None:
        if task := next((each for each in self._queue if each.key == key), None):
            self._queue.remove(task)
        return task

    def _dispatch(self) -> None:
        for lane in self.lanes:
            if self._queue and lane not in self._threads:
                thread = threading.Thread(
                    target=self._serve, args=(lane, self._next()), daemon=True
                )
                self._threads[lane] = thread
                thread.start()

    def _next(self) -> _Task:
        unclaimed = [task for task in self._started if task.answer.done() and not task.is_wanted]
        if len(unclaimed) > _MOST_PER_LANE * len(self.lanes):
            self._started.remove(unclaimed[0])
        self._started.append(task := self._queue.popleft())
        return task

    def _serve(self, lane: Lane, task: _Task) -> None:
        while True:
            outcome: Rerun | BaseException
            try:
                outcome = self._work(lane, task.request, self._pulse)
            except BaseException as error:
                outcome = error
            with self._lock:
                is_lost = isinstance(outcome, CannotStart) and len(self.lanes) > 1
                if is_lost:
                    self.lanes.remove(lane)
                    self._started.remove(task)
                    self._queue.extendleft([task] * (not self._is_draining))
                elif isinstance(outcome, BaseException):
                    task.answer.set_exception(outcome)
                else:
                    task.answer.set_result(outcome)
                if is_lost or not self._queue:
                    del self._threads[lane]
                    self._dispatch()
                    return
                task = self._next()

    def _pulse(self) -> None:
        if self._is_draining:
            raise _CalledOff


def identities(config: pytest.Config, jobs: int) -> list[dict[str, Any]]:
    """A `workerinput` for each runner but the first, which keeps the identity of this process."""
    own = getattr(config, "workerinput", None)
    real = own or {"testrunuid": uuid.uuid4().hex, "mainargv": sys.argv, "workercount": 1}
    number = int(re.sub(r"\D", "", own["workerid"]) or 0) if own else 0
    first = max(real["workercount"], number + 1) + number * (jobs - 1)
    count = real["workercount"] * jobs
    return [real | {"workerid": f"gw{first + n}", "workercount": count} for n in range(jobs - 1)]


def variables_of(identity: dict[str, Any]) -> dict[str, str]:
    return {
        "PYTEST_XDIST_WORKER": identity["workerid"],
        "PYTEST_XDIST_WORKER_COUNT": str(identity["workercount"]),
        "PYTEST_XDIST_TESTRUNUID": identity["testrunuid"],
    }
