"""What the xdist controller and its workers share: places, progress, signals and results."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..options import JOURNALS, WORKER_LINE, WORKER_SERVERS, Settings, may_minimize
from ..runner.signals import catching_signals
from .progress import Progress

if TYPE_CHECKING:
    from ..guard.servers import Servers
    from ..report.result import Result

LAYOUT, RESULTS, FILES = "minimize_layout", "minimize_results", "minimize_files"
_UPDATE_SECONDS = 0.2
_GO_ON = ""


def mirrored(config: pytest.Config, settings: Settings) -> tuple[Path, Settings]:
    """The folder from which commands are to run, and the settings for saving.

    A worker with a checkout of its own uses the controller's places in it, so that every path in
    its results holds for the controller too.
    """
    if layout := getattr(config, "workerinput", {}).get(LAYOUT):
        folder = Path(os.path.normpath(config.rootpath / layout[0]))
        if folder.is_dir():
            directory = Path(os.path.normpath(folder / layout[1]))
            return folder, dataclasses.replace(settings, directory=directory)
    return config.invocation_params.dir, settings


def hand_over(config: Any, settings: Settings, results: list[Result]) -> None:
    from ..report.result import to_text
    from ..reproduction.store import contents

    config.workeroutput[RESULTS] = to_text(results)
    if LAYOUT in config.workerinput:
        directory = mirrored(config, settings)[1].directory
        patches = (Path(r.change.undo).name for r in results if r.change and r.change.undo)
        replays = (result.replay for result in results if result.replay)
        config.workeroutput[FILES] = contents(directory, replays, patches)


class XdistController:
    """A plugin on the controller. It is there on every run, so it imports only on demand."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        environment: dict[str, str],
        results: list[Result],
        servers: Callable[[], Servers],
    ) -> None:
        self._servers = servers
        self._config, self._settings, self._environment = config, settings, environment
        self._results = results
        self._reports: defaultdict[Any, list[pytest.TestReport]] = defaultdict(list)
        self._lost: list[Any] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if node.gateway.spec.popen and self._settings.requested:
            began, old, _ = self._servers()
            node.workerinput[WORKER_SERVERS] = [began, list(old)]
        if not node.gateway.spec.popen or node.gateway.spec.chdir:
            folder = self._config.invocation_params.dir
            with contextlib.suppress(ValueError):  # on another drive
                paths = (folder, self._config.rootpath), (self._settings.directory, folder)
                node.workerinput[LAYOUT] = [Path(os.path.relpath(*p)).as_posix() for p in paths]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports[getattr(report, "node", None)].append(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if (output := getattr(node, "workeroutput", None)) is None:
            self._lost.append(node)
        elif sent := output.pop(RESULTS, None):
            from ..report.result import from_text

            self._results += self._with_files(from_text(sent), output.pop(FILES, None))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            result = yield
        except KeyboardInterrupt as stop:
            if type(stop) is not KeyboardInterrupt:  # xdist ends a run in this way after -x
                self._recover()
            raise
        self._recover()
        return result

    def _recover(self) -> None:
        if self._lost and (self._config.rootpath / JOURNALS).exists():
            from ..guard.repair import repair

            repair(self._config.rootpath)
        for node in self._lost if may_minimize(self._config) else ():
            if any(report.failed for report in self._reports[node]):
                from ..runner.invocation import Invocation
                from .lost_worker import recover

                invocation = Invocation(self._config, self._environment)
                reports = self._reports[node]
                self._results += recover(node, reports, self._settings, invocation, self._servers())

    def _with_files(self, results: list[Result], files: dict[str, bytes] | None) -> list[Result]:
        """Saves those of a worker that has a checkout of its own."""
        from ..remarks import Caution
        from ..report.describe import with_caution
        from ..reproduction.store import receive

        try:
            if files:
                receive(files, self._settings.directory)
        except (OSError, ValueError) as error:
            caution = Caution.STAYED_ON_WORKER(why=str(error))
            return [with_caution(each, caution) if each.command else each for each in results]
        return results


class WaitingWorkers:
    """A plugin on the controller.

    Reruns may use a port, a server or a file that a real test needs. So a worker waits for the
    others twice: until all have run their tests, and until all have minimized.
    """

    def __init__(self, config: pytest.Config, *, catches_signals: bool) -> None:
        self._progress = Progress(config)
        self._catches_signals = catches_signals
        self._lines: dict[Any, Any] = {}
        self._testing: set[Any] = set()
        self._waiting: dict[Any, int] = {}  # at which of its stops
        self._has_stopped_them = False
        self._lock = threading.RLock()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        with self._lock:
            self._lines[node] = node.workerinput[WORKER_LINE] = line = node.gateway.newchannel()
            self._testing.add(node)
        line.setcallback(lambda message: self._heard(node, *message))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodeready(self, node: Any) -> None:
        node.workerinput.pop(WORKER_LINE, None)  # other plugins expect plain data there

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        with self._lock:
            self._testing.discard(node)
            self._lines.pop(node, None)
            self._waiting.pop(node, None)
            self._let_them_go_on()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            with contextlib.ExitStack() as stack:
                if self._catches_signals:
                    stack.enter_context(catching_signals(self._stop_workers))
                return (yield)
        finally:
            self._progress.clear()
            self._tell(list(self._lines), "the end of the run")  # no one is left waiting

    def _heard(self, node: Any, kind: str, *content: Any) -> None:
        with self._lock:
            self._testing.discard(node)
            if kind == "waiting":
                self._waiting[node], has_given_up = content
                for other in list(self._testing) if has_given_up else ():
                    other.shutdown()  # xdist would do so only once this worker has ended
                self._let_them_go_on()
            elif not self._testing:
                self._progress.show(content[0], lambda: content[1])

    def _let_them_go_on(self) -> None:
        if self._waiting and self._waiting.keys() >= self._lines.keys():
            earliest = min(self._waiting.values())
            nodes = [node for node, stop in self._waiting.items() if stop == earliest]
            self._waiting = {n: stop for n, stop in self._waiting.items() if n not in nodes}
            self._tell(nodes, _GO_ON)

    def _stop_workers(self, cause: str) -> bool:
        if self._testing or not self._lines or self._has_stopped_them:
            return False
        self._has_stopped_them = True  # so a second signal is an ordinary one
        self._tell(list(self._lines), cause)
        return True

    def _tell(self, nodes: list[Any], message: str) -> None:
        for line in filter(None, map(self._lines.get, nodes)):
            with contextlib.suppress(OSError):
                line.send(message)


class WaitingWorker:
    """Takes the place of Progress on a worker."""

    def __init__(self, line: Any, stop: Callable[[str], object]) -> None:
        self._line, self._stop = line, stop
        self._due = 0.0
        self._stops = 0
        self._go_ahead = threading.Semaphore(0)

    def wait_for_the_others(self, is_stopped: Callable[[], object], *, has_given_up: bool) -> None:
        if self._line is None:
            return
        if not self._stops:
            self._line.setcallback(self._heard, endmarker="the end of the run")
        self._stops += 1
        self._send("waiting", self._stops, has_given_up)
        while not is_stopped() and not self._go_ahead.acquire(timeout=_UPDATE_SECONDS):
            pass

    def show(self, test: str, describe: Callable[[], str]) -> None:
        if self._line and time.monotonic() >= self._due:
            self._due = time.monotonic() + _UPDATE_SECONDS
            self._send("progress", ascii(test)[1:-1], describe())

    def clear(self) -> None:
        pass

    def _heard(self, message: str) -> None:
        if message == _GO_ON:
            self._go_ahead.release()
        else:
            self._stop(message)

    def _send(self, *message: object) -> None:
        with contextlib.suppress(OSError):
            self._line.send(message)
