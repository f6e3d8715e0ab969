"""A remark is a kind with its facts. Logic reads those, and only reports read its words."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from .text import listed


class Status(enum.StrEnum):
    """What became of a failure, from the most useful to the least."""

    MINIMAL = "minimal"
    PARTIAL = "partial"
    UNCONDITIONAL = "unconditional"
    DECLINED = "declined"
    INCONCLUSIVE = "inconclusive"
    NOT_REPRODUCED = "not-reproduced"
    SKIPPED = "skipped"
    ERROR = "error"
    DUPLICATE = "duplicate"


@dataclass(frozen=True)
class Remark:
    kind: RemarkKind
    facts: Mapping[str, Any]

    def __str__(self) -> str:
        words = self.kind.words
        facts = {k: str(v) if isinstance(v, Remark) else v for k, v in self.facts.items()}
        if not isinstance(words, str):
            return words(**facts)
        return words.format_map({k: listed(v) if type(v) is list else v for k, v in facts.items()})


class RemarkKind(enum.Enum):
    """Calling a member with its facts makes a remark. Its class says where a report puts it.

    Its words are a format string or a function, and either takes the facts by name. In a format
    string, a list reads as "a, b and c".
    """

    words: str | Callable[..., str]

    def __new__(cls, words: str | Callable[..., str]) -> Self:
        kind = object.__new__(cls)
        kind._value_, kind.words = len(cls.__members__), words  # a lambda could not be pickled
        return kind

    def __call__(self, **facts: object) -> Remark:
        return Remark(self, facts)
