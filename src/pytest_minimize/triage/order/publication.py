"""Saving an order, checking it in a fresh process, and filling in its result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...report.result import Earlier, Reduction, Result
from ...report.text import counted, listed
from ...reproduction.encoding import fingerprints_of
from ...reproduction.file import Reproduction
from ...runner.address import Address
from ...runner.checkout import NoReference
from ...runner.process import CannotStart
from ...runner.protocol import Ending
from ...runner.spawn import SpawnLauncher
from ...search.oracle import Stopped
from ...values.inputs import subset
from ..bench import Bench
from ..failed import FailedTest, headline
from ..oracle.experiment import Broken
from ..oracle.pace import Pace
from ..publishing.listing import Listing
from ..publishing.presentation import describe_inputs, inputs_in_use, measure
from ..publishing.verification import Verifier
from .candidate import Order, Part
from .polluters import Polluter
from .trials import Trials


def name_of(part: Part, bench: Bench) -> str:
    """As the user would type it, which a node id is not: plugins rewrite them."""
    if isinstance(part, Path):
        return bench.invocation.relative(part)
    address = Address.of(bench.history.items[part])
    return "::".join((bench.invocation.relative(address.path), *address.names))


class OrderPublication:
    def __init__(
        self, test: FailedTest, bench: Bench, pace: Pace, trials: Trials, result: Result
    ) -> None:
        self._test, self._bench, self._pace, self._trials = test, bench, pace, trials
        self._result = result

    def publish(self, order: Order, polluters: Mapping[int, Polluter], tries: int) -> None:
        order = self._held_against_reference(order)
        Verifier(self._bench, self._result, self._pace).save_and_verify(
            self._test,
            self._reproduction(order, polluters),
            lambda outcome: self._trials.matcher.verdict(outcome, None),
            tries,
        )
        self._describe(order, polluters)
        if tries > 1:
            self._result.caveats.append(
                "it fails only in some runs, so this result is statistical, and the command may "
                "need several tries"
            )

    def _reproduction(self, order: Order, polluters: Mapping[int, Polluter]) -> Reproduction:
        edited = {n: v for n, v in order.variants.items() if v.key != polluters[n].original.key}
        functions = {k: s for n in edited for k, s in polluters[n].code.functions.items()}
        return Reproduction(
            Address.exactly(self._test.item),
            None,
            self._trials.footprint.destroyed(),
            fingerprints_of(functions),
            self._trials.prelude(replace(order, variants=edited)),
        )

    def _held_against_reference(self, order: Order) -> Order:
        """With its polluters shrunk if that passes there, or else with them whole."""
        if (reference := self._bench.reference) is None:
            return order
        try:
            launcher = SpawnLauncher(reference.place().invocation)
            there = Trials(self._test, self._bench, self._pace, launcher)
            there.allowed = None  # these tests have just run here, under the guard
            for each in (order, Order(order.parts))[: 1 + bool(order.variants)]:
                outcome = there.run(each)
                self._result.reruns += 1
                reference.place().check_imports(tuple(there.modules))
                if outcome.ending is Ending.PASSED:
                    self._result.reference = reference.given
                    return each
            cause = "there, the test does not pass in this order either"
        except Stopped:
            cause = "the time ran out"
        except (NoReference, CannotStart, Broken) as error:
            cause = str(error)
        self._result.warnings.append(reference.not_used(cause))
        return order

    def _describe(self, order: Order, polluters: Mapping[int, Polluter]) -> None:
        result, bench, trials = self._result, self._bench, self._trials
        result.failure = headline(self._test.failure, bench.invocation.folder)
        files = [file for file in trials.prelude(order).files if file in order.parts]
        result.earlier = [Earlier(name_of(file, bench), is_file=True) for file in files]
        before = [*trials.whole.parts, *(bench.history.files if files else ())]
        result.original.parts, result.original.depth = len(before), 1
        result.size_before = sum(len(name_of(part, bench)) for part in before)
        result.size_after = sum(len(name_of(part, bench)) for part in order.parts)
        for number in order.tests:
            result.earlier.append(earlier := Earlier(name_of(number, bench)))
            if number in order.variants:
                self._describe_polluter(earlier, order, number, polluters[number])
        if 0 < len(order.tests) < len(trials.whole.parts):
            result.dropped = (
                f"{len(trials.whole.parts):,} -> {counted(len(order.tests), 'earlier test')}"
            )
            result.reductions = [Reduction("earlier tests", result.size_before, result.size_after)]
        writers = trials.writers
        changed = [f for f in sorted(trials.footprint.changed) if writers.get(f) in order.tests]
        if changed:
            paths = listed([bench.invocation.relative(Path(file)) for file in changed])
            result.notes.append(f"the guard saw those tests change {paths}")
        if trials.mishaps:
            example = trials.mishaps[0]
            result.notes.append(
                f"{counted(len(trials.mishaps), 'rerun')} showed nothing (one "
                f"{example.ending.value}{f': {example.detail}' * bool(example.detail)})"
            )

    def _describe_polluter(
        self, earlier: Earlier, order: Order, number: int, polluter: Polluter
    ) -> None:
        original, variant, code = polluter.original, order.variants[number], polluter.code
        listing = Listing(code, self._bench.invocation.relative)
        self._result.size_before += measure(original, code, listing)
        self._result.size_after += measure(variant, code, listing)
        used = subset(variant.inputs, inputs_in_use(variant, code))
        earlier.imports, earlier.inputs = describe_inputs(original, variant, used)
        earlier.steps = listing.lines(
            variant.plan, leak=next(iter(polluter.policy.constraints.trigger), None)
        )
