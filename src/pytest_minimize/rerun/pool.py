"""Reruns side by side. They start before they are asked for, and answer in the order asked."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from dataclasses import dataclass, field

from .lane import Lane, Rerun
from .protocol import Request
from .runner import TICK, CannotStart, Pulse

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
