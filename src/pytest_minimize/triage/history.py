"""What this process collected and ran, in its real order."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest


@dataclass
class History:
    files: list[Path]
    items: list[pytest.Item] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # for each item
    outcomes: list[str] = field(default_factory=list)
    began: int = field(default_factory=time.time_ns)

    def add(self, item: pytest.Item, seconds: float = 0.0, outcome: str = "passed") -> None:
        self.items.append(item)
        self.seconds.append(seconds)
        self.outcomes.append(outcome)

    def cases_of(self, item: pytest.Item) -> list[int]:
        """The positions of all that ran of one parametrized test."""
        name = item.name.partition("[")[0] + "["
        ran = enumerate(self.items)
        return [
            n for n, other in ran if other.parent is item.parent and other.name.startswith(name)
        ]
