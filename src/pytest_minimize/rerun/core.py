"""Rerunning one test in this process. Every kind of runner is built around this."""

from __future__ import annotations

import contextlib
import functools
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..subjects.candidate import Candidate
from ..subjects.loans import Spent
from ..subjects.supply import Missing
from ..subjects.variation import Invalid, Variation
from .alarm import Alarm
from .failures import FailureLog
from .guard.fence import Fence
from .guard.footprint import Footprint
from .guard.keeper import Keeper
from .protocol import Ending, Outcome, Request

_EXITS = (SystemExit, KeyboardInterrupt, pytest.exit.Exception)


class _Unreported:
    """An item's hooks, less those that would tell the real run about a rerun."""

    def __init__(self, log: FailureLog, hooks: Any) -> None:
        self._hooks = hooks
        self.pytest_runtest_logreport = log.report_logged
        self.pytest_runtest_makereport = self._make_report
        self._log = log

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def _make_report(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
        report: pytest.TestReport = self._hooks.pytest_runtest_makereport(item=item, call=call)
        self._log.report_made(item, call, report)
        return report

    def pytest_exception_interact(self, **_: object) -> None:
        pass

    pytest_warning_recorded = type("Unheard", (), {"call_historic": lambda *_, **__: None})()


class Core:
    def __init__(self, item: pytest.Item, variation: Variation, temp: Path, alarm: Alarm) -> None:
        self._original = item
        self._variation = variation
        self._alarm = alarm
        self._temp = temp
        self._used_folder: Path | None = None
        self._fence = Fence(temp)
        self._keeper = Keeper([temp])
        self._log = FailureLog()
        self._class = internals.quiet_class(item, lambda hooks: _Unreported(self._log, hooks))
        self._render_tracebacks = False
        self._exit: BaseException | None = None
        for plugin in (self, variation):
            item.config.pluginmanager.register(plugin)

    def run(self, request: Request) -> Outcome:
        self._log, self._exit = FailureLog(), None
        try:
            with self._alarm.armed(), self._fence.watching(request.fence):
                outcome = self._run(request)
        except BaseException as error:
            outcome = self._aborted(error)
            if outcome.ending is Ending.BROKEN and not self._render_tracebacks:
                self._render_tracebacks = True  # a report hook may have needed the real thing
                if not (self._alarm.rang or self._fence.refusal):
                    return self.run(request)
        if self._alarm.rang:
            return Outcome(Ending.HUNG)
        if self._fence.refusal:
            return Outcome(Ending.BLOCKED, self._fence.refusal)
        outcome.footprint = self._fence.seen
        outcome.seen = self._variation.routines.code.operands.seen
        if request.list_modules:
            files = (
                vars(m).get("__file__")
                for m in list(sys.modules.values())
                if hasattr(m, "__dict__")
            )
            outcome.modules = tuple(file for file in files if isinstance(file, str))
        if outcome.survey:
            outcome.survey.facts.effects = self._fence.lines
        if self._used_folder:  # thousands of reruns could fill the disk
            shutil.rmtree(self._used_folder, ignore_errors=True)
        return outcome

    def close(self, fence: Footprint | None) -> bool:
        """Tear everything down. False if the guard had to step in."""
        guard = self._keeper.watching(fence.destroyed()) if fence else contextlib.nullcontext()
        with contextlib.suppress(BaseException), self._alarm.armed(), guard:
            internals.tear_down_session(self._original.session)
        for plugin in (self, self._variation):
            self._original.config.pluginmanager.unregister(plugin)
        return not self._keeper.refusal

    def _run(self, request: Request) -> Outcome:
        if request.candidate is not None:
            outcome = self._run_candidate(request.candidate, request)
            if request.fence and request.fence.effects:  # what a teardown does is part of a verdict
                self._variation.drop_what_inputs_built(request.changed)
            return outcome
        candidate = self._variation.begin_survey(request.example)
        try:
            outcome = self._run_candidate(candidate, request)
        finally:
            survey = self._variation.end_survey(candidate)
        self._variation.drop_what_inputs_built(survey.original.names)  # so the guard sees it happen
        outcome.survey = survey
        return outcome

    def _run_candidate(self, candidate: Candidate, request: Request) -> Outcome:
        item = internals.clone(self._original, self._class)
        if not self._render_tracebacks:
            internals.skip_tracebacks(item)
        try:
            with self._variation.applied(candidate, item, request.watched):
                self._fence.refusal = ""  # so far it has only torn down an earlier candidate
                # With the parent as the next item, only function-scoped fixtures are torn down.
                successor = None if request.tear_down_all else item.parent
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=successor)
        finally:
            if (
                isinstance(folder := item.funcargs.get("tmp_path"), Path)
                and self._temp in folder.parents
            ):
                self._used_folder = folder
            internals.release(item)
        if error := self._variation.refusal or self._exit:
            return self._aborted(error)
        if self._log.failures:
            return Outcome(Ending.FAILED, failures=tuple(self._log.failures))
        return Outcome(Ending.SKIPPED if self._log.skipped else Ending.PASSED)

    def _aborted(self, error: BaseException) -> Outcome:
        if isinstance(error, Invalid):
            return Outcome(Ending.INVALID, str(error))
        if isinstance(error, Missing):
            return Outcome(Ending.CRASHED, str(error))
        if isinstance(error, Spent):
            return Outcome(Ending.SPENT, str(error))
        if isinstance(error, _EXITS):
            return Outcome(Ending.CRASHED, f"it raised {type(error).__name__}")
        return Outcome(Ending.BROKEN, "".join(traceback.format_exception(error)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """pytest's own would render tracebacks, open --pdb, and let other plugins retry."""
        try:
            if self._phase(item, "setup") and not item.config.getoption("setuponly", False):
                self._phase(item, "call")
        finally:
            self._phase(item, "teardown", nextitem=nextitem)
        return True

    def _phase(self, item: pytest.Item, when: Any, **arguments: object) -> bool:
        hooks = item.ihook
        step = functools.partial(getattr(hooks, f"pytest_runtest_{when}"), item=item, **arguments)
        call = pytest.CallInfo.from_call(step, when)
        report = hooks.pytest_runtest_makereport(item=item, call=call)
        hooks.pytest_runtest_logreport(report=report)
        if call.excinfo and isinstance(call.excinfo.value, _EXITS[1:]):
            self._exit = call.excinfo.value
        return bool(report.passed)
