"""Every rerun of one reduction, and what they add up to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Generic

from .oracle import Answer, C, Oracle, Verdict


class Ledger(Generic[C]):
    def __init__(self, oracle: Oracle[C]) -> None:
        self._oracle = oracle
        self._answers: defaultdict[Hashable, list[Answer]] = defaultdict(list)
        self._forgotten: defaultdict[Hashable, list[Answer]] = defaultdict(list)
        self._kinds: dict[Answer, Answer] = {}  # there are few, and reruns are many
        self._invalid: set[Hashable] = set()
        self._disagreed: set[Hashable] = set()

    @property
    def disagreements(self) -> int:
        """Candidates whose reruns ever disagreed, forgotten answers included."""
        return len(self._disagreed)

    @property
    def candidates(self) -> int:
        return sum(bool(a or key in self._forgotten) for key, a in self._answers.items())

    def run(self, candidate: C) -> Answer:
        answer = None if candidate.key in self._invalid else self._oracle.ask(candidate)
        if answer is None:
            self._invalid.add(candidate.key)
            return Answer(Verdict.INCONCLUSIVE)
        self.record(candidate, answer)
        return answer

    def record(self, candidate: C, answer: Answer) -> None:
        answers = self._answers[candidate.key]
        if answers and answers[0].verdict is not answer.verdict:
            self._disagreed.add(candidate.key)
        answers.append(self._kinds.setdefault(answer, answer))

    def answers(self, candidate: C) -> list[Answer]:
        return self._answers[candidate.key]

    def all_answers(self, candidate: C) -> list[Answer]:
        return self._forgotten.get(candidate.key, []) + self.answers(candidate)

    def verdict(self, candidate: C) -> Verdict | None:
        """What all its reruns agree on, or None before the first."""
        verdicts = {answer.verdict for answer in self.answers(candidate)}
        if len(verdicts) > 1 or candidate.key in self._invalid:
            return Verdict.INCONCLUSIVE
        return next(iter(verdicts), None)

    def forget_rejections(self) -> None:
        for answers in self._answers.values():
            if all(answer.verdict is Verdict.DOES_NOT for answer in answers):
                answers.clear()

    def forget_used_runners(self) -> None:
        for key, answers in self._answers.items():
            if used := [answer for answer in answers if not answer.fresh]:
                self._forgotten[key] += used
            answers[:] = [answer for answer in answers if answer.fresh]
