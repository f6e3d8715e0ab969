"""A trial runs failing tests as they are written, on one version of the code, in one process."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..guard.disk import CannotCopy
from ..search.oracle import Stopped
from ..versions.git import NoReference
from .checkout import Checkout
from .deadline import Deadline, Effort
from .process import CannotStart, Limits, run_once
from .protocol import Carryover, Job, Request, Timeout, Watch
from .scenario import ALONE, Ending, Observation, Scenario
from .task import FailedTest, Run

_SLACK, _GRACE_SECONDS = 5, 5.0
_OF_ONE_TEST = ("ending", "detail", "failures", "skipped_subtests", "phases", "is_steady")


@dataclass(frozen=True)
class Trial:
    checkout: Checkout
    seconds: float  # after which it counts as a hang
    timeout: float | None = None  # for the tests that hang, in place of their own
    times: int = 1  # that each test runs
    functions_in: tuple[str, ...] = ()  # the files of which to note the functions that run


def leave_it_to_today(run: Run, tests: Sequence[FailedTest]) -> None:
    """Leaves a database that both versions have used as today's code does, whatever the budget."""
    if tests and (today := run.copies.left_by_other_code):
        seconds = _SLACK * sum(test.seconds for test in tests) + 2 * _GRACE_SECONDS
        with contextlib.suppress(Stopped, CannotStart, CannotCopy, NoReference, OSError):
            deadline = run.deadline_for(tests[0], seconds, Effort())
            Trials(run, deadline).run(Trial(today, seconds), tests)


class Trials:
    def __init__(self, run: Run, deadline: Deadline, order: Scenario = ALONE) -> None:
        """The earlier tests of the `order` run first in every trial."""
        self._run, self.deadline, self.order = run, deadline, order

    def run(self, trial: Trial, tests: Sequence[FailedTest]) -> dict[FailedTest, Observation]:
        """Returns how each test ended. One that stops the trial is left behind."""
        found: dict[FailedTest, Observation] = {}
        waiting = [sorted(tests, key=lambda test: test.position)]
        while waiting:
            batch = waiting.pop()
            for test in batch:
                if servers := self._run.servers_of(test.position):
                    detail = f"reach the server {servers[0]}"
                    found[test] = Observation(Ending.BLOCKED, detail)
            if batch := [test for test in batch if test not in found]:
                found |= (seen := self._once(trial, batch))
                half = 0 if seen else len(batch) // 2  # no one knows which of them ended it
                waiting += batch[half:], batch[:half]
        return found

    def _once(self, trial: Trial, tests: list[FailedTest]) -> dict[FailedTest, Observation]:
        """Returns the observations of those tests whose ending is known."""
        first, began = len(self.order.tests), time.monotonic()
        numbered = dict(enumerate(tests, start=first))
        try:
            whole = self._observe(trial, tests)
        except CannotStart as error:
            lost = [numbered[n] for n in error.missing if n in numbered] or tests
            return {test: Observation(Ending.BROKEN, str(error)) for test in lost}
        except Stopped:
            self.deadline.check()
            return {test: Observation(Ending.HUNG) for test in tests}
        whole = self._with_servers_noted(whole, numbered, trial.checkout)
        own = {n: seen for n, seen in whole.each.items() if n in numbered and n != whole.stopped_at}
        if whole.stopped_at in numbered:
            own[whole.stopped_at] = whole
        elif whole.stopped_at is not None:  # in an earlier test
            own = dict.fromkeys(numbered, Observation(Ending.BROKEN, whole.detail))
        elif not whole.ending.is_ordinary:
            own = {first: whole} if len(tests) == 1 else {}
        shared = replace(whole, each={}, is_first=True, seconds=time.monotonic() - began)
        return {
            numbered[n]: replace(
                shared, **{name: getattr(seen, name) for name in _OF_ONE_TEST}
            ).excusing(numbered[n].log.subtests["skipped"])
            for n, seen in own.items()
        }

    def _observe(self, trial: Trial, tests: list[FailedTest]) -> Observation:
        order, deadline = self.order, self.deadline
        checkout, copies = trial.checkout, self._run.copies
        allowed = copies.allowed(checkout, is_edited=bool(order.variants))
        candidates = (*map(order.variants.get, order.tests), *[None] * len(tests))
        watch = Watch(each=trial.times, modules=not checkout.is_mix)
        end = deadline.elapsed + trial.seconds
        deadline.check()
        self._run.launchers.take_turn()
        copies.enter(checkout)
        with deadline.limited_to(trial.seconds):
            process = copies.launcher(checkout).start(self._job(trial, tests), deadline.check)
        memory = deadline.most_memory if checkout.is_mix else None
        limits = Limits(end - deadline.elapsed, _GRACE_SECONDS, memory)
        seen = run_once(process, Request(candidates, watch, allowed), limits, deadline.check)
        deadline.count_rerun()
        if not checkout.is_mix:
            deadline.note_memory(process.memory)
            copies.footprint.learn(seen.footprint)
            copies.may_share_a_database |= seen.may_share_a_database
            checkout.check_imports(seen.modules)
        return seen

    def _job(self, trial: Trial, tests: list[FailedTest]) -> Job:
        def carryover(test: FailedTest) -> Carryover:
            own = test.carryover
            if trial.timeout and test.failure.is_timeout:
                own = replace(own, timeout=Timeout(test.failure.phase, trial.timeout))
            return replace(own, draws={}) if self.order.earlier else own

        return replace(
            self._run.job_for(self.order, [test.position for test in tests], map(carryover, tests)),
            notes_files=not trial.checkout.is_mix,
            notes_functions_in=tuple(f"/{name}" for name in trial.functions_in),
        )

    def _with_servers_noted(
        self, whole: Observation, tests: dict[int, FailedTest], checkout: Checkout
    ) -> Observation:
        """Notes the tests that reached a server of the user's, which are never run again."""
        reaching = dict(whole.reaching)
        if checkout.is_today and whole.footprint.engines and len(tests) == 1:
            reaching.setdefault(min(tests), sorted(whole.footprint.engines))
        if checkout.is_today or whole.footprint.has_got_through:
            known = {tests[n].position: names for n, names in reaching.items() if n in tests}
            self._run.history.reaching |= known
        if not reaching:
            return whole
        number, (server, *_) = min(reaching.items())
        detail = f"reach the server {server}"
        return replace(whole, ending=Ending.BLOCKED, detail=detail, failures=(), stopped_at=number)
