"""Structure that shows in the lines: sections, indented blocks, statements and single lines."""

from __future__ import annotations

import itertools
import re
from collections import deque
from collections.abc import Iterator

from .moves import Move, pieces, series, swap

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SECTION = re.compile(r"^(?=[ \t]*\[\[?[^\]\n,]+\]\]?[ \t]*(?:[#;].*)?\r?$)", re.MULTILINE)
_ASSIGNMENT = re.compile(
    r"""^(?=[ \t]*\[\[?[^\]\n,]+\]\]?\s*$|[ \t]*[\w."'-]+[ \t]*=)""", re.MULTILINE
)
_STATEMENT_END = re.compile(r"(?<=;\n)|(?<=;\r\n)")
_KEY = re.compile(r"(?:\s*(?:#|---).*\n)*+\s*(?:- +)?[\w\"'.-]+:\s")


def lines_of(text: str) -> list[str]:
    return _LINE.findall(text)


def delete_lines(text: str) -> Iterator[Move]:
    if len(lines := lines_of(text)) > 1:
        yield pieces(lines)


def delete_statements(text: str) -> Iterator[Move]:
    """Statements that end in a semicolon, however many lines they take."""
    if len(statements := list(filter(None, _STATEMENT_END.split(text)))) > 1:
        yield pieces(statements)


def delete_sections(text: str) -> Iterator[Move]:
    """In TOML and INI: whole tables, then keys with all the lines of their values."""
    for boundary in (_SECTION, _ASSIGNMENT):
        yield pieces(list(filter(None, boundary.split(text))))


def _indent(line: str) -> int:
    """A list item in YAML belongs to the key above it, even at the key's own indentation."""
    content = line.lstrip(" \t")
    return 2 * (len(line) - len(content)) + content.startswith("- ")


def delete_blocks(text: str) -> Iterator[Move]:
    """A line with all that is indented under it, from the top down; and lifting such a block."""
    lines = lines_of(text)
    offsets = [0, *itertools.accumulate(map(len, lines))]
    pending = deque([(0, len(lines))])
    while pending:
        first, end = pending.popleft()
        filled = [n for n in range(first, end) if lines[n].strip()]
        if not filled:
            continue
        level = min(_indent(lines[n]) for n in filled)
        starts = [first, *(n for n in filled[1:] if _indent(lines[n]) == level)]
        blocks = list(zip(starts, [*starts[1:], end], strict=True))
        yield series(text, [(offsets[start], offsets[stop]) for start, stop in blocks])
        if first:
            extra = level // 2 - _indent(lines[first - 1]) // 2
            lifted = "".join(line[extra:] if line.strip() else line for line in lines[first:end])
            yield swap(text, (offsets[first - 1], offsets[end]), [lifted])
        pending.extend((start + 1, stop) for start, stop in blocks)


def has_sections(text: str) -> bool:
    return _SECTION.search(text) is not None


def has_keys(text: str) -> bool:
    return _KEY.match(text) is not None
