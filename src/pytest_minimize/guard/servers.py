"""Which servers a rerun may reach: only those that hold nothing of the user's."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import socket
import stat
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from .. import events, system
from . import disk
from .disk import paths, real

_PROBE_SECONDS = 1
_ENGINES = ("docker.sock", "podman.sock")
# Tests replace these names, as pytest-socket does.
_SOCKET: Any = socket.SocketType
_look_up = socket.getaddrinfo


class Server(NamedTuple):
    host: str  # or the path of a socket
    port: int | None = None
    is_stream: bool = True

    @classmethod
    def at(cls, address: Any, kind: int = socket.SOCK_STREAM) -> Server | None:
        """Returns the server at an address of the socket module, or None if that names none."""
        if isinstance(address, tuple):
            if len(address) >= 2 and isinstance(address[0], str) and isinstance(address[1], int):
                return cls(address[0], address[1], kind == socket.SOCK_STREAM)
            return None
        name = real.fsdecode(address or "")
        return cls(f"@{name[1:]}" if name[:1] == "\0" else paths.realpath(name)) if name else None

    @classmethod
    def named(cls, name: str) -> Server:
        """Returns the server that a setting names."""
        host, _, port = name.rpartition(":")
        if name.startswith("@") or not port.isdigit():
            return cls(name if name.startswith("@") else paths.realpath(name))
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host and self.port is not None else self.host
        return host if self.port is None else f"{host or 'localhost'}:{self.port}"

    def called(self, host: str | None) -> str:
        """Returns its name for the user, with the host that was looked up if that leads to it."""
        named = self._replace(host=host or self.host)
        return str(named if named.is_the_same(self) else self)

    def is_the_same(self, other: Server) -> bool:
        if self.port != other.port or self.host == other.host or self.port is None:
            return self[:2] == other[:2]
        is_here = _is_local(self.host) and _is_local(other.host)
        return is_here or not _addresses(self.host).isdisjoint(_addresses(other.host))

    def is_up(self) -> bool | None:
        """Returns whether it listens, or None if it answers but its process is out of sight.

        That is another user's server on macOS, or a port that is forwarded to another machine.
        """
        if self.port is None:
            return self.host.startswith("@") or disk.status(self.host) is not None
        try:
            if any(key == _key(self) for key, _ in _listeners()):
                return True
            if not (self.is_stream and _answers(self)):
                return False
            return any(key == _key(self) for key, _ in _listeners()) or None
        except ImportError:  # another Python may lack psutil
            return True

    @property
    def starts_containers(self) -> bool:
        """Whether this is the engine that Docker's clients talk to."""
        given = real.environ.get("DOCKER_HOST", "").partition("://")[2]
        return paths.basename(self.host) in _ENGINES or bool(given and Server.named(given) == self)


class Servers(NamedTuple):
    """What was there when the run began, and what the user has called disposable."""

    began: int  # in nanoseconds
    old: frozenset[tuple[int | str, bool]]  # ports and abstract sockets, and if each is a stream
    named: tuple[str, ...] = ()

    @classmethod
    def of_this_machine(cls, began: int) -> Servers:
        """Returns the servers that listen now, less those of this process and its children."""
        family = _family(real.getpid())
        return cls(began, frozenset(key for key, pid in _listeners() if pid not in family))

    def was_there(self, server: Server) -> bool:
        """Returns whether it is the user's: older than this run, or on another machine."""
        if self.is_named(server):
            return False
        if server.port is None and not server.host.startswith("@"):
            found = disk.status(server.host)
            return bool(found and stat.S_ISSOCK(found.st_mode) and found.st_mtime_ns < self.began)
        if server.port is None or _is_local(server.host):
            return _key(server) in self.old and not self.has_taken_over(server)
        return bool(_addresses(server.host))

    def has_taken_over(self, server: Server) -> bool:
        """Returns whether this process, or a child, has the port that an older server gave up."""
        key = _key(server)
        return key in self.old and _is_held_by(key, real.getpid()) and _is_local(server.host)

    def is_named(self, server: Server) -> bool:
        return any(server.is_the_same(Server.named(name)) for name in self.named)


def connections(descriptors: Collection[int] | None = None) -> dict[int, Server]:
    """Returns the other ends of this process's sockets, by descriptor, whoever has opened them."""
    if os.name != "posix":
        return dict(connections_of(real.getpid()))
    found = {}
    for descriptor in system.open_descriptors() if descriptors is None else descriptors:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(real.fstat(descriptor).st_mode):
                was_blocking, view = real.get_blocking(descriptor), _SOCKET(fileno=descriptor)
                try:
                    if server := Server.at(view.getpeername(), view.type):
                        found[descriptor] = server
                finally:
                    view.detach()
                    real.set_blocking(descriptor, was_blocking)  # a default timeout changes that
    return found


def connections_of(pid: int) -> Iterator[tuple[int, Server]]:
    """Yields a number for each connection of a process, and its other end."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for each in psutil.Process(pid).net_connections("all"):
            if isinstance(each.laddr, str):
                with system.borrowed(pid, each.fd) as copies:  # Linux lists no other end
                    found = [Server.at(each.raddr), *connections(copies).values()]
                yield from ((each.fd, s) for s in found if s and not _serves_the_system(s))
            elif each.raddr and (server := Server.at(tuple(each.raddr), each.type)):
                yield each.laddr[1], server


def _serves_the_system(server: Server) -> bool:
    """Returns whether a socket is root's or has no file, as those for look-ups and logs are."""
    found = disk.status(server.host)
    return not found or (found.st_uid == 0 and real.geteuid() != 0)


def _listeners() -> Iterator[tuple[tuple[int | str, bool], int | None]]:
    """Yields each listening socket in sight, with the id of its process if that is known."""
    import psutil

    found: list[tuple[Any, int | None]] = []
    try:
        found += ((each, each.pid) for each in psutil.net_connections("all"))
    except (psutil.AccessDenied, OSError):  # macOS shows only the user's own, one at a time
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                found += ((each, process.pid) for each in process.net_connections("all"))
    for each, pid in found:
        is_stream = each.type == socket.SOCK_STREAM
        if isinstance(each.laddr, str):
            if each.laddr.startswith("@"):
                yield (each.laddr, True), pid
        elif each.laddr and (each.status == psutil.CONN_LISTEN if is_stream else not each.raddr):
            yield (each.laddr.port, is_stream), pid


def _family(pid: int) -> set[int | None]:
    import psutil

    return {pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))}


@functools.cache
def _is_held_by(key: tuple[int | str, bool], pid: int) -> bool:
    """Returns whether only that process and its descendants are seen to listen there."""
    with contextlib.suppress(Exception), events.unheard:  # psutil may be missing, or /proc faked
        holders = {holder for each, holder in _listeners() if each == key}
        return bool(holders) and holders <= _family(pid)
    return False


def _key(server: Server) -> tuple[int | str, bool]:
    return server.host if server.port is None else server.port, server.is_stream


def _answers(server: Server) -> bool:
    for address in _addresses(server.host):
        probe = _SOCKET(socket.AF_INET6 if ":" in address else socket.AF_INET)
        with contextlib.closing(probe):
            probe.settimeout(_PROBE_SECONDS)
            if probe.connect_ex((address, server.port)) == 0:
                return True
    return False


@functools.cache
def _addresses(host: str) -> frozenset[str]:
    with contextlib.suppress(OSError, UnicodeError):
        found = _look_up(host or "localhost", None, type=socket.SOCK_STREAM)
        return frozenset(str(each[4][0]).removeprefix("::ffff:") for each in found)
    return frozenset()


@functools.cache
def _is_local(host: str) -> bool:
    """Returns whether the host is this machine, whose addresses alone can be bound to."""
    for address in _addresses(host):
        if ipaddress.ip_address(address.partition("%")[0]).is_multicast:
            return False
        with contextlib.suppress(OSError):
            probe = _SOCKET(socket.AF_INET6 if ":" in address else socket.AF_INET)
            with contextlib.closing(probe):
                probe.bind((address, 0))
                return True
    return False
