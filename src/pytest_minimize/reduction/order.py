"""From an order that breaks a test to the least of it that does. The victim is never edited."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pytest

from ..inputs.candidate import Survey
from ..marker import item_settings
from ..observe.failure import Failure
from ..policy import polluter
from ..policy.constraints import Target
from ..remarks import Doubt, Note, Reason, Remark, Status
from ..reproduction.listing import ListedTest, Listing, inputs_in_use, listed_inputs
from ..runner.runner import SETBACKS
from ..runner.scenario import ALONE, Scenario
from ..runner.task import Task
from ..runner.trials import Trial, Trials
from ..search.ddmin import halve
from ..search.gate import Conclusion, Focus, Standing
from ..search.oracle import Stopped
from ..search.view import attempt
from ..steps.code import TestCode
from ..steps.movable import Movable
from ..values.inputs import subset
from .ends import FAULTS
from .finding import Finding, Reduced, Unreduced, cut_short
from .investigation import Investigation, Lead
from .oracle import gate_for, tries_to_show
from .passes import Passes
from .publish import publish
from .reference import Surveyed
from .suspects import Blocks, Suspects

_MOST_POLLUTERS = 8


class OrderSearch:
    def __init__(
        self, task: Task, suspects: Suspects, blocks: Blocks, investigation: Investigation
    ) -> None:
        self._investigation = investigation
        self._task, self._suspects, self._blocks = task, suspects, blocks
        self._oracle, self._orders = suspects.oracle, suspects.orders
        self._gate = gate = gate_for(task, self._oracle, ALONE.after(itertools.chain(*blocks)))
        self._polluters: dict[int, Passes] = {}
        if task.settings.intermittent:
            gate.baseline()
        for order, answer in suspects.answers:
            gate.ledger.record(order, answer)

    @property
    def tests(self) -> list[int]:
        """The earlier tests that it blames so far."""
        return self._gate.best.tests

    def run(self, alone: Finding) -> Finding:
        """Shrinks and publishes the order. `alone` is what became of the test on its own."""
        task, conclusion = self._task, self._gate.reduce(self._shrink, self._to_show)
        if refusal := self._refusal(conclusion, alone):
            return refusal
        is_confirmed, tries = conclusion.standing is Standing.CONFIRMED, tries_to_show(self._gate)
        order, surveyed = conclusion.result, Surveyed(orders_a_set=self._oracle.orders_a_set)
        lead = self._investigation.lead_of_an_order(task, ALONE.after(order.earlier), surveyed)
        order, remarks = self._held_against(lead, order), list(lead.remarks)
        targets = {test: self._polluters[test].target for test in order.variants}
        edited = {n: v for n, v in order.variants.items() if v.key != targets[n].gate.original.key}
        published = publish(
            task,
            self._oracle,
            replace(order, variants=edited),
            [targets[test].code for test in edited],
            tries=tries,
            is_minimal=conclusion.complete and is_confirmed,
        )
        if isinstance(published, Unreduced):
            return published.noting(*remarks)
        remarks += (*self._globals_changed(order), *self._files_written(order))
        remarks += self._oracle.log.describe_mishaps()
        if tries > 1:
            remarks.append(Doubt.STATISTICAL_ORDER())
        if not is_confirmed:
            remarks.append(Doubt.UNCONFIRMED_ORDER())
        reduced = self._listed(published[0], order).noting(*remarks)
        if lead.older:
            reduced = replace(reduced, reference=lead.older.name, commit=lead.older.commit)
        if lead.cure:
            reduced = replace(reduced, change=replace(lead.cure.change, mends_reproduction=True))
        if reduced.status is not Status.MINIMAL:
            return reduced
        with contextlib.suppress(*SETBACKS):
            reduced = reduced.noting(*self._look_for_others(order))
        return replace(reduced, order=ALONE.after(order.earlier))

    def _shrink(self, _: object) -> None:
        gate, history = self._gate, self._task.history
        gate.passes(ALONE)
        parts = self._blocks if gate.best is gate.original else [gate.best.earlier]
        halve(gate, parts, history.weigh, gate.best.after)
        for test in gate.best.tests if self._suspects.chooses_imports else ():
            if (file := history.items[test].path) != self._task.test.item.path:
                # Importing its file may be all that it takes.
                attempt(gate, ALONE.after([file, *gate.best.without(test, file).earlier]))
        is_wanted = not self._task.settings.only.isdisjoint({"inputs", "steps"})
        if is_wanted and len(gate.best.tests) <= _MOST_POLLUTERS:
            with self._oracle.runner.learning():  # these very tests have just run under the guard
                for test in gate.best.tests:
                    if test not in gate.best.variants:
                        self._open_to_edits(test)
            for test in list(gate.best.variants):
                self._shrink_polluter(test)

    def _open_to_edits(self, test: int) -> None:
        gate, item = self._gate, self._task.history.items[test]
        if not isinstance(item, pytest.Function | pytest.DoctestItem):
            return
        order = gate.best
        if (seen := self._oracle.survey_earlier(order, test)) is None or seen.survey is None:
            return
        code, whole = self._code(test, seen.survey, seen.failures), seen.survey.original
        own = [name for name in whole.names if name in seen.survey.own]
        # The leak may be a change to the very object that the test was given.
        for original in map(whole.only, [own, []] if own else [[]]):
            if attempt(gate, order.with_variant(test, original)):
                focus = Focus(
                    gate,
                    original,
                    lambda scenario: scenario.variants[test],
                    lambda variant: gate.best.with_variant(test, variant),
                )
                movable, only = Movable(code, original.plan), self._task.settings.only
                self._polluters[test] = Passes(Target(focus, self._oracle, movable, only), polluter)
                return

    def _code(self, test: int, survey: Survey, failures: Sequence[Failure]) -> TestCode:
        """Returns a polluter's code. A higher-scoped fixture that the others use stays whole."""
        items = self._task.history.items
        others = [self._task.test.item, *(items[n] for n in self._gate.best.tests if n != test)]
        used = {name for item in others for name in getattr(item, "fixturenames", ())}
        shared = {f.name for f in survey.facts.fixtures if f.scope != "function"} & used
        settings = item_settings(items[test], self._task.run.settings)
        lasting = survey.original.plan.lasting
        return TestCode(
            replace(survey.facts, chances=None),  # each look would need a process
            failures[0].traceback if failures else (),
            {*settings.keep, *shared},
            guarded=not settings.unguarded,
            whole=[key for key in lasting if shared.intersection(lasting[key])],
        )

    def _shrink_polluter(self, test: int) -> None:
        gate = self._gate

        def needs_all_the_others(order: Scenario) -> bool:
            others = (part for part in order.earlier if part != test)
            return not any(gate.reproduces(order.without(part)) for part in others)

        with gate.admitting(needs_all_the_others):
            self._polluters[test].run()
        gate.passes(gate.best.without(test))  # a control that passes, in case no edit gave one

    def _to_show(self, order: Scenario) -> list[Scenario]:
        for test, variant in order.variants.items():
            shown = polluter.to_show(self._polluters[test].target, variant)[0]
            order = order.with_variant(test, shown)
        return [order]

    def _refusal(self, conclusion: Conclusion[Scenario], alone: Finding) -> Finding | None:
        """Returns a finding if no earlier test can be blamed after all."""
        task, order, standing = self._task, conclusion.smallest, conclusion.standing
        if standing in (Standing.INCONCLUSIVE, Standing.UNCONTROLLED) or not order.earlier:
            reason = Reason.ORDERS_DISAGREED(is_intermittent=task.settings.intermittent)
            return replace(alone, status=Status.INCONCLUSIVE, reason=reason)
        parts = order.earlier if conclusion.complete else ()
        controls = (each.without(p) for each in (order, ALONE.after(parts)) for p in parts)
        answers = (a for each in (ALONE, *controls) for a in self._gate.ledger.answers(each))
        if not any(answer.passed for answer in answers):
            names = list(map(task.name_of, order.earlier))
            reason = Reason.NO_ORDER_PASSED(alone=alone.reason, names=names)
            return replace(alone, status=Status.NOT_REPRODUCED, reason=reason)
        is_whole = len(order.earlier) > 1 and order.earlier == self._orders.real.earlier
        if standing is not Standing.UNCONFIRMED or not is_whole:
            return None
        if task.run.interruption.cause:
            return cut_short(replace(alone, status=Status.SKIPPED), task)
        return self._suspects.too_long(alone)

    def _held_against(self, lead: Lead, order: Scenario) -> Scenario:
        """Returns the order with its polluters shrunk if that passes there, or else whole."""
        task = self._task
        trials, seconds = Trials(task.run, task.deadline, order), task.deadline.left / 2
        runs = (trials.run(Trial(each, seconds), [task.test]) for each in lead.references)
        with contextlib.suppress(Stopped, *FAULTS):
            if not order.variants or all(seen[task.test].passed for seen in runs):
                return order
        return ALONE.after(order.earlier)

    def _listed(self, reduced: Reduced, order: Scenario) -> Reduced:
        task, real = self._task, self._orders.real.earlier
        earlier = names_in_order(task, order)
        before = [*real, *(task.history.files if any(each.is_file for each in earlier) else ())]
        size_before = sum(len(task.name_of(part)) for part in before)
        size_after = sum(len(each.name) for each in earlier)
        for number, test in enumerate(order.tests, start=len(earlier) - len(order.tests)):
            if variant := order.variants.get(test):
                passes, name = self._polluters[test], earlier[number].name
                original, code = passes.target.gate.original, passes.target.code
                listing = Listing(code, task.invocation.relative)
                size_before += listing.measure(original)
                size_after += listing.measure(variant)
                used = subset(variant.inputs, inputs_in_use(variant, code))
                imports, inputs = listed_inputs(original, variant, used)
                steps = list(listing.lines(variant.plan, leaks=passes.constraints.trigger))
                earlier[number] = ListedTest(name, imports=imports, inputs=inputs, steps=steps)
        return replace(
            reduced,
            earlier=earlier,
            size_before=size_before,
            size_after=size_after,
            parts=len(before),
            depth=1,
            earlier_tests=len(real),
        )

    def _globals_changed(self, order: Scenario) -> Iterator[Remark]:
        for test, passes in self._polluters.items():
            code, leaks = passes.target.code, passes.constraints.trigger
            plan = order.variants.get(test, passes.target.gate.best).plan
            sites = leaks or [step.site for step in code.steps(plan)]
            names = code.facts.still_changed & {n for s in sites for n in code.effects(s).globals}
            if names and test in order.tests:
                name = self._task.history.items[test].name
                yield Note.LEAVES_CHANGED(test=name, names=sorted(names))

    def _files_written(self, order: Scenario) -> Iterator[Remark]:
        changed, writers = sorted(self._orders.footprint.changed), self._orders.writers
        if paths := [path for path in changed if writers.get(path) in order.tests]:
            yield Note.POLLUTERS_WROTE(paths=self._task.relative(paths))

    def _look_for_others(self, order: Scenario) -> Iterator[Remark]:
        rest = self._orders.real.without(*order.earlier)
        if not rest.earlier or not order.tests or self._task.settings.intermittent:
            return
        others, blamed = len(rest.earlier), len(order.earlier)
        if not self._orders.fits(rest):
            yield Note.OTHERS_UNTRIED(others=others, blamed=blamed)
        elif (answer := self._suspects.ask(rest)).reproduces:
            yield Note.OTHER_POLLUTER(others=others)
        elif answer.passed:
            yield Note.NO_OTHER_POLLUTER(others=others, blamed=blamed)


def names_in_order(task: Task, order: Scenario) -> list[ListedTest]:
    """Returns the files that are only imported, and then the tests."""
    files = task.history.files_of(order, task.test.position)
    imported = [ListedTest(task.name_of(f), is_file=True) for f in files if f in order.earlier]
    return imported + [ListedTest(task.name_of(test)) for test in order.tests]
