"""What a runner is asked, and what it answers. All of it is plain data."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..guard.disk import Image
from ..guard.journal import Journal
from ..guard.rules import Footprint
from ..inputs.candidate import Candidate, Survey
from ..observe.failure import Failure
from ..observe.operands import Seen
from ..options import Settings
from ..steps.code import Line
from ..steps.plan import Site
from .address import Address


@dataclass(frozen=True)
class Turn:
    """A test that runs before the one in question."""

    address: Address
    candidate: Candidate | None = None  # None runs it as it is written
    surveyed: bool = False


@dataclass(frozen=True)
class Prelude:
    """All that a fresh process does before the test."""

    files: tuple[Path, ...]  # to collect, in this order; the tests' own are among them
    turns: tuple[Turn, ...] = ()


@dataclass(frozen=True)
class Job:
    """The test that a runner serves. Its marker is read there, since it may hold a lambda."""

    address: Address
    settings: Settings
    journal: Journal
    prelude: Prelude | None = None  # with one, the runner runs the test just once, unchanged
    examples: tuple[Any, ...] | None = None  # of a doctest; on a reference, its module has others
    identity: dict[str, Any] | None = None  # as an xdist worker, if not this process's own

    @property
    def addresses(self) -> list[Address]:
        turns = self.prelude.turns if self.prelude else ()
        return [*(turn.address for turn in turns), self.address]

    @property
    def edited_files(self) -> set[Path]:
        if self.prelude is None:
            return {self.address.path}
        return {turn.address.path for turn in self.prelude.turns if turn.candidate or turn.surveyed}

    @property
    def files(self) -> tuple[Path, ...]:
        return self.prelude.files if self.prelude else (self.address.path,)


class Ran(NamedTuple):
    """A test, as xdist's controller heard of it."""

    nodeid: str
    seconds: float
    outcome: str
    report: str = ""  # of its failure


@dataclass(frozen=True)
class Briefing:
    """What a lost worker ran, for a new pytest that is to minimize its failures."""

    files: tuple[Path, ...]
    tests: tuple[Ran, ...]
    crash: str | None  # how the worker ended, if its last test did that; "" if no one knows
    settings: Settings


@dataclass(frozen=True)
class Request:
    candidate: Candidate | None  # None asks for the unchanged test, and a survey of its inputs
    example: int | None = None  # for a survey
    allowed: Footprint | None = None  # None lets the test do anything, and records it
    tear_down_all: bool = False
    changed: tuple[str, ...] = ()  # the inputs that differ from the original's
    watched: Site | None = None  # a comparison whose operands are wanted
    list_modules: bool = False
    list_lines: bool = False
    unset: tuple[str, ...] | None = None  # variables; with any tuple, those that it reads are noted
    borrowed: tuple[Address, tuple[str, ...]] | None = None  # another case, and its parameters
    # For a survey of a test that crashes. A first run counts the lines of test code in this file;
    # a second one stops short of the last.
    tally: Path | int | None = None
    reads_since: int | None = None  # report the files that it reads, if changed since this time
    files: tuple[Image, ...] = ()  # to lay out first


class Ending(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "was skipped"
    INVALID = "was invalid"
    BLOCKED = "was stopped by the guard"
    UNSAVED = "would have changed what cannot be saved"
    HUNG = "ran out of time"
    CRASHED = "crashed"
    SPENT = "needs a fresh runner"
    BROKEN = "could not run"  # a fault of ours, or of the set-up


@dataclass
class Outcome:
    ending: Ending
    detail: str = ""
    failures: tuple[Failure, ...] = ()
    survey: Survey | None = None
    footprint: Footprint = field(default_factory=Footprint)
    held: list[Image] = field(default_factory=list)  # as the fixtures that live on have left them
    # What it left of the paths that the unchanged test leaves as it finds them.
    spoilt: list[Image] = field(default_factory=list)
    is_last: bool = False  # its runner can serve no other
    seen: Seen = field(default_factory=Seen)
    modules: tuple[str, ...] = ()  # the files of all that is imported
    lines: dict[Line, None] = field(default_factory=dict)  # of the project, as they first ran
    variables: dict[str, str] = field(default_factory=dict)
    # How each varied turn of a prelude ended, by its position.
    fates: dict[int, Outcome] = field(default_factory=dict)
    stopped_at: int | None = None  # the turn that ended a prelude early
    writers: dict[str, int] = field(default_factory=dict)  # the turn that first touched each file

    @property
    def place(self) -> object:
        """How it ended and where, whatever the message."""
        signature = self.failures[0].signature if self.failures else None
        return self.ending, signature and signature.place
