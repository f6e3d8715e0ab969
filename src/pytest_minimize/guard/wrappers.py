"""Wrappers for the calls whose audit events are missing, or say too little."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import subprocess
import sys
import weakref
from collections.abc import Iterator
from typing import Any, Protocol

from . import audit

# pytest-socket replaces the name, but not the class.
_SOCKET: Any = next(c for c in socket.SocketType.__subclasses__() if c.__module__ == "socket")
_TAKE_A_FOLDER = os.supports_dir_fd
_ABSENT = object()

if os.name == "posix":
    import _posixsubprocess


class Observer(Protocol):
    def note_port(self, port: int) -> None: ...

    def starting(self, options: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
        """A Popen is being made. Its keyword arguments may be changed."""

    def note_start(self, pid: int, command: Any, options: dict[str, Any]) -> None: ...

    def note_input(self) -> None:
        """A child is being given something to read."""


@contextlib.contextmanager
def wrapped(observer: Observer) -> Iterator[None]:
    def bind(call: Any, connection: Any, address: Any) -> None:
        call(connection, address)
        if isinstance(address, tuple) and address[1:2] == (0,):
            observer.note_port(connection.getsockname()[1])

    def popen(call: Any, process: Any, *given: Any, **options: Any) -> None:
        with observer.starting(options):
            call(process, *given, **options)
        observer.note_start(process.pid, process.args, options)
        if process.stdin:
            stream, write = weakref.ref(process.stdin), type(process.stdin).write
            process.stdin.write = lambda data: give(write, stream(), data)

    def give(call: Any, *given: Any, **options: Any) -> Any:
        observer.note_input()
        return call(*given, **options)

    with contextlib.ExitStack() as stack:
        for owner, name, wrapper in [
            (_SOCKET, "bind", bind),
            (subprocess.Popen, "__init__", popen),
            (subprocess.Popen, "communicate", give),
            (os, "open", _open),
            (os, "mkfifo", _make_node),
            (os, "mknod", _make_node),
            *_of_this_platform(),
        ]:
            if hasattr(owner, name):
                stack.enter_context(_replaced(owner, name, wrapper))
        yield


def _of_this_platform() -> list[tuple[Any, str, Any]]:
    if os.name == "posix":  # subprocess has bound this function already, multiprocessing has not
        return [(_posixsubprocess, "fork_exec", _start_python)]
    # Its sockets go around the socket module.
    proactor = getattr(sys.modules.get("asyncio.windows_events"), "IocpProactor", None)
    return [(proactor, "connect", _connect), (proactor, "sendto", _send_to)]


@contextlib.contextmanager
def _replaced(owner: Any, name: str, wrapper: Any) -> Iterator[None]:
    own, call = vars(owner).get(name, _ABSENT), getattr(owner, name)

    @functools.wraps(call)
    def replacement(*given: Any, **options: Any) -> Any:
        return wrapper(call, *given, **options)

    if call in _TAKE_A_FOLDER:
        _TAKE_A_FOLDER.add(replacement)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        _TAKE_A_FOLDER.discard(replacement)
        if vars(owner).get(name) is replacement:  # or a patch of the test's has come on top
            if own is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, own)


def _open(call: Any, *given: Any, **options: Any) -> Any:
    with audit.opening_in(options.get("dir_fd")):
        return call(*given, **options)


def _make_node(call: Any, path: Any, *given: Any, **options: Any) -> Any:
    audit.announce("os.mkdir", path, 0, options.get("dir_fd"))
    return call(path, *given, **options)


def _start_python(call: Any, *given: Any) -> Any:
    audit.announce(audit.MULTIPROCESSING)
    return call(*given)


def _connect(call: Any, proactor: Any, connection: Any, address: Any) -> Any:
    audit.announce("socket.connect", connection, address)
    return call(proactor, connection, address)


def _send_to(call: Any, proactor: Any, connection: Any, *given: Any, **options: Any) -> Any:
    audit.announce("socket.sendto", connection, options.get("addr") or next(iter(given[2:]), None))
    return call(proactor, connection, *given, **options)
