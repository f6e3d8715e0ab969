"""The one audit hook. None can be removed, and each slows every call of `id` down.

A new pytest loads it with the guard, before pytest itself, hence: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

_listeners: dict[str, list[Listener]] = {}


def subscribe(events: Iterable[str], listener: Listener) -> bool:
    """For the rest of this process's life. False if it had subscribed already."""
    if not _listeners:
        sys.addaudithook(_hook)
    new = [event for event in events if listener not in _listeners.setdefault(event, [])]
    for event in new:
        _listeners[event].append(listener)
    return bool(new)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
