"""What all the reductions of one run share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ..options import Settings
from ..reference.choice import Reference
from ..report.result import Result
from ..report.secrets import Secrets
from ..rerun.alarm import Alarm
from ..rerun.fork import ForkLauncher
from ..rerun.invocation import Invocation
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
    alarm: Alarm = field(default_factory=Alarm)  # ends a rerun in this process
    interruption: str | None = None  # the signal that asked us to stop
    setup_seconds: float = 0.0  # a runner may have to pay for fixtures that other tests paid for
    startup_seconds: float = 1.0  # of a new pytest; a guess until one has been timed

    def note_interruption(self, cause: str) -> None:
        self.interruption = cause

    def interrupt(self, cause: str) -> bool:
        self.note_interruption(cause)
        self.alarm.ring()
        return True

    def close(self) -> None:
        if self.fork:
            self.fork.close()
        if self.reference:
            self.reference.close()
