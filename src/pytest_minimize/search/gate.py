"""The one gate through which every candidate is ordered, remembered and run.

What always holds:

- A pass only proposes. `best` changes here and nowhere else.
- A proposal is taken only if it is strictly simpler than `best`, so every search ends.
- It is taken only if its reruns reproduce, and it meets every condition of `admitting`. An
  inconclusive rerun is never a reason to take one.
- Every answer goes into the ledger. A candidate is not run again while its answers are enough.
- Answers are taken one at a time, in the order of the proposals. Reruns that start early change
  how soon an answer comes, and never the result.
- Each entry of `lineage` was derived from the one before. When one is doubted, it is dropped with
  all that follows it.
- A result is CONFIRMED only after it has failed again in a fresh runner, in turns with a control
  that does not fail in that way.
- The gate keeps no clock. The oracle says when to stop, and the conclusion says that it did.
"""

from __future__ import annotations

import abc
import contextlib
import enum
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from .oracle import C, Ledger, Oracle, Stopped, Verdict
from .view import LOOKAHEAD, Partial, Search, Stalled, T


class Standing(enum.Enum):
    CONFIRMED = enum.auto()
    UNCONFIRMED = enum.auto()  # stopped before the confirmation was over
    UNCONTROLLED = enum.auto()  # it reproduces, but so did everything else
    INCONCLUSIVE = enum.auto()
    NOT_REPRODUCED = enum.auto()


@dataclass(frozen=True)
class Conclusion(Generic[C]):
    standing: Standing
    result: C
    smallest: C  # the result, before the `present` step put harmless parts back
    complete: bool  # the search ran until no edit was left


class SearchCut(Exception):
    """The time left is needed for the confirmation."""


class Gate(abc.ABC, Generic[C]):
    """Subclasses decide how many reruns it takes to believe something."""

    def __init__(self, original: C, oracle: Oracle[C]) -> None:
        self.original = original
        self.ledger = Ledger(oracle)
        self._oracle = oracle
        self._lineage = [original]  # each was derived from the one before
        self._conditions: list[Callable[[C], bool]] = []
        self._complete = False
        self._present: Callable[[C], Sequence[C]] = lambda candidate: ()
        self._control: C | None = None
        self._control_rank: tuple[int, ...] = ()

    @property
    def best(self) -> C:
        return self._lineage[-1]

    @property
    def lineage(self) -> list[C]:
        return list(self._lineage)

    def first(self, proposals: Iterable[C | None]) -> int | None:
        for position, candidate in enumerate(self._announced(proposals, spare_for_repeats=True)):
            if not self._oracle.has_time_to_search(self.best):
                raise SearchCut
            if candidate is None or not candidate.simpler_than(self.best):
                continue
            # A condition may refuse it, and then its repeats would have been in vain.
            if self._has_reproduced(candidate) and not all(c(candidate) for c in self._conditions):
                continue
            if self._accepts(candidate):
                self._lineage.append(candidate)
                self._oracle.change_course()
                return position
            self._consider_as_control(candidate)
        return None

    def promising(self, proposals: Iterable[C | None]) -> list[bool]:
        found = []
        for candidate in self._announced(proposals, spare_for_repeats=False):
            if not self._oracle.has_time_to_search(self.best):
                raise SearchCut
            if candidate is not None and self._is_new(candidate):
                self.ledger.run(candidate)
            verdict = candidate and self.ledger.verdict(candidate)
            found.append(verdict is Verdict.REPRODUCES)
        return found

    def expect(self, proposals: Iterable[C | None]) -> None:
        if self.width > 1:
            wanted = itertools.islice(proposals, LOOKAHEAD * self.width)
            self._oracle.expect([c for c in wanted if c and self._is_new(c)], soon=False)

    @property
    def width(self) -> int:
        return self._oracle.width

    def _is_new(self, candidate: C) -> bool:
        return self.ledger.verdict(candidate) is None and candidate.simpler_than(self.best)

    def _announced(
        self, proposals: Iterable[C | None], *, spare_for_repeats: bool
    ) -> Iterator[C | None]:
        """Yields the same proposals, while it tells the oracle of the next ones."""
        if (width := self.width) == 1:
            yield from proposals
            return
        rest, ahead = iter(proposals), deque[C | None]()
        while True:
            ahead += itertools.islice(rest, 2 * width - len(ahead))
            if not ahead:
                return
            new = list({c.key: c for c in ahead if c and self._is_new(c)}.values())
            repeat = new[:1] if spare_for_repeats and len(new) < width else []
            self._oracle.expect(new + repeat, soon=True)
            yield ahead.popleft()

    @contextlib.contextmanager
    def admitting(self, condition: Callable[[C], bool]) -> Iterator[None]:
        """Adds a condition for taking a candidate that reproduces, until the block ends."""
        self._conditions.append(condition)
        try:
            yield
        finally:
            self._conditions.pop()

    def go_back(self, length: int) -> None:
        """Cuts the lineage to this length, since a later check has refused the rest."""
        del self._lineage[length:]
        self._control_rank = ()

    def reconsider(self) -> None:
        """Forgets the rejections, because the oracle has become more lenient."""
        self.ledger.forget_rejections()
        self._control, self._control_rank = None, ()

    def reproduces(self, candidate: C) -> bool:
        """Asks about a candidate without taking it."""
        if not self._oracle.has_time_to_search(self.best):
            raise SearchCut
        if not (accepted := self._accepts(candidate)):
            self._consider_as_control(candidate)
        return accepted

    def reproduces_afresh(self, candidate: C) -> bool:
        """Asks about a candidate in a fresh runner too, in case leaked state has answered."""
        if not self.reproduces(candidate):
            return False
        self._oracle.refresh()
        if self.ledger.run(candidate).reproduces:
            return True
        self._isolate()
        return self.reproduces(candidate)

    def passes(self, candidate: C) -> bool:
        if self.reproduces(candidate):
            return False
        answers = self.ledger.answers(candidate)
        return bool(answers) and all(answer.passed for answer in answers)

    def reduce(
        self, shrink: Callable[[Search[C]], None], present: Callable[[C], Sequence[C]] | None = None
    ) -> Conclusion[C]:
        """Searches and confirms, after `baseline` has said CONFIRMED.

        `present` may turn the smallest candidate into larger ones that are safer to show, the
        safest first. The first of them that reproduces is the result.
        """
        self._present = present or self._present
        try:
            standing, result = self._search_and_confirm(shrink)
        except Stopped:
            self._drop_doubted()
            standing, result = Standing.UNCONFIRMED, self.best
            if self._doubted(self.original):
                standing = Standing.INCONCLUSIVE
            elif self._control is None:
                result = self.original  # nothing has shown that the input matters at all
            else:  # none can be tried, so take the one that is nearest to what was
                options = reversed(self._present(result))
                result = next((each for each in options if not self._doubted(each)), result)
        return Conclusion(standing, result, self.best, self._complete)

    @abc.abstractmethod
    def baseline(self) -> Standing:
        """Reruns the original, to learn whether there is anything to search for."""

    @abc.abstractmethod
    def _accepts(self, candidate: C) -> bool: ...

    def _has_reproduced(self, candidate: C) -> bool:
        """Returns True for every candidate that `_accepts`, and may take fewer reruns."""
        return self._accepts(candidate)

    @abc.abstractmethod
    def _doubted(self, candidate: C) -> bool:
        """Returns whether its reruns so far rule it out."""

    @abc.abstractmethod
    def _search_and_confirm(self, shrink: Callable[[Search[C]], None]) -> tuple[Standing, C]: ...

    def _search(self, shrink: Callable[[Search[C]], None]) -> None:
        self._complete = False
        try:
            shrink(self)
        except SearchCut:
            if len(self._lineage) == 1:
                raise Stopped from None  # there is nothing to confirm
            return
        self._complete = True

    def _result(self) -> C:
        options = self._present(best := self.best)
        return next((c for c in options if c.key == best.key or self._accepts(c)), best)

    def _consider_as_control(self, candidate: C) -> None:
        """Keeps as the control the nearest neighbour that does not reproduce, or best, passes."""
        answers = self.ledger.answers(candidate)
        if not all(answer.reproduces for answer in answers):
            conclusive = self.ledger.verdict(candidate) is Verdict.DOES_NOT
            rank = (conclusive, len(self._lineage), answers[0].passed, candidate.size)
            if rank > self._control_rank:
                self._control, self._control_rank = candidate, rank

    def _isolate(self) -> bool:
        """Believes only fresh runners from now on, since used ones may disagree with them."""
        if not self._oracle.isolate():
            return False
        self.ledger.forget_used_runners()
        self._control, self._control_rank = None, ()
        return True

    def _drop_doubted(self) -> None:
        for position, candidate in enumerate(self._lineage[1:], start=1):
            if self._doubted(candidate):
                self.go_back(position)
                return


class Focus(Partial[T]):
    """A gate, as seen from one part of its candidates. `put` gives the whole for a part."""

    def __init__(
        self, gate: Gate[C], original: T, get: Callable[[C], T], put: Callable[[T], C]
    ) -> None:
        super().__init__(gate, put)
        self.original, self.reconsider = original, gate.reconsider
        self._gate: Gate[Any] = gate
        self._get: Callable[[Any], T] = get

    @property
    def best(self) -> T:
        return self._get(self._gate.best)

    @property
    def width(self) -> int:
        return self._gate.width

    def admitting(self, condition: Callable[[T], bool]) -> contextlib.AbstractContextManager[None]:
        return self._gate.admitting(lambda whole: condition(self._get(whole)))

    def tentatively(
        self,
        work: Callable[[], object],
        holds: Callable[[T], bool],
        *,
        is_safe_halfway: bool = True,
    ) -> bool:
        """Takes back all the edits of the work, unless it ends with what holds."""
        length, is_kept = len(self._gate.lineage), False
        try:
            work()
            is_kept = len(self._gate.lineage) == length or holds(self.best)
        except (SearchCut, Stopped, Stalled):
            is_kept = is_safe_halfway
            raise
        finally:
            if not is_kept:
                self._gate.go_back(length)
        return is_kept

    def bookmark(self) -> Callable[[], None]:
        """Returns a function that takes back all the edits from now on."""
        return functools.partial(self._gate.go_back, len(self._gate.lineage))

    def reproduces(self, part: T) -> bool:
        return self._gate.reproduces(self._put(part))

    def reproduces_afresh(self, part: T) -> bool:
        return self._gate.reproduces_afresh(self._put(part))

    def passes(self, part: T) -> bool:
        return self._gate.passes(self._put(part))
