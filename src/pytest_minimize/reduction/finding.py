"""What a reduction has found. `report.describe` makes a Result of it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from ..change.summary import Change
from ..observe.failure import Failure, headline
from ..options import disposable_setting
from ..remarks import Phrase, Reason, Remark, Status
from ..reproduction.listing import Listed, ListedTest
from ..runner.scenario import Observation, Scenario
from ..runner.task import FailedTest, Task
from .left_whole import Unshrunk

_FEW_FAILURES = 8  # among so few, a victim that fails in another place is worth its own command


class RealFailure(NamedTuple):
    """The failure in the real run."""

    nodeid: str
    file: str = ""  # relative to pytest's root
    line: int = 1  # where it failed, or else where it begins
    seconds: float = 0.0
    failure: str = ""
    root: str = ""  # pytest's
    start: str = ""  # the folder in which pytest was started

    @classmethod
    def of(cls, test: FailedTest, folder: Path) -> RealFailure:
        item, failure = test.item, test.failure
        lines = [at.line for at in failure.traceback if at.file == str(item.path) and at.line]
        line = lines[-1] if lines else (item.location[1] or 0) + 1
        file = item.path
        with contextlib.suppress(ValueError):
            file = file.relative_to(item.config.rootpath)
        facts = file.as_posix(), line, test.seconds, headline(failure, folder)
        return cls(item.nodeid, *facts, str(item.config.rootpath), str(folder))


class Removed(NamedTuple):
    """What has gone from a test's code."""

    steps_before: int = 0
    steps_after: int = 0
    fixtures: Sequence[str] = ()
    safeguards: Sequence[str] = ()  # fixtures that stay only for safety
    is_listed: bool = False


@dataclass(frozen=True)
class Stretch:
    """A part of the search in which the same things shrank."""

    what: str
    before: int
    after: int


@dataclass(frozen=True)
class Requirements:
    python: str
    pytest: str
    packages: list[str]
    configuration: str | None  # pytest's own file


@dataclass(frozen=True)
class LibraryScript:
    package: str
    version: str
    file: str


@dataclass(frozen=True, kw_only=True)
class Reportable:
    """The fields of a finding that need no words. Its Result takes them over as they are."""

    size_before: int = 0
    size_after: int = 0
    reruns: int = 0
    seconds: float = 0.0
    cause: str | None = None  # findings that share it are duplicates, on whichever machine
    same_as: str | None = None
    change: Change | None = None
    library_script: LibraryScript | None = None
    stays_whole: bool = False  # nothing went but what comes after the failure
    # Only a reproduction has the rest.
    command: str | None = None
    replay: str | None = None  # the name of the saved file, unless its folder could not be written
    requirements: Requirements | None = None
    reference: str | None = None  # where it passes
    commit: str | None = None  # which that stands for
    file: str | None = None  # the standalone one
    regression_test: str | None = None  # to be copied beside the test
    stretches: list[Stretch] = field(default_factory=list)


@dataclass(frozen=True)
class Finding(Reportable):
    status: Status
    reason: Remark | None = None
    _: dataclasses.KW_ONLY
    remarks: tuple[Remark, ...] = ()
    test: ListedTest = field(default_factory=ListedTest)
    earlier: Sequence[ListedTest] = ()
    left_whole: Sequence[Unshrunk] = ()
    order: Scenario | None = None  # a settled one, to try first for other victims

    def is_for(self, *reasons: Reason) -> bool:
        return self.reason is not None and self.reason.kind in reasons

    def noting(self, *later: Remark, first: Iterable[Remark] = ()) -> Self:
        return replace(self, remarks=(*first, *self.remarks, *later))


@dataclass(frozen=True, kw_only=True)
class Unreduced(Finding):
    """A finding with no reproduction."""


@dataclass(frozen=True, kw_only=True)
class Reduced(Finding):
    failure: Failure
    headline: str
    runs_anywhere: bool = True  # the standalone file needs nothing from beside the test
    has_edits: bool = True  # else it is the test as it was written
    is_check: bool = False  # it is the test's own assertion that fails
    check: str | None = None  # that assertion
    passes_without: Sequence[Listed] = ()
    removed: Removed = field(default_factory=Removed)
    parts: int = 0  # of the original
    depth: int = 0
    earlier_tests: int = 0  # in the real run


class KnownOrder(NamedTuple):
    origin: RealFailure
    order: Scenario
    names: list[str]


class Known:
    """What a run has found so far. Reductions read it, and only the schedule adds to it."""

    def __init__(self, failures: int) -> None:
        self.causes: dict[str, str] = {}  # the first test with each
        self.orders: list[KnownOrder] = []
        self._failures = failures

    def add(self, origin: RealFailure, finding: Finding) -> None:
        if finding.cause:
            self.causes.setdefault(finding.cause, origin.nodeid)
        if finding.order:
            self.orders.append(KnownOrder(origin, finding.order, [e.name for e in finding.earlier]))

    def cause_of_victim(self, polluters: list[str], origin: RealFailure) -> str:
        return digest(polluters, self._failures > _FEW_FAILURES or origin.failure)


def digest(*things: object) -> str:
    return hashlib.sha256(ascii(things).encode()).hexdigest()[:24]


def cut_short(finding: Finding, task: Task) -> Finding:
    """Returns the finding with the reason why its search did not come to an end."""
    deadline, is_share = task.deadline, task.has_only_a_share
    if signal := deadline.interruption.cause:
        cut = Phrase.STOPPED_BY(signal=signal)
    else:
        stop = deadline.search_stopped_at
        cut = Phrase.BUDGET_SPENT(seconds=deadline.whole_budget, is_share=is_share, stopped_at=stop)
    reason = Reason.MAY_SHRINK if finding.status is Status.PARTIAL else Reason.NOTHING_YET
    return replace(finding, reason=reason(cut=cut))


def how_it_ended(observation: Observation, folder: Path, *, with_detail: bool = False) -> Remark:
    if observation.failures:
        return Phrase.OTHER_FAILURE(failure=headline(observation.failures[0], folder))
    return Phrase.ENDED(ending=observation.ending, detail=observation.detail if with_detail else "")


def declined_for(servers: list[str], task: Task, earlier: Remark | None = None) -> Unreduced:
    """Declines a test. If earlier tests reach the servers, `earlier` is how other orders did."""
    setting = disposable_setting(task.invocation.config, servers)
    reason = Reason.REACHES_SERVERS(servers=servers, setting=setting, earlier=earlier)
    return Unreduced(Status.DECLINED, reason)
