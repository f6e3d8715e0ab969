"""What the search needs from the outside world."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar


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
        """A strict order with no endless descent, so that every search ends."""


C = TypeVar("C", bound=Reducible)
C_contra = TypeVar("C_contra", bound=Reducible, contravariant=True)


class Oracle(Protocol[C_contra]):
    @property
    def width(self) -> int:
        """How many reruns it can run at once."""

    def expect(self, candidates: Sequence[C_contra], *, soon: bool) -> None:
        """It may start a rerun for each of these now. Those that are due soon go first."""

    def change_course(self) -> None:
        """What was expected and has not been started is no longer likely."""

    def ask(self, candidate: C_contra) -> Answer | None:
        """Rerun once. None means that the candidate is invalid, and that nothing was run."""

    def refresh(self) -> None:
        """Give the next rerun a fresh runner."""

    def isolate(self) -> bool:
        """Give every rerun a fresh runner. False if that is impossible, or so already."""

    def has_time_to_search(self, best: C_contra) -> bool:
        """False once the time left is needed to confirm `best`."""
