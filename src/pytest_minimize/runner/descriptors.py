"""Files, sockets, pipes and SQLite connections that stay open from one rerun to the next."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import signal
import socket
import stat
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import pytest

from .. import internals, system
from ..guard import disk
from ..guard.audit import Action, Verb
from ..guard.disk import Image, is_inside, real
from ..guard.journal import DATABASE_HEADER

_NO_DESCRIPTOR = -1


class OpenFile(NamedTuple):
    descriptor: int
    path: str
    flags: int
    position: int


def file_behind(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def leading_to_output(config: pytest.Config) -> set[int]:
    """Plugins keep copies of stdout and stderr, so this finds every descriptor that leads there."""
    outlets = {file_behind(d) for d in (1, 2, *internals.capture_descriptors(config))}
    null = os.stat(os.devnull)
    outlets -= {None, (null.st_dev, null.st_ino)}
    return {d for d in system.open_descriptors() if file_behind(d) in outlets}


def open_files(config: pytest.Config) -> list[OpenFile]:
    """The files and folders that have a name."""
    found = []
    for descriptor in set(system.open_descriptors()) - leading_to_output(config) - {0, 1, 2}:
        with contextlib.suppress(OSError):
            status, path = os.fstat(descriptor), system.path_of_descriptor(descriptor)
            is_file = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
            if is_file and path and os.path.samestat(status, os.stat(path)):
                position = os.lseek(descriptor, 0, os.SEEK_CUR)
                found.append(OpenFile(descriptor, path, system.flags_of(descriptor), position))
    return found


def writable(config: pytest.Config) -> list[OpenFile]:
    """Less the logs outside the project, which other programs may be adding to."""
    root = str(config.rootpath.resolve())
    return [
        file
        for file in (_held_by_objects() if sys.platform == "win32" else open_files(config))
        if file.flags & (os.O_WRONLY | os.O_RDWR)
        and (not file.flags & os.O_APPEND or is_inside(file.path, root))
    ]


def _held_by_objects() -> Iterator[OpenFile]:
    """Windows does not list descriptors, so Python's files and connections are asked."""
    for file in (each for each in gc.get_objects() if type(each) is io.FileIO):
        with contextlib.suppress(OSError, ValueError, TypeError):
            number, path = file.fileno(), os.path.realpath(file.name)
            if file.writable() and os.path.samestat(os.fstat(number), os.stat(path)):
                flags = os.O_WRONLY | os.O_APPEND * ("a" in file.mode)
                yield OpenFile(number, path, flags, file.tell())
    for path in filter(None, map(_file_of, _connections())):
        yield OpenFile(_NO_DESCRIPTOR, path, os.O_RDWR, 0)


def writing_to(file: OpenFile) -> Action:
    """No audit event tells of it. The file may be a database, which has further files."""
    return Action(Verb.APPEND if file.flags & os.O_APPEND else Verb.OPEN_DATABASE, file.path)


class Rewinder:
    """For a process that goes on to use its open files after the reruns."""

    def __init__(self, files: Collection[OpenFile]) -> None:
        numbers = {file.descriptor for file in files} - {_NO_DESCRIPTOR}
        buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
        self._streams = []
        for stream in (
            (each for each in gc.get_objects() if type(each) in buffered) if files else ()
        ):
            with contextlib.suppress(OSError, ValueError):
                if stream.fileno() in numbers:
                    self._streams.append(stream)
        self._flush()
        self._positions = {d: (file_behind(d), os.lseek(d, 0, os.SEEK_CUR)) for d in numbers}

    def _flush(self) -> None:
        for stream in self._streams:
            with contextlib.suppress(OSError, ValueError):
                stream.flush()

    def rewind(self) -> None:
        """The files are about to be put back."""
        self._flush()
        for descriptor, (file, position) in self._positions.items():
            if file_behind(descriptor) == file:
                os.lseek(descriptor, position, os.SEEK_SET)


class Released:
    """What a parked copy of pytest lets go of, since the real run could notice that it is held.

    A port would stay taken, a pipe would never end, and a lock would outlive its file's closing.
    """

    def __init__(self, config: pytest.Config, keep: int) -> None:
        self._files = open_files(config)
        self._line: socket.socket | None = None
        silent = leading_to_output(config) | {0, 1, 2}
        others = set(system.open_descriptors()) - silent - {keep}
        self._connections = set(filter(_is_connection, others))
        with open(os.devnull, "r+b") as null:
            for descriptor in silent | self._connections | {f.descriptor for f in self._files}:
                _point(descriptor, null.fileno())

    def take_up(self, on_use: Callable[[], None]) -> None:
        """In a runner. A file is opened anew. A connection cannot be, so its use is noticed."""
        lost = set(self._connections)
        for descriptor, path, flags, position in self._files:
            try:
                reopened = os.open(path, flags & ~(os.O_CREAT | os.O_EXCL | os.O_TRUNC))
            except OSError:
                lost.add(descriptor)
                continue
            with contextlib.suppress(OSError):
                os.lseek(reopened, position, os.SEEK_SET)
            _point(descriptor, reopened)
            os.close(reopened)
        if lost:
            self._line, stand_in = socket.socketpair()
            self._line.shutdown(socket.SHUT_WR)
            with stand_in:
                for descriptor in lost:
                    _point(descriptor, stand_in.fileno())
            signal.signal(signal.SIGIO, lambda *_: on_use() if self.was_used else None)
            system.signal_on_input(self._line.fileno())
            self._line.setblocking(False)

    @property
    def was_used(self) -> bool:
        with contextlib.suppress(OSError):
            return self._line is not None and bool(self._line.recv(1, socket.MSG_PEEK))
        return False


def _is_connection(descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        mode = os.fstat(descriptor).st_mode
        return stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode) or os.isatty(descriptor)
    return False


def _point(descriptor: int, target: int) -> None:
    if descriptor != target:
        real.dup2(target, descriptor, inheritable=descriptor <= 2)


def is_database(path: str) -> bool:
    if disk.paths.isfile(path):
        with contextlib.suppress(OSError), disk.opened(path) as file:
            return bool(disk.real.read(file, len(DATABASE_HEADER)) == DATABASE_HEADER)
    return False


class Connections:
    """One that a test leaves open would write its log into the database as Python exits."""

    def __init__(self) -> None:
        self._earlier = {id(each): (each, _in_transaction(each)) for each in _connections()}

    def release(self, saved: Mapping[str, Image]) -> None:
        """Before these files are put back. An earlier connection stays open if it can."""
        for connection in _connections() if any(map(is_database, saved)) else ():
            if (path := _file_of(connection)) not in saved:
                continue
            with contextlib.suppress(Exception):
                log = saved.get(f"{path}-wal")
                has_new_log = log and not log.mode and disk.status(log.path)
                if has_new_log or id(connection) not in self._earlier:
                    connection.close()
                elif not self._earlier[id(connection)][1]:
                    connection.rollback()


def _connections() -> list[Any]:
    if (sqlite := sys.modules.get("_sqlite3")) is None:
        return []
    return [each for each in gc.get_objects() if issubclass(type(each), sqlite.Connection)]


def _file_of(connection: Any) -> str:
    with contextlib.suppress(Exception):  # it is closed, or belongs to another thread
        (cursor := connection.cursor()).row_factory = None
        _, _, file = cursor.execute("pragma database_list").fetchall()[0]
        return str(file and os.path.realpath(file))
    return ""


def _in_transaction(connection: Any) -> bool:
    with contextlib.suppress(Exception):
        return bool(connection.in_transaction)
    return False
