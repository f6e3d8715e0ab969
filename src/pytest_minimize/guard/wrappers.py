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
from typing import TYPE_CHECKING, Any

from .. import events
from . import audit

if TYPE_CHECKING:
    from .starts import Starts

# pytest-socket replaces the name, but not the class.
_SOCKET: Any = next(c for c in socket.SocketType.__subclasses__() if c.__module__ == "socket")
_ABSENT = object()
_LONG_TIMEOUT = 5  # seconds, beside which the time that a child is watched does not count
_POPEN_PARAMETERS = subprocess.Popen.__init__.__code__.co_varnames[1:]

if os.name == "posix":
    import _posixsubprocess


@contextlib.contextmanager
def wrapped(starts: Starts) -> Iterator[None]:
    def bind(call: Any, connection: Any, address: Any) -> None:
        call(connection, address)
        if isinstance(address, tuple) and address[1:2] == (0,):
            starts.own_ports.add(connection.getsockname()[1])

    def popen(call: Any, process: Any, *given: Any, **options: Any) -> None:
        options |= zip(_POPEN_PARAMETERS, given, strict=False)
        with starts.starting(options):
            call(process, **options)
        starts.note_start(process.pid, process.args, options)
        if process.stdin:
            stream, write = weakref.ref(process.stdin), type(process.stdin).write
            pid = process.pid

            def give(data: Any) -> Any:
                starts.note_input(pid, data)
                return write(stream(), data)

            process.stdin.write = give

    def communicate(call: Any, process: Any, input: Any = None, timeout: Any = None) -> Any:
        starts.note_input(process.pid, input)
        note_wait(process, timeout)
        return call(process, input, timeout)

    def wait(call: Any, process: Any, timeout: Any = None) -> Any:
        note_wait(process, timeout)
        return call(process, timeout)

    def note_wait(process: Any, timeout: Any) -> None:
        is_patient = timeout is None or timeout >= _LONG_TIMEOUT
        if is_patient and process.returncode is None and not process.stdin:
            starts.note_wait(process.pid)

    with contextlib.ExitStack() as stack:
        for owner, name, wrapper in [
            (_SOCKET, "bind", bind),
            (subprocess.Popen, "__init__", popen),
            (subprocess.Popen, "communicate", communicate),
            (subprocess.Popen, "wait", wait),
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

    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if vars(owner).get(name) is replacement:  # or a patch of the test's has come on top
            if own is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, own)


def _start_python(call: Any, *given: Any) -> Any:
    events.announce(audit.MULTIPROCESSING, ())
    return call(*given)


def _connect(call: Any, proactor: Any, connection: Any, address: Any) -> Any:
    events.announce("socket.connect", (connection, address))
    return call(proactor, connection, address)


def _send_to(call: Any, proactor: Any, connection: Any, *given: Any, **options: Any) -> Any:
    address = options.get("addr") or next(iter(given[2:]), None)
    events.announce("socket.sendto", (connection, address))
    return call(proactor, connection, *given, **options)
