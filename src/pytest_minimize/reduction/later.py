"""A test that fails because it ran before the tests whose state it needs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from ..remarks import Clue, Remark
from ..runner.runner import Runner
from ..runner.scenario import ALONE
from ..runner.task import Task
from ..search.ddmin import fewest

_RUNS_IN_A_SEARCH = 4  # of the first order: to try it, and to halve it


def needed_later_tests(task: Task, alone: Runner, seconds: float) -> Iterator[Remark]:
    """Of those that passed later in this run, as many as that time allows, the nearest first."""
    history, test = task.history, task.test
    if not alone.launcher.fresh:
        return
    runner = Runner(task, alone.launcher, alone.footprint)
    later = range(test.position + 1, len(history.items))
    tests = [n for n in later if history.outcomes[n] == "passed" and runner.orders.may_run(n)]
    tests.sort(key=lambda n: history.items[n].path != test.item.path)
    spent = itertools.accumulate(map(history.weigh, tests))
    tests = sorted(n for n, t in zip(tests, spent, strict=True) if t < seconds / _RUNS_IN_A_SEARCH)

    def passes(order: Sequence[int]) -> bool:
        return runner.run(ALONE.after(order)).passed

    def passes_when_guarded(order: list[int]) -> bool:
        return runner.run_guarded(ALONE.after(order)).passed

    if not tests:
        return
    alone.refresh()
    with contextlib.closing(runner):
        neighbours = [n for n in tests if history.items[n].path == test.item.path]
        with runner.learning():  # each of these has really run, in this order
            tries = dict.fromkeys(map(tuple, filter(None, [tests, neighbours])))
            enough = next(filter(passes, tries), None)
        if enough is None:
            return
        needed = fewest(enough, passes_when_guarded)
        runs = range(task.settings.repeats)
        if needed and all(
            passes_when_guarded(needed) and not passes_when_guarded([]) for _ in runs
        ):
            yield Clue.PASSES_AFTER(names=list(map(task.name_of, needed)))
