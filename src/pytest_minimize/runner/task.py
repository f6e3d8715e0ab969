"""What the real run has left to work with: its history, and one failure that is to be reduced."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from ..inputs.variation import Variation
from ..observe.failure import Failure, FailureLog
from ..observe.generators import Draws
from ..observe.real_run import RealRun
from ..observe.secrets import Secrets
from ..options import Settings
from ..remarks import Remark
from .deadline import Deadline
from .descriptors import open_database, to_old_servers
from .invocation import Invocation
from .launchers import Launchers
from .local import LocalLauncher
from .process import Broken, Launcher
from .protocol import Address
from .scenario import Part
from .signals import Interruption

_LEAST_WEIGHT = 0.0001  # seconds that even an import, or a skipped test, is taken to weigh


class History:
    """What this process collected and ran, in its real order."""

    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self.items: list[pytest.Item] = []
        self.seconds: list[float] = []  # for each item
        self.outcomes: list[str] = []
        self.reaching: dict[int, list[str]] = {}  # the servers that are off limits, by position
        self.setup_seconds = 0.0  # a rerun may have to pay for fixtures that other tests paid for
        self.began = time.time_ns()
        self.address = functools.cache(lambda position: Address.exactly(self.items[position]))

    def add(self, item: pytest.Item, seconds: float = 0.0, outcome: str = "passed") -> None:
        self.items.append(item)
        self.seconds.append(seconds)
        self.outcomes.append(outcome)

    def cases_of(self, item: pytest.Item) -> list[int]:
        """The positions of all that ran of one parametrized test."""
        name = item.name.partition("[")[0] + "["
        ran = enumerate(self.items)
        return [
            n for n, other in ran if other.parent is item.parent and other.name.startswith(name)
        ]

    def weigh(self, part: Part) -> float:
        return _LEAST_WEIGHT + (self.seconds[part] if isinstance(part, int) else 0)


@dataclass
class FailedTest:
    item: pytest.Item
    settings: Settings
    position: int  # in the history
    log: FailureLog = field(default_factory=FailureLog)
    seconds: float = 0.0
    draws: Draws = field(default_factory=dict)
    snapshot: Variation | None = None  # its inputs before it ran, for reruns in this process

    @property
    def failure(self) -> Failure:
        """The first failure is the one to keep: later ones often follow from it."""
        return self.log.failures[0]

    @property
    def examples(self) -> tuple[object, ...] | None:
        item = self.item
        return tuple(item.dtest.examples) if isinstance(item, pytest.DoctestItem) else None


@dataclass(frozen=True)
class Run:
    settings: Settings
    invocation: Invocation
    history: History
    real: RealRun
    secrets: Secrets
    launchers: Launchers
    interruption: Interruption
    show_progress: Callable[[str, Remark], None]  # for a test's node id

    @classmethod
    def of(
        cls,
        invocation: Invocation,
        settings: Settings,
        files: list[Path],
        real: RealRun,
        interruption: Interruption,
        show_progress: Callable[[str, Remark], None],
    ) -> Run:
        secrets, launchers = Secrets(), Launchers(invocation, settings)
        history = History(files)
        return cls(
            settings, invocation, history, real, secrets, launchers, interruption, show_progress
        )

    def servers_of(self, position: int) -> list[str]:
        """Returns the servers that a test is known to reach, and that are not disposable."""
        reaching, servers = self.history.reaching, self.invocation.protection.servers
        if servers and position not in reaching:
            reaching[position] = self.real.reached_by(self.history.items[position], servers)
        return reaching.get(position, [])


class Task:
    """One failure, with the time that it has been given. Its clock starts now."""

    def __init__(self, test: FailedTest, run: Run, budget: float) -> None:
        def show(activity: Remark) -> None:
            run.show_progress(test.item.nodeid, activity)

        self.test, self.run, self.settings = test, run, test.settings
        self.invocation, self.history, self.launchers = run.invocation, run.history, run.launchers
        expected = test.seconds + run.history.setup_seconds
        self.deadline = Deadline(budget, run.interruption, show, expected)

    @property
    def has_only_a_share(self) -> bool:
        """Of the total budget, which is less than its own."""
        return self.deadline.budget < self.settings.budget

    def relative(self, paths: Iterable[str | Path]) -> list[str]:
        return [self.invocation.relative(Path(path)) for path in paths]

    def name_of(self, part: Part) -> str:
        """As the user would type it, which a node id is not: plugins rewrite them."""
        if isinstance(part, Path):
            return self.invocation.relative(part)
        address = self.history.address(part)
        return "::".join((self.invocation.relative(address.path), *address.names))

    def ways_to_rerun(self) -> Iterator[Launcher]:
        """The quickest first."""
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
        """A rerun in this process could use it, and so reach the user's own database or server."""
        servers = self.invocation.protection.servers
        return bool(servers and (open_database(self.invocation.config) or to_old_servers(servers)))
