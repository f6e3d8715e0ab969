"""Reruns side by side. They start before they are asked for, and answer in the order asked."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from ..guard.audit import FILE_VERBS, Verb
from ..guard.rules import Effect, Footprint
from ..remarks import Phrase, Remark
from .process import TICK, CannotStart, Check, Launcher, Limits, Process
from .protocol import Job, Request
from .scenario import Ending, Observation


class Lane:
    """A place for one rerun at a time. It starts its process when it has to, and replaces it."""

    def __init__(
        self, launcher: Launcher, job: Callable[[], Job], end: Callable[[Process], None]
    ) -> None:
        """`job` is asked for each new runner, and `end` closes one."""
        self.start_seconds = 0.0
        self.memory = 0
        self._launcher, self._job, self._end = launcher, job, end
        self._process: Process | None = None
        self._fresh = True

    def run(self, request: Request, limits: Callable[[bool], Limits], check: Check) -> Observation:
        """Runs one request. `limits` is told whether the runner is fresh."""
        if self._process and not self._process.usable:
            self.close()
        if self._process is None:
            began = time.monotonic()
            self._process, self._fresh = self._launcher.start(self._job(), check), True
            self.start_seconds = time.monotonic() - began
        fresh, self._fresh, began = self._fresh, False, time.monotonic()
        observation = self._process.run(request, limits(fresh), check)
        if observation.ending is Ending.SPENT and self._launcher.fresh and not fresh:
            return self.run(request, limits, check)
        self.memory, seconds = self._process.memory, time.monotonic() - began
        if not self._process.usable:  # its files are put back when it ends
            self.close()
        return replace(observation, is_first=fresh, seconds=seconds)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            self._end(process)


Work = Callable[[Lane, Request, Check], Observation]

_EXCLUSIVE = FILE_VERBS | {Verb.LISTEN}
_MOST_PER_LANE = 8  # reruns that are waiting, and answers that no one has asked for yet


class _CalledOff(Exception):
    pass


@dataclass(eq=False)
class _Task:
    key: Hashable
    request: Request
    is_wanted: bool = False  # someone is waiting for it
    answer: futures.Future[Observation] = field(default_factory=futures.Future)


class Pool:
    """Lanes that work side by side. Each busy one has a thread, which only waits for its runner."""

    def __init__(self, lanes: Sequence[Lane], work: Work) -> None:
        self.lanes = list(lanes)  # less those that have lost their runner for good
        self._work = work
        self._lock = threading.Lock()
        self._queue: deque[_Task] = deque()
        self._started: list[_Task] = []
        self._threads: dict[Lane, threading.Thread] = {}
        self._is_draining = False

    def expect(self, requests: Sequence[tuple[Hashable, Request]], *, soon: bool) -> None:
        """Starts or queues a rerun for each request. A key that comes twice gets two."""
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

    def take(self, key: Hashable, request: Request, check: Check) -> Observation:
        """Returns an answer that no one has had yet. With no other work, the first lane runs."""
        with self._lock:
            if (task := next((each for each in self._started if each.key == key), None)) is None:
                self._queue.appendleft(task := self._unqueued(key) or _Task(key, request))
            task.is_wanted = True
            self._dispatch()
        while not futures.wait([task.answer], TICK).done:
            check()
        with self._lock:
            self._started.remove(task)
        return task.answer.result()

    def change_course(self) -> None:
        with self._lock:
            self._queue.clear()

    def drain(self) -> None:
        """Forgets all that is under way, and closes the runners."""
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
            observation: Observation | BaseException
            try:
                observation = self._work(lane, task.request, self._check_draining)
            except BaseException as error:
                observation = error
            with self._lock:
                is_lost = isinstance(observation, CannotStart) and len(self.lanes) > 1
                if is_lost:
                    self.lanes.remove(lane)
                    self._started.remove(task)
                    if not self._is_draining:
                        self._queue.appendleft(task)
                elif isinstance(observation, BaseException):
                    task.answer.set_exception(observation)
                else:
                    task.answer.set_result(observation)
                if is_lost or not self._queue:
                    del self._threads[lane]
                    self._dispatch()
                    return
                task = self._next()

    def _check_draining(self) -> None:
        if self._is_draining:
            raise _CalledOff


def try_side_by_side(
    lanes: Sequence[Lane],
    run: Callable[[Lane], Observation],
    reproduces: Callable[[Observation], bool],
    real: Footprint,
) -> list[Lane] | Remark:
    """Runs the unchanged test in all lanes at once. Returns those that will do, or why none does.

    `real` is what it has touched in the first lane, and gains what it touches in the others.
    """

    def run_if_it_starts(lane: Lane) -> Observation | None:
        with contextlib.suppress(CannotStart):
            return run(lane)
        return None

    footprints = {lane: Footprint() for lane in lanes}
    for _ in range(1 + bool(real.effects)):  # a second round shows the names that change
        with futures.ThreadPoolExecutor(len(lanes)) as threads:
            pairs = zip(lanes, threads.map(run_if_it_starts, lanes), strict=True)
            ran = {lane: observation for lane, observation in pairs if observation}
        for lane, observation in ran.items():
            footprints[lane].learn(observation.footprint)
        if len(lanes := list(ran)) < 2:
            return Phrase.NO_SECOND_RUNNER()
        if misses := sum(not reproduces(observation) for observation in ran.values()):
            return Phrase.DIFFERS_SIDE_BY_SIDE(misses=misses, runs=len(ran))
    if shared := _contested([real, *list(footprints.values())[1:]]):
        return Phrase.SHARED_TARGET(verb=shared.verb, target=shared.target)
    for footprint in footprints.values():
        real.effects |= footprint.effects
        real.patterns |= footprint.patterns
        real.changed |= footprint.changed
    return list(lanes)


def _contested(footprints: Sequence[Footprint]) -> Effect | None:
    """Returns a file or a port that two lanes use, where candidates would see each other's data."""
    uses = Counter(e for each in footprints for e in each.effects if e.verb in _EXCLUSIVE)
    idle = {e for e in uses if e.verb is Verb.CREATE and os.path.isdir(e.target)}
    return min((e for e, count in uses.items() if count > 1 and e not in idle), default=None)


def identities(config: pytest.Config, jobs: int) -> list[dict[str, Any]]:
    """Returns an xdist identity for each lane, so that it gets its own database and port.

    The first lane is left out, since it keeps the identity of this process.
    """
    own = getattr(config, "workerinput", None)
    real = own or {"testrunuid": uuid.uuid4().hex, "mainargv": sys.argv, "workercount": 1}
    number = int(re.sub(r"\D", "", own["workerid"]) or 0) if own else 0
    first = max(real["workercount"], number + 1) + number * (jobs - 1)
    count = real["workercount"] * jobs
    return [real | {"workerid": f"gw{first + n}", "workercount": count} for n in range(jobs - 1)]
