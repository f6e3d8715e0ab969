"""The opt-in policy for a failure that shows only in some runs."""

from __future__ import annotations

from collections.abc import Callable

from .gate import Gate, Standing
from .odds import interleaving, odds_of_difference, tries_to_see
from .oracle import C, Oracle, Verdict
from .view import Search

_MISS = 0.05
_FAILURES_TO_TAKE = 2
_FAILURES_TO_ESTIMATE = 8
_MOST_BASELINE_RUNS = 100  # enough to see two failures at a rate of about 5%
_ODDS = 1000
_PAIRS_AT_A_TIME = 5


class IntermittentGate(Gate[C]):
    def __init__(self, original: C, oracle: Oracle[C]) -> None:
        super().__init__(original, oracle)
        self._tries = 1
        self._looks = 1

    @property
    def rate(self) -> float:
        """How often the original fails. The two added runs keep it off 0 and 1."""
        return (self._failures(self.original) + 1) / (len(self.ledger.answers(self.original)) + 2)

    @property
    def tries(self) -> int:
        """Runs in which a real failure is all but sure to show."""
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
