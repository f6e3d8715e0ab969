"""Shrinking the polluters' own steps and inputs. The victim is never edited."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import pytest

from ... import internals
from ...options import item_settings
from ...rerun.guard.footprint import Footprint
from ...rerun.protocol import Outcome
from ...search.gate import Gate, Standing
from ...search.oracle import Stopped
from ...search.strict import StrictGate
from ...search.view import View
from ...steps.program import Position, Program
from ...subjects.candidate import Candidate, Source
from ...subjects.variation import Survey
from ...trust.leak_policy import LeakPolicy
from ..bench import Bench
from ..failed import FailedTest
from ..presentation import with_names_restored
from .candidate import Order
from .trials import Trials

_MOST_POLLUTERS = 8


@dataclass
class Polluter:
    original: Candidate
    program: Program
    policy: LeakPolicy


class Polluters:
    def __init__(self, test: FailedTest, bench: Bench, trials: Trials, order: Order) -> None:
        self.surveyed: dict[int, Polluter] = {}
        self.complete = True
        self._test, self._bench, self._trials, self._order = test, bench, trials, order
        self._gate: Gate[Order]

    def shrink(self) -> Order:
        """The order with its tests' variants, or as it was if none could be confirmed."""
        settings, trials = self._test.settings, self._trials
        if settings.only.isdisjoint({"inputs", "steps"}) or settings.intermittent:
            return self._order
        if not 0 < len(self._order.tests) <= _MOST_POLLUTERS:
            return self._order
        try:
            return self._shrink()
        except Stopped:
            self.complete = False
            return self._order
        finally:
            trials.fence = trials.footprint

    def _shrink(self) -> Order:
        trials, order, learnt = self._trials, self._order, Footprint()
        trials.fence = None  # this order has been confirmed under the guard
        for number in self._order.tests:
            outcome = trials.run(self._order, surveyed=number)
            learnt.learn(outcome.footprint)
            if variant := self._take_in(number, outcome, order):
                order = order.with_variant(number, variant)
                learnt.learn(trials.last.footprint)
        if not order.variants:
            return self._order
        trials.fence = learnt
        self._gate = gate = StrictGate(order, trials, self._test.settings.repeats, trials.is_slow)
        conclusion = gate.reduce(lambda _: self._shrink_each(), self._presented)
        self.complete = conclusion.complete
        return conclusion.result if conclusion.standing is Standing.CONFIRMED else self._order

    def _take_in(self, number: int, outcome: Outcome, order: Order) -> Candidate | None:
        item = self._bench.history.items[number]
        if outcome.survey is None or not isinstance(item, pytest.Function | pytest.DoctestItem):
            return None
        fate = outcome.fates[order.tests.index(number)]
        self._trials.fates[number] = fate.place
        program = self._program(number, outcome.survey, fate)
        whole = outcome.survey.original
        own = [name for name in whole.names if self._is_own_input(item, whole, name)]
        # The leak may be a change to the very object that the test was given.
        for names in [own, []][: 1 + bool(own)]:
            answer = self._trials.ask(order.with_variant(number, original := whole.only(names)))
            if answer and answer.reproduces and (names or original.plan.steps):
                is_harmless = functools.partial(self._is_harmless, number)
                policy = LeakPolicy(program, original, self._test.settings.only, is_harmless)
                self.surveyed[number] = Polluter(original, program, policy)
                return original
        return None

    def _program(self, number: int, survey: Survey, fate: Outcome) -> Program:
        """A higher-scoped fixture that another of these tests uses is left whole."""
        items = self._bench.history.items
        others = [self._test.item, *(items[n] for n in self._order.tests if n != number)]
        used = {name for item in others for name in getattr(item, "fixturenames", ())}
        shared = {f.name for f in survey.facts.fixtures if f.scope != "function"} & used
        signature = fate.failures[0].signature if fate.failures else None
        frames = signature.frames if signature else ()
        settings = item_settings(items[number], self._bench.settings)
        program = Program(
            survey.facts,
            (Position(frame.file, frame.line, frame.columns) for frame in frames),
            {*settings.keep, *shared},
            guarded=not settings.unguarded,
        )
        lasting = survey.original.plan.lasting
        program.whole_routines.update(key for key in lasting if shared.intersection(lasting[key]))
        return program

    @staticmethod
    def _is_own_input(item: pytest.Item, candidate: Candidate, name: str) -> bool:
        if candidate.sources[name] is Source.FIXTURE:
            return internals.fixture_definitions(item)[name][-1].scope == "function"
        is_parameter = candidate.sources[name] is Source.PARAMETER
        return is_parameter and not internals.outlives_the_test(item, name)

    def _is_harmless(self, number: int, variant: Candidate) -> bool:
        return self._gate.passes(self._gate.best.with_variant(number, variant))

    def _shrink_each(self) -> None:
        for number, polluter in self.surveyed.items():
            self._shrink_one(number, polluter.policy)

    def _shrink_one(self, number: int, policy: LeakPolicy) -> None:
        gate = self._gate

        def is_the_same_leak(order: Order) -> bool:
            others = (part for part in order.parts if part != number)
            needs_all = not any(gate.reproduces(order.without(part)) for part in others)
            return needs_all and policy.holds(order.variants[number])

        gate.passes(gate.best.without(number))  # a control, in case no edit gives one
        policy.assess()
        with gate.admitting(is_the_same_leak):
            part = gate.best.variants[number]
            policy.shrink(View(gate, part, lambda each: gate.best.with_variant(number, each)))

    def _presented(self, order: Order) -> Order:
        for number, polluter in self.surveyed.items():
            restored = with_names_restored(
                order.variants[number], polluter.original, polluter.program
            )
            order = order.with_variant(number, restored)
        return order
