"""Shrinking the polluters' own steps and inputs. The victim is never edited."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pytest

from ... import internals
from ...guard.rules import Footprint
from ...inputs.candidate import Candidate, Source, Survey
from ...marker import item_settings
from ...policy import polluter
from ...policy.constraints import Target
from ...policy.values import with_names_restored
from ...reduction.passes import Passes
from ...runner.protocol import Outcome
from ...search.gate import Focus, Gate
from ...search.view import attempt
from ...steps.code import TestCode
from ...steps.movable import Movable
from ..bench import Bench
from ..failed import FailedTest
from .candidate import Order
from .trials import Trials

_MOST_POLLUTERS = 8


@dataclass
class Polluter:
    original: Candidate
    code: TestCode
    policy: Passes


class Polluters:
    def __init__(self, test: FailedTest, bench: Bench, trials: Trials, gate: Gate[Order]) -> None:
        self._learnt = Footprint()
        self.surveyed: dict[int, Polluter] = {}
        self._test, self._bench, self._trials, self._gate = test, bench, trials, gate

    def shrink(self) -> None:
        """Once the gate's best order has no test to spare."""
        settings, trials, gate = self._test.settings, self._trials, self._gate
        if settings.only.isdisjoint({"inputs", "steps"}) or len(gate.best.tests) > _MOST_POLLUTERS:
            return
        trials.allowed = None  # these very tests have just run under the guard
        try:
            for number in gate.best.tests:
                if number not in gate.best.variants:
                    self._take_in(number)
                    self._learnt.learn(trials.last.footprint)
            self._learnt.patterns |= trials.footprint.patterns
            trials.allowed = self._learnt
            for number in list(gate.best.variants):
                self._shrink_one(number, self.surveyed[number].policy)
        finally:
            trials.allowed = trials.footprint

    def _take_in(self, number: int) -> None:
        item, order = self._bench.history.items[number], self._gate.best
        if not isinstance(item, pytest.Function | pytest.DoctestItem):
            return
        if (survey := (outcome := self._trials.run(order, surveyed=number)).survey) is None:
            return
        fate = outcome.fates[order.tests.index(number)]
        self._trials.fates[number] = fate.place
        code, whole = self._code(number, survey, fate), survey.original
        own = [name for name in whole.names if self._is_own_input(item, whole, name)]
        # The leak may be a change to the very object that the test was given.
        for original in map(whole.only, [own, []][: 1 + bool(own)]):
            if attempt(self._gate, order.with_variant(number, original)):
                focus = Focus(
                    self._gate,
                    original,
                    lambda o: o.variants[number],
                    lambda v: self._gate.best.with_variant(number, v),
                )
                reruns: Any = None  # a polluter's policy asks only the gate
                target = Target(
                    focus, reruns, Movable(code, original.plan), self._test.settings.only
                )
                policy = Passes(target, polluter)
                self.surveyed[number] = Polluter(original, code, policy)
                return

    def _code(self, number: int, survey: Survey, fate: Outcome) -> TestCode:
        """A higher-scoped fixture that another of these tests uses is left whole."""
        items = self._bench.history.items
        others = [self._test.item, *(items[n] for n in self._gate.best.tests if n != number)]
        used = {name for item in others for name in getattr(item, "fixturenames", ())}
        shared = {f.name for f in survey.facts.fixtures if f.scope != "function"} & used
        settings = item_settings(items[number], self._bench.settings)
        lasting = survey.original.plan.lasting
        return TestCode(
            survey.facts,
            fate.failures[0].traceback if fate.failures else (),
            {*settings.keep, *shared},
            guarded=not settings.unguarded,
            whole=[key for key in lasting if shared.intersection(lasting[key])],
        )

    @staticmethod
    def _is_own_input(item: pytest.Item, candidate: Candidate, name: str) -> bool:
        if candidate.sources[name] is Source.FIXTURE:
            return internals.fixture_definitions(item)[name][-1].scope == "function"
        is_parameter = candidate.sources[name] is Source.PARAMETER
        return is_parameter and not internals.outlives_the_test(item, name)

    def _shrink_one(self, number: int, policy: Passes) -> None:
        gate = self._gate

        def is_the_same_leak(order: Order) -> bool:
            others = (part for part in order.parts if part != number)
            return not any(gate.reproduces(order.without(part)) for part in others)

        with gate.admitting(is_the_same_leak):
            policy.run()
        gate.passes(gate.best.without(number))  # a control that passes, in case no edit gave one

    def presented(self, order: Order) -> Order:
        for number in order.variants:
            each = self.surveyed[number]
            restored = with_names_restored(order.variants[number], each.original, each.code)
            order = order.with_variant(number, restored)
        return order
