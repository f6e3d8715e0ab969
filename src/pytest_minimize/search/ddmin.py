"""Delta debugging: delete parts until no single one can go.

Like the textbook algorithm, this keeps a block, or its complement, and moves to finer partitions
when neither reproduces. It differs in the schedule. A sweep goes from back to front, halves only
the block that could not be deleted, and sizes the next block from the gaps between the needed
parts found so far.
"""

from __future__ import annotations

import functools
import itertools
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from .view import Search, attempt

T = TypeVar("T")
Part = TypeVar("Part")
Assemble = Callable[[list[Part]], T | None]  # makes the candidate that has only these parts

# Up to here, trying each part costs no more than halving does.
FEW_PARTS = 4
# With no more than this many usual gaps left, try deleting all the rest.
_LAST_GAPS = 4
# The newest gap's weight in the running mean, once there are enough gaps.
_GAP_MEMORY = 1 / 8
# Most failures need few parts, so after each of those try deleting all the rest.
_LIKELY_NEEDED = 3
# With fewer parts left than this, a needed part right after another suggests that all are.
_FEW = 32
# More parts than this are first deleted in whole blocks.
_MANY, _BLOCKS = 10_000, 32

_CROWDED = 32  # with this many pieces all needed, most single parts probably are


@dataclass(frozen=True)
class _Cursor:
    """How far a sweep is. Parts before `end` are undecided."""

    end: int
    suspect: int = 0  # this many parts before `end` are known to hold a needed one
    run: int = 0  # parts deleted since the last needed one
    found: int = 0
    gap: float = 0.0
    bold: bool = True  # try all that is left in one go

    @property
    def block(self) -> int:
        if self.suspect:
            return self.suspect // 2
        stride = max(1, self.run, round(self.gap))
        if self.bold or (self.gap >= 2 and self.end <= _LAST_GAPS * stride):
            return self.end
        return min(self.end, stride)

    def deleted(self) -> _Cursor:
        block = self.block
        suspect = self.suspect and self.suspect - block
        return replace(self, end=self.end - block, suspect=suspect, run=self.run + block)._settled()

    def refused(self) -> _Cursor:
        return replace(self, suspect=self.block)._settled()

    def _settled(self) -> _Cursor:
        if self.suspect != 1:
            return self
        found = self.found + 1
        gap = self.gap + (self.run - self.gap) * max(1 / found, _GAP_MEMORY)
        bold = self.bold and found <= _LIKELY_NEEDED and (self.run > 0 or self.end > _FEW)
        return _Cursor(self.end - 1, found=found, gap=gap, bold=bold)


def ddmin(
    search: Search[T], parts: Sequence[Part], assemble: Assemble[Part, T], *, dense: bool = False
) -> list[Part]:
    """Reduces `parts` to a 1-minimal list. `dense` says that most are probably needed."""
    while len(kept := sweep(search, parts, assemble, dense=dense)) < len(parts):
        parts, dense = kept, True
    return kept


def sweep(
    search: Search[T], parts: Sequence[Part], assemble: Assemble[Part, T], *, dense: bool = False
) -> list[Part]:
    """Returns the parts left by one sweep. If it deletes nothing, it has tried each on its own."""
    while len(parts) > _MANY and not dense:
        # Halving down to one part would rerun a huge candidate at every step.
        step = len(parts) // _BLOCKS + 1
        blocks = [parts[start : start + step] for start in range(0, len(parts), step)]
        needed = sweep(search, blocks, lambda some: assemble(_joined(some)))
        parts = _joined(needed)
        if 2 * len(needed) > len(blocks):
            break
    if search.width > 1 and not dense and len(parts) > FEW_PARTS:
        if attempt(search, assemble([])):
            return []
        parts, dense = spread(search, parts, assemble)
    kept = list(parts)
    cursor = _Cursor(len(kept), bold=not dense)
    plan: list[_Cursor] = []

    def proposals(step: _Cursor) -> Iterator[T | None]:
        plan.clear()
        while step.end:
            plan.append(step)
            yield assemble(kept[: step.end - step.block] + kept[step.end :])
            step = step.refused()

    while (position := search.first(proposals(cursor))) is not None:
        taken = plan[position]
        del kept[taken.end - taken.block : taken.end]
        cursor = taken.deleted()
    return kept


def _joined(blocks: Iterable[Sequence[Part]]) -> list[Part]:
    return list(itertools.chain.from_iterable(blocks))


def bisect(search: Search[T], count: int, proposal: Callable[[int], T | None]) -> None:
    """Finds the lowest n in range(count) whose proposal is taken, as if all above it were."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        search.expect(map(proposal, itertools.islice(_middles(low, high), search.width)))
        low, high = (low, middle) if attempt(search, proposal(middle)) else (middle + 1, high)


def _middles(low: int, high: int) -> Iterator[int]:
    """Yields the positions that a bisection may come to, the soonest first."""
    stretches = deque([(low, high)])
    while stretches:
        low, high = stretches.popleft()
        if low < high:
            yield (middle := (low + high) // 2)
            stretches += (low, middle), (middle + 1, high)


def fewest(parts: Sequence[Part], holds: Callable[[list[Part]], bool]) -> list[Part]:
    """Runs ddmin with a plain test and no gate. The test is known to hold for all the parts."""
    return ddmin(_Plain(list(parts), holds), parts, lambda kept: kept)


class _Plain(Generic[Part]):
    width = 1

    def __init__(self, parts: list[Part], holds: Callable[[list[Part]], bool]) -> None:
        self.best = parts
        self._holds = functools.cache(lambda kept: holds(list(kept)))

    def first(self, proposals: Iterable[list[Part] | None]) -> int | None:
        for position, parts in enumerate(proposals):
            if parts is not None and self._holds(tuple(parts)):
                self.best = parts
                return position
        return None

    def promising(self, proposals: Iterable[list[Part] | None]) -> list[bool]:
        return [parts is not None and self._holds(tuple(parts)) for parts in proposals]

    def expect(self, proposals: Iterable[list[Part] | None]) -> None:
        pass


def spread(
    search: Search[T], parts: Sequence[Part], assemble: Assemble[Part, T]
) -> tuple[list[Part], bool]:
    """Returns the parts that are left, and whether most of them are probably needed.

    Pieces that can each go are then deleted together. Where they cannot, as when either of two
    will do, it gives up and leaves the rest to a sweep.
    """
    blocks = [range(len(parts))]

    def only(pieces: Sequence[range], gone: Collection[range]) -> T | None:
        return assemble([parts[n] for piece in pieces if piece not in gone for n in piece])

    while open_blocks := sum(len(block) > 1 for block in blocks):
        cuts = [_cut(block, max(search.width // open_blocks, 1) + 1) for block in blocks]
        pieces = _joined(cuts)
        # A block holds a needed part, so if all its other pieces can go, the first one cannot.
        tried = [piece for cut in cuts for piece in cut[1:]]
        gone = {*itertools.compress(tried, search.promising(only(pieces, [p]) for p in tried))}
        guessed = [cut[0] for cut in cuts if not gone.issuperset(cut[1:])]
        singly = [[piece] for piece in guessed]
        search.expect(only(pieces, each) for each in [gone.union(guessed)] * 2 + singly)
        if guessed and attempt(search, only(pieces, gone.union(guessed))):
            gone.update(guessed)
        else:
            can_go = search.promising(only(pieces, each) for each in singly)
            gone.update(itertools.compress(guessed, can_go))
            if gone and not attempt(search, only(pieces, gone)):
                return [parts[n] for block in blocks for n in block], False
        blocks = [piece for piece in pieces if piece not in gone]
        if not gone and len(blocks) >= _CROWDED:
            break
    return [parts[n] for block in blocks for n in block], True


def _cut(block: range, ways: int) -> list[range]:
    ways = min(ways, len(block))
    return [block[len(block) * n // ways : len(block) * (n + 1) // ways] for n in range(ways)]


def halve(
    search: Search[T],
    blocks: Sequence[Sequence[Part]],
    weigh: Callable[[Part], float],
    assemble: Assemble[Part, T],
) -> list[Part]:
    """Reduces the parts of these blocks to a 1-minimal list. It prefers to keep later parts.

    It first takes one part of the first block to be enough. If not, every block is halved by weight
    before any is halved again, so that k needed parts cost a multiple of k times the whole weight.
    """
    kept = [list(block) for block in blocks if block]

    def without(position: int, rest: list[Part]) -> T | None:
        return assemble(_joined([*kept[:position], rest, *kept[position + 1 :]]))

    if kept and (found := _chase(search, kept[0], weigh, assemble)):
        kept = [found]
    for position in reversed(range(1, len(kept))):
        if attempt(search, without(position, [])):
            del kept[position]
    while any(len(block) > 1 for block in kept):
        for position in reversed(range(len(kept))):
            if len(kept[position]) > 1:
                early, late = _halves(kept[position], weigh)
                taken = search.first(without(position, half) for half in (late, early))
                left = [early, late] if taken is None else [(late, early)[taken]]
                kept[position : position + 1] = left
    return ddmin(search, _joined(kept), assemble, dense=True)


def _chase(
    search: Search[T],
    parts: list[Part],
    weigh: Callable[[Part], float],
    assemble: Assemble[Part, T],
) -> list[Part] | None:
    """Returns the last parts that were taken. If a later half will not do, it assumes the other."""
    taken = None
    while len(parts) > 1:
        parts, late = _halves(parts, weigh)
        if attempt(search, assemble(late)):
            parts = taken = late
    return parts if parts is not taken and attempt(search, assemble(parts)) else taken


def _halves(parts: list[Part], weigh: Callable[[Part], float]) -> tuple[list[Part], list[Part]]:
    totals = list(itertools.accumulate(map(weigh, parts)))
    middle = min(max(bisect_right(totals, totals[-1] / 2), 1), len(parts) - 1)
    return parts[:middle], parts[middle:]
