"""The line between xdist's controller and its workers: progress up, and signals and go-aheads down.

Reruns change files and put them back. So a worker waits for the others twice: until all have run
their tests, and until all have minimized.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ..options import WORKER_LINE
from ..runner.signals import catching_signals
from .progress import Progress

_UPDATE_SECONDS = 0.2
_GO_ON = ""


class WaitingWorkers:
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
