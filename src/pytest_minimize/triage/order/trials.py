"""The oracle for orders. Each rerun has a fresh process, and only the victim's outcome counts."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...guard.journal import CannotSave
from ...guard.rules import Footprint
from ...marker import MARKER, item_settings
from ...report.text import counted
from ...runner.address import Address
from ...runner.process import Launcher, Limits
from ...runner.protocol import Ending, Job, Outcome, Prelude, Request, Turn
from ...search.oracle import Answer, Stopped, Verdict
from ...search.strict import CONFIRMATION
from ..bench import Bench
from ..failed import FailedTest
from ..oracle.experiment import Broken
from ..oracle.matcher import Matcher
from ..oracle.pace import Pace
from .candidate import Order, Part

_OVERHEAD = 0.0001  # seconds that even an import, or a skipped test, is taken to weigh
_FEW, _QUICK = 4, 0.1  # tests and seconds, up to which a second opinion is cheap
_SLACK, _ALLOWANCE = 5, 5.0
_MOST_LESSONS = 2  # the second shows which names are new in every run


class Trials:
    width = 1  # side by side, earlier tests could meet through their files and services

    def __init__(self, test: FailedTest, bench: Bench, pace: Pace, launcher: Launcher) -> None:
        self.launcher = launcher
        self.matcher = Matcher(test.log.failures, test.settings.match)
        self.footprint = Footprint(is_loose=True)  # of the tests as they are written
        self.allowed: Footprint | None = self.footprint
        self.writers: dict[str, int] = {}  # the test that first touched each file
        self.fates: dict[int, object] = {}  # how each edited test may end, if it does not pass
        self.mishaps: list[Outcome] = []
        self.modules: set[str] = set()
        self.reruns = 0
        self.last = Outcome(Ending.PASSED)
        self._test, self._bench, self._pace = test, bench, pace
        self._history = bench.history
        self._address = functools.cache(lambda n: Address.exactly(bench.history.items[n]))
        self._bare = 0.0  # what a rerun of the victim alone takes
        self._lessons = 0
        self._has_learnt_a_start = False
        self._listed: set[Part] = set()  # whose modules are known
        self._state = ""

    @functools.cached_property
    def whole(self) -> Order:
        """The tests that ran before the victim, less those that must not run again."""
        return Order(tuple(n for n in range(self._test.position) if self._may_run(n)))

    def weigh(self, part: Part) -> float:
        return _OVERHEAD + (self._history.seconds[part] if isinstance(part, int) else 0)

    def seconds(self, order: Order) -> float:
        return self._bare + sum(map(self.weigh, order.tests))

    def is_slow(self, order: Order) -> bool:
        """So is every edit of a polluter, for there are many, and each needs a process."""
        return bool(order.variants) or len(order.tests) > _FEW or self.seconds(order) > _QUICK

    def fits(self, order: Order) -> bool:
        return self._pace.elapsed + self.seconds(order) + self.reserve < self._pace.budget

    @property
    def reserve(self) -> float:
        """For confirming a short order, and for checking its command."""
        return (len(CONFIRMATION) + 1) * self._bare + self._bench.startup_seconds

    def has_time_to_search(self, best: Order) -> bool:
        self._state = f"{counted(len(best.parts), 'suspect')}, "
        self._pulse()
        return self._pace.allows_search(self.fits(Order()))

    def expect(self, candidates: Sequence[Order], *, soon: bool) -> None:
        pass

    def change_course(self) -> None:
        pass

    def refresh(self) -> None:
        pass

    def isolate(self) -> bool:
        return False

    def ask(self, order: Order) -> Answer | None:
        outcome = self.run(order)
        while outcome.ending is Ending.BLOCKED and self._learn(order, outcome):
            outcome = self.run(order)
        if outcome.ending is Ending.INVALID:
            return None
        verdict = self.matcher.verdict(outcome, None)
        if verdict is Verdict.INCONCLUSIVE:
            self.mishaps.append(outcome)
        for position, fate in outcome.fates.items():
            # A polluter that an edit has broken would keep the command failing after the fix.
            is_broken = fate.ending is not Ending.PASSED
            if is_broken and fate.place != self.fates.get(order.tests[position]):
                verdict = Verdict.DOES_NOT if verdict is Verdict.REPRODUCES else verdict
        return Answer(verdict, outcome.ending is Ending.PASSED, fresh=True)

    def run(self, order: Order, surveyed: int | None = None) -> Outcome:
        is_free = self._test.settings.unguarded or (bool(order.parts) and order == self.whole)
        is_new = not self._listed.issuperset(order.parts) and len(order.parts) <= _FEW
        self._listed.update(order.parts if is_new else ())
        allowed = None if is_free else self.allowed
        request = Request(None, allowed=allowed, list_modules=is_new)
        return self._run(order, request, surveyed)

    def prelude(
        self, order: Order, surveyed: int | None = None, victim: int | None = None
    ) -> Prelude:
        turns = tuple(
            Turn(self._address(n), order.variants.get(n), n == surveyed) for n in order.tests
        )
        last = self._test.item if victim is None else self._history.items[victim]
        own = dict.fromkeys([*(turn.address.path for turn in turns), last.path])
        wanted = {*own, *(part for part in order.parts if isinstance(part, Path))}
        files = (file for file in self._history.files if file in wanted)
        return Prelude(tuple(dict.fromkeys([*files, *own])), turns)

    def _may_run(self, position: int) -> bool:
        item = self._history.items[position]
        is_marked = item.get_closest_marker(MARKER) is not None
        return not (is_marked and item_settings(item, self._bench.settings).opted_out)

    def _learn(self, order: Order, blocked: Outcome) -> bool:
        """Only the order that really ran may show the guard what these tests can touch."""
        if self.allowed is not self.footprint or self._lessons == _MOST_LESSONS:
            return False
        if blocked.stopped_at is not None and not self._has_learnt_a_start:
            start = Order(
                tuple(n for n in self.whole.tests if n <= order.tests[blocked.stopped_at])
            )
            if 2 * self.seconds(start) < self.seconds(self.whole) and self.fits(start):
                self._has_learnt_a_start = True
                self._run(Order(start.parts[:-1]), Request(None), victim=start.tests[-1])
                return True
        if not self.fits(self.whole):
            return False
        self._lessons += 1
        self._run(self.whole, Request(None))
        return True

    def _run(
        self, order: Order, request: Request, surveyed: int | None = None, victim: int | None = None
    ) -> Outcome:
        self._pulse()
        began = time.monotonic()
        address = self._address(self._test.position if victim is None else victim)
        job = Job(
            address,
            self._bench.settings,
            self._bench.invocation.journal,
            self.prelude(order, surveyed, victim),
        )
        job = job if victim is not None else replace(job, examples=self._test.examples)
        expected = self.seconds(order) + self._test.seconds + self._bench.setup_seconds
        runner = self.launcher.start(job, self._pulse)
        try:
            limits = Limits(
                _SLACK * expected + 2 * self._pace.cold_seconds + _ALLOWANCE, _ALLOWANCE
            )
            outcome = runner.run(request, limits, self._pulse)
        finally:
            runner.close(request.allowed, _ALLOWANCE)
        if outcome.ending is Ending.UNSAVED and request.allowed is None:
            raise CannotSave(outcome.detail)
        if outcome.ending is Ending.BROKEN:
            raise Broken(outcome.detail)
        if not order.parts and victim is None:
            self._bare = time.monotonic() - began
        self.reruns += outcome.ending is not Ending.INVALID
        self.footprint.learn(outcome.footprint)
        for file, position in outcome.writers.items():
            self.writers.setdefault(file, order.tests[position])
        self.last = outcome
        self.modules.update(outcome.modules)
        return outcome

    def _pulse(self) -> None:
        if self._bench.interruption or self._pace.is_over:
            raise Stopped
        state = f"{self._state}{counted(self.reruns, 'rerun')}, {self._pace.left:.0f} s left"
        self._bench.show_progress(self._test.item.nodeid, state)
