"""The plugin that notes failures during the run, and minimizes them after it."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Generator
from pathlib import Path

import pytest

from .. import internals
from ..inputs.variation import Variation
from ..marker import item_settings
from ..observe.generators import DrawLog
from ..observe.real_run import RealRun
from ..options import Settings
from ..reduction.finding import Origin, Unreduced
from ..remarks import Reason, Remark, Status
from ..report.describe import describe
from ..report.result import Result
from ..report.wording import worded
from ..runner.invocation import Invocation
from ..runner.local import Pristine
from ..runner.signals import Interruption, catching_signals
from ..runner.task import FailedTest, Run
from .progress import Progress
from .schedule import minimize_all
from .xdist import WaitingWorker

_SLOW_SETUP_SECONDS = 0.05
_clock = functools.partial(time.monotonic)  # freezegun replaces every plain name for it


class Recorder:
    def __init__(
        self,
        invocation: Invocation,
        settings: Settings,
        results: list[Result],
        files: list[Path],
        real: RealRun,
        line: object,
    ) -> None:
        """`line` leads from an xdist worker to its controller."""
        self._settings = settings
        self._results = results
        self._failed: list[FailedTest] = []
        self._running: FailedTest | None = None
        self._teardown_error: BaseException | None = None
        self._interruption = interruption = Interruption()
        is_worker = invocation.workerinput is not None
        self._worker = WaitingWorker(line, interruption.note) if is_worker else None
        self._progress = self._worker or Progress(invocation.config)
        self._run = Run.of(invocation, settings, files, real, interruption, self._show)
        self._history = self._run.history
        self._began = _clock()  # when the current test did
        self._pristine = Pristine()
        self._draws = DrawLog()

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_runtestloop")
    def pytest_runtestloop_innermost(
        self, session: pytest.Session
    ) -> Generator[None, object, object]:
        """Fork here, so that runners have all that other plugins set up around the tests."""
        self._run.launchers.prepare(session)
        session.config.pluginmanager.register(self._draws)
        try:
            return (yield)
        finally:
            session.config.pluginmanager.unregister(self._draws)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        stop = result = None
        with contextlib.closing(self._run.launchers):
            try:
                result = yield
            except (session.Failed, session.Interrupted) as error:  # as with -x and --stepwise
                stop = error  # inside this block, it would be the context of every rerun's failure
            except BaseException:
                finding = Unreduced(Status.SKIPPED, Reason.RUN_INTERRUPTED())
                self._results += [describe(Origin(t.item.nodeid), finding) for t in self._failed]
                raise
            self._minimize_all(session)
        if stop:
            raise stop
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if internals.is_clone(item):
            return (yield)
        test = FailedTest(item, item_settings(item, self._settings), len(self._history.items))
        self._history.add(item)
        self._began = _clock()
        if not test.settings.requested:
            return (yield)
        rerun_here = test.settings.isolation == "none" and not test.settings.opted_out
        if rerun_here and isinstance(item, pytest.DoctestItem):
            item.stash[internals.DOCTEST_GLOBALS] = dict(item.dtest.globs)
        if rerun_here:
            with contextlib.suppress(Exception):  # reported only if the test fails
                snapshot = Variation(item, test.settings)
                snapshot.snapshot()
                test.snapshot = snapshot
        self._running = test
        self._run.real.note_start()
        self._draws.forget_body()
        try:
            return (yield)
        finally:
            self._running = None
            if test.log.failures:
                test.draws = self._draws.of(item)
                self._failed.append(test)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._running:
            with contextlib.suppress(Exception):
                self._running.log.report_made(item, call, report)
                if report.failed:
                    self._run.real.note_failure(item)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        seconds = _clock() - self._began  # a frozen clock makes the report's duration nonsense
        if report.when == "setup" and seconds > _SLOW_SETUP_SECONDS:
            self._history.setup_seconds += min(seconds, abs(report.duration))
        if self._history.seconds:
            self._history.seconds[-1] = seconds
            if not report.passed and self._history.outcomes[-1] != "failed":
                self._history.outcomes[-1] = report.outcome
        if self._running:
            self._running.seconds += min(seconds, abs(report.duration))
            self._running.log.report_logged(report)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if self._teardown_error:
            raise self._teardown_error

    def _minimize_all(self, session: pytest.Session) -> None:
        with catching_signals(self._interruption.handle):
            if self._failed or self._worker:
                try:  # after -x, fixtures may still hold what a runner needs for its own
                    internals.tear_down_session(session)
                except (Exception, pytest.fail.Exception) as error:
                    self._teardown_error = error  # a plain run meets it when the session finishes
            self._run.real.stop()
            with self._pristine.restored() if self._failed else contextlib.nullcontext():
                self._wait_for_other_workers(session)
                with contextlib.ExitStack() as stack:
                    if self._failed:
                        stack.callback(self._progress.clear)
                        stack.enter_context(self._run.launchers.protecting(self._run.real.servers))
                        self._results += minimize_all(self._failed, self._run)
                    self._wait_for_other_workers(session)

    def _wait_for_other_workers(self, session: pytest.Session) -> None:
        if self._worker:
            has_given_up = bool(session.shouldfail or session.shouldstop)
            self._worker.wait_for_the_others(
                lambda: self._interruption.cause, has_given_up=has_given_up
            )

    def _show(self, test: str, activity: Remark) -> None:
        self._progress.show(test, lambda: worded(activity))
