"""From a test that does not fail on its own to the least that has to come before it."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from ...report.result import Earlier, Result, Status
from ...report.text import counted, listed
from ...rerun.address import Directory
from ...rerun.guard.footprint import Footprint
from ...rerun.protocol import Ending
from ...rerun.runner import CannotStart, Launcher
from ...rerun.spawn import SpawnLauncher
from ...search.gate import Gate, Standing
from ...search.halving import halve
from ...search.intermittent import IntermittentGate
from ...search.oracle import Answer, Stopped, Verdict
from ...search.strict import StrictGate
from ...search.view import attempt
from ..baseline import Unreduced
from ..bench import Bench
from ..experiment import Broken
from ..failed import FailedTest, headline
from ..grouping import digest
from ..memory import Memory
from ..pace import Pace
from ..verification import NotInANewPytest, expect_command
from .candidate import Order, Part
from .polluters import Polluters
from .publication import OrderPublication, name_of
from .suspects import lineups
from .trials import TooLong, Trials

_REPLAYS_IN_A_SEARCH = 4  # of the whole order: to reach it, and to halve it
_FEW_FAILURES = 8
_ALONE = Order()


class Inquiry:
    """`ending` is what becomes of the failure if no order explains it."""

    def __init__(
        self,
        test: FailedTest,
        bench: Bench,
        pace: Pace,
        result: Result,
        ending: Unreduced,
        memory: Memory,
    ) -> None:
        self._test, self._bench, self._pace, self._result = test, bench, pace, result
        self._ending, self._memory = ending, memory
        self._polluters: Polluters
        self._tries = 1  # runs in which the failure is all but sure to show
        self._all_trials: list[Trials] = []
        self._answers: list[tuple[Order, Answer]] = []
        self._files = [
            file for file in dict.fromkeys(bench.history.files) if file != test.item.path
        ]

    def among_tests(self, launcher: Launcher, footprint: Footprint) -> None:
        """For a test that has not failed alone in such a runner."""
        self._begin(launcher, footprint)
        self._ask(_ALONE)
        self._investigate()

    def in_a_new_pytest(self, footprint: Footprint, *, is_forked: bool) -> None:
        """For a test that fails alone here, where all files are imported or tests have run."""
        if not self._files and (is_forked or not self._test.position):
            raise self._ending
        self._begin(SpawnLauncher(self._bench.invocation), footprint)
        try:
            passes = self._ask(_ALONE).passed
        except (Stopped, CannotStart, Broken):
            passes = False
        if not passes:
            raise self._ending
        for remarks in (self._result.caveats, self._result.notes, self._result.inputs):
            remarks.clear()  # they were about a search in a process that was not clean
        self._result.reference = None
        self._ending = Unreduced(
            Status.NOT_REPRODUCED, "on its own in a new pytest, the test passed"
        )
        self._investigate(only_imports=is_forked)

    def close(self) -> None:
        if any(trials.footprint.made_or_lost() for trials in self._all_trials):
            with contextlib.suppress(Stopped, Broken, CannotStart):
                self._all_trials[0].replay_everything()
        self._result.reruns += sum(trials.reruns for trials in self._all_trials)

    @property
    def _trials(self) -> Trials:
        return self._all_trials[-1]

    def _begin(self, launcher: Launcher, footprint: Footprint) -> None:
        self._all_trials.append(Trials(self._test, self._bench, self._pace, launcher))
        self._trials.footprint.learn(footprint)
        self._trials.footprint.patterns |= footprint.patterns
        self._answers.clear()

    def _investigate(self, *, only_imports: bool = False) -> None:
        try:
            blocks = self._try_known()
            if blocks is None and (saved := self._saved_order()):
                if self._recall(saved):
                    return
                blocks = [saved.parts] if self._reproduces([saved.parts]) else None
            blocks = blocks or (None if only_imports else self._try_tests())
            if blocks is None and self._trials.launcher.name == "spawn":
                blocks = self._try_imports(_ALONE if only_imports else self._trials.whole)
            if blocks is None:
                raise self._nothing_found(only_imports)
            order, is_complete = self._reduce(blocks)
            try:
                self._publish(order, is_complete)
            except NotInANewPytest:
                if self._trials.launcher.name == "spawn":
                    raise
                self._begin(SpawnLauncher(self._bench.invocation), self._trials.footprint)
                self._ask(_ALONE)
                if (blocks := self._try_imports(Order(order.parts))) is None:
                    raise
                self._publish(*self._reduce(blocks))
        except TooLong:
            raise self._too_long() from None

    def _ask(self, order: Order) -> Answer:
        answer = self._trials.ask(order) or Answer(Verdict.INCONCLUSIVE)
        self._answers.append((order, answer))
        return answer

    def _reproduces(self, blocks: Sequence[Sequence[Part]]) -> bool:
        order = Order(tuple(itertools.chain(*blocks)))
        if not self._trials.fits(order):
            raise TooLong
        if self._test.settings.intermittent:
            return IntermittentGate(order, self._trials).baseline() is Standing.CONFIRMED
        reproduces = self._ask(order).reproduces
        if reproduces:
            self._rule_out_files()
        return reproduces

    def _try_known(self) -> list[Sequence[Part]] | None:
        """Raises Unreduced if the test is one more victim of a polluter that has been reported."""
        is_spawned = self._trials.launcher.name == "spawn"
        for first, order in list(self._bench.polluters):
            if any(n >= self._test.position for n in order.tests):
                continue
            if len(order.tests) < len(order.parts) and not is_spawned:
                continue
            if not self._reproduces([order.parts]):
                continue
            again = 0 if is_spawned else self._test.settings.repeats - 1
            if (
                self._is_one_of_many(first)
                and self._answers[0][1].passed
                and all(
                    self._ask(_ALONE).passed and self._ask(order).reproduces for _ in range(again)
                )
            ):
                self._result.same_as = first.nodeid
                self._result.earlier = [Earlier(each.name, each.is_file) for each in first.earlier]
                reason = f"it passes on its own, and fails after {listed(first.after)} too"
                raise Unreduced(Status.DUPLICATE, reason)
            return [order.parts]
        return None

    def _saved_order(self) -> Order | None:
        """What an earlier run blamed, if all of it came before the test in this run too."""
        if not (saved := self._memory.reproduction) or not saved.prelude:
            return None
        before = self._bench.history.items[: self._test.position]
        found = Directory(before).find([turn.address for turn in saved.prelude.turns])
        tests = [before.index(item) for item in found if item]
        own = {turn.address.path for turn in saved.turns}
        files = [file for file in saved.files if file not in own and file in self._files]
        is_whole = len(tests) + len(files) + len(own) == len(found) + len(saved.files)
        if not is_whole or tests != sorted(tests) or not {*tests} <= {*self._trials.whole.tests}:
            return None
        return None if files and self._trials.launcher.name != "spawn" else Order((*files, *tests))

    def _recall(self, order: Order) -> bool:
        if not self._memory.is_finished() or self._bench.reference:
            return False
        expect_command(self._test, self._bench)
        for _ in range(self._test.settings.repeats):
            if not (self._ask(order).reproduces and self._ask(_ALONE).passed):
                return False
        if not self._memory.take_over(
            lambda outcome: self._trials.comparison.verdict(outcome, None)
        ):
            return False
        self._bench.polluters.append((self._result, order))
        return True

    def _is_one_of_many(self, first: Result) -> bool:
        """Among a few failures, one in another place is worth a command of its own."""
        is_alike = first.failure == headline(self._test.failure, self._bench.invocation.folder)
        return (
            is_alike or self._bench.failures > _FEW_FAILURES
        ) and not self._test.settings.duplicates

    def _try_tests(self) -> list[Sequence[Part]] | None:
        if self._test.settings.intermittent:  # every miss would cost many runs
            whole = self._trials.whole.parts
            return [whole] if whole and self._reproduces([whole]) else None
        tries = lineups(self._trials, self._bench.history, self._test.position)
        return next(filter(self._reproduces, tries), None)

    def _try_imports(self, order: Order) -> list[Sequence[Part]] | None:
        blocks: list[Sequence[Part]] = [self._files, order.tests]
        return blocks if self._files and self._reproduces(blocks) else None

    def _reduce(self, blocks: list[Sequence[Part]]) -> tuple[Order, bool]:
        trials, settings = self._trials, self._test.settings
        expect_command(self._test, self._bench)
        original = Order(tuple(itertools.chain(*blocks)))
        gate: Gate[Order] = StrictGate(original, trials, settings.repeats, trials.is_slow)
        if settings.intermittent:
            (gate := IntermittentGate(original, trials)).baseline()
        for order, answer in self._answers:
            gate.ledger.record(order, answer)

        def shrink(_: object) -> None:
            gate.passes(_ALONE)
            parts = blocks if gate.best is original else [gate.best.parts]
            halve(gate, parts, trials.weigh, gate.best.with_parts)
            if trials.launcher.name == "spawn":
                self._import_only(gate)
            self._polluters.shrink()

        self._polluters = Polluters(self._test, self._bench, trials, gate)
        conclusion = gate.reduce(shrink, self._polluters.presented)
        order = conclusion.result
        if conclusion.standing is not Standing.CONFIRMED:
            self._rule_out_files()
        if conclusion.standing in (Standing.INCONCLUSIVE, Standing.UNCONTROLLED) or not order.parts:
            advice = "; --minimize-intermittent allows for that" * (not settings.intermittent)
            reason = f"reruns disagreed on whether earlier tests break it, so it is flaky{advice}"
            raise Unreduced(Status.INCONCLUSIVE, reason)
        neighbours = [_ALONE, *map(order.without, order.parts if conclusion.complete else ())]
        if not any(answer.passed for each in neighbours for answer in gate.ledger.answers(each)):
            names = listed([name_of(part, self._bench) for part in order.parts])
            reason = f"it fails in this way after {names}, but no order passed, so none is blamed"
            raise Unreduced(Status.NOT_REPRODUCED, f"{self._ending.reason}; {reason}")
        if conclusion.standing is Standing.UNCONFIRMED:
            if order.parts == trials.whole.parts and len(order.parts) > 1:
                raise Stopped if self._bench.interruption else TooLong
            self._result.caveats.append("the search was stopped before this order was confirmed")
        self._tries = gate.tries if isinstance(gate, IntermittentGate) else 1
        return order, conclusion.complete and conclusion.standing is Standing.CONFIRMED

    def _import_only(self, gate: Gate[Order]) -> None:
        """A new pytest imports only the files that it needs, so a test may stand for its file."""
        for number in gate.best.tests:
            file = self._bench.history.items[number].path
            if file != self._test.item.path:
                rest = gate.best.without(number, file).parts
                attempt(gate, Order((file, *rest)))

    def _rule_out_files(self) -> None:
        """What a rerun leaves on disk is there for the next, so it would incriminate any test."""
        trials = self._trials
        changed = [file for file in trials.footprint.changed_files() if file in trials.writers]
        with contextlib.suppress(Stopped):
            if not changed or not self._ask(_ALONE).reproduces:
                return
        relative = self._bench.invocation.relative
        seen = (
            f"{name_of(trials.writers[f], self._bench)} change {relative(Path(f))}" for f in changed
        )
        raise Unreduced(
            Status.INCONCLUSIVE,
            "once the earlier tests had run again, it no longer passed on its own, so none is "
            f"blamed; the guard saw {listed(list(seen))}, which outlasts a process",
        )

    def _publish(self, order: Order, is_complete: bool) -> None:
        result = self._result
        publication = OrderPublication(self._test, self._bench, self._pace, self._trials, result)
        publication.publish(order, self._polluters.surveyed, self._tries)
        result.status = Status.MINIMAL if is_complete else Status.PARTIAL
        self._memory.note(self._trials.modules, None)
        if is_complete:
            is_one_of_many = self._bench.failures > _FEW_FAILURES
            result.cause = digest(result.after, is_one_of_many or result.failure)
            self._bench.polluters.append((result, Order(order.parts)))
            with contextlib.suppress(Stopped, TooLong, Broken, CannotStart):
                self._look_for_others(order)

    def _look_for_others(self, order: Order) -> None:
        rest = self._trials.whole.without(*order.parts)
        them = "it" if len(order.parts) == 1 else "them"
        if not rest.parts or not order.tests or self._test.settings.intermittent:
            return
        others = "the other earlier test" + f"s ({len(rest.parts):,})" * (len(rest.parts) > 1)
        if not self._trials.fits(rest):
            self._result.notes.append(f"there was no time to try {others} without {them}")
        elif (answer := self._ask(rest)).reproduces:
            self._result.notes.append(f"it also fails after {others}: there is another polluter")
        elif answer.passed:
            self._result.notes.append(f"without {them}, it passes after {others}")

    def _nothing_found(self, only_imports: bool) -> Unreduced:
        trials, tried = self._trials, []
        if trials.whole.parts and not only_imports:
            tried.append(f"after the {counted(len(trials.whole.parts), 'test')} that ran before it")
        if self._files:
            tried.append(f"with the {counted(len(self._files), 'other file')} imported")
        if not tried or (not trials.whole.parts and not only_imports):
            tried = []
        ended = trials.last.ending
        how = "did not fail in that way" if ended in (Ending.PASSED, Ending.FAILED) else ended.value
        facts = [f"it {how} {' and '.join(tried)}"] if tried else []
        if left_out := self._test.position - len(trials.whole.parts):
            facts.append(f"{counted(left_out, 'earlier test')} marked minimize(False) did not run")
        if not self._test.position:
            facts.append("no test ran before it")
        if hasattr(self._test.item.config, "workerinput"):
            facts.append("tests on other xdist workers were not tried")
        if changed := trials.footprint.changed_files():
            files = listed([self._bench.invocation.relative(Path(file)) for file in changed])
            facts.append(f"the guard saw changes to {files}")
        return Unreduced(self._ending.status, "; ".join([self._ending.reason, *facts]))

    def _too_long(self) -> Unreduced:
        trials = self._trials
        replay = trials.seconds(trials.whole)
        wanted = math.ceil(_REPLAYS_IN_A_SEARCH * replay + 2 * trials.reserve + self._pace.budget)
        is_flaky = self._ending.status is Status.INCONCLUSIVE
        return Unreduced(
            Status.INCONCLUSIVE if is_flaky else Status.SKIPPED,
            f"{self._ending.reason if is_flaky else 'it does not fail on its own'}; one replay of the "
            f"{counted(len(trials.whole.parts), 'test')} before it takes about {replay:.1f} s: "
            f"too long for the budget of {self._pace.budget:.3g} s; use --minimize-budget={wanted}"
            + " and raise --minimize-total-budget"
            * (
                self._pace.budget < self._test.settings.budget
                or wanted > self._test.settings.total_budget
            ),
        )
