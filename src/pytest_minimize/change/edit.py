"""The smallest piece of a change that can be undone on its own."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_WORD = re.compile(r"\w+")


class Kind(enum.Enum):
    LINES = enum.auto()
    DOCSTRING = enum.auto()
    ANNOTATION = enum.auto()
    # Only one of the versions has these.
    DEFINITION = enum.auto()
    IMPORT = enum.auto()
    FILE = enum.auto()


@dataclass(frozen=True)
class Edit:
    """Undoing it puts the `old` lines in the place of today's, from `start` up to `end`."""

    file: str
    start: int = 0
    end: int = 0
    old: tuple[str, ...] | None = None  # None for the old file as a whole, or for its absence
    order: int = 0  # among those that start on one line
    kind: Kind = field(default=Kind.LINES, compare=False)
    groups: tuple[object, ...] = field(default=(), compare=False)  # around it, the widest first
    within: str = field(default="", compare=False)  # the name of its function or class
    restores: frozenset[str] = field(default=frozenset(), compare=False)  # names that are gone
    defines: frozenset[str] = field(default=frozenset(), compare=False)  # names that are new
    needs: tuple[Edit, ...] = field(default=(), compare=False)  # or the result would not parse


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    return sorted(edits, key=lambda edit: (edit.file, edit.start, edit.order))


def words_of(lines: Iterable[str]) -> list[str]:
    return _WORD.findall("".join(lines))
