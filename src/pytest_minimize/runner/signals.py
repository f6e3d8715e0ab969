"""Signals: the alarm that ends one rerun, and the interruption that ends the minimizing."""

from __future__ import annotations

import _thread
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import pytest

from .. import system


class OutOfTime(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """Ends a rerun. `except Exception` does not catch it, and pytest's teardown still runs."""


class Alarm:
    """Ends a rerun. It is rung from outside where that is possible, since tests patch clocks."""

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


@contextlib.contextmanager
def catching_signals(handle: Callable[[str], bool]) -> Iterator[None]:
    """Gives signals to `handle` meanwhile. If that returns False, one takes its usual course."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous: dict[int, Any] = {}

    def handler(number: int, frame: FrameType | None) -> None:
        if handle("Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name):
            return
        if callable(previous[number]):
            previous[number](number, frame)
        elif previous[number] == signal.SIG_DFL:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    hang_up = getattr(signal, "SIGHUP", None)
    is_heeded = hang_up and signal.getsignal(hang_up) != signal.SIG_IGN  # as it is not under nohup
    for number in (signal.SIGINT, signal.SIGTERM, hang_up if is_heeded else None):
        if number and signal.getsignal(number) is not None:
            previous[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for caught, earlier in previous.items():
            signal.signal(caught, earlier)


class Interruption:
    """Ctrl-C, SIGTERM and SIGHUP end the minimizing, and leave pytest to finish as usual."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self.alarm = Alarm()  # for reruns in pytest's own process

    def note(self, cause: str) -> None:
        self.cause = cause

    def handle(self, cause: str) -> bool:
        self.note(cause)
        self.alarm.ring()
        return True
