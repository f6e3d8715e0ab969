"""Running the printed command in a fresh process, before anyone is shown it."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..rerun.protocol import Ending, Outcome
from ..rerun.runner import TICK
from ..rerun.spawn import Child
from ..search.oracle import Stopped
from .bench import Bench

_ALLOWANCE_SECONDS = 60  # a new pytest may have a large project to import


def run_command(bench: Bench, arguments: Sequence[str], nodeid: str, seconds: float) -> Outcome:
    """Raises CannotStart if pytest does not get as far as the test."""
    began = time.monotonic()

    def pulse() -> None:
        if bench.interruption or time.monotonic() - began > seconds + _ALLOWANCE_SECONDS:
            raise Stopped
        bench.show_progress(nodeid, "checking the command")

    child = Child(bench.invocation, arguments, None)
    channel = child.connect(pulse)
    bench.startup_seconds = time.monotonic() - began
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
