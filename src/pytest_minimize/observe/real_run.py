"""What the real run shows: the servers that each test reaches, and the files that are opened."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import pytest

from .. import events
from ..guard import drivers
from ..guard.servers import Server, Servers, connections

_REACHING = ("socket.connect", "socket.sendto", "socket.sendmsg")
_list, _folder = functools.partial(os.listdir), functools.partial(os.getcwd)  # tests patch `os`


class RealRun:
    """A plugin. It only takes notes, and leaves the judging until a test has failed."""

    def __init__(self, servers: Servers) -> None:
        self.servers = servers
        self.opened: set[str | bytes] = set()
        self._reached = defaultdict[object, set[Server]](set)  # by test, or by a fixture's name
        self._names: dict[object, str] = {}  # the host that was last looked up, by port
        self._running: object = None
        self._descriptors: list[str] = []  # that were open as the test began
        self._is_over = False
        events.subscribe(("open", "socket.getaddrinfo", *_REACHING), self._hear)

    def stop(self) -> None:
        self._is_over = True

    def reached_by(self, item: pytest.Item, servers: Servers) -> list[str]:
        """Returns the names of the servers that it is known to reach, and that are the user's."""
        owners = (item, *getattr(item, "fixturenames", ())) if self._reached else ()
        reached = {server for owner in owners for server in self._reached.get(owner, ())}
        found = (each for each in reached if servers.was_there(each) and not each.starts_containers)
        return sorted({each.called(self._names.get(each.port)) for each in found})

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_over:
            return
        with contextlib.suppress(Exception):
            if event == "open":
                path = os.fspath(arguments[0])
                self.opened.add(path if os.path.isabs(path) else os.path.join(_folder(), path))
            elif event == "socket.getaddrinfo":
                self._names[arguments[1]] = os.fsdecode(arguments[0])
            elif self._running and (server := Server.at(arguments[1], arguments[0].type)):
                if not drivers.frames_of_django():  # it takes a rerun to tell which database
                    self._reached[self._running].add(server)

    def _during(self, owner: object) -> Generator[None, Any, Any]:
        outer, self._running = self._running, owner
        try:
            return (yield)
        finally:
            self._running = outer

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._descriptors = _open_descriptors()
        return (yield from self._during(item))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        try:
            return (yield from self._during(item))
        except BaseException:
            if "django.db" not in sys.modules and not self._is_over:
                new = map(int, set(_open_descriptors()).difference(self._descriptors))
                self._reached[item].update(connections(list(new)).values())
            raise

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        return (yield from self._during(fixturedef.argname))


def _open_descriptors() -> list[str]:
    """A native driver raises no event, but its connection may still be open as the test fails."""
    try:
        return _list("/dev/fd")
    except OSError:
        return []
