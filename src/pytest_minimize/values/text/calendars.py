"""iCalendar and vCard: components between BEGIN and END lines, which hold named properties."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from .moves import Move, Span, series

_LINE = re.compile(r"(?:[^\r\n]|\r?\n[ \t])+(?:\r?\n)*")  # with its continuation lines


def looks_like_a_calendar(text: str) -> bool:
    return text[:7].upper() == "BEGIN:V"


def accepting(original: str) -> Callable[[str], bool]:
    """Returns a test that components stay nested, and each property keeps its name and a value."""
    known = _names(original) or set()
    return lambda text: (names := _names(text)) is not None and names <= known


def _names(text: str) -> set[object] | None:
    names: set[object] = set()
    around: list[str] = []
    for line in _LINE.findall(text):
        name, colon, value = line.strip().partition(":")
        if name.upper() == "BEGIN":
            around.append(value)
        elif not colon or not around:
            return None
        names.add((*around, name.partition(";")[0], bool(value)))
        if name.upper() == "END" and around.pop() != value:
            return None
    return None if around else names


def delete_parts(text: str) -> Iterator[Move]:
    """Deletes the components and properties of each component, from the outside in."""
    open_parts: list[tuple[int, list[Span]]] = [(0, [])]
    found = []
    for line in _LINE.finditer(text):
        name = line[0].partition(":")[0].upper()
        if name == "BEGIN":
            open_parts.append((line.start(), []))
        elif name == "END":
            start, parts = open_parts.pop()
            found.append((len(open_parts), start, parts))
            open_parts[-1][1].append((start, line.end()))
        else:
            open_parts[-1][1].append(line.span())
    yield from (series(text, parts) for _, _, parts in sorted(found) if parts)
