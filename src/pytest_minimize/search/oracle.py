"""What the search needs from the outside world, and the record of its answers."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar


class Verdict(enum.Enum):
    REPRODUCES = enum.auto()
    DOES_NOT = enum.auto()
    INCONCLUSIVE = enum.auto()


@dataclass(frozen=True)
class Answer:
    """What one rerun showed."""

    verdict: Verdict
    passed: bool = False  # as opposed to failing in another way
    fresh: bool = False  # nothing had run in that runner before

    @property
    def reproduces(self) -> bool:
        return self.verdict is Verdict.REPRODUCES


class Stopped(Exception):
    """Raised by an oracle that will answer no more: time is up, or a signal came."""


class Reducible(Protocol):
    @property
    def key(self) -> Hashable: ...

    @property
    def size(self) -> int: ...

    def simpler_than(self, other: Self) -> bool:
        """Compares in a strict order with no endless descent, so that every search ends."""


C = TypeVar("C", bound=Reducible)
C_contra = TypeVar("C_contra", bound=Reducible, contravariant=True)


class Oracle(Protocol[C_contra]):
    @property
    def width(self) -> int:
        """Returns how many reruns it can run at once."""

    def expect(self, candidates: Sequence[C_contra], *, soon: bool) -> None:
        """May start a rerun for each of these now. Those that are due soon go first."""

    def change_course(self) -> None:
        """Forgets what was expected and has not been started."""

    def ask(self, candidate: C_contra) -> Answer | None:
        """Reruns once. Returns None if the candidate is invalid, and nothing was run."""

    def refresh(self) -> None:
        """Gives the next rerun a fresh runner."""

    def isolate(self) -> bool:
        """Gives every rerun a fresh runner. Returns False if it cannot, or does already."""

    def has_time_to_search(self, best: C_contra) -> bool:
        """Returns False once the time left is needed to confirm `best`."""


class OneAtATime:
    """A base for oracles that give each rerun a fresh process, and start none early."""

    width = 1

    def expect(self, candidates: Sequence[object], *, soon: bool) -> None:
        pass

    def change_course(self) -> None:
        pass

    def refresh(self) -> None:
        pass

    def isolate(self) -> bool:
        return False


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
        """Counts the candidates whose reruns ever disagreed, forgotten answers included."""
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
        """Returns what all its reruns agree on, or None before the first."""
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
