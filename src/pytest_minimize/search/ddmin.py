"""Delta debugging: delete parts until no single one can go.

Like the textbook algorithm, this keeps a block, or its complement, and moves to finer partitions
when neither reproduces. It differs in the schedule. A sweep goes from back to front, halves only
the block that could not be deleted, and sizes the next block from the gaps between the needed
parts found so far.
"""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from .spread import spread
from .view import Search, attempt

T = TypeVar("T")
Part = TypeVar("Part")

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
_MANY, _BLOCKS = 100_000, 32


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
    search: Search[T],
    parts: Sequence[Part],
    assemble: Callable[[list[Part]], T | None],
    *,
    dense: bool = False,
) -> list[Part]:
    """Reduce `parts` to a 1-minimal list. `dense` says that most are probably needed."""
    while len(kept := sweep(search, parts, assemble, dense=dense)) < len(parts):
        parts, dense = kept, True
    return kept


def sweep(
    search: Search[T],
    parts: Sequence[Part],
    assemble: Callable[[list[Part]], T | None],
    *,
    dense: bool = False,
) -> list[Part]:
    """One sweep of ddmin. A sweep that deletes nothing has tried each part on its own."""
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


def _joined(blocks: list[Sequence[Part]]) -> list[Part]:
    return list(itertools.chain.from_iterable(blocks))


def bisect(search: Search[T], count: int, proposal: Callable[[int], T | None]) -> None:
    """Look for the lowest n in range(count) whose proposal is taken, as if all above it were."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        search.expect(map(proposal, itertools.islice(_middles(low, high), search.width)))
        if search.first([proposal(middle)]) is None:
            low = middle + 1
        else:
            high = middle


def _middles(low: int, high: int) -> Iterator[int]:
    """Those that a bisection may come to, the soonest first."""
    stretches = deque([(low, high)])
    while stretches:
        low, high = stretches.popleft()
        if low < high:
            yield (middle := (low + high) // 2)
            stretches += (low, middle), (middle + 1, high)


def fewest(parts: Sequence[Part], holds: Callable[[list[Part]], bool]) -> list[Part]:
    """ddmin with a plain test and no gate. The test is known to hold for all the parts."""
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
