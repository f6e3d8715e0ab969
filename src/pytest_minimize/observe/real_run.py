"""What the real run shows: the servers that each test reaches, and the files that are opened."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .. import events, internals
from ..guard import drivers
from ..guard.disk import is_for_bytecode, real
from ..guard.servers import Server, Servers, connections
from ..paths import is_installed, project_modules
from .edits import Edits
from .secret_sources import PUBLIC, Found, SecretSource, in_files, in_variables, private_files

_LARGEST_SOURCE = 1_000_000
_MOST_WRITTEN, _LARGEST_KEPT = 100, 100_000  # paths of one test, and the bytes of one
_ON_FILES = ("open", "os.mkdir", "os.remove", "os.rename")
_REACHING = ("socket.connect", "socket.sendto", "socket.sendmsg")


class News(NamedTuple):
    """What one xdist worker has seen, for the one that minimizes."""

    read: set[str | bytes]
    reached: dict[str, set[Server]]
    names: dict[object, str]


class RealRun:
    """A plugin that only takes notes, and leaves the judging until a test has failed."""

    def __init__(self, servers: Servers, root: Path) -> None:
        self.servers = servers
        self.edits = Edits()
        self._root = root.resolve()
        self._read: set[str | bytes] = set()
        self._at_the_start: Mapping[str, str] = {}  # the variables, before the first test
        self._reached = defaultdict[str, set[Server]](set)  # by node id, or a fixture's name
        self._told: set[str | bytes] = set()
        self._names: dict[object, str] = {}  # the host that was last looked up, by port
        self._first_descriptor = -1
        self._written: set[str] = set()  # by the running test
        self._before: dict[str, bytes | None] = {}  # at each of those paths, where that is known
        self._is_over = False
        events.subscribe((*_ON_FILES, "socket.getaddrinfo", *_REACHING), self._hear)

    def pytest_collection_finish(self) -> None:
        self._at_the_start = dict(os.environ)
        with events.unheard:
            self.edits.watch(project_modules())

    def stop(self) -> None:
        self._is_over = True

    def news(self) -> News:
        self._told |= (read := self._read - self._told)
        return News(read, dict(self._reached), self._names)

    def add(self, news: News) -> None:
        self._read |= news.read
        self._names |= news.names
        for owner, servers in news.reached.items():
            self._reached[owner] |= servers

    def watch_later_imports(self) -> None:
        """Watches the project's modules for edits. A test may have written any others itself."""
        self.edits.watch(file for file in project_modules() if file.is_relative_to(self._root))

    def secrets(self, given: Mapping[str, str], config: pytest.Config) -> Found:
        """Yields the secrets, best sources first. `given` are the variables that pytest got."""
        yield from in_variables(given)
        modules, temps = project_modules(), internals.temp_roots(config)
        names = (os.path.abspath(os.fsdecode(each)) for each in self._read)
        opened = {Path(each) for each in names if not (each.endswith(".pyc") or is_installed(each))}
        own = {file for file in opened | modules if not any(map(file.is_relative_to, temps))}
        private = private_files(own, self._root, self.servers.began)
        yield from in_files(private, self._root)
        later: dict[str, SecretSource | None] = {v: None for v, _ in in_variables(os.environ)}
        later.update(reversed(list(in_variables(self._at_the_start))))
        if later := {v: source for v, source in later.items() if v not in given.values()}:
            # A value that stands in the project's own files is one that was made up for tests.
            public = [f for f in own.difference(private) if f.is_relative_to(self._root)]
            code = b"".join(map(_source_of, filter(None, [*public, config.inipath])))
            yield from ((v, PUBLIC if os.fsencode(v) in code else s) for v, s in later.items())

    def reached_by(self, item: pytest.Item, servers: Servers) -> list[str]:
        """Returns the names of the servers that it is known to reach, and that are the user's."""
        owners = (item.nodeid, *getattr(item, "fixturenames", ())) if self._reached else ()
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
                    whole = path if os.path.isabs(path) else os.path.join(real.getcwd(), path)
                    self._read.add(whole)
                if arguments[2] & (os.O_CREAT | os.O_TRUNC):
                    self._note_a_write(arguments[0], keeps_content=not arguments[2] & os.O_APPEND)
            elif event == "os.mkdir":
                self._note_a_write(arguments[0], keeps_content=False)
            elif event in ("os.remove", "os.rename"):
                for path in arguments[: 1 + (event == "os.rename")]:
                    self._note_a_write(path, keeps_content=True)
            elif event == "socket.getaddrinfo":
                self._names[arguments[1]] = os.fsdecode(arguments[0])
            elif (server := Server.at(arguments[1], arguments[0].type)) and (owner := _running()):
                # With Django, it takes a rerun to tell which database.
                if not (drivers.frames_of_django() or self.servers.has_taken_over(server)):
                    self._reached[owner].add(server)

    def _note_a_write(self, given: Any, *, keeps_content: bool) -> None:
        path = os.path.abspath(os.fsdecode(given))
        if path in self._written or len(self._written) >= _MOST_WRITTEN or is_for_bytecode(path):
            return
        self._written.add(path)
        with events.unheard:
            if "::" not in (_running() or ""):  # a higher-scoped fixture's file is still in use
                return
            if not os.path.lexists(path):
                self._before[path] = None
            elif keeps_content and os.path.isfile(path) and os.path.getsize(path) < _LARGEST_KEPT:
                self._before[path] = Path(path).read_bytes()

    def before_the_test(self) -> dict[str, bytes | None]:
        """Returns what the last test found at each path that it has left changed."""
        with events.unheard:
            paths = list(self._before)
            now = {p: _source_of(Path(p)) if os.path.lexists(p) else None for p in paths}
        return {os.path.realpath(p): was for p, was in self._before.items() if now.get(p) != was}

    def note_start(self) -> None:
        """Notes the descriptor that the test will get first, which is much quicker than a list."""
        self._before, self._written = {}, set()
        with contextlib.suppress(OSError):
            real.close(descriptor := real.dup(2))
            self._first_descriptor = descriptor

    def note_failure(self, item: pytest.Item) -> None:
        """Notes the test's open connection, since a native driver raises no event for it."""
        if "django.db" not in sys.modules and os.name == "posix":
            self._reached[item.nodeid].update(connections([self._first_descriptor]).values())


def _running() -> str | None:
    """Returns the test that is being set up or called, or the name of a higher-scoped fixture."""
    top = sys._current_frames().get(threading.main_thread().ident or 0)
    for frame, _ in traceback.walk_stack(top) if top else ():
        if (name := frame.f_code.co_name) == "pytest_fixture_setup":
            fixture = frame.f_locals.get("fixturedef")
            if fixture and fixture.scope != "function":
                return str(fixture.argname)
        elif name in ("pytest_runtest_setup", "pytest_runtest_call") and "item" in frame.f_locals:
            return str(frame.f_locals["item"].nodeid)
    return None


def _source_of(file: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_size < _LARGEST_SOURCE:
            return file.read_bytes()
    return b""
