"""On xdist's controller: the failures that a worker took with it when it died."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import pytest

from .. import system
from ..guard.repair import OpenJournal
from ..marker import MARKER
from ..options import Settings
from ..report.result import Result, Status
from ..report.transport import from_text
from ..runner.invocation import Invocation
from ..runner.pool import variables_of
from ..runner.process import TICK, CannotStart
from ..runner.protocol import Briefing, Ran
from ..runner.spawn import Child
from ..search.oracle import Stopped
from ..triage.interrupts import catching_signals
from ..triage.progress import Progress

_CRASHED = "???"  # the phase of the report that xdist makes for the test that was running
_ALLOWANCE_SECONDS = 60
_LONGEST_REPORT = 100_000


def lost(nodeid: str, why: str) -> Result:
    return Result(
        nodeid, Status.ERROR, f"lost with its worker: {why}; run it again with --minimize"
    )


def recover(
    node: Any, reports: Sequence[pytest.TestReport], settings: Settings, invocation: Invocation
) -> list[Result]:
    tests = _tests(reports)
    marked = {report.nodeid for report in reports if MARKER in report.keywords}
    wanted = {t.nodeid for t in tests if t.report and (settings.requested or t.nodeid in marked)}
    if not wanted:
        return []
    tests = tuple(test if test.nodeid in wanted else test._replace(report="") for test in tests)
    files = (invocation.config.rootpath / test.nodeid.partition("::")[0] for test in tests)
    crash = _how_it_ended(node) if str(reports[-1].when) == _CRASHED else None
    briefing = Briefing(tuple(dict.fromkeys(files)), tests, crash, settings)
    invocation.workerinput = {
        k: v for k, v in node.workerinput.items() if isinstance(v, str | int | list)
    }
    invocation.environment |= variables_of(node.workerinput)
    try:
        return _send_deputy(briefing, invocation, f"the failures of {node.gateway.id}")
    except Stopped:
        why = "there was no time to minimize it elsewhere"
    except CannotStart as error:
        why = str(error)
    except (EOFError, OSError):
        why = "the pytest that took over died too"
    return [lost(nodeid, why) for nodeid in sorted(wanted)]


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
    """Known only of a worker on this machine."""
    process = getattr(getattr(node.gateway, "_io", None), "popen", None)
    code = process.poll() if process and node.gateway.spec.popen else None
    return "" if code is None else system.describe_exit(code)


def _send_deputy(briefing: Briefing, invocation: Invocation, name: str) -> list[Result]:
    progress, signals = Progress(invocation.config), list[str]()
    deadline = time.monotonic() + briefing.settings.total_budget + _ALLOWANCE_SECONDS

    def pulse() -> None:
        if signals or time.monotonic() > deadline:
            raise Stopped
        progress.show(name, "its worker was lost")

    def stop(cause: str) -> bool:
        signals.append(cause)
        return True

    with catching_signals(stop), contextlib.ExitStack() as stack:
        stack.callback(progress.clear)
        journal = OpenJournal(invocation.config.rootpath, None, is_strict=False)
        stack.callback(journal.close)
        invocation.journal = journal.journal
        child = Child(invocation, invocation.arguments(briefing.files[0], optional=True), briefing)
        stack.callback((channel := child.connect(pulse)).close)
        try:
            while not channel.is_ready(TICK):
                pulse()
            results = from_text(channel.receive())
        except BaseException:
            child.end(patient=False)
            raise
        child.end(patient=True)
        return results
