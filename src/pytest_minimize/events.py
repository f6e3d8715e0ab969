"""The one audit hook. None can be removed, and each slows every call of `id` down.

A new pytest loads it with the guard, before pytest itself, hence: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

_listeners: dict[str, list[Listener]] = {}


class _Thread(threading.local):
    depth = 0


class _Unheard:
    """Inside, this thread does the plugin's own work: no listener hears it, and no path moves."""

    def __init__(self) -> None:
        self.thread = _Thread()

    def __enter__(self) -> None:
        self.thread.depth += 1

    def __exit__(self, *_: object) -> None:
        self.thread.depth -= 1


unheard = _Unheard()


def subscribe(events: Iterable[str], listener: Listener) -> bool:
    """Adds a listener for the rest of this process's life. Returns False if it was one already."""
    if not _listeners:
        sys.addaudithook(announce)
    new = [event for event in events if listener not in _listeners.setdefault(event, [])]
    for event in new:
        _listeners[event].append(listener)
    return bool(new)


def announce(event: str, arguments: tuple[Any, ...]) -> None:
    """Tells the listeners of an event, which need not be one that Python raises."""
    if event in _listeners and not unheard.thread.depth:
        for listener in _listeners[event]:
            listener(event, arguments)
