"""Reruns of one test, in runners that it starts and replaces."""

from __future__ import annotations

import dataclasses
import time
from collections import defaultdict
from collections.abc import Hashable

from ..report.text import counted
from ..rerun.address import Address
from ..rerun.failures import Failure
from ..rerun.guard.footprint import Footprint
from ..rerun.protocol import Ending, Job, Outcome, Request
from ..rerun.runner import Launcher, Runner
from ..search.oracle import Answer, Stopped, Verdict
from ..steps.plan import Site
from ..subjects.candidate import Candidate
from .bench import Bench
from .comparison import Comparison
from .failed import FailedTest
from .pace import Pace

_INTERRUPTED_TEARDOWN_SECONDS = 3


class Broken(Exception):
    """The experiment itself could not run. This is never a verdict."""


class Experiment:
    def __init__(self, test: FailedTest, bench: Bench, launcher: Launcher, pace: Pace) -> None:
        self.launcher = launcher
        self.comparison = Comparison(test.log.failures, test.settings.match)
        self.footprint = Footprint()
        self.learning = True  # reruns are of the unchanged test, and set what the guard allows
        self.tear_down_all = False
        self.isolated = False
        self.teardown_was_refused = False
        self.fails_alone = False  # in the first run of a new runner
        self.modules: tuple[str, ...] = ()  # the files that the unchanged test has imported
        self.other_failures: dict[Hashable, str] = {}  # what the other candidates raised
        self.reruns = 0
        self.last = Outcome(Ending.PASSED)
        self.failures: dict[Hashable, Failure] = {}  # of the candidates that reproduced
        self.mishaps: defaultdict[Ending, dict[Hashable, str]] = defaultdict(dict)
        self._test, self._bench, self._pace = test, bench, pace
        self._job = Job(Address.exactly(test.item), bench.settings)
        self._runner: Runner | None = None
        self._fresh = True
        self._original: Candidate | None = None
        self._size = 0
        self._reduced = False

    def survey(self, example: int | None) -> tuple[Outcome, Answer]:
        outcome, fresh, seconds = self._rerun(
            Request(None, example, list_modules=True, reads_since=self._bench.history.began)
        )
        if outcome.survey:
            self.comparison.set_original(outcome.survey.original)
            self.modules = outcome.modules
            self._original = outcome.survey.original
            self._size = self._original.size
        answer = self._answer(outcome, None, fresh, self._pace.untraced(seconds))
        self.fails_alone |= answer.reproduces
        return outcome, answer

    def ask(self, candidate: Candidate, watched: Site | None = None) -> Answer | None:
        changed = candidate.changed_from(self._original or candidate)
        request = Request(candidate, changed=changed, watched=watched, list_modules=self.learning)
        outcome, fresh, seconds = self._rerun(request)
        late = outcome.ending is Ending.HUNG and not self.learning and not self._pace.hangs
        if late:  # it may only be slow, as when a passing test runs on past the failing line
            outcome, fresh, seconds = self._rerun(request, patient=True)
        if outcome.ending is Ending.INVALID:
            return None
        if outcome.ending in (Ending.BLOCKED, Ending.HUNG, Ending.CRASHED):
            self.mishaps[outcome.ending][candidate.key] = outcome.detail
            self._pace.hangs += outcome.ending is Ending.HUNG
        answer = self._answer(outcome, candidate, fresh, seconds, late)
        if outcome.failures and answer.verdict is Verdict.INCONCLUSIVE:
            self.mishaps[Ending.CRASHED][candidate.key] = (
                f"it raised {outcome.failures[0].exception}"
            )
        return answer

    def probe(self, request: Request) -> Answer:
        """A rerun for an explanation. What goes wrong in it is nobody's concern."""
        assert request.candidate
        changed = request.candidate.changed_from(self._original or request.candidate)
        outcome, fresh, _ = self._rerun(dataclasses.replace(request, changed=changed))
        verdict = self.comparison.verdict(outcome, request.candidate)
        return Answer(verdict, outcome.ending is Ending.PASSED, fresh)

    def refresh(self) -> None:
        if self._runner and not self._fresh:
            self.close()

    def isolate(self) -> bool:
        """In pytest's own process, that only sets the higher-scoped fixtures up again."""
        if self.isolated:
            return False
        self.isolated = True
        return True

    def has_time_to_search(self, best: Candidate) -> bool:
        pace = self._pace
        self._reduced |= best.size < self._size
        self._size = best.size
        self.pulse()
        reserve = pace.reserve(self._bench.startup_seconds, isolated=self.isolated)
        # Smaller inputs often run faster, so the reserve may yet turn out to be enough.
        hopeful = not self._reduced and pace.elapsed < pace.budget / 2
        return hopeful or pace.elapsed + reserve < pace.budget

    def pulse(self) -> None:
        if self._bench.interruption or self._pace.is_over:
            raise Stopped
        left = self._pace.left
        state = f"size {self._size:,}, {counted(self.reruns, 'rerun')}, {left:.0f} s left"
        self._bench.show_progress(self._test.item.nodeid, state)

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            hurried = self._bench.interruption is not None
            seconds = _INTERRUPTED_TEARDOWN_SECONDS if hurried else self._pace.teardown_seconds
            self.teardown_was_refused |= not runner.close(self.fence, seconds)

    @property
    def fence(self) -> Footprint | None:
        return None if self.learning or self._test.settings.unguarded else self.footprint

    def _rerun(self, request: Request, *, patient: bool = False) -> tuple[Outcome, bool, float]:
        self.pulse()
        if self._runner and (self.isolated or not self._runner.usable):
            self.close()
        if self._runner is None:
            began = time.monotonic()
            self._runner, self._fresh = self.launcher.start(self._job, self.pulse), True
            self._pace.note_start(time.monotonic() - began)
        fresh, self._fresh = self._fresh, False
        request = dataclasses.replace(request, fence=self.fence, tear_down_all=self.tear_down_all)
        limits = self._pace.limits(
            unchanged=self.learning, fresh=fresh or self.tear_down_all, patient=patient
        )
        began = time.monotonic()
        self.last = outcome = self._runner.run(request, limits, self.pulse)
        seconds = time.monotonic() - began
        if outcome.ending is Ending.SPENT and self.launcher.fresh and not fresh:
            return self._rerun(request, patient=patient)
        if outcome.ending is Ending.BROKEN:
            raise Broken(outcome.detail)
        if outcome.ending is Ending.HUNG:
            self.pulse()  # if the budget ended it, it is no verdict
        self.reruns += outcome.ending not in (Ending.INVALID, Ending.SPENT)
        if self.learning:
            self.footprint.learn(outcome.footprint)
            self._pace.memory = max(self._pace.memory, self._runner.memory)
        return outcome, fresh, seconds

    def _answer(
        self,
        outcome: Outcome,
        candidate: Candidate | None,
        fresh: bool,
        seconds: float,
        late: bool = False,
    ) -> Answer:
        verdict = self.comparison.verdict(outcome, candidate)
        reproduced = verdict is Verdict.REPRODUCES
        if verdict is not Verdict.INCONCLUSIVE:
            self._pace.note_rerun(seconds, fresh=fresh, reproduced=reproduced, late=late)
        if reproduced and candidate:
            failure = outcome.failures[0]
            self.failures[candidate.key] = dataclasses.replace(
                failure, message=failure.message[:2000]
            )
        elif candidate and outcome.failures:
            self.other_failures[candidate.key] = outcome.failures[0].exception
        return Answer(verdict, outcome.ending is Ending.PASSED, fresh and self.launcher.fresh)
