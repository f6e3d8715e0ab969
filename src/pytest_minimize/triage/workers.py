"""The line between xdist's controller and a worker that minimizes: progress up, stop down."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Generator
from typing import Any

import pytest

from .interrupts import catching_signals
from .progress import Progress

_LINE = "minimize_line"
_UPDATE_SECONDS = 0.2


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._progress = Progress(config)
        self._lines: dict[Any, Any] = {}
        self._testing: set[Any] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._lines[node] = node.workerinput[_LINE] = line = node.gateway.newchannel()
        self._testing.add(node)
        line.setcallback(lambda update: self._heard(node, update))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodeready(self, node: Any) -> None:
        node.workerinput.pop(_LINE, None)  # other plugins expect plain data there

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._testing.discard(node)
        self._lines.pop(node, None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            with catching_signals(self._stop_workers):
                return (yield)
        finally:
            self._progress.clear()

    def _heard(self, node: Any, update: tuple[str, str] | None) -> None:
        self._testing.discard(node)
        if update and not self._testing:
            self._progress.show(*update)

    def _stop_workers(self, cause: str) -> bool:
        if self._testing or not self._lines:
            return False
        lines, self._lines = self._lines, {}  # so a second signal is an ordinary one
        for line in lines.values():
            with contextlib.suppress(OSError):
                line.send(cause)
        return True


class WorkerProgress:
    """Takes the place of Progress on a worker."""

    def __init__(self, workerinput: dict[str, Any]) -> None:
        self._line = workerinput.pop(_LINE, None)
        self._due = 0.0

    def begin(self, stop: Callable[[str], object]) -> None:
        if self._line:
            self._line.setcallback(stop)
            self._send(None)

    def show(self, test: str, state: str) -> None:
        if self._line and time.monotonic() >= self._due:
            self._due = time.monotonic() + _UPDATE_SECONDS
            self._send((ascii(test)[1:-1], state))

    def clear(self) -> None:
        pass

    def _send(self, update: tuple[str, str] | None) -> None:
        with contextlib.suppress(OSError):
            self._line.send(update)
