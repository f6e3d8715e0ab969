"""A test that failed in the real run, and what was noted about it then."""

from __future__ import annotations

import contextlib
import re
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from ..options import Settings
from ..report.text import shortened
from ..rerun.failures import Failure, FailureLog
from ..subjects.variation import Variation

_ASSERTING = re.compile(
    r"[/\\](?:unittest|numpy[/\\]testing|pandas[/\\](?:_testing|util))[/\\]|\.pyx$"
)


@dataclass
class FailedTest:
    item: pytest.Item
    settings: Settings
    position: int  # in the history
    log: FailureLog = field(default_factory=FailureLog)
    seconds: float = 0.0
    snapshot: Variation | None = None  # its inputs before it ran, for reruns in this process

    @property
    def failure(self) -> Failure:
        """The first failure is the one to keep: later ones often follow from it."""
        return self.log.failures[0]


def headline(failure: Failure, folder: Path) -> str:
    place = ""
    if failure.signature and failure.signature.frames:
        frames = failure.signature.frames
        frame = next((f for f in reversed(frames) if not _ASSERTING.search(f.file)), frames[-1])
        file = Path(frame.file)
        with contextlib.suppress(ValueError):
            file = file.relative_to(folder)
        with contextlib.suppress(ValueError):
            file = file.relative_to(sysconfig.get_path("stdlib"))
        if "site-packages" in file.parts:
            file = Path(*file.parts[file.parts.index("site-packages") + 1 :])
        place = f" at {file.as_posix()}" + f":{frame.line}" * bool(frame.line)
    phase = "" if failure.phase == "call" else f" in {failure.phase}"
    message = shortened(failure.message.strip().partition("\n")[0], 120)
    return f"{failure.exception}{phase}{place}" + f": {message}" * bool(message)
