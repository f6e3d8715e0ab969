"""What all the reductions of one run share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from ..options import Settings
from ..reference.choice import Reference
from ..report.result import Result
from ..report.secrets import Secrets
from ..rerun import system
from ..rerun.alarm import Alarm
from ..rerun.fork import ForkLauncher
from ..rerun.guard.backups import Backups
from ..rerun.invocation import Invocation
from ..rerun.protocol import Ending, Outcome
from ..rerun.spawn import Standby
from .history import History
from .order.candidate import Order


@dataclass
class Bench:
    settings: Settings
    invocation: Invocation
    show_progress: Callable[[str, str], None]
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
    backups: Backups = field(default_factory=Backups)
    alarm: Alarm = field(default_factory=Alarm)  # ends a rerun in this process
    interruption: str | None = None  # the signal that asked us to stop
    setup_seconds: float = 0.0  # a runner may have to pay for fixtures that other tests paid for
    startup_seconds: float = 1.0  # of a new pytest; a guess until one has been timed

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

    def with_files_restored(self, outcome: Outcome, *, is_unchanged: bool) -> Outcome:
        """A candidate that spoils a file is no result, since its command would do so again."""
        self.backups.add(outcome.backups)
        if is_unchanged:
            self.backups.note_unchanged_run()
        spoilt = self.backups.restore_spoilt()
        if spoilt and not self.settings.unguarded:
            return Outcome(Ending.BLOCKED, f"spoil {spoilt[0]}, which was put back")
        return outcome

    def note_interruption(self, cause: str) -> None:
        self.interruption = cause

    def interrupt(self, cause: str) -> bool:
        self.note_interruption(cause)
        self.alarm.ring()
        return True

    def close(self) -> None:
        self.backups.restore_all()
        if self.fork:
            self.fork.close()
        if self.reference:
            self.reference.close()
