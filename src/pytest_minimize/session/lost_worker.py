"""The failures that an xdist worker took with it when it died, which a new pytest minimizes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from .. import internals, system
from ..guard import redirect, repair
from ..guard.audit import listening
from ..guard.servers import Servers
from ..marker import MARKER, item_settings
from ..observe.failure import Failure
from ..observe.real_run import RealRun
from ..options import Settings
from ..reduction.finding import Origin, Unreduced, declined_for
from ..remarks import Phrase, Reason, Remark, Status
from ..report.describe import describe
from ..report.result import Result, from_text, to_text
from ..report.wording import worded
from ..runner.child import ChildPlugin
from ..runner.deadline import Deadline
from ..runner.invocation import Invocation, variables_of
from ..runner.launchers import protection_for
from ..runner.process import CannotStart, ReachesServers
from ..runner.protocol import Briefing, Ran
from ..runner.runner import SETBACKS, Runner
from ..runner.scenario import ALONE, Ending
from ..runner.signals import Interruption, catching_signals
from ..runner.spawn import Child
from ..runner.task import FailedTest, Run, Task
from ..search.oracle import Stopped
from .progress import Progress
from .schedule import minimize_all

_CRASHED = "???"  # the phase of the report that xdist makes for the test that was running
_ALLOWANCE_SECONDS = 60
_LONGEST_REPORT = 100_000
_MOST_TO_RETRY = 200


def _lost(nodeid: str, why: Remark | str) -> Result:
    return describe(Origin(nodeid), Unreduced(Status.ERROR, Reason.LOST(why=why)))


def recover(
    node: Any,
    reports: Sequence[pytest.TestReport],
    settings: Settings,
    invocation: Invocation,
    servers: Servers,
) -> list[Result]:
    tests = _tests(reports)
    marked = {report.nodeid for report in reports if MARKER in report.keywords}
    wanted = {t.nodeid for t in tests if t.report and (settings.requested or t.nodeid in marked)}
    if not wanted:
        return []
    tests = tuple(test if test.nodeid in wanted else test._replace(report="") for test in tests)
    files = (invocation.config.rootpath / test.nodeid.partition("::")[0] for test in tests)
    crash = _how_it_ended(node) if str(reports[-1].when) == _CRASHED else None
    briefing = Briefing(tuple(dict.fromkeys(files)), tests, crash, settings, servers)
    invocation.workerinput = {
        k: v for k, v in node.workerinput.items() if isinstance(v, str | int | list)
    }
    invocation.environment |= variables_of(node.workerinput)
    why: Remark | str
    try:
        return _ask_a_new_pytest(briefing, invocation, f"the failures of {node.gateway.id}")
    except Stopped:
        why = Phrase.NO_TIME_ELSEWHERE()
    except CannotStart as error:
        why = str(error)
    except (EOFError, OSError):
        why = Phrase.SECOND_DEATH()
    return [_lost(nodeid, why) for nodeid in sorted(wanted)]


def _tests(reports: Sequence[pytest.TestReport]) -> tuple[Ran, ...]:
    tests: dict[str, Ran] = {}
    for report in reports:
        ran = tests.get(report.nodeid) or Ran(report.nodeid, 0.0, "passed")
        ran = ran._replace(seconds=ran.seconds + min(abs(report.duration), _ALLOWANCE_SECONDS))
        if not report.passed and not ran.report:
            text = report.longreprtext[-_LONGEST_REPORT:] or "failed" if report.failed else ""
            ran = ran._replace(outcome=report.outcome, report=text)
        tests[report.nodeid] = ran
    return tuple(tests.values())


def _how_it_ended(node: Any) -> str:
    code = internals.exit_code_of_worker(node)
    return "" if code is None else system.describe_exit(code)


def _ask_a_new_pytest(briefing: Briefing, invocation: Invocation, name: str) -> list[Result]:
    progress, interruption = Progress(invocation.config), Interruption()
    seconds = briefing.settings.total_budget + _ALLOWANCE_SECONDS
    deadline = Deadline(seconds, interruption, lambda now: progress.show(name, lambda: worded(now)))
    check = functools.partial(deadline.check, Phrase.RECOVERING())
    with catching_signals(interruption.handle), contextlib.ExitStack() as stack:
        stack.enter_context(deadline.limited_to(seconds))
        stack.callback(progress.clear)
        invocation.protection = protection_for(
            invocation.config, briefing.settings, briefing.servers
        )
        stack.callback(repair.close, invocation.protection.journal)
        child = Child(invocation, invocation.arguments(briefing.files[0], optional=True), briefing)
        stack.callback((channel := child.connect(check)).close)
        try:
            results = from_text(channel.await_message(check))
        except BaseException:
            child.end(patient=False)
            raise
        child.end(patient=True)
        return results


class LostWorkerRecovery:
    """A plugin in that new pytest."""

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
        real = RealRun(self._briefing.servers, session.config.rootpath)
        run = Run.of(
            invocation,
            settings,
            self._files,
            real,
            Interruption(),
            lambda *_: None,
        )
        with self._child.collected() as channel, contextlib.closing(run.launchers):
            run.launchers.prepare(session)
            # The reproductions that it saves are to stay.
            with (
                listening(lambda action: None),
                redirect.writing_to(None),
                run.launchers.protecting(self._briefing.servers),
            ):
                failed, others = self._recall(session, run)
                channel.send(to_text([*minimize_all(failed, run), *others]))
        return True

    def _recall(self, session: pytest.Session, run: Run) -> tuple[list[FailedTest], list[Result]]:
        """A report does not hold the signature, so each failure has to be seen once more."""
        items, history = {item.nodeid: item for item in session.items}, run.history
        failed: list[FailedTest] = []
        others: list[Result] = []
        for ran in self._briefing.tests:
            item = items.get(ran.nodeid) or items.get(ran.nodeid.rpartition("@")[0])
            if item is None:
                if ran.report:
                    others.append(_lost(ran.nodeid, Phrase.NOT_COLLECTED()))
                continue
            test = FailedTest(item, item_settings(item, run.settings), len(history.items))
            test.seconds = ran.seconds
            history.add(item, ran.seconds, ran.outcome)
            if not ran.report or not test.settings.requested:
                continue
            if test.settings.opted_out:
                others.append(
                    describe(Origin(ran.nodeid), Unreduced(Status.SKIPPED, Reason.OPTED_OUT()))
                )
            elif len(failed) + len(others) > _MOST_TO_RETRY:
                others.append(_lost(ran.nodeid, Phrase.TOO_MANY_FAILURES()))
            elif finding := self._why_not(Task(test, run, test.settings.budget), ran):
                others.append(describe(Origin(ran.nodeid), finding))
            else:
                failed.append(test)
        return failed, others

    def _why_not(self, task: Task, ran: Ran) -> Unreduced | None:
        """Returns None if the test fails again, and so can be minimized."""
        try:
            if self._fails_again(task, ran):
                return None
        except ReachesServers as error:
            return declined_for(error.names, task)
        return Unreduced(Status.NOT_REPRODUCED, Reason.LOST_FOR_GOOD())

    def _fails_again(self, task: Task, ran: Ran) -> bool:
        runner, log = Runner(task, task.launchers.fork or task.launchers.spawn), task.test.log
        crash = self._briefing.crash if ran is self._briefing.tests[-1] else None
        for order in [ALONE, runner.orders.real] if task.test.position else [ALONE]:
            with contextlib.suppress(*SETBACKS), runner.learning():
                seen = runner.run(order)
                if crash is not None:
                    if seen.ending is Ending.CRASHED and crash in ("", seen.detail):
                        log.failures.append(Failure.of_crash(seen.detail))
                elif seen.failures and _is_in(seen.failures[0], ran.report):
                    log.failures += seen.failures
            if log.failures:
                return True
        return False


def _is_in(failure: Failure, report: str) -> bool:
    return failure.exception in report or (
        failure.exception == "AssertionError" and "assert" in report
    )
