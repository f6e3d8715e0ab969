"""The interface through which passes propose candidates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")
Whole = TypeVar("Whole")


class Search(Protocol[T]):
    @property
    def best(self) -> T: ...

    def first(self, proposals: Iterable[T | None]) -> int | None:
        """Take the first proposal that is simpler and reproduces, and return its position.

        A None stands for a proposal that turned out to be invalid. Proposals come as one round,
        each assuming that those before it were rejected, so they may be tried side by side.
        """


class View(Generic[T]):
    """A search over one part of a candidate. `put` gives the whole, or None if it is invalid."""

    def __init__(self, whole: Search[Whole], part: T, put: Callable[[T], Whole | None]) -> None:
        self.best = part
        self._first: Callable[[Iterable[T | None]], int | None] = lambda parts: whole.first(
            None if p is None else put(p) for p in parts
        )

    def first(self, proposals: Iterable[T | None]) -> int | None:
        latest: list[T | None] = [None]

        def remembered() -> Iterator[T | None]:
            for latest[0] in proposals:
                yield latest[0]

        position = self._first(remembered())
        if position is not None and latest[0] is not None:
            self.best = latest[0]
        return position


def attempt(search: Search[T], *proposals: T | None) -> bool:
    return search.first(proposals) is not None
