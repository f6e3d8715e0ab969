"""Files, sockets and pipes that were open before the first rerun."""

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
from pathlib import Path
from typing import NamedTuple

import pytest

from .. import events, internals, system
from ..guard import disk, redirect
from ..guard.disk import is_inside, real
from ..guard.files import PrivateFiles
from ..guard.overlay import Use
from ..guard.servers import Server, Servers, connections
from ..values.kinds.databases import START as HEADER


class OpenFile(NamedTuple):
    descriptor: int
    path: str
    flags: int
    position: int

    def reopen(self, path: str) -> None:
        """Lets the descriptor lead to that file. Raises OSError."""
        flags = self.flags & ~(os.O_CREAT | os.O_EXCL | os.O_TRUNC) | getattr(os, "O_BINARY", 0)
        with disk.opened(path, flags) as reopened:
            with contextlib.suppress(OSError):
                os.lseek(reopened, self.position, os.SEEK_SET)
            _point(self.descriptor, reopened)

    def private_path(self, files: PrivateFiles, root: Path) -> str:
        """Returns the path of its copy. A log outside the project stays as it is."""
        is_log = self.flags & os.O_APPEND
        if self.flags & (os.O_WRONLY | os.O_RDWR):
            if not is_log or is_inside(self.path, str(root.resolve())):
                files.claim(self.path, Use.APPEND if is_log else Use.CHANGE)
        return files.overlay.locate(self.path)


def file_behind(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def leading_to_output(config: pytest.Config) -> set[int]:
    """Returns every descriptor that leads to stdout or stderr, of which plugins keep copies."""
    outlets = {file_behind(d) for d in (1, 2, *internals.capture_descriptors(config))}
    null = os.stat(os.devnull)
    outlets -= {None, (null.st_dev, null.st_ino)}
    return {d for d in system.open_descriptors() if file_behind(d) in outlets}


def open_files(config: pytest.Config) -> list[OpenFile]:
    """Returns the files and folders that have a name."""
    if sys.platform == "win32":
        return list(_held_by_objects())
    found = []
    for descriptor in set(system.open_descriptors()) - leading_to_output(config) - {0, 1, 2}:
        with contextlib.suppress(OSError):
            status, path = os.fstat(descriptor), system.path_of_descriptor(descriptor)
            is_file = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
            if is_file and path and os.path.samestat(status, real.stat(path)):
                position = os.lseek(descriptor, 0, os.SEEK_CUR)
                found.append(OpenFile(descriptor, path, system.flags_of(descriptor), position))
    return found


def _held_by_objects() -> Iterator[OpenFile]:
    """Yields the files that Python's objects write to, since Windows does not list descriptors."""
    for file in (each for each in gc.get_objects() if type(each) is io.FileIO):
        with contextlib.suppress(OSError, ValueError, TypeError):
            number, path = file.fileno(), os.path.realpath(file.name)
            if file.writable() and os.path.samestat(os.fstat(number), os.stat(path)):
                flags = os.O_WRONLY | os.O_APPEND * ("a" in file.mode)
                yield OpenFile(number, path, flags, file.tell())


def open_database(config: pytest.Config) -> str | None:
    """Returns the path of an SQLite database that this process has open, outside its own folders.

    Its connection cannot be sent to a copy, since it finds its journal by the real name.
    """
    temps = [os.path.realpath(each) for each in internals.temp_roots(config)]
    if sys.platform == "win32":
        import psutil

        found = [(each.path, -1) for each in psutil.Process().open_files()]
    else:
        found = [(each.path, each.descriptor) for each in open_files(config)]
    for path, descriptor in found:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if descriptor < 0:
                header = os.read(stack.enter_context(disk.opened(path)), len(HEADER))
            else:  # closing a second descriptor would end the connection's locks
                header = os.pread(descriptor, len(HEADER), 0)
            if header == HEADER and not any(is_inside(path, temp) for temp in temps):
                return path
    return None


def to_old_servers(servers: Servers | None) -> dict[int, Server]:
    """Returns this process's connections to servers that are not disposable, by descriptor."""
    return {d: each for d, each in connections().items() if servers and servers.was_there(each)}


@contextlib.contextmanager
def sent_to_copies(config: pytest.Config, files: PrivateFiles) -> Iterator[None]:
    """Points the open files to copies meanwhile, in a process that uses them again afterwards."""
    opened = [each for each in open_files(config) if each.flags & (os.O_WRONLY | os.O_RDWR)]
    numbers, streams = {file.descriptor for file in opened}, []
    buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for stream in (each for each in gc.get_objects() if type(each) in buffered) if opened else ():
        with contextlib.suppress(OSError, ValueError):
            streams += [stream] if stream.fileno() in numbers else []

    def flush() -> None:
        for stream in streams:
            with contextlib.suppress(OSError, ValueError):
                stream.flush()

    def restore(descriptor: int, saved: int, copy: object) -> None:
        if file_behind(descriptor) == copy:  # or a rerun has closed it
            _point(descriptor, saved)
        os.close(saved)

    flush()
    with contextlib.ExitStack() as stack:
        for file in opened:
            with events.unheard, contextlib.suppress(OSError):
                path, saved = file.private_path(files, config.rootpath), os.dup(file.descriptor)
                file._replace(position=os.lseek(saved, 0, os.SEEK_CUR)).reopen(path)
                stack.callback(restore, file.descriptor, saved, file_behind(file.descriptor))
        stack.callback(flush)
        yield


class Released:
    """What a parked copy of pytest lets go of, since the real run could notice that it is held.

    A port would stay taken, a pipe would never end, and a lock would outlive its file's closing.
    """

    def __init__(self, config: pytest.Config, keep: int) -> None:
        self._files, self._root = open_files(config), config.rootpath
        self._database = open_database(config)
        self._servers = connections()
        self._earlier = redirect.files_in_effect()  # in a new pytest, its imports have copies
        silent = leading_to_output(config) | {0, 1, 2}
        others = set(system.open_descriptors()) - silent - {keep}
        self._connections = set(filter(_is_connection, others))
        with open(os.devnull, "r+b") as null:
            for descriptor in silent | self._connections | {f.descriptor for f in self._files}:
                _point(descriptor, null.fileno())

    def take_up(self, files: PrivateFiles) -> dict[int, Server | None]:
        """Opens the files anew, in a runner. Returns the connections, which cannot be."""
        if self._earlier:
            files.overlay.take_over(self._earlier.overlay)
        public = self._earlier.overlay.public if self._earlier else str
        lost = {descriptor: self._servers.get(descriptor) for descriptor in self._connections}
        for file in self._files:
            try:
                if self._database and file.path.startswith(self._database):
                    raise OSError("it would write its journal beside the real database")
                file.reopen(file._replace(path=public(file.path)).private_path(files, self._root))
            except OSError:
                lost[file.descriptor] = None
        return lost


class Disconnected:
    """Connections that a rerun must not use. Each leads nowhere, and its use is noticed."""

    def __init__(self, lost: Mapping[int, Server | None], on_use: Callable[[], None]) -> None:
        self._lines: dict[Server | None, socket.socket] = {}
        self._unwatched = set(lost.values()) if sys.platform == "win32" else set()
        if self._unwatched:  # Windows cannot swap a socket, so each has to count as used
            return
        if lost:
            signal.signal(signal.SIGIO, lambda *_: on_use() if self.used else None)
        for server in set(lost.values()):
            self._lines[server], stand_in = socket.socketpair()
            self._lines[server].shutdown(socket.SHUT_WR)
            with stand_in:
                for descriptor in (each for each in lost if lost[each] == server):
                    _point(descriptor, stand_in.fileno())
            system.signal_on_input(self._lines[server].fileno())
            self._lines[server].setblocking(False)

    @property
    def used(self) -> Collection[Server | None]:
        """The other end of each connection that was used, or None where that is no server."""
        found = list(self._unwatched)
        for server, line in self._lines.items():
            with contextlib.suppress(OSError):
                found += [server] if line.recv(1, socket.MSG_PEEK) else []
        return found


def _is_connection(descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        mode = os.fstat(descriptor).st_mode
        return stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode) or os.isatty(descriptor)
    return False


def _point(descriptor: int, target: int) -> None:
    if descriptor != target:
        real.dup2(target, descriptor, inheritable=descriptor <= 2)
