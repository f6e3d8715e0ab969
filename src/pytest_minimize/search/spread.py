"""Deleting with many reruns at once: every stretch that is still in doubt is cut in one round."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from .view import Search, attempt

T = TypeVar("T")
Part = TypeVar("Part")

_CROWDED = 32  # with this many pieces all needed, most single parts probably are


def spread(
    search: Search[T], parts: Sequence[Part], assemble: Callable[[list[Part]], T | None]
) -> tuple[list[Part], bool]:
    """The parts that are left, and whether most of them are probably needed.

    Pieces that can each go are then deleted together. Where they cannot, as when either of two
    will do, it gives up and leaves the rest to a sweep.
    """
    blocks = [range(len(parts))]

    def only(pieces: Sequence[range], gone: Collection[range]) -> T | None:
        return assemble([parts[n] for piece in pieces if piece not in gone for n in piece])

    while open_blocks := sum(len(block) > 1 for block in blocks):
        cuts = [_cut(block, max(search.width // open_blocks, 1) + 1) for block in blocks]
        pieces = list(itertools.chain(*cuts))
        # A block holds a needed part, so if all its other pieces can go, the first one cannot.
        tried = [piece for cut in cuts for piece in cut[1:]]
        gone = {*itertools.compress(tried, search.promising(only(pieces, [p]) for p in tried))}
        guessed = [cut[0] for cut in cuts if not gone.issuperset(cut[1:])]
        singly = [[piece] for piece in guessed]
        search.expect(only(pieces, each) for each in [gone.union(guessed)] * 2 + singly)
        if guessed and attempt(search, only(pieces, gone.union(guessed))):
            gone.update(guessed)
        else:
            gone.update(
                itertools.compress(guessed, search.promising(only(pieces, each) for each in singly))
            )
            if gone and not attempt(search, only(pieces, gone)):
                return [parts[n] for block in blocks for n in block], False
        blocks = [piece for piece in pieces if piece not in gone]
        if not gone and len(blocks) >= _CROWDED:
            break
    return [parts[n] for block in blocks for n in block], True


def _cut(block: range, ways: int) -> list[range]:
    ways = min(ways, len(block))
    return [block[len(block) * n // ways : len(block) * (n + 1) // ways] for n in range(ways)]
