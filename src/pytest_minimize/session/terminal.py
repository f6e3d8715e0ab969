"""All that the plugin writes to the terminal: a progress line, and its section of the summary."""

from __future__ import annotations

import contextlib
import math
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Mapping

import pytest

from .. import internals
from ..remarks import Phrase, Remark, printable, shortened
from ..report.block import Styled
from ..report.causes import by_cause
from ..report.github import GitHub
from ..report.result import Result
from ..report.screen import Screen
from ..runner.invocation import sort_arguments

_FIRST_SECONDS, _LIVE_SECONDS = 0.3, 0.1
_FIRST_LOG_SECONDS, _LOG_SECONDS = 5, 15
_ERASE = "\r\x1b[K"


class Terminal:
    def __init__(self, config: pytest.Config, environment: Mapping[str, str]) -> None:
        self._reporter: pytest.TerminalReporter | None
        self._reporter = config.pluginmanager.get_plugin("terminalreporter")
        isatty = getattr(self._reporter, "isatty", False)  # a plain bool in pytest 8.4.0
        self._live = bool(isatty() if callable(isatty) else isatty)
        self._screen = Screen(_verbosity(config) if self._reporter else 0, can_erase=self._live)
        self._github = GitHub(environment, config.rootpath)
        self._due = float("inf")
        self._has_named_packages = False
        self._rows = 0  # of the preview
        self._has_begun = self._has_a_section = self._has_a_live_line = self._has_ended = False

    def begin(self) -> None:
        """Prints pytest's own failures, which can be read while the search runs."""
        if self._reporter and not self._has_begun:
            self._has_begun = True
            self._due = time.monotonic() + (_FIRST_SECONDS if self._live else _FIRST_LOG_SECONDS)
            with contextlib.suppress(OSError):
                internals.print_failures_now(self._reporter)
                self._reporter.flush()

    def show_progress(self, test: str, activity: Remark | str) -> None:
        # Most calls come too soon, so the state is put into words only when it is due.
        is_news = isinstance(activity, Remark) and activity.kind is Phrase.INSIDE_PACKAGES
        if (now := time.monotonic()) < self._due and (self._has_named_packages or not is_news):
            return
        self._has_named_packages = is_news
        self._due = now + (_LIVE_SECONDS if self._live else _LOG_SECONDS)
        state = str(activity)
        width = shutil.get_terminal_size().columns - 1 if self._live else 200
        room = max(width - len(f"minimizing : {state}"), 10)
        test = printable(test[:1000])
        line = f"minimizing {test if len(test) <= room else '...' + test[3 - room :]}: {state}"
        self._write(_ERASE + shortened(line, width) if self._live else f"{line}\n")
        self._has_a_live_line = self._live

    def show_change(self, results: list[Result]) -> None:
        self._show_early(self._screen.change(results))

    def show_cause(self, results: list[Result]) -> None:
        self._show_early(self._screen.cause(results))

    def end(self, results: list[Result]) -> None:
        """Ends a section that has begun, so that no other plugin's output comes in between."""
        self._erase()
        if self._has_a_section:
            self.summarize(results)

    def summarize(self, results: list[Result]) -> None:
        if results and not self._has_ended:
            self._has_ended = True
            self._show(self._screen.rest(causes := by_cause(results)))
            for line in self._github.annotations(causes):
                self._write(f"{line}\n")

    def _show_early(self, lines: Iterable[Styled]) -> None:
        if self._reporter and not self._reporter.no_summary:
            self._show(lines)
            if not self._live:
                return
            preview, size = list(self._screen.preview()), shutil.get_terminal_size()
            texts = [row for line in preview for row in self._fitted(line).split("\n")]
            rows = sum(math.ceil(internals.width_of(text) / size.columns) or 1 for text in texts)
            is_erasable = rows < size.lines - 1  # what has scrolled away is not
            self._show(preview if is_erasable else self._screen.settled())
            self._rows = rows * is_erasable

    def _show(self, lines: Iterable[Styled]) -> None:
        assert self._reporter
        self._erase()
        with contextlib.suppress(OSError), self._github.commands_stopped(self._reporter.write_line):
            if not self._has_a_section:
                self._has_a_section = True
                self._reporter.section("minimal reproductions")
            for line in lines:
                style = {line.style: True} if line.style else {}
                self._reporter.write_line(self._fitted(line), **style)
        self._write("")
        if not self._live:
            self._due = max(self._due, time.monotonic() + 2 * _LOG_SECONDS)

    def _fitted(self, line: Styled) -> str:
        # pytest would escape such a line as a whole, which doubles its backslashes.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        text = printable(line.text).encode(encoding, "backslashreplace").decode(encoding)
        if not (line.is_prose and self._live):  # in a log, a sentence can be searched for
            return text
        width = shutil.get_terminal_size().columns
        return textwrap.fill(
            text, width, subsequent_indent="      ", break_long_words=False, break_on_hyphens=False
        )

    def _erase(self) -> None:
        """Takes away the progress line and the preview."""
        if self._has_a_live_line or self._rows:
            self._write(_ERASE + (f"\x1b[{self._rows}A\x1b[J" if self._rows else ""))
            self._has_a_live_line, self._rows = False, 0

    def _write(self, text: str) -> None:
        # The terminal may have hung up, and files are still to be put back.
        with contextlib.suppress(OSError):
            if self._reporter:
                internals.write_unmeasured(self._reporter, text)


def _verbosity(config: pytest.Config) -> int:
    """Leaves out a -v or -q in the project's addopts, which is there for the list of tests."""
    given = sort_arguments(config, config.getini("addopts"))
    words = [each.words[0] for each in given if each.option and each.option.dest == "verbose"]
    steps = {"-v": 1, "--verbose": 1, "-q": -1, "--quiet": -1}
    return config.get_verbosity() - sum(steps.get(word, 0) for word in words)
