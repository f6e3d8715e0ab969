"""Running what we offer in a fresh process, before anyone is shown it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..report.result import Result
from ..rerun.guard.footprint import Footprint
from ..rerun.invocation import Invocation
from ..rerun.protocol import Ending, Outcome
from ..rerun.runner import TICK
from ..rerun.spawn import Child
from ..search.oracle import Stopped
from .bench import Bench
from .failed import headline

_ALLOWANCE_SECONDS = 60  # a new pytest may have a large project to import


@dataclass(frozen=True)
class Verifier:
    bench: Bench
    result: Result
    seconds: float  # that the test may take

    def run(
        self, invocation: Invocation, arguments: Sequence[str], fence: Footprint | None = None
    ) -> Outcome:
        """Raises CannotStart if pytest does not get as far as the test."""
        bench, began = self.bench, time.monotonic()

        def pulse() -> None:
            if bench.interruption or time.monotonic() - began > self.seconds + _ALLOWANCE_SECONDS:
                raise Stopped
            bench.show_progress(self.result.nodeid, "checking the reproduction")

        child = Child(invocation, arguments, None, fence)
        channel = child.connect(pulse)
        bench.startup_seconds = time.monotonic() - began
        self.result.reruns += 1
        outcome = None
        try:
            while not channel.is_ready(TICK):
                pulse()
            outcome = channel.receive()
        except (EOFError, OSError):
            pass
        finally:
            channel.close()
            child.end(patient=outcome is not None)
        return outcome or Outcome(Ending.CRASHED)

    def describe(self, outcome: Outcome) -> str:
        """An outcome that was not the one that we wanted."""
        if not outcome.failures:
            return outcome.ending.value
        return (
            f"failed in another way ({headline(outcome.failures[0], self.bench.invocation.folder)})"
        )
