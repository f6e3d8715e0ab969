"""Where the reruns of one test happen: in one lane or in many, guarded and timed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence

from ...guard.journal import CannotSave
from ...guard.rules import Footprint
from ...inputs.candidate import Candidate
from ...runner.address import Address
from ...runner.pool import Lane, Pool, Rerun, identities
from ...runner.process import Launcher, Limits, Pulse, Runner
from ...runner.protocol import Ending, Job, Outcome, Request
from ...runner.reaper import remove_tree
from ...search.oracle import Stopped
from ..bench import Bench
from ..failed import FailedTest
from .crew import Crew
from .pace import Pace

_INTERRUPTED_TEARDOWN_SECONDS = 3


class Runners:
    def __init__(self, test: FailedTest, bench: Bench, launcher: Launcher, pace: Pace) -> None:
        self.footprint = Footprint()
        self.learning = True  # reruns are of the unchanged test, and set what the guard allows
        self.tear_down_all = False
        self.isolated = False  # each rerun gets a fresh runner
        self.teardown_was_refused = False
        self.original: Candidate | None = None
        self.width = 1
        self.narrowed: str | None = None  # why there is one lane, though more were asked for
        self._test, self._bench, self._launcher, self._pace = test, bench, launcher, pace
        self._job = Job(
            Address.exactly(test.item),
            bench.settings,
            bench.invocation.journal,
            examples=test.examples,
        )
        self._lanes = [Lane(launcher, self._job, self._end)]
        self._pool: Pool | None = None
        self._is_patient = False
        self._irreplaceable: set[str] = set()

    @property
    def reruns(self) -> int:
        return sum(lane.reruns for lane in self._lanes)

    @property
    def allowed(self) -> Footprint | None:
        return None if self.learning or self._test.settings.unguarded else self.footprint

    def run(self, request: Request, key: Hashable, pulse: Pulse, *, patient: bool) -> Rerun:
        """A rerun that was expected under this key may have been started already."""
        self._is_patient = patient
        if self._pool and not self.learning:
            return self._pool.take(key, request, pulse)
        rerun = self._work(lane := self._lanes[0], request, pulse)
        if self.learning:
            self.footprint.learn(rerun.outcome.footprint)
            self._pace.memory = max(self._pace.memory, lane.memory)
        return rerun

    def expect(self, requests: Sequence[tuple[Hashable, Request]], *, soon: bool) -> None:
        if self._pool:
            self._pool.expect(requests, soon=soon)

    def change_course(self) -> None:
        if self._pool:
            self._pool.change_course()

    def widen(self, jobs: int, unchanged: Request, reproduces: Callable[[Outcome], bool]) -> None:
        def run(lane: Lane) -> Outcome:
            outcome, fresh, seconds = self._work(lane, unchanged, self._check_time)
            self._pace.note_rerun(seconds, fresh=fresh, reproduced=True, late=False)
            return outcome

        for identity in identities(self._test.item.config, jobs):
            job = dataclasses.replace(self._job, identity=identity)
            self._lanes.append(Lane(self._launcher, job, self._end))
        crew, self.learning = Crew(self._lanes, self.footprint), True
        try:
            rounds = 1 + bool(self.footprint.effects)  # a second shows the names that change
            self.narrowed = crew.try_out(run, reproduces, rounds)
            if self.narrowed:
                self.close()
            else:
                self._pool, self.width = Pool(crew.lanes, self._work), jobs
        finally:
            self.learning = False

    def narrow(self, why: str) -> None:
        self.close()
        self._pool, self.width, self.narrowed = None, 1, why

    def close(self) -> None:
        if self._pool:
            self._pool.drain()
        for lane in self._lanes:
            lane.close()

    def _work(self, lane: Lane, request: Request, pulse: Pulse) -> Rerun:
        def limits(fresh: bool) -> Limits:
            is_new = fresh or self.tear_down_all
            return self._pace.limits(
                unchanged=self.learning, fresh=is_new, patient=self._is_patient
            )

        if self.isolated:
            lane.close()
        request = dataclasses.replace(
            request, allowed=self.allowed, tear_down_all=self.tear_down_all
        )
        rerun = lane.run(request, limits, pulse)
        self._pace.note_start(lane.start_seconds)
        if rerun.outcome.ending is Ending.UNSAVED and self.learning:
            raise CannotSave(rerun.outcome.detail)
        if rerun.outcome.spoilt and (lost := self._lost_for_good(lane, rerun.outcome, pulse)):
            return rerun._replace(
                outcome=Outcome(Ending.BLOCKED, f"spoil {lost}, which was put back")
            )
        return rerun

    def _lost_for_good(self, lane: Lane, outcome: Outcome, pulse: Pulse) -> str | None:
        """A candidate may change a file if the unchanged test then makes it again, as an output.

        Otherwise it is no result, since its standalone file would destroy that data.
        """
        signature = self._test.failure.signature
        may_reproduce = outcome.place == (Ending.FAILED, signature and signature.place)
        paths = {image.path for image in outcome.spoilt if may_reproduce}
        if self.original and paths and paths.isdisjoint(self._irreplaceable):
            request = Request(
                self.original,
                allowed=self.allowed,
                tear_down_all=self.tear_down_all,
                files=tuple(outcome.spoilt),
            )
            after = lane.run(
                request,
                lambda fresh: self._pace.limits(unchanged=False, fresh=fresh, patient=True),
                pulse,
            ).outcome
            still_wrong = after.footprint.changed if after.ending is Ending.FAILED else paths
            self._irreplaceable |= paths & still_wrong
            self.footprint.remade |= paths - still_wrong
            outcome.spoilt += after.spoilt
        for image in outcome.spoilt:
            remove_tree(image.folder)
        return min(paths & self._irreplaceable, default=None)

    def _end(self, runner: Runner) -> None:
        hurried = self._bench.interruption is not None
        seconds = _INTERRUPTED_TEARDOWN_SECONDS if hurried else self._pace.teardown_seconds
        if not runner.close(self.allowed, seconds):
            self.teardown_was_refused = True

    def _check_time(self) -> None:
        if self._bench.interruption or self._pace.is_over:
            raise Stopped
