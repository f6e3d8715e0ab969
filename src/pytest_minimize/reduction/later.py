"""A test that fails because it ran before the tests whose state it needs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ..remarks import Clue, Remark
from ..runner.runner import Runner
from ..runner.scenario import ALONE
from ..runner.task import Task
from ..search.ddmin import fewest

_RUNS_IN_A_SEARCH = 4  # of the first order: to try it, and to halve it
_MOST_TRIES = 6


def needed_later_tests(task: Task, alone: Runner, seconds: float) -> Iterator[Remark]:
    """Of those that passed later in this run, as many as that time allows, the nearest first.

    None has really run in such an order, so each may touch only what the failing test does.
    """
    history, test = task.history, task.test
    if not alone.launcher.fresh:
        return
    runner = Runner(task, alone.launcher, alone.footprint)
    later = history.after(test.position)
    tests = [n for n in later if history.outcomes[n] == "passed" and task.run.may_rerun(n)]
    tests.sort(key=lambda n: history.items[n].path != test.item.path)
    spent = itertools.accumulate(map(history.weigh, tests))
    tests = sorted(n for n, t in zip(tests, spent, strict=True) if t < seconds / _RUNS_IN_A_SEARCH)

    def passes(order: list[int]) -> bool:
        return runner.run_guarded(ALONE.after(order)).passed

    def enough(order: list[int]) -> list[int] | None:
        """Without the tests that the guard stops, or that crash."""
        for _ in range(_MOST_TRIES if order else 0):
            seen = runner.run_guarded(ALONE.after(order))
            if seen.stopped_at is None:
                return order if seen.passed else None
            stopped = history.address(order[seen.stopped_at]).function
            order = [n for n in order if history.address(n).function != stopped]
        return None

    neighbours = [n for n in tests if history.items[n].path == test.item.path]
    found = enough(tests) or (enough(neighbours) if neighbours != tests else None)
    needed = fewest(found, passes) if found else []
    if needed and all(passes(needed) and not passes([]) for _ in range(task.settings.repeats)):
        yield Clue.PASSES_AFTER(names=list(map(task.name_of, needed)))
