"""Putting back what a replay overwrites or deletes. Nobody wrote the test that it runs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from ..report.text import listed, printable
from ..rerun.databases import Connections, is_database
from ..rerun.descriptors import writable, writing_to
from ..rerun.guard import images
from ..rerun.guard.fence import Fence
from ..rerun.guard.images import Image
from ..rerun.guard.journal import DATABASE_PARTS
from ..rerun.guard.journal_folder import OpenJournal
from ..rerun.guard.rules import Rules


class Undo:
    """A plugin. It watches only the tests and their fixtures, so other plugins' reports stay."""

    def __init__(self, config: pytest.Config, scratch: Sequence[Path], *, new_files: bool) -> None:
        """With `new_files`, those are removed too."""
        self._config, self._new_files = config, new_files
        self._journal = OpenJournal(config.rootpath, None, is_strict=True)
        folders = tuple(map(os.path.realpath, scratch))
        self._fence = Fence(Rules(self._journal.journal, "replay", folders, appends_in=()))
        self._databases = [file for file in writable(config) if is_database(file.path)]
        self._connections = Connections()
        self._lines: list[str] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, object, object]:
        with self._fence.watching(None):
            while self._databases:
                self._fence.save(writing_to(self._databases.pop()))
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        with self._fence.watching(None):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        with self._fence.watching(None):
            return (yield)

    @pytest.hookimpl(trylast=True)  # after the teardown of an interrupted test
    def pytest_sessionfinish(self) -> None:
        changes = self._fence.changes
        self._connections.release(changes.images())
        changes.settle()
        saved = changes.images()
        wanted = [image for image in saved.values() if self._is_wanted(image, saved)]
        changed = [image.path for image in images.differing(wanted)]
        if failed := images.put_back(wanted):
            self._lines.append(f"cannot put back {self._names(failed)}; the next run tries again")
        else:
            changes.forget()
        self._journal.close()
        if changed and not failed:
            self._lines.append(f"put back {self._names(changed)}; --minimize-unguarded does not")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self._lines:
            terminalreporter.write_line(printable(f"minimize: {line}"))

    def _is_wanted(self, image: Image, saved: dict[str, Image]) -> bool:
        databases = (saved.get(image.path.removesuffix(part)) for part in DATABASE_PARTS)
        return self._new_files or any(each and each.mode for each in (image, *databases))

    def _names(self, paths: list[str]) -> str:
        names = []
        for path in map(Path, paths):
            with contextlib.suppress(ValueError):
                path = path.relative_to(self._config.invocation_params.dir)
            names.append(str(path))
        return listed(names)
