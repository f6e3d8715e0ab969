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
    began: int = field(default_factory=time.time_ns)
