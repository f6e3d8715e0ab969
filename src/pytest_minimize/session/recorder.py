"""The plugin that notes failures during the run, and minimizes them after it."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .. import internals
from ..marker import item_settings
from ..observe.generators import DrawLog
from ..observe.real_run import RealRun
from ..observe.secrets import Secrets
from ..options import Settings
from ..remarks import Remark
from ..runner.copies import Copies
from ..runner.invocation import Invocation
from ..runner.launchers import Launchers, Loaded
from ..runner.local import Pristine
from ..runner.signals import Interruption, catching_signals
from ..runner.task import FailedTest, History, Run

if TYPE_CHECKING:  # a run in which nothing fails has no need of these, nor of the search
    from ..report.result import Result
    from .terminal import Terminal
    from .worker import ControllerLine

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
        early: Loaded | None,
        terminal: Callable[[], Terminal],
        line: ControllerLine | None,
    ) -> None:
        """On an xdist worker, the `line` takes the place of the terminal."""
        self._terminal, self._line = terminal, line
        self._settings = settings
        self._results = results
        self._failed: list[FailedTest] = []
        self._running: FailedTest | None = None
        self._teardown_error: BaseException | None = None
        self._interruption = line.interruption if line else Interruption()
        self._history, launchers = History(files), Launchers(invocation, settings, early)
        self._run = Run(
            settings,
            invocation,
            self._history,
            real,
            Secrets(),
            launchers,
            Copies(launchers, is_guarded=not settings.unguarded),
            self._interruption,
            self._show,
        )
        self._began = _clock()  # when the current test did
        self._pristine = Pristine()
        self._draws = DrawLog()

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_runtestloop")
    def pytest_runtestloop_innermost(
        self, session: pytest.Session
    ) -> Generator[None, object, object]:
        """Forks here, so that runners have all that other plugins set up around the tests."""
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
                from .schedule import interrupted

                self._results += interrupted(self._failed)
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
        test.take_a_snapshot()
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
                with contextlib.suppress(Exception):
                    test.before = self._run.real.before_the_test()
                    if self._line:
                        self._line.send_notes(self._run, test)
                    elif len(self._failed) == 1:
                        self._run.launchers.expect_a_failure()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._running and (call.excinfo or report.failed):
            with contextlib.suppress(Exception):
                self._running.log.report_made(item, call, report)
                if report.failed:
                    self._draws.note_failure()
                    self._run.real.note_failure(item)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        seconds = _clock() - self._began  # a frozen clock makes the report's duration nonsense
        if report.when == "setup" and seconds > _SLOW_SETUP_SECONDS:
            self._note_a_slow_set_up(min(seconds, abs(report.duration)))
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

    def _note_a_slow_set_up(self, seconds: float) -> None:
        """Puts the time down to the higher-scoped fixtures that are new, if there are any."""
        chains = internals.fixture_definitions(self._history.items[-1]).items()
        shared = {name for name, chain in chains if chain[-1].scope != "function"}
        if new := frozenset(shared.difference(*self._history.set_ups)):
            self._history.set_ups[new] = seconds
            if self._running:
                self._running.shared_seconds = seconds

    def _minimize_all(self, session: pytest.Session) -> None:
        with catching_signals(self._interruption.handle):
            if self._failed or self._line:
                try:  # after -x, fixtures may still hold what a runner needs for its own
                    internals.tear_down_session(session)
                except (Exception, pytest.fail.Exception) as error:
                    self._teardown_error = error  # a plain run meets it when the session finishes
            self._run.real.stop()
            with self._pristine.restored():
                if self._line:
                    self._minimize_for_all_workers(session, self._line)
                elif self._failed:
                    (terminal := self._terminal()).begin()
                    try:
                        self._minimize(self._failed)
                    finally:
                        terminal.end(self._results)

    def _minimize_for_all_workers(self, session: pytest.Session, line: ControllerLine) -> None:
        from .worker import take_over

        line.send_notes(self._run)
        records = line.wait(has_given_up=bool(session.shouldfail or session.shouldstop))
        if records is not None:
            own = {test.item.nodeid for test in self._failed}
            failed, lost = take_over(records, session, self._run, own)
            self._results += lost
            self._minimize([*self._failed, *failed])
            line.wait(has_given_up=False)  # the end of its session could stop what others share

    def _minimize(self, failed: list[FailedTest]) -> None:
        with self._run.launchers.protecting(self._run.real.servers):
            from .schedule import minimize_all

            self._results += minimize_all(failed, self._run, self._line or self._terminal())

    def _show(self, test: str, activity: Remark) -> None:
        (self._line or self._terminal()).show_progress(test, activity)
