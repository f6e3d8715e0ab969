"""CSV with any separator, title rows and empty rows included: rows and columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from .moves import Move, Span, columns, pieces

_SEPARATORS = ",;\t|"
_SAMPLE = 20_000


@dataclass(frozen=True)
class TextTable:
    separator: str
    widths: int  # how many different widths its rows had; an edit may not add to them

    def rows(self, text: str) -> list[str] | None:
        """Returns the rows with their line ends, or None if a quote is left open."""
        cell = self._cell
        rows = re.findall(rf"(?=[\s\S]){cell}(?:[{self.separator}]{cell})*+(?:\r\n|\r|\n|\Z)", text)
        return rows if sum(map(len, rows)) == len(text) else None

    def cells(self, row: str, offset: int = 0) -> list[Span]:
        start, end = rf"(?:^|(?<=[{self.separator}]))", rf"(?=[{self.separator}\r\n]|\Z)"
        found = re.finditer(start + self._cell + end, row)
        return [(offset + cell.start(), offset + cell.end()) for cell in found]

    def count_widths(self, text: str) -> Counter[int] | None:
        if (rows := self.rows(text)) is None:
            return None
        filled = (row for row in rows if row.strip())
        return Counter(
            len(self.cells(r)) if '"' in r else r.count(self.separator) + 1 for r in filled
        )

    def accepts(self, text: str) -> bool:
        widths = self.count_widths(text)
        return widths is not None and len(widths) <= self.widths

    def delete_rows(self, text: str) -> Iterator[Move]:
        yield pieces(self.rows(text) or [])

    def delete_columns(self, text: str) -> Iterator[Move]:
        rows, offset = [], 0
        for row in self.rows(text) or []:
            if len(cells := self.cells(row, offset)) > 1:
                rows.append(cells)
            offset += len(row)
        if rows:
            yield columns(text, rows)

    @property
    def _cell(self) -> str:
        return rf'(?:"[^"]*+(?:""[^"]*+)*+"|(?!")[^{self.separator}\r\n]*+)'


def sniff(text: str) -> TextTable | None:
    """Returns the table whose separator splits the most rows into the same number of cells."""
    sample = text[:_SAMPLE]
    sample = sample if len(text) <= _SAMPLE else sample[: sample.rfind("\n") + 1]
    if len(text) > _SAMPLE and sample.count('"') % 2:  # it was cut inside a cell
        sample += '"'
    scores = []
    for separator in _SEPARATORS:
        if widths := TextTable(separator, 0).count_widths(sample):
            width, rows = widths.most_common(1)[0]
            if width > 1 and rows > 1 and rows > 0.6 * widths.total():
                scores.append((rows, width, separator))
    if not scores or not (widths := TextTable(max(scores)[2], 0).count_widths(text)):
        return None
    return TextTable(max(scores)[2], len(widths))
