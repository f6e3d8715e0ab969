"""Runners that are forked from a pytest which has collected its tests, and has run none."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterable
from pathlib import Path

import pytest

from ..guard.rules import Rules
from ..inputs.index import parse_ahead
from ..paths import make_temp
from .cleanup import Cleanup
from .descriptors import Released
from .loop import serve
from .process import CannotStart, Channel, Check, OtherProcess
from .protocol import Directory, Job
from .reaper import remove_tree
from .template import Template


class Collected:
    """What a template does that was parked after collection."""

    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        self._directory: Directory | None = None

    def prepare(self, files: Iterable[Path]) -> None:
        self._directory = self._directory or Directory(self._session.items)
        for file in files:
            parse_ahead(file)

    def work(self, channel: Channel, temp: Path, released: Released) -> None:
        assert self._directory
        serve(self._session, self._directory.find, channel, temp, released)


class ForkLauncher:
    name = "fork"
    fresh = True

    def __init__(self, template: Template) -> None:
        self.lacks_threads = threading.active_count() > 1  # a fork has only one
        self._template = template
        self._spare: tuple[Path, Channel] | None = None
        self._lock = threading.Lock()
        self._parsed: set[Path] | None = None

    def start(self, job: Job, check: Check) -> OtherProcess:
        with self._lock:
            if self._parsed is None or job.edited_files - self._parsed:
                self._parsed = {*(self._parsed or ()), *job.edited_files}
                self._template.prepare(job.edited_files)
            spare, self._spare = self._spare, None
            temp, channel = spare or self._fork()
            with contextlib.suppress(CannotStart):
                self._spare = self._fork()  # it gets ready while this one works
        cleanup = Cleanup(Rules.inside(temp, job.protection))
        end = functools.partial(self._end, temp, cleanup)
        return OtherProcess(channel, end, cleanup, job, check)

    def close(self) -> None:
        self._template.close()
        if self._spare:
            self._spare[1].close()
            remove_tree(self._spare[0])

    def _fork(self) -> tuple[Path, Channel]:
        return (temp := make_temp()), self._template.start(temp)

    def _end(self, temp: Path, cleanup: Cleanup, is_done: bool, pid: int) -> int | None:
        try:
            if not is_done:
                return self._template.end(temp, pid)
            self._template.dismiss(temp)
            return None
        finally:
            cleanup.finish()
