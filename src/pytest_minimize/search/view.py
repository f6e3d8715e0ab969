"""The interface through which passes propose candidates."""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
Whole = TypeVar("Whole")

LOOKAHEAD = 4  # proposals that a search may take in advance, for each rerun that it runs at once


class Search(Protocol[T]):
    @property
    def best(self) -> T: ...

    @property
    def width(self) -> int:
        """Returns how many reruns it can run at once."""

    def first(self, proposals: Iterable[T | None]) -> int | None:
        """Takes the first proposal that is simpler and reproduces, and returns its position.

        A None stands for a proposal that turned out to be invalid. Proposals come as one round,
        each assuming that those before it were rejected, so they may be tried side by side.
        """

    def promising(self, proposals: Iterable[T | None]) -> list[bool]:
        """Returns which of these have reproduced in all their reruns, after at least one."""

    def expect(self, proposals: Iterable[T | None]) -> None:
        """Announces likely proposals. It changes no answer, only how soon it comes."""


class Partial(Generic[T]):
    """Hands proposals for one part on to the whole. `put` gives that, or None if it is invalid."""

    def __init__(self, whole: Search[Whole], put: Callable[[T], Whole | None]) -> None:
        self._whole: Search[Any] = whole
        self._put = put

    def first(self, proposals: Iterable[T | None]) -> int | None:
        return self._whole.first(self._wholes(proposals))

    def promising(self, proposals: Iterable[T | None]) -> list[bool]:
        return self._whole.promising(self._wholes(proposals))

    def expect(self, proposals: Iterable[T | None]) -> None:
        self._whole.expect(self._wholes(proposals))

    def _wholes(self, parts: Iterable[T | None]) -> Iterator[object]:
        return (None if part is None else self._put(part) for part in parts)


class View(Partial[T]):
    """A search over one part of a candidate. Its `best` is the last part that was taken."""

    def __init__(self, whole: Search[Whole], part: T, put: Callable[[T], Whole | None]) -> None:
        super().__init__(whole, put)
        self.best, self.width = part, whole.width

    def first(self, proposals: Iterable[T | None]) -> int | None:
        latest = deque[tuple[int, T | None]](maxlen=LOOKAHEAD * self.width + 1)

        def remembered() -> Iterator[T | None]:
            for numbered in enumerate(proposals):
                latest.append(numbered)
                yield numbered[1]

        position = super().first(remembered())
        if position is not None and (taken := dict(latest)[position]) is not None:
            self.best = taken
        return position


class Imagined(Generic[T]):
    """A search that runs nothing, and takes each proposal that meets a condition."""

    width = 1

    def __init__(self, best: T, holds: Callable[[T], bool]) -> None:
        self.best, self._holds = best, holds

    def first(self, proposals: Iterable[T | None]) -> int | None:
        for position, proposal in enumerate(proposals):
            if proposal is not None and proposal != self.best and self._holds(proposal):
                self.best = proposal
                return position
        return None

    def promising(self, proposals: Iterable[T | None]) -> list[bool]:
        return [each is not None and self._holds(each) for each in proposals]

    def expect(self, proposals: Iterable[T | None]) -> None:
        pass


def attempt(search: Search[T], *proposals: T | None) -> bool:
    return search.first(proposals) is not None


def foresee(search: Search[T], passes: Callable[[Search[T]], object]) -> None:
    """Tells the search what these passes would propose first, if it rejected everything."""
    if search.width > 1:
        rehearsal = _Rehearsal(search.best, LOOKAHEAD * search.width)
        with contextlib.suppress(_Enough):
            passes(rehearsal)
        search.expect(rehearsal.proposals)


class _Enough(Exception):
    pass


class _Rehearsal(Generic[T]):
    width = 1

    def __init__(self, best: T, most: int) -> None:
        self.best, self._most = best, most
        self.proposals: list[T] = []

    def first(self, proposals: Iterable[T | None]) -> int | None:
        valid = (proposal for proposal in proposals if proposal is not None)
        self.proposals += itertools.islice(valid, self._most - len(self.proposals))
        if len(self.proposals) == self._most:
            raise _Enough
        return None

    def promising(self, proposals: Iterable[T | None]) -> list[bool]:
        return [False for _ in proposals]

    def expect(self, proposals: Iterable[T | None]) -> None:
        pass


class Stalled(Exception):
    """Many proposals have gone by, and what is left is still large."""


class Impatient(Generic[T]):
    """A search that raises Stalled unless `size` halves every so many proposals, or is None."""

    def __init__(self, search: Search[T], size: Callable[[T], int | None], most: int) -> None:
        self.width, self.expect, self.promising = search.width, search.expect, search.promising
        self._search, self._size, self._most = search, size, most
        self._goal, self._left = float("inf"), most

    @property
    def best(self) -> T:
        return self._search.best

    def first(self, proposals: Iterable[T | None]) -> int | None:
        size = self._size(self.best)
        if size is None:
            return self._search.first(proposals)
        if size <= self._goal:
            self._goal, self._left = size / 2, self._most
        rest, costs = iter(proposals), list[bool]()

        def allowed() -> Iterator[T | None]:
            left = self._left
            while left > 0 and (taken := list(itertools.islice(rest, 1))):
                costs.append(taken[0] is not None)
                left -= costs[-1]
                yield taken[0]

        position = self._search.first(allowed())
        # Not those that were only taken in advance, or the result would depend on the width.
        self._left -= sum(costs[:position])
        if position is None and self._left <= 0:
            raise Stalled
        return position
