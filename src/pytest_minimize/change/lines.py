"""Edits of a text, line by line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .alignment import aligned, similarity
from .edit import Edit


def line_edits(
    file: str,
    old: Sequence[str],
    new: Sequence[str],
    keys: tuple[list[str], list[str]] | None = None,
) -> Iterator[Edit]:
    """Lines with equal `keys` count as equal. Edits that touch each other form a group."""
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
