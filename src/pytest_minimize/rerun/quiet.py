"""Running an item so that the real run hears nothing of it."""

from __future__ import annotations

import functools
from typing import Any

import pytest

from .. import internals
from .failures import FailureLog
from .protocol import Ending, Outcome

EXITS = (SystemExit, KeyboardInterrupt, pytest.exit.Exception)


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


class QuietProtocol:
    """A plugin. The items that it runs have to be of a class from `class_for`."""

    def __init__(self) -> None:
        self._log = FailureLog()
        self._exit: BaseException | None = None
        self._classes: dict[type, Any] = {}

    def class_for(self, item: pytest.Item) -> Any:
        if (kind := type(item)) not in self._classes:
            self._classes[kind] = internals.quiet_class(item, lambda h: _Unreported(self._log, h))
        return self._classes[kind]

    def run(self, item: pytest.Item, successor: object) -> Outcome:
        """What the successor does not need is torn down."""
        self._log, self._exit = FailureLog(), None
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=successor)
        if self._exit:
            return exited(self._exit)
        if self._log.failures:
            return Outcome(Ending.FAILED, failures=tuple(self._log.failures))
        return Outcome(Ending.SKIPPED if self._log.skipped else Ending.PASSED)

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
        if call.excinfo and isinstance(call.excinfo.value, EXITS[1:]):
            self._exit = call.excinfo.value
        return bool(report.passed)


def exited(error: BaseException) -> Outcome:
    return Outcome(Ending.CRASHED, f"it raised {type(error).__name__}")
