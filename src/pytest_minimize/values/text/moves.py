"""The edits that text passes propose, and the loop that plays them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...search.ddmin import FEW_PARTS, bisect, sweep
from ...search.view import Search

Span: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Deletion:
    """Any subset of `count` parts can be kept."""

    count: int
    keeping: Callable[[list[int]], str]


@dataclass(frozen=True)
class Options:
    """Whole texts, the best first."""

    texts: Iterable[str]


@dataclass(frozen=True)
class Chain:
    """Ever deeper parts, each of which could take the place of `span`."""

    span: Span
    parts: Sequence[Span]


Move: TypeAlias = Deletion | Options | Chain
Pass: TypeAlias = Callable[[str], Iterator[Move]]


def play(search: Search[str], moves: Pass, *, dense: bool, sparing: bool = False) -> None:
    """Makes a pass's moves. They come from the top down, so an edit leaves the earlier in place.

    With `sparing`, parts stay if the failure needs none of them.
    """
    done = 0
    while True:
        text = search.best
        for move in itertools.islice(moves(text), done, None):
            is_spared = sparing and (
                not isinstance(move, Deletion)
                or move.count < 2
                or any(search.promising([move.keeping([])]))
            )
            if not is_spared:
                _make(search, move, dense)
            if search.best != text:
                done += isinstance(move, Deletion)  # in the other cases a new part is in its place
                break
            done += 1
        else:
            return


def _make(search: Search[str], move: Move, dense: bool) -> None:
    text = search.best
    if isinstance(move, Deletion):
        sweep(search, range(move.count), move.keeping, dense=dense or move.count <= FEW_PARTS)
    elif isinstance(move, Options):
        search.first(move.texts)
    else:
        parts, span = move.parts, move.span
        bisect(search, len(parts), lambda n: splice(text, [(span, text[slice(*parts[-1 - n])])]))


def splice(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    """Returns the text with these edits, less those that overlap an earlier one."""
    pieces, position = [], 0
    for (start, end), new in sorted(edits):
        if start >= position:
            pieces += [text[position:start], new]
            position = end
    return "".join([*pieces, text[position:]])


def swap(text: str, span: Span, replacements: Iterable[str]) -> Options:
    return Options(text[: span[0]] + new + text[span[1] :] for new in replacements)


def joined(text: str, items: Sequence[Span], kept: Sequence[int]) -> tuple[Span, str]:
    """Returns the edit that leaves these items, each but the last with its separator."""
    pieces = [text[items[n][0] : items[n + 1][0]] for n in kept[:-1]]
    pieces += [text[slice(*items[n])] for n in kept[-1:]]
    return (items[0][0], items[-1][1]), "".join(pieces)


def series(text: str, items: Sequence[Span], empty: str = "") -> Deletion:
    def keeping(kept: list[int]) -> str:
        span, new = joined(text, items, kept)
        return splice(text, [(span, new or empty)])

    return Deletion(len(items), keeping)


def pieces(parts: Sequence[str]) -> Deletion:
    """Returns the deletion from a text that is these parts, end to end."""
    return Deletion(len(parts), lambda kept: "".join(map(parts.__getitem__, kept)))


def columns(text: str, rows: Sequence[Sequence[Span]]) -> Deletion:
    """Returns the deletion of the same positions from every row."""

    def keeping(kept: list[int]) -> str:
        return splice(text, (joined(text, row, [n for n in kept if n < len(row)]) for row in rows))

    return Deletion(max(map(len, rows)), keeping)
