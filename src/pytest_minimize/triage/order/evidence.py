"""Single orders that are tried before the search, and the answers that it inherits."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from ...report.result import Status
from ...report.text import listed
from ...search.gate import Standing
from ...search.intermittent import IntermittentGate
from ...search.oracle import Answer, Stopped, Verdict
from ..baseline import Unreduced
from ..bench import Bench
from ..failed import FailedTest
from .candidate import ALONE, Order, Part
from .publication import name_of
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
        if reproduces := self.ask(order).reproduces:
            self.rule_out_files()
        return reproduces

    def holds(self, order: Order, times: int) -> bool:
        return all(self.ask(ALONE).passed and self.ask(order).reproduces for _ in range(times))

    def rule_out_files(self) -> None:
        """What a rerun leaves on disk is there for the next, so it would incriminate any test."""
        writers, relative = self.trials.writers, self.bench.invocation.relative
        changed = [file for file in self.trials.footprint.changed_files() if file in writers]
        with contextlib.suppress(Stopped):
            if not changed or not self.ask(ALONE).reproduces:
                return
        seen = [f"{name_of(writers[f], self.bench)} change {relative(Path(f))}" for f in changed]
        raise Unreduced(
            Status.INCONCLUSIVE,
            "once the earlier tests had run again, it no longer passed on its own, so none is "
            f"blamed; the guard saw {listed(seen)}, which outlasts a process",
        )
