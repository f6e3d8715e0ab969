"""From a test that does not fail on its own to the least that has to come before it."""

from __future__ import annotations

import contextlib

from ...guard.rules import Footprint
from ...report.result import Result, Status
from ...runner.process import Launcher
from ...runner.spawn import SpawnLauncher
from ..baseline import Unreduced
from ..bench import Bench
from ..failed import FailedTest
from ..memory import Memory
from ..oracle.experiment import SETBACKS
from ..oracle.pace import Pace
from ..publishing.verification import NotInANewPytest, expect_command
from . import precedents, reasons
from .candidate import ALONE, Order
from .evidence import Blocks, Evidence, TooLong
from .narrowing import narrow
from .publication import OrderPublication
from .suspects import lineups
from .trials import Trials


class Inquiry:
    """`ending` is what becomes of the failure if no order explains it."""

    def __init__(
        self,
        test: FailedTest,
        bench: Bench,
        pace: Pace,
        result: Result,
        ending: Unreduced,
        memory: Memory,
    ) -> None:
        self._test, self._bench, self._pace, self._result = test, bench, pace, result
        self._ending, self._memory = ending, memory
        self._trials: list[Trials] = []  # one for each kind of runner that was used
        self._files = [f for f in dict.fromkeys(bench.history.files) if f != test.item.path]

    def among_tests(self, launcher: Launcher, footprint: Footprint) -> None:
        """For a test that has not failed alone in such a runner."""
        self._investigate(self._begin(launcher, footprint), only_imports=False)

    def in_a_new_pytest(self, footprint: Footprint, *, is_forked: bool) -> None:
        """For a test that fails alone here, where all files are imported or tests have run."""
        if not self._files and (is_forked or not self._test.position):
            raise self._ending
        try:
            evidence = self._begin(SpawnLauncher(self._bench.invocation), footprint)
        except SETBACKS:
            raise self._ending from None
        if not evidence.passes_alone:
            raise self._ending
        for remarks in (self._result.caveats, self._result.notes, self._result.inputs):
            remarks.clear()  # they were about a search in a process that was not clean
        self._result.reference = None
        self._ending = Unreduced(Status.NOT_REPRODUCED, "on its own in a new pytest, it passed")
        self._investigate(evidence, only_imports=is_forked)

    def close(self) -> None:
        self._result.reruns += sum(trials.reruns for trials in self._trials)

    def _begin(self, launcher: Launcher, footprint: Footprint) -> Evidence:
        self._trials.append(trials := Trials(self._test, self._bench, self._pace, launcher))
        trials.footprint.learn(footprint)
        trials.footprint.patterns |= footprint.patterns
        evidence = Evidence(self._test, self._bench, trials)
        evidence.ask(ALONE)
        return evidence

    def _investigate(self, evidence: Evidence, *, only_imports: bool) -> None:
        saved = precedents.saved_order(evidence, self._memory)
        if saved and precedents.recall(evidence, self._memory, saved):
            self._bench.polluters.append((self._result, saved))
            return
        try:
            if (blocks := self._find_order(evidence, saved, only_imports)) is None:
                raise reasons.nothing_found(evidence, self._ending, len(self._files))
            self._narrow_and_publish(evidence, blocks)
        except TooLong:
            raise reasons.too_long(evidence, self._ending, self._pace) from None

    def _find_order(
        self, evidence: Evidence, saved: Order | None, only_imports: bool
    ) -> Blocks | None:
        if known := precedents.known_order(evidence, self._result):
            return [known.parts]
        whole = ALONE if only_imports else evidence.trials.whole
        tries: list[Blocks] = [[saved.parts]] if saved else []
        if self._test.settings.intermittent:  # every miss would cost many runs
            tries += [[whole.parts]] * bool(whole.parts)
        elif whole.parts:
            tries += lineups(evidence.trials, self._bench.history, self._test.position)
        if evidence.is_spawned and self._files:
            tries.append([self._files, whole.parts])
        return next(filter(evidence.reproduces, tries), None)

    def _narrow_and_publish(self, evidence: Evidence, blocks: Blocks) -> None:
        test, bench, result = self._test, self._bench, self._result
        expect_command(test, bench)
        found = narrow(evidence, blocks, self._ending)
        try:
            publication = OrderPublication(test, bench, self._pace, evidence.trials, result)
            publication.publish(found.order, found.polluters, found.tries)
        except NotInANewPytest:
            if evidence.is_spawned or not self._files:
                raise
            # A fork has imported every file, and one of them may be needed too.
            evidence = self._begin(SpawnLauncher(bench.invocation), evidence.trials.footprint)
            blocks = (self._files, found.order.tests)
            if not evidence.reproduces(blocks):
                raise
            self._narrow_and_publish(evidence, blocks)
            return
        result.status = Status.MINIMAL if found.is_complete else Status.PARTIAL
        if not found.is_confirmed:
            result.caveats.append("the search was stopped before this order was confirmed")
        self._memory.note(evidence.trials.modules, None)
        if found.is_complete:
            result.cause = precedents.cause_of(result.after, result.failure, bench)
            bench.polluters.append((result, Order(found.order.parts)))
            with contextlib.suppress(*SETBACKS):
                self._look_for_others(evidence, found.order)

    def _look_for_others(self, evidence: Evidence, order: Order) -> None:
        rest = evidence.trials.whole.without(*order.parts)
        if not rest.parts or not order.tests or self._test.settings.intermittent:
            return
        them = "it" if len(order.parts) == 1 else "them"
        others = "the other earlier test" + f"s ({len(rest.parts):,})" * (len(rest.parts) > 1)
        if not evidence.trials.fits(rest):
            self._result.notes.append(f"there was no time to try {others} without {them}")
        elif (answer := evidence.ask(rest)).reproduces:
            self._result.notes.append(f"it also fails after {others}: there is another polluter")
        elif answer.passed:
            self._result.notes.append(f"without {them}, it passes after {others}")
