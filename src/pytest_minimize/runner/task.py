"""What the real run has left to work with: its history, and one failure that is to be reduced."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from .. import internals
from ..inputs.variation import Variation
from ..marker import MARKER, item_settings
from ..observe.clock import as_moment
from ..observe.failure import Failure, FailureLog
from ..observe.generators import Draws
from ..observe.real_run import RealRun
from ..observe.secrets import Secrets
from ..options import Settings
from ..remarks import Remark
from .copies import Copies
from .deadline import Deadline, Effort
from .descriptors import open_database, to_old_servers
from .invocation import Invocation
from .launchers import Launchers
from .local import LocalLauncher
from .process import Broken, Launcher
from .protocol import Address, Carryover, Job, Timeout
from .scenario import Part, Scenario
from .signals import Interruption

_LEAST_WEIGHT = 0.0001  # seconds that even an import, or a skipped test, is taken to weigh


class History:
    """What was collected and run, in its real order. Each xdist worker has a stretch of it."""

    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self.items: list[pytest.Item] = []
        self.seconds: list[float] = []  # for each item
        self.outcomes: list[str] = []
        self.reaching: dict[int, list[str]] = {}  # the servers that are off limits, by position
        self.set_ups: dict[frozenset[str], float] = {}  # seconds, for higher-scoped fixtures
        self._starts = [0]
        self.began = time.time_ns()
        self.address = functools.cache(lambda position: Address.exactly(self.items[position]))

    def add(self, item: pytest.Item, seconds: float = 0.0, outcome: str = "passed") -> None:
        self.items.append(item)
        self.seconds.append(seconds)
        self.outcomes.append(outcome)

    def begin_a_stretch(self) -> None:
        self._starts.append(len(self.items))

    def before(self, position: int) -> range:
        """Returns the positions of the tests that ran earlier in the same process."""
        return range(max(start for start in self._starts if start <= position), position)

    def after(self, position: int) -> range:
        later = (start for start in self._starts if start > position)
        return range(position + 1, min(later, default=len(self.items)))

    def set_up_seconds(self, item: pytest.Item) -> float:
        """Returns what its higher-scoped fixtures take, which another test may have paid for."""
        used = getattr(item, "fixturenames", ())
        return sum(seconds for names, seconds in self.set_ups.items() if not names.isdisjoint(used))

    def files_of(self, order: Scenario, *last: int) -> tuple[Path, ...]:
        """Returns the files to collect for these tests, in the order of the real run."""
        own = dict.fromkeys(self.items[test].path for test in (*order.tests, *last))
        wanted = {*own, *(part for part in order.earlier if isinstance(part, Path))}
        return tuple(dict.fromkeys([*(file for file in self.files if file in wanted), *own]))

    def weigh(self, part: Part) -> float:
        return _LEAST_WEIGHT + (self.seconds[part] if isinstance(part, int) else 0)


@dataclass(eq=False)
class FailedTest:
    item: pytest.Item
    settings: Settings
    position: int  # in the history
    log: FailureLog = field(default_factory=FailureLog)
    seconds: float = 0.0
    shared_seconds: float = 0.0  # the part of those that higher-scoped fixtures took
    timeout: Timeout | None = None  # if it hangs, and a version is known on which it does not
    draws: Draws = field(default_factory=dict)
    before: Mapping[str, bytes | None] = field(default_factory=dict)  # the files that it changed
    snapshot: Variation | None = None  # its inputs before it ran, for reruns in this process

    @property
    def failure(self) -> Failure:
        """The first failure, which is the one to keep: later ones often follow from it."""
        return self.log.failures[0]

    def take_a_snapshot(self) -> None:
        """Keeps its inputs for reruns in this process. It has to come before the test runs here."""
        if self.settings.isolation == "none" and not self.settings.opted_out:
            if isinstance(self.item, pytest.DoctestItem):
                self.item.stash[internals.DOCTEST_GLOBALS] = dict(self.item.dtest.globs)
            with contextlib.suppress(Exception):  # reported only if the test fails
                snapshot = Variation(self.item, self.settings)
                snapshot.snapshot()
                self.snapshot = snapshot

    @property
    def own_seconds(self) -> float:
        """What one more run takes in a process that has its higher-scoped fixtures."""
        seconds = self.seconds - self.shared_seconds
        return min(seconds, self.timeout.seconds) if self.timeout else seconds

    @property
    def carryover(self) -> Carryover:
        item = self.item
        examples = tuple(item.dtest.examples) if isinstance(item, pytest.DoctestItem) else None
        return Carryover(examples, self.draws, self.timeout, self.before)


@dataclass(frozen=True)
class Run:
    settings: Settings
    invocation: Invocation
    history: History
    real: RealRun
    secrets: Secrets
    launchers: Launchers
    copies: Copies
    interruption: Interruption
    show_progress: Callable[[str, Remark], None]  # for a test's node id

    def deadline_for(self, test: FailedTest, budget: float, spent: Effort) -> Deadline:
        show = functools.partial(self.show_progress, test.item.nodeid)
        expected = test.own_seconds + self.history.set_up_seconds(test.item)
        return Deadline(budget, self.interruption, show, expected, spent)

    def job_for(self, order: Scenario, last: list[int], carryovers: Iterable[Carryover]) -> Job:
        """Returns the job that runs the tests of the order, and then those at `last`."""
        history, protection = self.history, self.invocation.protection
        addresses = tuple(map(history.address, (*order.tests, *last)))
        files = history.files_of(order, *last)
        edited = frozenset(history.items[test].path for test in order.variants)
        return Job(addresses, tuple(carryovers), files, self.settings, protection, edited)

    def may_rerun(self, position: int) -> bool:
        item = self.history.items[position]
        is_marked = item.get_closest_marker(MARKER) is not None
        is_opted_out = is_marked and item_settings(item, self.settings).opted_out
        return not (is_opted_out or self.servers_of(position))

    def servers_of(self, position: int) -> list[str]:
        """Returns the servers that a test is known to reach, and that are not disposable."""
        reaching, servers = self.history.reaching, self.invocation.protection.servers
        if servers and position not in reaching:
            reaching[position] = self.real.reached_by(self.history.items[position], servers)
        return reaching.get(position, [])


class Task:
    """One failure, with the time that its cause has been given. Its clock goes on from `spent`."""

    def __init__(self, test: FailedTest, run: Run, budget: float, spent: Effort) -> None:
        self.test, self.run, self.settings = test, run, test.settings
        self.invocation, self.history, self.launchers = run.invocation, run.history, run.launchers
        self.before = run.history.before(test.position)
        self.deadline = run.deadline_for(test, budget, spent)

    @property
    def has_only_a_share(self) -> bool:
        """Whether its share of the total budget is less than its own budget."""
        return self.deadline.whole_budget < self.settings.budget

    def relative(self, paths: Iterable[str | Path]) -> list[str]:
        return [self.invocation.relative(Path(path)) for path in paths]

    def name_of(self, part: Part) -> str:
        """Returns the name that a user would type. A node id will not do: plugins change them."""
        if isinstance(part, Path):
            return self.invocation.relative(part)
        address = self.history.address(part)
        return "::".join((self.invocation.relative(address.path), *address.names))

    @property
    def timestamp(self) -> float:
        """When the test began in the real run."""
        return self.history.began / 1e9 + sum(self.history.seconds[n] for n in self.before)

    @property
    def moment(self) -> str:
        return as_moment(self.timestamp)

    def ways_to_rerun(self) -> Iterator[Launcher]:
        """Yields the launchers that can rerun the test, the quickest first."""
        isolation, fork = self.settings.isolation, self.launchers.fork
        if isolation == "none" and not self._holds_a_connection():
            if self.test.snapshot is None:
                raise Broken("the test's parameters could not be copied before it ran")
            yield LocalLauncher(self.test.item, self.test.snapshot, self.run.interruption.alarm)
            return
        if fork:
            yield fork
        if isolation != "fork" or not fork:
            yield self.launchers.spawn

    def _holds_a_connection(self) -> bool:
        """Returns whether a rerun in this process could use a connection to the user's data."""
        servers = self.invocation.protection.servers
        return bool(servers and (open_database(self.invocation.config) or to_old_servers(servers)))
