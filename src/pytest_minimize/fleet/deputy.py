"""A new pytest that minimizes the failures of an xdist worker that was lost."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

import pytest

from ..guard.audit import listening
from ..marker import item_settings
from ..observe.failure import Failure
from ..report.result import Result, Status
from ..report.transport import to_text
from ..runner.child import ChildPlugin
from ..runner.invocation import Invocation
from ..runner.protocol import Briefing, Ending, Ran
from ..runner.spawn import SpawnLauncher
from ..triage.agenda import minimize_all
from ..triage.bench import Bench
from ..triage.failed import FailedTest
from ..triage.oracle.experiment import SETBACKS
from ..triage.oracle.pace import Pace
from ..triage.order.candidate import Order
from ..triage.order.trials import Trials
from .losses import lost

_MOST_TO_RETRY = 200


class Deputy:
    def __init__(
        self,
        child: ChildPlugin,
        briefing: Briefing,
        environment: dict[str, str],
        files: list[Path],
    ) -> None:
        self._child, self._briefing = child, briefing
        self._environment, self._files = environment, files

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed:  # pytest will name the collection error
            return None
        settings = self._briefing.settings
        # This process could not survive a crash.
        settings = replace(settings, isolation="auto") if settings.isolation == "none" else settings
        invocation = Invocation(session.config, self._environment)
        bench = Bench.of(invocation, settings, self._files, lambda *_: None)
        with self._child.collected() as channel, contextlib.closing(bench):
            bench.park_a_fork(session)
            # The reproductions that it saves are to stay.
            with listening(lambda action: None), bench.saving_files(run=None):
                failed, others = self._recall(session, bench)
                channel.send(to_text([*minimize_all(failed, bench, session), *others]))
        return True

    def _recall(
        self, session: pytest.Session, bench: Bench
    ) -> tuple[list[FailedTest], list[Result]]:
        """A report does not hold the signature, so each failure has to be seen once more."""
        items, history = {item.nodeid: item for item in session.items}, bench.history
        failed: list[FailedTest] = []
        others: list[Result] = []
        for ran in self._briefing.tests:
            item = items.get(ran.nodeid) or items.get(ran.nodeid.rpartition("@")[0])
            if item is None:
                others += [lost(ran.nodeid, "a new pytest does not collect it")] * bool(ran.report)
                continue
            test = FailedTest(item, item_settings(item, bench.settings), len(history.items))
            test.seconds = ran.seconds
            history.add(item, ran.seconds, ran.outcome)
            if not ran.report or not test.settings.requested:
                continue
            if test.settings.opted_out:
                others.append(Result(ran.nodeid, Status.SKIPPED, "it is marked minimize(False)"))
            elif len(failed) + len(others) > _MOST_TO_RETRY:
                others.append(lost(ran.nodeid, "it had too many failures to see them all again"))
            elif self._fails_again(test, ran, bench):
                failed.append(test)
            else:
                reason = "its worker was lost, and it did not end in that way again"
                others.append(Result(ran.nodeid, Status.NOT_REPRODUCED, reason))
        return failed, others

    def _fails_again(self, test: FailedTest, ran: Ran, bench: Bench) -> bool:
        pace = Pace(test.settings.budget, test.seconds, bench.setup_seconds)
        trials = Trials(test, bench, pace, bench.fork or SpawnLauncher(bench.invocation))
        trials.allowed = None
        crash = self._briefing.crash if ran is self._briefing.tests[-1] else None
        for order in (Order(), trials.whole)[: 1 + bool(test.position)]:
            with contextlib.suppress(*SETBACKS):
                outcome = trials.run(order)
                if crash is not None:
                    if outcome.ending is Ending.CRASHED and crash in ("", outcome.detail):
                        test.log.failures.append(Failure.of_crash(outcome.detail))
                elif outcome.failures and _is_in(outcome.failures[0], ran.report):
                    test.log.failures += outcome.failures
            if test.log.failures:
                return True
        return False


def _is_in(failure: Failure, report: str) -> bool:
    return failure.exception in report or (
        failure.exception == "AssertionError" and "assert" in report
    )
