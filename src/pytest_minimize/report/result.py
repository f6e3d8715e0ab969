"""The result of one failure. Every report is written from this."""

from __future__ import annotations

import dataclasses
import enum
import json
from dataclasses import dataclass, field


class Status(enum.StrEnum):
    MINIMAL = "minimal"
    PARTIAL = "partial"
    UNCONDITIONAL = "unconditional"
    INCONCLUSIVE = "inconclusive"
    NOT_REPRODUCED = "not-reproduced"
    DECLINED = "declined"
    SKIPPED = "skipped"
    ERROR = "error"


@dataclass
class Input:
    name: str
    remark: str  # how it changed, or why it did not
    code: str | None = None  # None if it was left whole


@dataclass
class Result:
    nodeid: str
    status: Status = Status.ERROR
    reason: str | None = None
    caveats: list[str] = field(default_factory=list)
    command: str | None = None
    size_before: int = 0
    size_after: int = 0
    reruns: int = 0
    seconds: float = 0.0

    failure: str = ""  # what was raised, and where
    imports: list[str] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what happened on the way
    details: list[str] = field(default_factory=list)  # for -v


def to_text(results: list[Result]) -> str:
    """ASCII, since xdist aborts the run on anything that it cannot send."""
    return json.dumps([dataclasses.asdict(result) for result in results])


def from_text(text: str) -> list[Result]:
    return [
        Result(**r | {"status": Status(r["status"]), "inputs": [Input(**i) for i in r["inputs"]]})
        for r in json.loads(text)
    ]
