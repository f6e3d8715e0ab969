"""The result of one failure. Only `describe` makes one, and every report is written from it."""

from __future__ import annotations

import dataclasses
import functools
import json
import types
import typing
from dataclasses import dataclass, field
from typing import Any

from ..reduction.finding import Reportable
from ..remarks import Status

_fields = functools.cache(typing.get_type_hints)


@dataclass(frozen=True)
class Input:
    name: str
    remark: str  # how it changed, or why it did not
    code: str | None = None  # None if it was left whole
    is_unchanged: bool = False
    is_idle: bool = False  # the failure does not need it


@dataclass(frozen=True)
class Line:
    code: str
    place: str = ""  # its file and line; none where a statement goes on
    remark: str = ""
    optional_in: str = ""  # the name of its function, if that may just as well run as it is written


@dataclass(frozen=True)
class Whole:
    """Something that feeds the test, and could not shrink."""

    what: str
    why: str
    is_by_choice: bool = False  # it was held back out of care, and may have no part in the failure


@dataclass(frozen=True)
class Earlier:
    """What has to come before the test."""

    name: str
    is_file: bool = False  # importing it is enough
    imports: list[str] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    steps: list[Line] = field(default_factory=list)
    leak: str = ""  # the place of the step that breaks the later test


@dataclass(frozen=True)
class Original:
    file: str = ""  # of the test, relative to pytest's root
    line: int = 1  # where it failed, or else where it begins
    seconds: float = 0.0
    parts: int = 0
    depth: int = 0


@dataclass(frozen=True)
class Probe:
    """One change to the reproduction that was run, and how the test ended."""

    change: str
    outcome: str


@dataclass(frozen=True)
class Variable:
    name: str
    value: str | None  # None if it looks secret

    @property
    def setting(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


@dataclass(frozen=True)
class Explanation:
    """The hints about a failure. Nothing here is inferred: each entry stands for reruns."""

    essential: list[Probe] = field(default_factory=list)
    not_needed: list[str] = field(default_factory=list)
    nearest_passing: list[str] = field(default_factory=list)
    environment: list[Variable] = field(default_factory=list)
    surroundings: list[str] = field(default_factory=list)  # a time zone, a locale or a day


@dataclass(frozen=True)
class Result(Reportable):
    nodeid: str
    status: Status = Status.ERROR
    reason: str | None = None
    caveats: list[str] = field(default_factory=list)
    earlier: list[Earlier] = field(default_factory=list)
    passes_after: list[str] = field(default_factory=list)  # tests that ran later
    left_whole: list[Whole] = field(default_factory=list)

    original: Original = field(default_factory=Original)
    root: str = ""  # pytest's
    start: str = ""  # the folder in which pytest was started
    failure: str = ""  # what was raised, and where
    expected: str = ""
    actual: str = ""
    imports: list[str] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    steps: list[Line] = field(default_factory=list)  # in the order that they run
    dropped: str = ""  # how many steps and which fixtures went
    passes_without: list[Line] = field(default_factory=list)
    explanation: Explanation = field(default_factory=Explanation)
    file_hint: str = ""
    notes: list[str] = field(default_factory=list)  # what happened on the way
    asides: list[str] = field(default_factory=list)  # those of the notes that are only for -v
    warnings: list[str] = field(default_factory=list)  # an option that had no effect, and why
    details: list[str] = field(default_factory=list)  # for -v

    @property
    def passes_on(self) -> str:
        """The reference, with its commit unless its name says that."""
        name, commit = self.reference or "", (self.commit or "")[:7]
        return name if name.startswith(commit) else f"{name} ({commit})"

    @property
    def after(self) -> list[str]:
        return [each.name for each in self.earlier]


def to_text(results: list[Result]) -> str:
    """Returns JSON in ASCII, since xdist aborts the run on anything that it cannot send."""
    return json.dumps(results, default=vars)


def from_text(text: str) -> list[Result]:
    """Raises LookupError, TypeError or ValueError on anything else than `to_text` gives."""
    return [_typed(result, Result) for result in json.loads(text)]


def _typed(data: Any, kind: Any) -> Any:
    if isinstance(kind, types.UnionType):
        return None if data is None else _typed(data, typing.get_args(kind)[0])
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return kind(**{name: _typed(data[name], hint) for name, hint in _fields(kind).items()})
    if typing.get_origin(kind) is list:
        return [_typed(entry, typing.get_args(kind)[0]) for entry in data]
    return kind(data)
