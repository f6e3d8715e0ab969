"""The plugin on xdist's controller. One worker of each machine minimizes all that failed there.

Reruns may use a port, a server or a file that a real test needs. So that worker starts only once
all have run their tests, and the others wait until it is done.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from .. import internals, system
from ..marker import MARKER
from ..options import JOURNALS, WORKER_LINE, WORKER_SERVERS, Settings
from ..remarks import Caution, Phrase, Reason, Remark, Status
from ..runner.signals import catching_signals

if TYPE_CHECKING:  # it is there on every run with xdist, so it imports the rest only on demand
    from ..guard.servers import Servers
    from ..report.result import Result
    from .terminal import Terminal

LAYOUT, RESULTS, FILES = "minimize_layout", "minimize_results", "minimize_files"
_CRASHED = "???"  # the phase of the report that xdist makes for the test that was running
_MOST_LEADERS = 2  # of one machine; the first may die as it minimizes
_LONGEST_PHASE = 3600  # seconds; a frozen clock makes a report's duration nonsense


class Ran(NamedTuple):
    nodeid: str
    seconds: float
    outcome: str


class Record(NamedTuple):
    """What another worker has run."""

    tests: list[Ran]
    notes: list[bytes]  # which it has sent on its failures; only a worker of its machine reads them
    is_lost: bool
    crash: str | None  # how it ended, if its last test did that; "" if no one knows


@dataclass(eq=False)
class _Worker:
    node: Any
    line: Any
    machine: object
    reports: list[pytest.TestReport] = field(default_factory=list)
    notes: list[bytes] = field(default_factory=list)
    state: str = "testing"  # then "waiting", perhaps "leading", and "gone" or "lost"
    has_failures: bool = False  # that no one has minimized yet


class Controller:
    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        results: list[Result],
        servers: Callable[[], Servers],
        terminal: Callable[[], Terminal],
    ) -> None:
        self._config, self._settings, self._results = config, settings, results
        self._servers, self._terminal = servers, terminal
        self._workers: dict[Any, _Worker] = {}
        self._leaders: list[_Worker] = []
        self._has_stopped_them = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec, line = node.gateway.spec, node.gateway.newchannel()
        is_here = spec.popen and not spec.chdir
        machine = None if is_here else (spec.ssh, spec.socket, spec.chdir, spec.python)
        self._workers[node] = worker = _Worker(node, line, machine or spec.python)
        node.workerinput[WORKER_LINE] = line
        line.setcallback(lambda message: self._soon(self._heard, worker, *message))
        if spec.popen and self._settings.requested:
            began, old, _ = self._servers()
            node.workerinput[WORKER_SERVERS] = [began, list(old)]
        if not is_here:
            folder = self._config.invocation_params.dir
            with contextlib.suppress(ValueError):  # on another drive
                paths = (folder, self._config.rootpath), (self._settings.directory, folder)
                node.workerinput[LAYOUT] = [Path(os.path.relpath(*p)).as_posix() for p in paths]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodeready(self, node: Any) -> None:
        node.workerinput.pop(WORKER_LINE, None)  # other plugins expect plain data there

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if worker := self._workers.get(getattr(report, "node", None)):
            worker.reports.append(report)
            worker.has_failures |= report.failed and self._is_wanted(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        worker, output = self._workers[node], getattr(node, "workeroutput", None)
        worker.state = "lost" if output is None else "gone"
        if output is None and (self._config.rootpath / JOURNALS).exists():
            from ..guard.repair import repair

            repair(self._config.rootpath)
        if output and (sent := output.pop(RESULTS, None)):
            self._receive(sent, output.pop(FILES, None))
            worker.has_failures, worker.notes = False, []  # it may have been interrupted
        self._soon(self._go_on)  # by then, xdist has started any worker that replaces this one

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        reason = Reason.LOST(why=Phrase.NO_WORKER_LEFT())
        try:
            with contextlib.ExitStack() as stack:
                if self._settings.requested:
                    stack.enter_context(catching_signals(self._stop_workers))
                return (yield)
        except KeyboardInterrupt as stop:
            if type(stop) is KeyboardInterrupt:  # xdist ends a run with a subclass after -x
                reason = Reason.RUN_INTERRUPTED()
            raise
        finally:
            self._tell_all("stop", "the end of the run")  # no one is left waiting
            if any(worker.has_failures for worker in self._workers.values()):
                self._report_the_rest(reason)
            if self._results:
                from ..report.causes import merged

                self._results[:] = merged(sorted(self._results, key=lambda each: each.nodeid))
                self._terminal().end(self._results)

    def _is_wanted(self, report: pytest.TestReport) -> bool:
        is_crash = str(report.when) == _CRASHED  # whose report has no keywords
        return self._settings.requested or MARKER in report.keywords or is_crash

    def _soon(self, work: Callable[..., None], *given: object) -> None:
        internals.on_the_main_thread(self._config, functools.partial(work, *given))

    def _heard(self, worker: _Worker, kind: str, *content: Any) -> None:
        if kind == "notes":
            worker.notes += content
        elif kind == "progress":
            self._terminal().show_progress(*content)
        elif kind in ("change", "cause"):
            from ..report.result import from_text

            getattr(self._terminal(), f"show_{kind}")(from_text(*content))
        elif worker.state in ("testing", "leading"):
            for other in self._beside(worker) if worker.state == "leading" else ():
                other.has_failures = False
            for other in self._in_state("testing") if content[0] else ():
                if other is not worker:
                    other.node.shutdown()  # xdist would do so only once this worker has ended
            worker.state = "waiting"
            self._go_on()

    def _go_on(self) -> None:
        if self._in_state("testing"):
            return
        for worker in self._in_state("waiting"):
            beside = self._beside(worker)
            failed = [each for each in beside if each.has_failures]
            may_lead = sum(each in beside for each in self._leaders) < _MOST_LEADERS
            if failed and may_lead and not any(each.state == "leading" for each in beside):
                self._lead(next((each for each in failed if each.state == "waiting"), worker))
        if not self._in_state("leading"):
            self._tell_all("done", None)

    def _lead(self, leader: _Worker) -> None:
        self._terminal().begin()
        leader.state = "leading"
        self._leaders.append(leader)
        records = [_record(each) for each in self._beside(leader) if each is not leader]
        with contextlib.suppress(OSError):
            leader.line.send(("lead", pickle.dumps(records, 5)))

    def _stop_workers(self, cause: str) -> bool:
        if not self._in_state("leading") or self._has_stopped_them:
            return False
        self._has_stopped_them = True  # so a second signal is an ordinary one
        self._tell_all("stop", cause)
        return True

    def _tell_all(self, *message: object) -> None:
        for worker in self._in_state("testing", "waiting", "leading"):
            with contextlib.suppress(OSError):
                worker.line.send(message)

    def _in_state(self, *states: str) -> list[_Worker]:
        return [worker for worker in self._workers.values() if worker.state in states]

    def _beside(self, worker: _Worker) -> list[_Worker]:
        return [each for each in self._workers.values() if each.machine == worker.machine]

    def _receive(self, sent: str, files: dict[str, bytes] | None) -> None:
        """Takes a worker's results, and saves its files if it has a checkout of its own."""
        from ..report.describe import with_caution
        from ..report.result import from_text
        from ..reproduction.store import receive

        results = from_text(sent)
        try:
            if files:
                receive(files, self._settings.directory)
        except (OSError, ValueError) as error:
            caution = Caution.STAYED_ON_WORKER(why=str(error))
            results = [with_caution(each, caution) if each.command else each for each in results]
        self._results += results

    def _report_the_rest(self, reason: Remark) -> None:
        from ..reduction.finding import RealFailure, Unreduced
        from ..report.describe import describe

        finding = Unreduced(Status.ERROR if reason.kind is Reason.LOST else Status.SKIPPED, reason)
        reports = (r for each in self._workers.values() if each.has_failures for r in each.reports)
        failed = (report for report in reports if report.failed)
        wanted = (r for r in failed if self._settings.requested or MARKER in r.keywords)
        lost = {report.nodeid for report in wanted} - {result.nodeid for result in self._results}
        self._results += (describe(RealFailure(nodeid), finding) for nodeid in lost)


def _record(worker: _Worker) -> Record:
    tests: dict[str, Ran] = {}
    for report in worker.reports:
        _, seconds, outcome = tests.get(report.nodeid) or Ran("", 0.0, "passed")
        seconds += report.duration if 0 < report.duration < _LONGEST_PHASE else 0
        outcome = outcome if report.passed or outcome == "failed" else report.outcome
        tests[report.nodeid] = Ran(report.nodeid, seconds, outcome)
    crash = None
    if worker.reports and str(worker.reports[-1].when) == _CRASHED:
        code = internals.exit_code_of_worker(worker.node)
        crash = "" if code is None else system.describe_exit(code)
    return Record(list(tests.values()), worker.notes, worker.state == "lost", crash)
