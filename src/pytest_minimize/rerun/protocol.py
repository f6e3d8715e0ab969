"""What a runner is asked, and what it answers. All of it is plain data."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from ..options import Settings
from ..steps.plan import Site
from ..subjects.candidate import Candidate
from ..subjects.operands import Seen
from ..subjects.variation import Survey
from .address import Address
from .failures import Failure
from .guard.footprint import Footprint


@dataclass(frozen=True)
class Job:
    """The test that a runner serves. Its marker is read there, since it may hold a lambda."""

    address: Address
    settings: Settings


@dataclass(frozen=True)
class Request:
    candidate: Candidate | None  # None asks for the unchanged test, and a survey of its inputs
    example: int | None = None  # for a survey
    fence: Footprint | None = None  # None lets the test do anything, and records it
    tear_down_all: bool = False
    changed: tuple[str, ...] = ()  # the inputs that differ from the original's
    watched: Site | None = None  # a comparison whose operands are wanted
    list_modules: bool = False


class Ending(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "was skipped"
    INVALID = "was invalid"
    BLOCKED = "was stopped by the guard"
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
    seen: Seen = field(default_factory=Seen)
    modules: tuple[str, ...] = ()  # the files of all that is imported
