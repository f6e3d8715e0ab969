"""Ctrl-C, SIGTERM and SIGHUP end the minimizing, and leave pytest to finish as usual."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any


@contextlib.contextmanager
def catching_signals(handle: Callable[[str], bool]) -> Iterator[None]:
    """A signal for which `handle` returns False takes the course that it would have taken."""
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
