"""Annotations and the step summary on GitHub Actions."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..remarks import shortened
from . import markdown
from .causes import Cause
from .plain import as_text
from .result import Result
from .text import printable

_MOST_ANNOTATIONS = 10  # of one level, in one step
_LONGEST_MESSAGE = 4000
_LONGEST_TITLE = 200
_LARGEST_SUMMARY = 2**20  # beyond it, the whole upload fails


class GitHub:
    def __init__(self, environment: Mapping[str, str], root: Path) -> None:
        self.is_running = environment.get("GITHUB_ACTIONS") == "true"
        self._summary = environment.get("GITHUB_STEP_SUMMARY")
        self._workspace = Path(environment.get("GITHUB_WORKSPACE") or root)
        self._root = root

    @contextlib.contextmanager
    def commands_stopped(self, write_line: Callable[[str], None]) -> Iterator[None]:
        """Meanwhile, the runner obeys nothing that is printed."""
        token = os.urandom(16).hex()
        if self.is_running:
            write_line(f"::stop-commands::{token}")
        try:
            yield
        finally:
            if self.is_running:
                write_line(f"::{token}::")

    def annotations(self, causes: list[Cause]) -> Iterator[str]:
        """As notices, since other plugins spend the quota for errors on the failures."""
        for cause in causes[:_MOST_ANNOTATIONS] if self.is_running else ():
            result = cause.result
            file = self._root / result.original.file
            with contextlib.suppress(ValueError):
                file = file.resolve().relative_to(self._workspace.resolve())
            kind = "Minimal reproduction" if result.command else "Not reduced"
            title = shortened(f"{kind}: {result.nodeid}", _LONGEST_TITLE)
            place = f"file={_property(file.as_posix())},line={result.original.line}"
            yield f"::notice {place},title={_property(title)}::{_escaped(_message(cause))}"

    def add_to_summary(self, results: list[Result]) -> None:
        if self.is_running and self._summary and results:
            with open(self._summary, "ab") as summary:
                room = _LARGEST_SUMMARY - summary.tell() - 2
                content = markdown.render(results, max(room, 1)).encode()
                if len(content) <= room:
                    summary.write(b"\n" + content)


def _message(cause: Cause) -> str:
    """If it has to be cut, the caveats and the command stay."""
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
