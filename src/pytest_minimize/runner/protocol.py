"""What a runner's process is told. All of it is plain data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .. import internals
from ..guard.rules import Footprint, Protection
from ..inputs.candidate import Candidate
from ..observe.generators import Draws
from ..options import Settings
from ..steps.plan import Site


@dataclass(frozen=True)
class Address:
    """Finds the same test in another process. A node id will not do: plugins rewrite them."""

    path: Path
    names: tuple[str, ...]  # its classes, then the test with its parameter id
    position: int | None = None  # among its function's cases, for an id that is new in every run

    @classmethod
    def of(cls, item: pytest.Item) -> Address:
        chain = [node for node in item.listchain() if isinstance(node, pytest.Class)]
        return cls(item.path, (*(node.name for node in chain), item.name))

    @classmethod
    def exactly(cls, item: pytest.Item) -> Address:
        """Returns an address for a process that collects the same tests, whatever their ids."""
        return cls(item.path, cls.of(item).names, position_of(item))

    @property
    def function(self) -> tuple[Path, tuple[str, ...], str]:
        return self.path, self.names[:-1], self.names[-1].partition("[")[0]

    def find(self, items: Iterable[pytest.Item]) -> pytest.Item | None:
        cases = [
            item
            for item in items
            if item.path == self.path and Address.of(item).function == self.function
        ]
        named = (item for item in cases if item.name == self.names[-1])
        placed = (item for item in cases if position_of(item) == self.position)
        return next(named, None) or next(placed, None)


def position_of(item: pytest.Item) -> int:
    """Returns one number for the indices of all the item's parameters."""
    indices = getattr(getattr(item, "callspec", None), "indices", {})
    return sum(index * 1_000_003**n for n, index in enumerate(indices.values()))


class Directory:
    def __init__(self, items: Sequence[pytest.Item]) -> None:
        self._items = items
        self._by_name = defaultdict(list)
        for item in items:
            self._by_name[item.name].append(item)

    def find(self, addresses: Sequence[Address]) -> list[pytest.Item | None]:
        return [a.find(self._by_name[a.names[-1]]) or a.find(self._items) for a in addresses]


class Selection:
    """A plugin that leaves just these tests to run, whatever else selects or reorders."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self.addresses = addresses
        self.items: list[pytest.Item | None] = [None] * len(addresses)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        session.stash[internals.COLLECTED] = list(items)
        self.items = Directory(items).find(self.addresses)
        yield  # other plugins see every test, or syrupy would take their snapshots for unused
        items[:] = [item for item in self.items if item]


class Timeout(NamedTuple):
    """How soon the own timeout of a test that hangs is to end a rerun."""

    phase: str
    seconds: float


@dataclass(frozen=True)
class Carryover:
    """What a rerun of one test takes over from the real run."""

    examples: tuple[Any, ...] | None = None  # of a doctest; on a reference, its module has others
    draws: Draws = field(default_factory=dict)
    timeout: Timeout | None = None
    # What was at each path before the real run wrote there, with None for nothing.
    before: Mapping[str, bytes | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """The tests that a process serves. Their markers are read there: one may hold a lambda."""

    addresses: tuple[Address, ...]  # any earlier tests, and then those that fail
    carryovers: tuple[Carryover, ...]  # one for each of those that fail
    files: tuple[Path, ...]  # to collect, in this order; the tests' own are among them
    settings: Settings
    protection: Protection
    edited_files: frozenset[Path] = frozenset()
    is_reused: bool = False  # for many reruns of one test, and not for a single run
    identity: dict[str, Any] | None = None  # as an xdist worker, if not this process's own
    # A new pytest notes these from before it imports the project.
    notes_files: bool = False  # that it opens
    notes_functions_in: tuple[str, ...] = ()  # the files whose paths end like this


@dataclass(frozen=True)
class Watch:
    """What a rerun is to observe, beyond how it ends."""

    survey: bool = False  # what the test is made of
    survey_earlier: int | None = None  # ... or this one of the earlier tests, counted from 0
    each: int = 0  # how every one of the failing tests ends, in this many runs
    example: int | None = None  # the @example to survey
    comparison: Site | None = None  # its operands
    modules: bool = False
    lines: bool = False
    caught: bool = False  # the exceptions that the code under test catches or logs
    variables: bool = False
    chances: bool = False  # with the lines of test code
    reads_since: int | None = None  # the files that it reads, if they have changed since this time
    # For a survey of a test that crashes. A first run counts the lines of test code in this file;
    # a second one stops short of the last.
    tally: Path | int | None = None
    script: str | None = None  # to run in place of the tests


@dataclass(frozen=True)
class Request:
    candidates: tuple[Candidate | None, ...]  # for each of the job's tests; None is as written
    watch: Watch = Watch()
    allowed: Footprint | None = None  # None lets the tests do anything, and records it
    tear_down_all: bool = False
    changed: tuple[str, ...] = ()  # the inputs that differ from the original's
    unset: tuple[str, ...] = ()
    elsewhere: tuple[tuple[str, str], ...] = ()
    moment: str | None = None
    files: Mapping[str, bytes | None] = field(default_factory=dict)  # to lay out first
