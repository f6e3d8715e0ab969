"""A test that failed in the real run, and what was noted about it then."""

from __future__ import annotations

import contextlib
import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from ..inputs.variation import Variation
from ..observe.failure import Failure, FailureLog
from ..options import Settings
from ..report.result import Original, Result
from ..report.text import shortened
from ..runner.invocation import STANDARD_LIBRARY

ASSERTING = re.compile(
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

    @property
    def examples(self) -> tuple[object, ...] | None:
        item = self.item
        return tuple(item.dtest.examples) if isinstance(item, pytest.DoctestItem) else None


def blank_result(test: FailedTest, folder: Path) -> Result:
    item, failure = test.item, test.failure
    frames = failure.signature.frames if failure.signature else ()
    lines = [frame.line for frame in frames if frame.file == str(item.path) and frame.line]
    line = lines[-1] if lines else (item.location[1] or 0) + 1
    file = item.path
    with contextlib.suppress(ValueError):
        file = file.relative_to(item.config.rootpath)
    original = Original(file.as_posix(), line, test.seconds)
    return Result(item.nodeid, original=original, failure=headline(failure, folder))


def headline(failure: Failure, folder: Path) -> str:
    place = ""
    if failure.signature and failure.signature.frames:
        frames = failure.signature.frames
        frame = next((f for f in reversed(frames) if not ASSERTING.search(f.file)), frames[-1])
        place = f" at {_short_name(frame.file, folder)}" + f":{frame.line}" * bool(frame.line)
    phase = "" if failure.phase == "call" else f" in {failure.phase}"
    message = shortened(failure.message.strip().partition("\n")[0], 120)
    return f"{failure.exception}{phase}{place}" + f": {message}" * bool(message)


@functools.lru_cache(256)
def _short_name(name: str, folder: Path) -> str:
    file = Path(name)
    for home in (folder, STANDARD_LIBRARY):
        with contextlib.suppress(ValueError):
            file = file.relative_to(home)
    if "site-packages" in file.parts:
        file = Path(*file.parts[file.parts.index("site-packages") + 1 :])
    return file.as_posix()
