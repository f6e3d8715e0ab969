"""How many reruns it takes to believe something: strictly, or by statistics if the user asks."""

from __future__ import annotations

import enum
import math
import random
from collections.abc import Callable, Iterable

from .gate import Gate, Standing
from .oracle import C, Oracle, Verdict
from .view import Search

# R is the result and must fail; C is the control and must not.
CONFIRMATION = "RRCRCCRRCC"
_MISS = 0.05
_FAILURES_TO_TAKE = 2
_FAILURES_TO_ESTIMATE = 8
_MOST_BASELINE_RUNS = 100  # enough to see two failures at a rate of about 5%
_ODDS = 1000
_PAIRS_AT_A_TIME = 5


def interleaving(each: int) -> str:
    """Returns `each` Rs and Cs in a fixed, irregular order: periodic noise fools alternation."""
    order = list("RC" * each)
    random.Random(each).shuffle(order)
    return "".join(order)


def chance_of_split(each: int, control_failures: int) -> float:
    """Returns how likely it is that R failed every run, and C not, by luck: Fisher's exact test."""
    failures = each + control_failures
    return math.comb(failures, each) / math.comb(2 * each, each)


def tries_to_see(rate: float, miss: float) -> int:
    """Returns the runs after which a failure of this rate is hidden with a chance below `miss`."""
    return max(1, math.ceil(math.log(miss) / math.log(1 - rate)))


def odds_of_difference(result_failures: int, control_failures: int) -> float:
    """Returns the odds that only R really fails, and not both alike, after as many runs of each."""
    share = 0.95  # of all failures that are R's, if only R really fails
    return (2 * share) ** result_failures * (2 * (1 - share)) ** control_failures


_CONFIRMATION_AFTER_NOISE = interleaving(15)
_TIEBREAK_RUNS = 20
_TIEBREAK_LUCK = 0.0001
_REJECTIONS_BEFORE_RECHECK = 6
_STEADY_RUNS = 5
_REPEATS_AFTER_NOISE = 3
_ROUNDS = 3
# With no control, only the number of runs guards against a burst of spurious failures.
_UNCONTROLLED_RUNS = 30


class _BestPassed(Exception):
    """A recheck of the best candidate did not reproduce."""


class _Check(enum.Enum):
    HELD = enum.auto()
    RESULT_PASSED = enum.auto()
    CONTROL_FAILED = enum.auto()


class StrictGate(Gate[C]):
    """The default: a candidate whose reruns ever disagree shrinks nothing."""

    def __init__(
        self,
        original: C,
        oracle: Oracle[C],
        repeats: int,
        is_slow: Callable[[C], bool] = lambda candidate: False,
        confirmation: Callable[[], Iterable[str]] = lambda: CONFIRMATION,
    ) -> None:
        """A slow candidate is taken on one run, which leaves it to the final confirmation."""
        super().__init__(original, oracle)
        self._is_slow, self._confirmation = is_slow, confirmation
        self._repeats = repeats
        self._rejections = 0
        self._noisy = False

    def baseline(self) -> Standing:
        answers = self.ledger.answers(self.original)
        # A hang is slow to repeat, and no other answer could outweigh it.
        undecided = (None, Verdict.REPRODUCES, Verdict.DOES_NOT)
        while len(answers) < self._repeats and self.ledger.verdict(self.original) in undecided:
            self.ledger.run(self.original)
        if not any(answer.reproduces for answer in answers):
            return Standing.NOT_REPRODUCED
        if not self._doubted(self.original) or (self._isolate() and self._steady(self.original)):
            return Standing.CONFIRMED
        return Standing.INCONCLUSIVE

    def _doubted(self, candidate: C) -> bool:
        return self.ledger.verdict(candidate) not in (None, Verdict.REPRODUCES)

    def _has_reproduced(self, candidate: C) -> bool:
        if self.ledger.verdict(candidate) is None and not self.ledger.run(candidate).reproduces:
            self._rejections += bool(self.ledger.answers(candidate))
        return not self._doubted(candidate)

    def _accepts(self, candidate: C) -> bool:
        if self._doubted(candidate):
            return False
        answers = self.ledger.answers(candidate)
        repeats = 1 if self._is_slow(candidate) else self._repeats
        while len(answers) < repeats and not self._doubted(candidate):
            if answers and self.width > 1:
                self._oracle.expect([candidate] * (repeats - len(answers)), soon=True)
            self.ledger.run(candidate)
        if not self._doubted(candidate):
            self._rejections = 0
            return True
        self._noisy |= len(answers) > 1
        self._rejections += bool(answers)
        return False

    def _consider_as_control(self, candidate: C) -> None:
        super()._consider_as_control(candidate)
        if self._rejections == 1 and self.width > _REJECTIONS_BEFORE_RECHECK // 2:
            self._oracle.expect([self.best], soon=True)
        if self._rejections >= _REJECTIONS_BEFORE_RECHECK and not self._is_slow(self.best):
            self._rejections = 0
            if not self.ledger.run(self.best).reproduces:
                raise _BestPassed

    def _search_and_confirm(self, shrink: Callable[[Search[C]], None]) -> tuple[Standing, C]:
        rounds = 0
        while rounds < _ROUNDS:
            try:
                self._search(shrink)
            except _BestPassed:
                self._expect_noise()
            else:
                result = self._result()
                check = self._confirm(result)
                if check is _Check.HELD:
                    controlled = self._control is not None
                    return Standing.CONFIRMED if controlled else Standing.UNCONTROLLED, result
                if not self._isolate():
                    if check is _Check.CONTROL_FAILED:
                        break
                    self._expect_noise()
                    rounds += 1
            if not self._roll_back():
                break
        return Standing.INCONCLUSIVE, self.original

    def _confirm(self, result: C) -> _Check:
        self._oracle.refresh()
        if (control := self._control) is None:
            return self._confirm_alone(result)
        for role in _CONFIRMATION_AFTER_NOISE if self._noisy else self._confirmation():
            if role == "C":
                if self.ledger.run(control).reproduces:
                    return self._break_tie(result, control)
            elif not self._holds(result):
                return _Check.RESULT_PASSED
        return _Check.HELD

    def _confirm_alone(self, result: C) -> _Check:
        for run in range(_UNCONTROLLED_RUNS):
            if run == _STEADY_RUNS:
                self._oracle.refresh()
            if run >= len(CONFIRMATION) and not self._oracle.has_time_to_search(result):
                break
            if not self._holds(result):
                return _Check.RESULT_PASSED
        return _Check.HELD

    def _break_tie(self, result: C, control: C) -> _Check:
        control_failures = 0
        for role in interleaving(_TIEBREAK_RUNS):
            if role == "C":
                control_failures += self.ledger.run(control).reproduces
                if chance_of_split(_TIEBREAK_RUNS, control_failures) >= _TIEBREAK_LUCK:
                    return _Check.CONTROL_FAILED
            elif not self._holds(result):
                return _Check.RESULT_PASSED
        return _Check.HELD

    def _holds(self, result: C) -> bool:
        answer = self.ledger.run(result)
        if not answer.reproduces and not answer.fresh:
            self._expect_noise()  # a leak would have shown in the runner's first rerun
        return answer.reproduces

    def _expect_noise(self) -> None:
        self._noisy = True
        self._repeats = max(self._repeats, _REPEATS_AFTER_NOISE)

    def _steady(self, candidate: C) -> bool:
        return not self._doubted(candidate) and all(
            self.ledger.run(candidate).reproduces for _ in range(_STEADY_RUNS)
        )

    def _roll_back(self) -> bool:
        """Goes back to a candidate that fails steadily. Returns False if there is none."""
        self._complete = False
        original = self.original
        if not (self._steady(original) or (self._isolate() and self._steady(original))):
            return False
        self._drop_doubted()
        while len(self._lineage) > 1 and not self._steady(self.best):
            self._drop_doubted()
        return True


class IntermittentGate(Gate[C]):
    """The gate for a failure that shows only in some runs."""

    _tries = 1  # runs in which its failure shows, most of the time
    _looks = 1  # a candidate that has not failed yet gets this many times as many

    @property
    def rate(self) -> float:
        """Returns how often the original fails. The two added runs keep it off 0 and 1."""
        return (self._failures(self.original) + 1) / (len(self.ledger.answers(self.original)) + 2)

    @property
    def tries(self) -> int:
        """Returns the number of runs in which a real failure is all but sure to show."""
        return 2 * self._tries

    def baseline(self) -> Standing:
        answers = self.ledger.answers(self.original)
        while (
            self._failures(self.original) < _FAILURES_TO_ESTIMATE
            and len(answers) < _MOST_BASELINE_RUNS
            and not self._broke(self.original)
        ):
            self.ledger.run(self.original)
        self._tries = tries_to_see(self.rate, _MISS)
        failures = self._failures(self.original)
        if failures >= _FAILURES_TO_TAKE:
            return Standing.CONFIRMED
        return Standing.INCONCLUSIVE if failures else Standing.NOT_REPRODUCED

    def _failures(self, candidate: C) -> int:
        return sum(answer.reproduces for answer in self.ledger.answers(candidate))

    def _broke(self, candidate: C) -> bool:
        answers = self.ledger.answers(candidate)
        if not answers:
            return self.ledger.verdict(candidate) is Verdict.INCONCLUSIVE
        return answers[-1].verdict is Verdict.INCONCLUSIVE

    def _doubted(self, candidate: C) -> bool:
        tried = len(self.ledger.answers(candidate)) >= self._tries
        return tried and not self._failures(candidate)

    def _accepts(self, candidate: C) -> bool:
        answers = self.ledger.answers(candidate)
        while (failures := self._failures(candidate)) < _FAILURES_TO_TAKE:
            if self._broke(candidate) or len(answers) >= self._tries * (self._looks + 2 * failures):
                return False
            self.ledger.run(candidate)
        return True

    def _search_and_confirm(self, shrink: Callable[[Search[C]], None]) -> tuple[Standing, C]:
        self._search(shrink)
        if self._complete:
            self._looks = 2  # a single edit may have been rejected by bad luck
            self._search(shrink)
        result = self._result()
        self._oracle.refresh()
        if standing := self._confirm(result):
            return standing, result
        if self._isolate():
            del self._lineage[1:]
            self._looks = 1
            if self.baseline() is Standing.CONFIRMED:
                return self._search_and_confirm(shrink)
        return Standing.INCONCLUSIVE, self.original

    def _confirm(self, result: C) -> Standing | None:
        control = self._control
        failures = {"R": 0, "C": 0}
        for _ in range(self._tries * _FAILURES_TO_ESTIMATE // _PAIRS_AT_A_TIME + 4):
            for role in interleaving(_PAIRS_AT_A_TIME):
                if (candidate := result if role == "R" else control) is not None:
                    failures[role] += self.ledger.run(candidate).reproduces
            odds = odds_of_difference(failures["R"], failures["C"])
            if odds >= _ODDS:
                return Standing.UNCONTROLLED if control is None else Standing.CONFIRMED
            if odds <= 1 / _ODDS:
                break
        return None
