"""The fields of a text: its cells, its quoted strings, and its words and numbers."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from .lines import lines_of
from .moves import Span
from .tables import TextTable

LONGEST_VALUE = 80  # characters; a longer text is a document, of which a part may be enough
_FIELD = re.compile(
    r""""(?:[^"\\\n]|\\.)*+"|(?<!\w)'[^'\n]*'|(?:[^\s,;|:=<>(){}\[\]"]|(?<=\d)[,:](?=\d))++"""
)


class Field(NamedTuple):
    span: Span
    text: str
    roles: tuple[Hashable, ...]  # fields that share one are alike; the most telling comes first


def is_document(text: str | bytes) -> bool:
    return len(text) > LONGEST_VALUE or len(text.strip().splitlines()) > 1


@functools.lru_cache(maxsize=2)  # a text is compared with one proposal after another
def words_in(text: str) -> Counter[str]:
    return Counter(_FIELD.findall(text))


def fields_in(text: str, table: TextTable | None) -> Iterator[Field]:
    offset = 0
    for line in (table and table.rows(text)) or lines_of(text):
        spans = table.cells(line) if table else [each.span() for each in _FIELD.finditer(line)]
        before = None
        for number, (start, end) in enumerate(spans):
            roles = (number,) if table or before is None else (before, number)
            yield Field((offset + start, offset + end), before := line[start:end], roles)
        offset += len(line)


def lines_in(text: str, table: TextTable | None) -> Iterator[Field]:
    """Yields each line as one field, without its end. One that heads a block is only a part."""
    offset, lines = 0, (table and table.rows(text)) or lines_of(text)
    for line, below in itertools.pairwise([*lines, ""]):
        is_a_head = line.rstrip().endswith(":") and below.startswith((" ", "\t"))
        if (content := line.rstrip("\r\n")).strip() and not is_a_head:
            yield Field((offset, offset + len(content)), content, ("line",))
        offset += len(line)
