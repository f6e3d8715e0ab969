"""Deleting from a flat list whose elements open and close something, and can go only in pairs.

No word is known. Two kinds of element may be a pair if they come equally often, and the second
never gets ahead of the first. Reruns decide, as for any other deletion.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence

from ...search.ddmin import sweep
from ...search.view import Search
from ..tree import Tree
from .fields import Fields, fields_of

_SHORTEST, _LONGEST = 4, 20_000  # elements
_MOST_KINDS = 24
_FEW_KINDS = 8  # among so few, either of two may open or close, as a commit and a rollback do

_Pair = tuple[int, int]
_Kinds = tuple[Hashable, ...]


def delete_pairs(search: Search[Sequence[Tree]]) -> None:
    """Deletes pairs. One stands where it opens, so a sweep from the back takes its inside first."""
    elements = search.best
    if not _SHORTEST <= len(elements) <= _LONGEST:
        return
    records = list(map(fields_of, elements))
    found = (dict(_pairs(records, label)) for label in records[0])
    if not (closers := next(filter(None, found), None)):
        return

    def assemble(kept: list[int]) -> list[Tree]:
        return [elements[n] for n in sorted([*kept, *(closers[n] for n in kept if n in closers)])]

    sweep(search, sorted({*range(len(elements))}.difference(closers.values())), assemble)


def _pairs(records: list[Fields], label: Hashable) -> Iterator[_Pair]:
    """Yields pairs of the kinds that this field tells apart. The furthest apart are likeliest."""
    kinds = [kind if isinstance(kind := each.get(label), str) else None for each in records]
    options = [
        ({*opening, *closing}, pairs)
        for opening, closing in _equally_frequent(kinds)
        if (pairs := _matched(kinds, opening, closing, [None] * len(kinds)))
    ]
    options.sort(key=lambda option: -sum(end - start for start, end in option[1]))
    taken: set[Hashable] = set()
    for used, pairs in options:
        if taken.isdisjoint(used):
            taken |= used
            opening = {kinds[start] for start, _ in pairs}
            others = (other for other in records[pairs[0][0]] if other != label)
            keys = ([record.get(other) for record in records] for other in others)
            by_key = (_matched(kinds, opening, used - opening, each) for each in keys)
            yield from next(filter(None, by_key), pairs)


def _equally_frequent(kinds: Sequence[Hashable]) -> Iterator[tuple[_Kinds, _Kinds]]:
    counts = dict(Counter(filter(None, kinds)).most_common(_MOST_KINDS))
    groups: list[_Kinds] = list(zip(counts))
    groups += itertools.combinations(counts, 2) if len(counts) <= _FEW_KINDS else ()
    by_count = defaultdict(list)
    for group in groups:
        by_count[sum(counts[kind] for kind in group)].append(group)
    for count, alike in by_count.items():
        for opening, closing in itertools.permutations(alike if count > 1 else (), 2):
            if len(opening + closing) < 4 and {*opening}.isdisjoint(closing):
                yield opening, closing


def _matched(
    kinds: Sequence[Hashable],
    opening: Collection[Hashable],
    closing: Collection[Hashable],
    keys: Sequence[Hashable],
) -> list[_Pair] | None:
    """Pairs each closing with the latest opening of its key. Returns None if one has none."""
    pairs, still_open = [], defaultdict[Hashable, list[int]](list)
    for position, kind in enumerate(kinds):
        if kind in opening:
            still_open[keys[position]].append(position)
        elif kind in closing:
            if not (starts := still_open[keys[position]]):
                return None
            pairs.append((starts.pop(), position))
    return pairs
