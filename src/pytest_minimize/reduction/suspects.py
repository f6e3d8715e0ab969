"""From a test that does not fail on its own to earlier tests that are enough to break it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from ..remarks import Phrase, Reason, Status
from ..reproduction.file import Reproduction
from ..runner.protocol import Directory
from ..runner.scenario import ALONE, Ending, Part, Scenario
from ..runner.task import Task
from ..search.flakiness import IntermittentGate
from ..search.gate import Standing
from ..search.oracle import Answer, Verdict
from .finding import Finding, declined_for
from .oracle import RerunOracle

Blocks: TypeAlias = Sequence[Sequence[Part]]  # of an order; the first is sure to hold a needed part

_GROWTH = 4
_SHARE_OF_A_GUESS = 1 / 3  # of the whole order's weight; above it, a wrong guess costs too much
_REPLAYS_IN_A_SEARCH = 4  # of the whole order: to reach it, and to halve it


class TooLong(Exception):
    """The time left is too short for the order that has to be tried next."""


class Suspects:
    """Single orders that are tried before the search, which inherits their answers."""

    def __init__(self, task: Task, oracle: RerunOracle) -> None:
        self.oracle, self.orders = oracle, oracle.runner.orders
        self.answers: list[tuple[Scenario, Answer]] = []
        # A fork has imported every file, while a new pytest imports only what it needs.
        self.chooses_imports = oracle.runner.launcher is task.launchers.spawn
        self._task, self._history = task, task.history

    @property
    def passes_alone(self) -> bool:
        return all(answer.passed for order, answer in self.answers if order == ALONE)

    def ask(self, order: Scenario) -> Answer:
        answer = self.oracle.ask(order) or Answer(Verdict.INCONCLUSIVE)
        self.answers.append((order, answer))
        return answer

    def reproduces(self, blocks: Blocks) -> bool:
        order = ALONE.after(itertools.chain(*blocks))
        if not self.orders.fits(order):
            raise TooLong
        self._task.deadline.check(Phrase.HALVING(suspects=len(order.earlier)))
        if self._task.settings.intermittent:
            return IntermittentGate(order, self.oracle).baseline() is Standing.CONFIRMED
        return self.ask(order).reproduces

    def holds(self, order: Scenario, times: int) -> bool:
        return all(self.ask(ALONE).passed and self.ask(order).reproduces for _ in range(times))

    def could_have_run(self, order: Scenario) -> bool:
        files = self._history.files if self.chooses_imports else ()
        return {*order.earlier} <= {*self.orders.real.earlier, *files}

    def saved(self, reproduction: Reproduction | None) -> Scenario | None:
        """Returns what an earlier run blamed, if all of it came before the test this time too."""
        if not (reproduction and reproduction.is_order):
            return None
        before = {self._history.items[n]: n for n in self._task.before}
        found = Directory([*before]).find([turn.address for turn in reproduction.turns[:-1]])
        tests = [before[item] for item in found if item]
        own = {turn.address.path for turn in reproduction.turns}
        order = ALONE.after([*(file for file in reproduction.files if file not in own), *tests])
        is_the_same = len(tests) == len(found) and tests == sorted(tests)
        return order if is_the_same and self.could_have_run(order) else None

    def find(self, saved: Scenario | None, files: list[Path], *, with_tests: bool) -> Blocks | None:
        """Returns the likeliest order that reproduces. `files` are the other imported ones."""
        real = self.orders.real.earlier if with_tests else ()
        tries: list[Blocks] = [[saved.earlier]] if saved else []
        if real:  # if it is intermittent, every miss would cost many runs
            tries += [[real]] if self._task.settings.intermittent else self._longer_ends()
        if self.chooses_imports and files:
            tries.append([files, real])
        return next(filter(self.reproduces, tries), None)

    def _longer_ends(self) -> Iterator[Blocks]:
        """Yields ever longer ends of the real order, as the new tests and those already tried.

        An end holds every cleaner that ran after its polluters, so it blames none that was undone.
        """
        history, tests = self._history, self.orders.real.tests
        total = sum(map(history.weigh, tests))
        file = self._task.test.item.path
        neighbours = [n for n in tests if history.items[n].path == file]
        guess = sum(map(history.weigh, neighbours))
        is_due = bool(neighbours) and guess < _SHARE_OF_A_GUESS * total
        is_due &= neighbours != tests[-len(neighbours) :]

        start, weight, wanted = len(tests), 0.0, 0.0
        while start:
            tried = start
            while start and (start == tried or weight + history.weigh(tests[start - 1]) <= wanted):
                start -= 1
                weight += history.weigh(tests[start])
            if is_due and weight > guess and tried < len(tests):
                is_due = False
                yield [neighbours]
            yield [tests[start:tried], tests[tried:]]
            # A fresh process costs as much as many quick tests.
            wanted = _GROWTH * weight + self.orders.seconds(ALONE)
            wanted = wanted if wanted < total / 2 else 2 * total

    def none_found(self, alone: Finding, files: int) -> Finding:
        """Returns `alone`, the finding of the test on its own, with what orders were tried."""
        task, real = self._task, len(self.orders.real.earlier)
        reaching = list(filter(None, map(task.run.servers_of, task.before)))
        reason = Reason.NO_ORDER(
            alone=alone.reason,
            ending=self.oracle.log.last.ending,
            tried=real if any(order.tests for order, _ in self.answers) else 0,
            files=files,
            opted_out=len(task.before) - real - len(reaching),
            is_first=not task.before,
            is_worker=hasattr(task.invocation.config, "workerinput"),
            changed=self._task.relative(sorted(self.orders.footprint.changed)),
        )
        if reaching:
            servers = sorted({name for names in reaching for name in names})
            declined = declined_for(servers, self._task, reason)
            return replace(alone, status=declined.status, reason=declined.reason)
        return replace(alone, reason=reason)

    def too_long(self, alone: Finding) -> Finding:
        task, orders, budget = self._task, self.orders, self._task.deadline.budget
        replay = orders.seconds(orders.real)
        wanted = math.ceil(_REPLAYS_IN_A_SEARCH * replay + 2 * orders.reserve + budget)
        is_flaky = alone.status is Status.INCONCLUSIVE
        needs_total = task.has_only_a_share or wanted > task.settings.total_budget
        reason = Reason.ORDER_TOO_LONG(
            flaky=alone.reason if is_flaky else None,
            blocked=next(iter(self.oracle.log.mishaps.get(Ending.BLOCKED, {}).values()), None),
            tests=len(orders.real.earlier),
            seconds=replay,
            budget=budget,
            wanted=wanted,
            needs_total=needs_total,
        )
        status = Status.INCONCLUSIVE if is_flaky else Status.SKIPPED
        return replace(alone, status=status, reason=reason)
