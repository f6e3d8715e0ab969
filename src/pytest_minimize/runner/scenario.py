"""What a runner is asked to run, and what it has seen."""

from __future__ import annotations

import enum
import functools
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..guard.rules import Footprint, Native
from ..inputs.candidate import Candidate, Survey
from ..observe.failure import Failure
from ..observe.operands import Seen
from ..steps.code import Line
from .checkout import Checkout

if TYPE_CHECKING:
    from ..library.operations import Operation
    from ..library.trying import Tried

Part: TypeAlias = Path | int  # a file that is only imported, or a test's position in the history
_PART_SIZE = 1000


@dataclass(frozen=True)
class Scenario:
    """All that can differ from one rerun of a failing test to the next."""

    candidate: Candidate | None = None  # None runs the test as it is written
    earlier: tuple[Part, ...] = ()
    variants: Mapping[int, Candidate] = field(default_factory=dict)  # of edited earlier tests
    checkout: Checkout | None = None  # None for today's code
    unset: tuple[str, ...] = ()  # environment variables
    elsewhere: tuple[tuple[str, str], ...] = ()  # TZ or LC_ALL, which its process then keeps
    moment: str | None = None  # to which the clock is set

    @functools.cached_property
    def key(self) -> Hashable:
        variants = tuple((test, variant.key) for test, variant in self.variants.items())
        surroundings = self.checkout, self.unset, self.elsewhere, self.moment
        return self.candidate and self.candidate.key, self.earlier, variants, *surroundings

    @property
    def size(self) -> int:
        edited = filter(None, [self.candidate, *self.variants.values()])
        return _PART_SIZE * len(self.earlier) + sum(each.size for each in edited)

    @functools.cached_property
    def tests(self) -> list[int]:
        """The positions of the earlier tests."""
        return [part for part in self.earlier if isinstance(part, int)]

    def simpler_than(self, other: Scenario) -> bool:
        """Returns whether it is simpler by one edit, to the earlier parts or else to one test."""
        if self.earlier != other.earlier:
            return (len(self.earlier), len(self.tests)) < (len(other.earlier), len(other.tests))
        if self.variants.keys() != other.variants.keys():  # a test that is open to edits
            return self.variants.keys() > other.variants.keys()
        pairs = [(variant, other.variants[test]) for test, variant in self.variants.items()]
        if self.candidate and other.candidate:
            pairs.append((self.candidate, other.candidate))
        changed = [(new, old) for new, old in pairs if new is not old]
        return len(changed) == 1 and changed[0][0].simpler_than(changed[0][1])

    def after(self, parts: Iterable[Part]) -> Scenario:
        kept = tuple(parts)
        variants = {test: each for test, each in self.variants.items() if test in kept}
        return replace(self, earlier=kept, variants=variants)

    def without(self, *gone: Part) -> Scenario:
        return self.after(part for part in self.earlier if part not in gone)

    def with_variant(self, test: int, variant: Candidate) -> Scenario:
        return replace(self, variants={**self.variants, test: variant})


ALONE = Scenario()


class Ending(enum.Enum):
    PASSED = enum.auto()
    FAILED = enum.auto()
    SKIPPED = enum.auto()
    INVALID = enum.auto()  # it breaks the user's rule, or its values cannot be built
    BLOCKED = enum.auto()  # by the guard
    UNSAVED = enum.auto()  # it would have changed a path that cannot be kept safe
    HUNG = enum.auto()
    CRASHED = enum.auto()
    SPENT = enum.auto()  # it needs an object that an earlier rerun in its process has used up
    BROKEN = enum.auto()  # a fault of ours, or of the set-up

    @property
    def is_ordinary(self) -> bool:
        return self in (Ending.PASSED, Ending.FAILED, Ending.SKIPPED)


@dataclass(frozen=True)
class Observation:
    ending: Ending
    detail: str = ""
    failures: tuple[Failure, ...] = ()
    skipped_subtests: int = 0  # beside others that passed
    seconds: float = 0.0
    phases: Mapping[str, float] = field(default_factory=dict)  # the seconds that each took
    is_steady: bool = True  # any further runs in its process ended in the same way
    is_first: bool = False  # nothing had run in its process before
    is_last: bool = False  # its process can serve no other

    footprint: Footprint = field(default_factory=Footprint)
    # What it made of the files that the unchanged test leaves alone.
    spoilt: Mapping[str, bytes | None] = field(default_factory=dict)

    # What a Watch asks for.
    survey: Survey | None = None
    native: Native = Native()  # noqa: RUF009
    operands: Seen = field(default_factory=Seen)
    modules: tuple[str, ...] = ()  # the files of all that is imported
    opened: frozenset[str] = frozenset()
    functions: tuple[Line, ...] = ()  # by their first lines, in the order that they first ran
    may_share_a_database: bool = False  # with the modules
    lines: Mapping[Line, int] = field(default_factory=dict)  # in the order that they first ran
    variables: Mapping[str, str] = field(default_factory=dict)
    chances: Collection[str] = ()  # who read a clock, or drew from an unseeded generator

    tried: Tried | None = None  # of a script
    operations: Sequence[Operation] = ()  # of a command that was recorded

    files_read: frozenset[str] = frozenset()  # of the candidate's inputs
    # Of the tests of its job, counted from 0.
    each: Mapping[int, Observation] = field(default_factory=dict)  # those edited or watched
    stopped_at: int | None = None  # the one that ended the rerun early
    reaching: Mapping[int, list[str]] = field(default_factory=dict)  # servers that are off limits
    writers: Mapping[str, int] = field(default_factory=dict)  # the first to touch each file

    @property
    def passed(self) -> bool:
        return self.ending is Ending.PASSED

    def excusing(self, skipped_subtests: int) -> Observation:
        """Returns it as a pass, if it skipped no more subtests than the real run did."""
        is_excused = self.ending is Ending.SKIPPED and 0 < self.skipped_subtests <= skipped_subtests
        return replace(self, ending=Ending.PASSED) if is_excused else self

    @property
    def place(self) -> object:
        """How it ended and where, whatever the message."""
        signature = self.failures[0].signature if self.failures else None
        return self.ending, signature and signature.place
