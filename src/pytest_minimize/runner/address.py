"""Finding the same test in another process. Node ids will not do: plugins rewrite them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from .. import internals


@dataclass(frozen=True)
class Address:
    path: Path
    names: tuple[str, ...]  # its classes, then the test with its parameter id
    position: int | None = None  # among its function's cases, for an id that is new in every run

    @classmethod
    def of(cls, item: pytest.Item) -> Address:
        chain = [node for node in item.listchain() if isinstance(node, pytest.Class)]
        return cls(item.path, (*(node.name for node in chain), item.name))

    @classmethod
    def exactly(cls, item: pytest.Item) -> Address:
        """For a process that collects the same tests, though their ids may differ."""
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
    """One number for the indices of all its parameters."""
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
