"""The result of one failure. Every report is written from this."""

from __future__ import annotations

import dataclasses
import enum
import functools
import json
import types
import typing
from dataclasses import dataclass, field
from typing import Any


class Status(enum.StrEnum):
    MINIMAL = "minimal"
    PARTIAL = "partial"
    UNCONDITIONAL = "unconditional"
    INCONCLUSIVE = "inconclusive"
    NOT_REPRODUCED = "not-reproduced"
    DUPLICATE = "duplicate"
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
class Earlier:
    """What has to come before the test."""

    name: str
    is_file: bool = False  # importing it is enough
    imports: list[str] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    steps: list[StepLine] = field(default_factory=list)


@dataclass
class Result:
    nodeid: str
    status: Status = Status.ERROR
    reason: str | None = None
    caveats: list[str] = field(default_factory=list)
    same_as: str | None = None
    earlier: list[Earlier] = field(default_factory=list)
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

    @property
    def after(self) -> list[str]:
        return [each.name for each in self.earlier]


def to_text(results: list[Result]) -> str:
    """ASCII, since xdist aborts the run on anything that it cannot send."""
    return json.dumps([dataclasses.asdict(result) for result in results])


def from_text(text: str) -> list[Result]:
    return [_typed(result, Result) for result in json.loads(text)]


def _typed(data: Any, kind: Any) -> Any:
    if data is None:
        return None
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return kind(**{name: _typed(data[name], hint) for name, hint in _fields(kind).items()})
    if typing.get_origin(kind) is list:
        return [_typed(entry, typing.get_args(kind)[0]) for entry in data]
    if isinstance(kind, types.UnionType):
        return _typed(data, typing.get_args(kind)[0])
    return Status(data) if kind is Status else data


_fields = functools.cache(typing.get_type_hints)
