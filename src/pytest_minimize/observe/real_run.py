"""What the real run shows: the servers that each test reaches, and the files that are opened."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import pytest

from .. import events, internals
from ..guard import drivers
from ..guard.disk import real
from ..guard.servers import Server, Servers, connections
from ..paths import is_installed, project_modules
from .edits import Edits
from .secret_sources import PUBLIC, Found, in_files, in_variables, private_files

_LARGEST_SOURCE = 1_000_000
_REACHING = ("socket.connect", "socket.sendto", "socket.sendmsg")


class RealRun:
    """A plugin. It only takes notes, and leaves the judging until a test has failed."""

    def __init__(self, servers: Servers, root: Path) -> None:
        self.servers = servers
        self.edits = Edits()
        self._root = root.resolve()
        self._read: set[str | bytes] = set()
        self._at_the_start: Mapping[str, str] = {}  # the variables, before the first test
        self._reached = defaultdict[object, set[Server]](set)  # by test, or by a fixture's name
        self._names: dict[object, str] = {}  # the host that was last looked up, by port
        self._running: object = None
        self._descriptors: set[str] = set()  # that were open as the test began
        self._is_over = False
        events.subscribe(("open", "socket.getaddrinfo", *_REACHING), self._hear)

    def pytest_collection_finish(self) -> None:
        self._at_the_start = dict(os.environ)
        with events.unheard:
            self.edits.watch(project_modules())

    def stop(self) -> None:
        self._is_over = True

    def watch_later_imports(self) -> None:
        """Outside the project, those may be modules that a test has written for itself."""
        self.edits.watch(file for file in project_modules() if file.is_relative_to(self._root))

    def secrets(self, given: Mapping[str, str], config: pytest.Config) -> Found:
        """Yields them by their best sources first. `given` are the variables that pytest got."""
        yield from in_variables(given)
        modules, temps = project_modules(), internals.temp_roots(config)
        opened = {Path(os.path.abspath(os.fsdecode(each))) for each in self._read} | modules
        own = {f for f in opened if f.suffix != ".pyc" and not any(map(f.is_relative_to, temps))}
        private = private_files(own, self._root, self.servers.began)
        yield from in_files(private, self._root)
        later = {value: None for value, _ in in_variables(os.environ)} | dict(
            reversed(list(in_variables(self._at_the_start)))
        )
        if later := {v: source for v, source in later.items() if v not in given.values()}:
            # A value that stands in the project's own files is one that was made up for tests.
            public = [f for f in own.difference(private) if f.is_relative_to(self._root)]
            code = b"".join(map(_source_of, filter(None, [*public, config.inipath])))
            yield from ((v, PUBLIC if os.fsencode(v) in code else s) for v, s in later.items())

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
                if not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
                    path = os.fspath(arguments[0])
                    self._read.add(
                        path if os.path.isabs(path) else os.path.join(real.getcwd(), path)
                    )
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
                new = map(int, _open_descriptors() - self._descriptors)
                self._reached[item].update(connections(list(new)).values())
            raise

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        return (yield from self._during(fixturedef.argname))


def _open_descriptors() -> set[str]:
    """A native driver raises no event, but its connection may still be open as the test fails."""
    try:
        real.close(of_the_listing := real.dup(2))
        return set(real.listdir("/dev/fd")) - {str(of_the_listing)}
    except OSError:
        return set()


def _source_of(file: Path) -> bytes:
    with contextlib.suppress(OSError):
        if not is_installed(file) and file.is_file() and file.stat().st_size < _LARGEST_SOURCE:
            return file.read_bytes()
    return b""
