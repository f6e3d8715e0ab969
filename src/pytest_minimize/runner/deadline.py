"""The clock of one cause: its budget, what it has spent, and how long a rerun may take."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..guard.patching import swapped
from ..remarks import Phrase, Remark
from ..search.flakiness import CONFIRMATION
from ..search.oracle import Stopped
from .process import Limits
from .signals import Interruption

_SLACK = 5  # a rerun may take this many times what recent ones took
_TRACING = 5  # how much slower a test can get while its lines are watched
_SLOW, _PLENTY = 0.25, 200  # seconds, and reruns
_SHORTEST_LIMIT = 1.0
_SHORTEST_AFTER_HANGS = 0.4  # once hangs are known to be real, each should cost little
_HANGS_TO_BE_SURE = 3
_BASELINE_ALLOWANCE = 5.0
_SHARE_OF_FIRST_RERUN = 2 / 3  # of the time left; the rest is for finding out why it hangs
_SHARE_OF_THE_CHECKS = 1 / 3  # of the budget, unless the confirmation alone takes more
_MEMORY_ALLOWANCE = 2**30
_OVERRUN_SECONDS = 1.0  # for a check that is about to end


class Effort(NamedTuple):
    seconds: float = 0.0
    reruns: int = 0


class Deadline:
    def __init__(
        self,
        budget: float,
        interruption: Interruption,
        show: Callable[[Remark], None],
        expected: float,
        spent: Effort,
    ) -> None:
        """`show` is given the progress. The test should take `expected`, with its set-up."""
        self.budget, self.interruption = budget, interruption
        self.whole_budget = budget  # with any time that is being saved
        self.reruns, self.hangs = spent.reruns, 0
        self.search_stopped_at: float | None = None  # to leave time for the checks
        self._show, self._activity = show, Phrase.SHRINKING(size=0)
        self._thread, self._lock = threading.get_ident(), threading.Lock()
        self._memory = 0  # the most that the unchanged test held
        self._began = time.monotonic() - spent.seconds
        self._deadline = budget + _OVERRUN_SECONDS
        self.expected = expected
        self._recent: deque[float] = deque(maxlen=20)
        self._slowest_late = 0.0  # the slowest rerun that ended only when given more time
        self._first_rerun = 0.0  # in a runner, which includes its higher-scoped fixtures
        self._runner_start = 0.0
        self._best = 0.0
        self._survey = 0.0  # it may have paid for what earlier tests had warmed up in the real run

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        return max(self.budget - self.elapsed, 0)

    @property
    def effort(self) -> Effort:
        return Effort(self.elapsed, self.reruns)

    def show(self, activity: Remark) -> None:
        self._activity = activity

    def check(self, activity: Remark | None = None) -> None:
        """Shows the progress, as every wait has to. Raises Stopped at the limit or a signal."""
        self._activity = activity or self._activity
        if self.interruption.cause or self.elapsed > self._deadline:
            raise Stopped
        if threading.get_ident() == self._thread:
            self._show(self._activity.kind(**self._activity.facts, left=self.left))

    def checking(self) -> contextlib.AbstractContextManager[None]:
        """Makes the progress line say meanwhile that the result is being checked."""
        return swapped(self, "_activity", Phrase.CHECKING())

    def limited_to(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        return swapped(self, "_deadline", min(self._deadline, self.elapsed + seconds))

    @contextlib.contextmanager
    def saving(self, seconds: float) -> Iterator[None]:
        """Makes the budget smaller by that much meanwhile."""
        self.budget, self._deadline = self.budget - seconds, self._deadline - seconds
        try:
            yield
        finally:
            self.budget, self._deadline = self.budget + seconds, self._deadline + seconds

    def allows_search(self, has_time: bool) -> bool:
        if not has_time:
            self.search_stopped_at = self.elapsed
        return has_time

    def note_survey(self, seconds: float) -> None:
        self._survey = max(self._survey, seconds)

    @property
    def cold_seconds(self) -> float:
        """The most that the test took in a fresh runner."""
        return max(self._first_rerun, self._survey)

    @property
    def has_few_reruns(self) -> bool:
        """Whether the test is so slow that the budget does not allow running everything twice."""
        return min(self._recent, default=0) > max(_SLOW, self.budget / _PLENTY)

    def note_start(self, seconds: float) -> None:
        self._runner_start = seconds

    def count_rerun(self) -> None:
        with self._lock:
            self.reruns += 1

    def note_memory(self, held: int) -> None:
        self._memory = max(self._memory, held)

    def note_late(self, seconds: float) -> None:
        self._slowest_late = max(self._slowest_late, seconds)

    def note_rerun(self, seconds: float, *, fresh: bool, reproduced: bool) -> None:
        if fresh:
            self._first_rerun = max(self._first_rerun, seconds)
        else:
            self._recent.append(seconds)
            self._best = seconds if reproduced else self._best

    def untraced(self, seconds: float) -> float:
        """Returns what a run would have taken if its lines had not been watched."""
        return min(seconds, max(seconds / _TRACING, self.expected))

    def limits(self, *, unchanged: bool, fresh: bool, patient: bool, may_hang: bool) -> Limits:
        """Returns the limits of one rerun. With `may_hang`, even the first does not get long."""
        usual = max(self._recent, default=self._first_rerun)
        floor = _SHORTEST_LIMIT if self.hangs < _HANGS_TO_BE_SURE else _SHORTEST_AFTER_HANGS
        seconds = max(floor, _SLACK * usual, 2 * self._slowest_late) + 2 * self.cold_seconds * fresh
        if unchanged or patient:
            plenty = (3 + _TRACING * unchanged) * self.expected + _BASELINE_ALLOWANCE
            seconds = max(2 * seconds, plenty)
        if unchanged and fresh and not may_hang:
            seconds = max(seconds, _SHARE_OF_FIRST_RERUN * self.left)
        left = self._deadline - self.elapsed
        memory = None if unchanged else self.most_memory
        return Limits(min(seconds, max(left, floor)), max(floor, 2 * usual), memory)

    @property
    def most_memory(self) -> int:
        return 2 * self._memory + _MEMORY_ALLOWANCE

    @property
    def teardown_seconds(self) -> float:
        return 2 * max(self.expected, self._first_rerun) + _BASELINE_ALLOWANCE

    def reserve(self, startup_seconds: float, *, isolated: bool, has_reference: bool) -> float:
        """Returns the time for one more candidate, the confirmation, and the final checks."""
        fresh = self._runner_start + self._first_rerun
        each = fresh if isolated or not self._recent else max(self._best, self._recent[-1])
        needed = (len(CONFIRMATION) + 1) * each + fresh + startup_seconds + self._first_rerun
        for_files = startup_seconds + 2 * self._first_rerun + has_reference * (2 * each + 4 * fresh)
        return max(needed, min(needed + for_files, _SHARE_OF_THE_CHECKS * self.budget))
