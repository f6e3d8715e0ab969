"""Finding earlier tests that are enough to break the victim, the likeliest first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..history import History
from .candidate import Order, Part
from .trials import Trials

_GROWTH = 4
_SHARE_OF_A_GUESS = 1 / 3  # of the whole order's weight; above it, a wrong guess costs too much


def lineups(trials: Trials, history: History, victim: int) -> Iterator[list[Sequence[Part]]]:
    """Ever longer ends of the real order, as blocks: the new tests, and those that were tried.

    An end holds every cleaner that ran after its polluters, so it blames none that was undone.
    """
    tests = trials.whole.tests
    total = sum(map(trials.weigh, tests))
    file = history.items[victim].path
    neighbours = [n for n in tests if history.items[n].path == file]
    guess = sum(map(trials.weigh, neighbours))
    is_due = bool(neighbours) and guess < _SHARE_OF_A_GUESS * total
    is_due &= neighbours != tests[-len(neighbours) :]

    start, weight, wanted = len(tests), 0.0, 0.0
    while start:
        tried = start
        while start and (start == tried or weight + trials.weigh(tests[start - 1]) <= wanted):
            start -= 1
            weight += trials.weigh(tests[start])
        if is_due and weight > guess and tried < len(tests):
            is_due = False
            yield [neighbours]
        yield [tests[start:tried], tests[tried:]]
        # A fresh process costs as much as many quick tests.
        wanted = _GROWTH * weight + trials.seconds(Order())
        wanted = wanted if wanted < total / 2 else 2 * total
