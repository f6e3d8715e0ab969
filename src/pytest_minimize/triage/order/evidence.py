"""Single orders that are tried before the search, and the answers that it inherits."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from ...search.gate import Standing
from ...search.intermittent import IntermittentGate
from ...search.oracle import Answer, Verdict
from ..bench import Bench
from ..failed import FailedTest
from .candidate import ALONE, Order, Part
from .trials import Trials

Blocks: TypeAlias = Sequence[Sequence[Part]]  # of an order; the first is sure to hold a needed part


class TooLong(Exception):
    """The time left is too short for the order that has to be tried next."""


class Evidence:
    def __init__(self, test: FailedTest, bench: Bench, trials: Trials) -> None:
        self.test, self.bench, self.trials = test, bench, trials
        self.answers: list[tuple[Order, Answer]] = []
        self.is_spawned = trials.launcher.name == "spawn"  # so only what it needs is imported

    @property
    def passes_alone(self) -> bool:
        return all(answer.passed for order, answer in self.answers if order == ALONE)

    def ask(self, order: Order) -> Answer:
        answer = self.trials.ask(order) or Answer(Verdict.INCONCLUSIVE)
        self.answers.append((order, answer))
        return answer

    def reproduces(self, blocks: Blocks) -> bool:
        order = Order(tuple(itertools.chain(*blocks)))
        if not self.trials.fits(order):
            raise TooLong
        if self.test.settings.intermittent:
            return IntermittentGate(order, self.trials).baseline() is Standing.CONFIRMED
        return self.ask(order).reproduces

    def holds(self, order: Order, times: int) -> bool:
        return all(self.ask(ALONE).passed and self.ask(order).reproduces for _ in range(times))
