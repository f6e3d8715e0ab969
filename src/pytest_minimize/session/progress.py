"""Showing that minimizing is under way: a live line on a terminal, a rare one in a log."""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Callable

import pytest

from ..report.text import printable

_FIRST_SECONDS, _LIVE_SECONDS = 0.3, 0.1
_FIRST_LOG_SECONDS, _LOG_SECONDS = 5, 15
_ERASE = "\r\x1b[K"


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self._terminal: pytest.TerminalReporter | None
        self._terminal = config.pluginmanager.get_plugin("terminalreporter")
        isatty = getattr(self._terminal, "isatty", False)  # a plain bool in pytest 8.4.0
        self._live = bool(isatty() if callable(isatty) else isatty)
        self._due: float | None = None
        self._shown = False

    def show(self, test: str, describe: Callable[[], str]) -> None:
        """Most calls come too soon, so the state is put into words only when it is due."""
        now = time.monotonic()
        if self._due is None:
            self._due = now + (_FIRST_SECONDS if self._live else _FIRST_LOG_SECONDS)
        if self._terminal is None or now < self._due:
            return
        self._due = now + (_LIVE_SECONDS if self._live else _LOG_SECONDS)
        state = describe()
        width = shutil.get_terminal_size().columns - 1 if self._live else 200
        room = max(width - len(f"minimizing : {state}"), 10)
        test = printable(test[:1000])
        line = f"minimizing {test if len(test) <= room else '...' + test[3 - room :]}: {state}"
        start = "" if self._shown and self._live else "\n"
        self._write(start + (_ERASE + line[:width] if self._live else line))
        self._shown = True

    def clear(self) -> None:
        if self._live and self._shown:
            self._write(f"{_ERASE}\x1b[A")
        self._shown = False

    def _write(self, text: str) -> None:
        # The terminal may have hung up, and files are still to be put back.
        with contextlib.suppress(OSError):
            if self._terminal:
                self._terminal.write(text, flush=True)
