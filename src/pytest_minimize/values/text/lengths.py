"""Records that start with their length: a cut has to correct every length around it.

Bytes are seen here as Latin-1 text, one character each.
"""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .moves import Deletion, Move, Options, Span

_ORDERS: tuple[Literal["big", "little"], ...] = ("big", "little")
_LONGEST_PREAMBLE = 12
_LONGEST_TAG = 4
_LARGEST = 200_000  # trying every layout on more would take longer than the reruns


@dataclass(frozen=True)
class _Layout:
    width: int
    tag: int  # bytes before the length
    order: Literal["big", "little"]

    @property
    def header(self) -> int:
        return self.tag + self.width

    def records(self, data: bytes, start: int, end: int) -> list[Span]:
        """Returns the records, if they fill the span exactly."""
        found = []
        while start + self.header <= end:
            length = int.from_bytes(data[start + self.tag : start + self.header], self.order)
            found.append((start, start := start + self.header + length))
        return found if start == end else []

    def tree(self, data: bytes, start: int) -> Iterator[tuple[list[Span], Span, list[Span]]]:
        """Yields, from the top down, the records around a body, the body, and those in it."""
        pending: deque[tuple[list[Span], Span]] = deque([([], (start, len(data)))])
        while pending:
            around, body = pending.popleft()
            yield around, body, (records := self.records(data, *body))
            pending.extend(([*around, r], (r[0] + self.header, r[1])) for r in records)

    def keep(
        self, data: bytes, around: list[Span], body: Span, parts: list[Span], kept: list[int]
    ) -> str:
        new = b"".join(data[slice(*parts[n])] for n in kept)
        edited = bytearray(data)
        for start, end in around:
            length = end - start - self.header - (body[1] - body[0] - len(new))
            edited[start + self.tag : start + self.header] = length.to_bytes(self.width, self.order)
        edited[slice(*body)] = new
        return edited.decode("latin-1")


def _find_layout(data: bytes) -> tuple[_Layout, int] | None:
    """Returns the layout that explains the most, since a narrow length can add up by chance."""
    best, most = None, 0
    for width, tag, order in itertools.product((4, 2, 1), range(_LONGEST_TAG + 1), _ORDERS):
        layout = _Layout(width, tag, order)
        for start in range(min(_LONGEST_PREAMBLE, len(data))):
            bodies = [found for found in layout.tree(data, start) if found[2]]
            filled = sum(any(end - at > layout.header for at, end in found[2]) for found in bodies)
            if (evidence := filled * width**2) > most:
                best, most = (layout, start), evidence
    return best


def delete_records(text: str) -> Iterator[Move]:
    data = text.encode("latin-1")
    if len(data) > _LARGEST or (found := _find_layout(data)) is None:
        return
    layout, start = found
    for around, body, records in layout.tree(data, start):
        parts = records or [(n, n + 1) for n in range(*body)]
        if around:  # put what a record holds in its place
            outer = functools.partial(layout.keep, data, around[:-1], around[-1], [body])
            yield Options([outer([0])] if records else [])
        yield Deletion(len(parts), functools.partial(layout.keep, data, around, body, parts))
