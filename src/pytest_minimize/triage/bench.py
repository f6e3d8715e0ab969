"""What all the reductions of one run share."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from .. import system
from ..guard.repair import OpenJournal
from ..options import Settings
from ..report.result import Result
from ..report.secrets import Secrets
from ..report.text import listed
from ..runner.alarm import Alarm
from ..runner.fork import ForkLauncher
from ..runner.invocation import Invocation
from ..runner.reference import Reference
from ..runner.spawn import Standby
from .history import History
from .order.candidate import Order


@dataclass
class Bench:
    settings: Settings
    invocation: Invocation
    progress: Callable[[str, str], None]
    history: History
    secrets: Secrets
    polluters: list[tuple[Result, Order]] = field(default_factory=list)  # that have been reported
    causes: dict[str, Result] = field(default_factory=dict)  # the first result of each
    endings: dict[str, Result] = field(default_factory=dict)  # ... of each way to stay unreduced
    file_digests: dict[str, str] = field(default_factory=dict)
    failures: int = 0
    fork: ForkLauncher | None = None
    reference: Reference | None = None
    standby: Standby = field(default_factory=Standby)
    alarm: Alarm = field(default_factory=Alarm)  # ends a rerun in this process
    interruption: str | None = None  # the signal that asked us to stop
    setup_seconds: float = 0.0  # a runner may have to pay for fixtures that other tests paid for
    startup_seconds: float = 1.0  # of a new pytest; a guess until one has been timed
    _journal: OpenJournal | None = None

    @classmethod
    def of(
        cls,
        invocation: Invocation,
        settings: Settings,
        files: list[Path],
        show_progress: Callable[[str, str], None],
    ) -> Bench:
        secrets = Secrets(invocation.environment)
        return cls(settings, invocation, show_progress, History(files), secrets)

    def park_a_fork(self, session: pytest.Session) -> None:
        isolation = self.settings.isolation
        if session.items and (
            isolation == "fork" or (isolation == "auto" and system.fork_is_safe())
        ):
            with contextlib.suppress(OSError):  # a new pytest will have to do
                self.fork = ForkLauncher.of(session)

    @contextlib.contextmanager
    def saving_files(self, run: str | None) -> Iterator[None]:
        """Reruns happen only in here. The workers of one `run` share their journal."""
        root = self.invocation.config.rootpath
        self._journal = journal = OpenJournal(root, run, is_strict=not self.settings.unguarded)
        self.invocation.journal = journal.journal
        try:
            yield
        finally:
            self.standby.dismiss()
            if failed := journal.close():
                print(
                    f"\npytest-minimize: cannot put back {listed(list(map(repr, failed)))}; "
                    f"the saved copies stay in {journal.journal.folder}",
                    file=sys.stderr,
                )

    def show_progress(self, test: str, state: str) -> None:
        if self._journal:
            self._journal.show_life()
        self.progress(test, state)

    def interrupt(self, cause: str) -> bool:
        self.interruption = cause
        self.alarm.ring()
        return True

    def close(self) -> None:
        if self.fork:
            self.fork.close()
        if self.reference:
            self.reference.close()
