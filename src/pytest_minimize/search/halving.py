"""Delta debugging where a rerun costs as much as the parts that it keeps."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

from .ddmin import ddmin
from .view import Search, attempt

T = TypeVar("T")
Part = TypeVar("Part")


def halve(
    search: Search[T],
    blocks: Sequence[Sequence[Part]],
    weigh: Callable[[Part], float],
    assemble: Callable[[list[Part]], T | None],
) -> list[Part]:
    """Reduce the parts of these blocks to a 1-minimal list. Later parts are kept by preference.

    It first takes one part of the first block to be enough. If not, every block is halved by weight
    before any is halved again, so that k needed parts cost a multiple of k times the whole weight.
    """
    kept = [list(block) for block in blocks if block]

    def without(position: int, rest: list[Part]) -> T | None:
        return assemble(list(itertools.chain(*kept[:position], rest, *kept[position + 1 :])))

    if kept and (found := _chase(search, kept[0], weigh, assemble)):
        kept = [found]
    for position in reversed(range(1, len(kept))):
        if search.first([without(position, [])]) is not None:
            del kept[position]
    while any(len(block) > 1 for block in kept):
        for position in reversed(range(len(kept))):
            if len(kept[position]) > 1:
                early, late = _halves(kept[position], weigh)
                taken = search.first(without(position, half) for half in (late, early))
                kept[position : position + 1] = (
                    [early, late] if taken is None else [(late, early)[taken]]
                )
    return ddmin(search, list(itertools.chain(*kept)), assemble, dense=True)


def _chase(
    search: Search[T],
    parts: list[Part],
    weigh: Callable[[Part], float],
    assemble: Callable[[list[Part]], T | None],
) -> list[Part] | None:
    """The last parts that were taken. If a later half will not do, it assumes the other."""
    taken = None
    while len(parts) > 1:
        parts, late = _halves(parts, weigh)
        if attempt(search, assemble(late)):
            parts = taken = late
    return parts if parts is not taken and attempt(search, assemble(parts)) else taken


def _halves(parts: list[Part], weigh: Callable[[Part], float]) -> tuple[list[Part], list[Part]]:
    totals = list(itertools.accumulate(map(weigh, parts)))
    middle = min(max(bisect.bisect_right(totals, totals[-1] / 2), 1), len(parts) - 1)
    return parts[:middle], parts[middle:]
