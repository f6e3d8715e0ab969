"""Annotations and the step summary on GitHub Actions."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..remarks import printable, shortened
from ..versions.git import Git
from ..versions.patch import line_in
from . import markdown
from .block import as_text
from .causes import Cause, failures_by_change
from .result import Result

_MOST_ANNOTATIONS = 10  # of one level, in one step
_MOST_HUNKS = 2  # of one change
_LONGEST_MESSAGE = 4000
_LONGEST_TITLE = 200
_LARGEST_SUMMARY = 2**20  # beyond it, the whole upload fails


class GitHub:
    def __init__(self, environment: Mapping[str, str], root: Path) -> None:
        self.is_running = environment.get("GITHUB_ACTIONS") == "true"
        self._summary = environment.get("GITHUB_STEP_SUMMARY")
        self._workspace = Path(environment.get("GITHUB_WORKSPACE") or root)
        self._root, self._environment = root, environment
        self._is_a_merge = re.fullmatch(r"refs/pull/\d+/merge", environment.get("GITHUB_REF", ""))

    @contextlib.contextmanager
    def commands_stopped(self, write_line: Callable[[str], None]) -> Iterator[None]:
        """Keeps GitHub's runner from obeying anything that is printed meanwhile."""
        token = os.urandom(16).hex()
        if self.is_running:
            write_line(f"::stop-commands::{token}")
        try:
            yield
        finally:
            if self.is_running:
                write_line(f"::{token}::")

    def annotations(self, causes: list[Cause]) -> Iterator[str]:
        """Yields notices, since other plugins spend the quota for errors on the failures."""
        notices = itertools.chain(self._on_changed_lines(causes), map(self._on_a_test, causes))
        return itertools.islice(notices, _MOST_ANNOTATIONS if self.is_running else 0)

    def _on_changed_lines(self, causes: list[Cause]) -> Iterator[str]:
        """Yields notices for the diff of a pull request. A package's lines are not in it."""
        counts, seen = failures_by_change(causes), set[str]()
        for cause in causes:
            change = cause.result.change
            if change and not change.upgrades and change.identity not in seen:
                seen.add(change.identity)
                others = counts[change.identity] - 1
                tests = cause.result.nodeid + (f" and {others:,} more" if others else "")
                for hunk in change.hunks[:_MOST_HUNKS]:
                    title = f"Passes with this undone: {tests}"
                    yield self._notice(hunk.file, hunk.line, title, cause)

    def _on_a_test(self, cause: Cause) -> str:
        result = cause.result
        title = f"{'Minimal reproduction' if result.command else 'Not reduced'}: {result.nodeid}"
        return self._notice(result.original.file, result.original.line, title, cause)

    def _notice(self, name: str, line: int, title: str, cause: Cause) -> str:
        file = self._root / name
        if self._is_a_merge:  # the job has checked that out, but annotations go on the head
            line = line_in(Git(self._root, self._environment, lambda: None), "HEAD^2", name, line)
        with contextlib.suppress(ValueError):
            file = file.resolve().relative_to(self._workspace.resolve())
        place = f"file={_property(file.as_posix())},line={line}"
        title = _property(shortened(title, _LONGEST_TITLE))
        return f"::notice {place},title={title}::{_escaped(_message(cause))}"

    def add_to_summary(self, results: list[Result]) -> None:
        if self.is_running and self._summary and results:
            with open(self._summary, "ab") as summary:
                room = _LARGEST_SUMMARY - summary.tell() - 2
                content = markdown.render(results, max(room, 1)).encode()
                if len(content) <= room:
                    summary.write(b"\n" + content)


def _message(cause: Cause) -> str:
    """Returns the text of an annotation. If it has to be cut, caveats and command stay."""
    if len(_escaped(text := as_text(cause))) <= _LONGEST_MESSAGE:
        return text
    kept = (*(f"caveat: {caveat}" for caveat in cause.result.caveats), cause.result.command or "")
    end = shortened("\n".join(map(printable, kept)), _LONGEST_MESSAGE // 4)
    while len(_escaped(f"{text}\n...\n{end}")) > _LONGEST_MESSAGE:
        text = text[: len(text) * 3 // 4]
    return f"{text}\n...\n{end}"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _escaped(printable(text)).replace(":", "%3A").replace(",", "%2C")
