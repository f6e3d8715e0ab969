"""Trying a change on the failures for which none was found, all in one process."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..runner.checkout import Checkout
from ..runner.process import ReachesServers
from ..runner.protocol import Watch
from ..runner.runner import Runner
from ..runner.scenario import Ending, Scenario
from ..runner.task import FailedTest, Run, Task
from ..search.oracle import Stopped
from .finding import FoundChange
from .reference import FAULTS

_RUNS = 2  # on each side


def mended_by(
    changes: Sequence[FoundChange], tests: Sequence[FailedTest], run: Run, seconds: float
) -> Iterator[tuple[int, FoundChange]]:
    """The position of each test that fails on today's code, and passes with one of them undone."""
    spent = itertools.accumulate(test.seconds * _RUNS * (len(changes) + 2) for test in tests)
    tests = [test for test, total in zip(tests, spent, strict=True) if total < seconds]
    if not tests or not changes:
        return
    *earlier, last = positions = [test.position for test in tests]
    runner = Runner(Task(tests[-1], run, seconds), run.launchers.fork or run.launchers.spawn)

    def ending(wanted: Ending, checkout: Checkout) -> set[int]:
        """The tests that end in that way each time."""
        found, scenario = set(positions), Scenario(earlier=tuple(earlier), checkout=checkout)
        for _ in range(_RUNS):
            if found:
                seen = runner.run(scenario, Watch(each_earlier=True, modules=True))
                endings = {
                    earlier[n]: each.excusing(tests[n].log.subtests["skipped"]).ending
                    for n, each in seen.edited.items()
                }
                endings[last] = seen.ending if seen.stopped_at is None else Ending.BROKEN
                found = {position for position in found if endings.get(position) is wanted}
        return found

    with contextlib.suppress(Stopped, ReachesServers, *FAULTS), contextlib.closing(runner):
        with runner.learning():
            failing = ending(Ending.FAILED, replace(changes[0].today, is_unasked=False))
        for found in changes:
            mended = failing & ending(Ending.PASSED, found.undone) if failing else set()
            failing -= mended
            yield from ((position, found) for position in mended)
