"""The default policy: a candidate whose reruns ever disagree shrinks nothing."""

from __future__ import annotations

import enum
from collections.abc import Callable

from .gate import Gate, Standing
from .odds import chance_of_split, interleaving
from .oracle import C, Oracle, Verdict
from .view import Search

# R is the result and must fail; C is the control and must not.
CONFIRMATION = "RRCRCCRRCC"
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
    def __init__(
        self,
        original: C,
        oracle: Oracle[C],
        repeats: int,
        is_slow: Callable[[C], bool] = lambda candidate: False,
    ) -> None:
        """A slow candidate is taken on one run, which leaves it to the final confirmation."""
        super().__init__(original, oracle)
        self._is_slow = is_slow
        self._repeats = repeats
        self._rejections = 0
        self._noisy = False

    def baseline(self) -> Standing:
        answers = self.ledger.answers(self.original)
        # A hang is slow to repeat, and no other answer could outweigh it.
        while len(answers) < self._repeats and self.ledger.verdict(self.original) in (
            None,
            Verdict.REPRODUCES,
            Verdict.DOES_NOT,
        ):
            self.ledger.run(self.original)
        if not any(answer.reproduces for answer in answers):
            return Standing.NOT_REPRODUCED
        if not self._doubted(self.original) or (self._isolate() and self._steady(self.original)):
            return Standing.CONFIRMED
        return Standing.INCONCLUSIVE

    def _doubted(self, candidate: C) -> bool:
        return self.ledger.verdict(candidate) not in (None, Verdict.REPRODUCES)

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
        for role in _CONFIRMATION_AFTER_NOISE if self._noisy else CONFIRMATION:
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
        """Return to a candidate that fails steadily. False if not even the original does."""
        self._complete = False
        if not self._steady(self.original) and not (
            self._isolate() and self._steady(self.original)
        ):
            return False
        self._drop_doubted()
        while len(self._lineage) > 1 and not self._steady(self.best):
            self._drop_doubted()
        return True
