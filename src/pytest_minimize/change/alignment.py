"""Pairing old statements or lines with today's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeAlias

from .edit import Edit

# Positions in the old sequence and in today's. An item that only one of them has pairs with None.
Pair: TypeAlias = tuple[int | None, int | None]
Score = Callable[[int, int], float]
_Keys = tuple[list[str], list[str]]
ALIKE = 0.5
_MOST_COMPARISONS = 2500  # in one stretch of differing items
_LONGEST_COMPARED = 300


def similarity(old: Sequence[Hashable], new: Sequence[Hashable]) -> float:
    ends = old[:_LONGEST_COMPARED], new[:_LONGEST_COMPARED]
    return SequenceMatcher(None, *ends, autojunk=False).ratio()


def aligned(old: Sequence[Hashable], new: Sequence[Hashable], score: Score) -> Iterator[Pair]:
    """Yields the pairs in order. Equal items pair first, and then those that are ALIKE.

    An item that stands just where another stood pairs with it, unless their score is negative.
    """
    for tag, *ends in SequenceMatcher(None, old, new).get_opcodes():
        olds, news = range(*ends[:2]), range(*ends[2:])
        if tag == "equal":
            yield from zip(olds, news, strict=True)
            continue
        done_old, done_new = olds.start, news.start
        for was, now in [*_most_alike(olds, news, score), (olds.stop, news.stop)]:
            yield from _in_place(range(done_old, was), range(done_new, now), score)
            if was < olds.stop:
                yield was, now
            done_old, done_new = was + 1, now + 1


def _in_place(olds: range, news: range, score: Score) -> Iterator[Pair]:
    if len(olds) == len(news) and all(score(*pair) >= 0 for pair in zip(olds, news, strict=True)):
        yield from zip(olds, news, strict=True)
    else:
        yield from ((was, None) for was in olds)
        yield from ((None, now) for now in news)


def _most_alike(olds: range, news: range, score: Score) -> tuple[tuple[int, int], ...]:
    """Returns the pairs, in order on both sides, with the highest total score."""
    if len(olds) * len(news) > _MOST_COMPARISONS:
        return ()
    best: dict[tuple[int, int], tuple[float, tuple[tuple[int, int], ...]]] = {}
    none = 0.0, ()
    for was, now in itertools.product(olds, news):
        options = [best.get((was - 1, now), none), best.get((was, now - 1), none)]
        if (points := score(was, now)) >= ALIKE:
            total, pairs = best.get((was - 1, now - 1), none)
            options.append((total + points, (*pairs, (was, now))))
        best[was, now] = max(options, key=lambda option: option[0])
    return best.get((olds.stop - 1, news.stop - 1), none)[1]


def line_edits(
    file: str, old: Sequence[str], new: Sequence[str], keys: _Keys | None = None
) -> Iterator[Edit]:
    """Yields edits, grouped where they touch. Lines with equal `keys` count as equal."""
    olds, news = keys or (old, new)
    position = stretch = 0
    pairs = aligned(olds, news, lambda was, now: similarity(olds[was].strip(), news[now].strip()))
    for order, (was, now) in enumerate(pairs):
        start, position = position, position + (now is not None)
        if was is not None and now is not None and olds[was] == news[now]:
            stretch = position
        else:
            lines = () if was is None else (old[was],)
            yield Edit(file, start, position, lines, order, groups=(stretch,))
