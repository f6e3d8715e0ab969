"""Ending a rerun that hangs, by an exception, so that its fixtures are still torn down."""

from __future__ import annotations

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator

import pytest

from .. import system


class OutOfTime(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """`except Exception` does not catch this, while pytest's teardown goes on after it."""


class Alarm:
    """Rung from outside the process where that is possible: tests freeze and patch clocks."""

    def __init__(self) -> None:
        self.rang = False
        self.seconds: float | None = None  # set where no other process can ring
        self._armed = False

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        self.rang = False
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(system.alarm_signal(), lambda *_: self.ring())
        over = threading.Event()
        timer = threading.Thread(target=self._wait, args=(over,), daemon=True)
        try:
            self._armed = True
            if self.seconds is not None:
                timer.start()
                system.ring_after_computing(self.seconds)
            yield
        finally:
            self._armed = False
            if timer.ident:
                over.set()
                system.ring_after_computing(0)
                timer.join()
            # A late signal must find a handler, or it would end the process.
            if previous not in (None, signal.SIG_DFL) or self.seconds is not None:
                signal.signal(system.alarm_signal(), previous or signal.SIG_DFL)

    def ring(self) -> None:
        if self._armed:
            self.rang = True
            raise OutOfTime("pytest-minimize ended this rerun", pytrace=False)

    def _wait(self, over: threading.Event) -> None:
        while not over.wait(self.seconds):
            if not system.ring_main_thread():
                _thread.interrupt_main(system.alarm_signal())
