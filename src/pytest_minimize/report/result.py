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
class StepLine:
    code: str
    place: str = ""  # its file and line; none where a statement goes on
    remark: str = ""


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
    steps: list[StepLine] = field(default_factory=list)  # in the order that they run
    dropped: str = ""  # how many steps and which fixtures went
    passes_without: list[StepLine] = field(default_factory=list)
    reference: str | None = None  # where the reproduction passes
    file: str | None = None  # the standalone one
    file_hint: str = ""
    notes: list[str] = field(default_factory=list)  # what happened on the way
    warnings: list[str] = field(default_factory=list)  # an option that had no effect, and why
    details: list[str] = field(default_factory=list)  # for -v


def to_text(results: list[Result]) -> str:
    """ASCII, since xdist aborts the run on anything that it cannot send."""
    return json.dumps([dataclasses.asdict(result) for result in results])


def from_text(text: str) -> list[Result]:
    results = json.loads(text)
    for result in results:
        result["status"] = Status(result["status"])
        for name, kind in (("inputs", Input), ("steps", StepLine), ("passes_without", StepLine)):
            result[name] = [kind(**entry) for entry in result[name]]
    return [Result(**result) for result in results]
