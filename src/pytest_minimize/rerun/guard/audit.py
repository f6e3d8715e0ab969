"""Turning Python's audit events into the actions that they are about to take."""

from __future__ import annotations

import contextlib
import enum
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from .. import system


class Verb(enum.StrEnum):
    WRITE = "write"
    APPEND = "add to"
    CREATE = "create"
    DELETE = "delete"
    DELETE_TREE = "delete the folder"
    ALTER = "change the attributes of"
    OPEN_DATABASE = "open the database"
    ENTER = "change directory to"
    START = "start"
    SIGNAL = "signal"
    CONNECT = "connect to"
    LOOK_UP = "look up"
    LISTEN = "listen on"
    SET = "set"
    UNSET = "unset"
    READ = "read"


FILE_VERBS = frozenset(list(Verb)[: list(Verb).index(Verb.ENTER)])
DESTRUCTIVE = frozenset({Verb.WRITE, Verb.DELETE, Verb.DELETE_TREE})


class Action(NamedTuple):
    verb: Verb
    target: str
    detail: Any = None  # the value of a variable, a child's environment, a port


class Refused(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """`except Exception` does not catch this, while pytest's teardown goes on after it."""


Listener = Callable[[Action], None]

# An audit hook cannot be removed, so there is one, shared by all who ever listen.
_listeners: list[tuple[Listener, bool]] = []
_installed: list[bool] = []
_busy = threading.local()
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Kept from before any test could patch them.
_realpath, _join, _split, _getcwd = os.path.realpath, os.path.join, os.path.split, os.getcwd
_is_folder = os.path.isdir


@contextlib.contextmanager
def listening(listener: Listener, *, reads: bool = False) -> Iterator[None]:
    if not _installed:
        _installed.append(True)
        sys.addaudithook(_hook)
    _listeners.append((listener, reads))
    try:
        yield
    finally:
        _listeners.remove((listener, reads))


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _listeners or event not in _READERS or getattr(_busy, "now", False):
        return
    _busy.now = True
    try:
        listener, wants_reads = _listeners[-1]
        try:
            actions = list(_READERS[event](*arguments))
            if wants_reads and event == "open" and not isinstance(arguments[0], int):
                actions = actions or list(_file(Verb.READ, arguments[0]))
        except (OSError, TypeError, ValueError):  # the call itself is about to raise the same
            return
        for action in actions:
            listener(action)
    finally:
        _busy.now = False


def _file(verb: Verb, path: Any, folder: int | None = None) -> Iterator[Action]:
    """A link is followed by a write, but is itself what gets deleted or renamed."""
    if isinstance(path, int):
        path = system.path_of_descriptor(path) or f"/descriptor/{path}"
    path = os.fsdecode(path)
    if folder is not None and folder >= 0:
        path = _join(system.path_of_descriptor(folder) or f"/descriptor/{folder}", path)
    above, name = _split(path)
    if verb in (Verb.DELETE, Verb.CREATE) and name not in ("", ".", ".."):
        path = _join(_realpath(above), name)
    else:
        path = _realpath(path)
    is_stream = path == os.devnull or path.startswith(("/dev/pts/", "/dev/tty", "/proc/"))
    if not is_stream and "__pycache__" not in path:
        yield Action(verb, path)


def _open(path: Any, mode: str | None, flags: int) -> Iterator[Action]:
    # Opening a folder for writing makes an unnamed temporary file in it.
    if flags & _WRITING and not isinstance(path, int) and not _is_folder(path):
        appends = flags & os.O_APPEND and not flags & os.O_TRUNC
        yield from _file(Verb.APPEND if appends else Verb.WRITE, path)


def _rename(source: Any, target: Any, source_folder: int, target_folder: int) -> Iterator[Action]:
    yield from _file(Verb.DELETE, source, source_folder)
    for action in _file(Verb.DELETE, target, target_folder):
        yield action._replace(verb=Verb.WRITE)


def _database(name: Any) -> Iterator[Action]:
    name = os.fsdecode(name)
    if name.startswith("file:"):
        address = urlsplit(name)
        read_only = parse_qs(address.query).get("mode", [""])[0] in ("memory", "ro")
        name = "" if read_only else unquote(address.path)
    if name not in ("", ":memory:"):
        yield from _file(Verb.OPEN_DATABASE, name)


def _start(program: Any, words: Any, folder: Any, environment: Any) -> Iterator[Action]:
    words = [words] if isinstance(words, str | bytes | os.PathLike) else list(words or [program])
    variables = os.environ if environment is None else environment
    if program is not None and os.fsdecode(program) != os.fsdecode(words[0]):
        words.insert(0, program)
    command = " ".join(os.fsdecode(word) or "''" for word in words)
    yield Action(
        Verb.START,
        f"{command} in {_realpath(os.fsdecode(folder or _getcwd()))}",
        {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()},
    )


def _address(verb: Verb, connection: socket.socket, address: Any) -> Iterator[Action]:
    if isinstance(address, tuple) and len(address) >= 2:
        yield Action(verb, str(address[0]), address[1])
    elif address and os.fsdecode(address)[0] == "\0":
        yield Action(verb, repr(address))
    elif address:
        yield Action(verb, _realpath(os.fsdecode(address)))


def _look_up(host: Any, *_: object) -> Iterator[Action]:
    name = "" if host is None else os.fsdecode(host)
    is_number = ":" in name or name.replace(".", "").isdigit()  # no name server is asked
    if name and name != "localhost" and not is_number:
        yield Action(Verb.LOOK_UP, name)


def _signal(pid: int, number: int) -> Iterator[Action]:
    if number and not (pid > 0 and system.is_own_process(pid)):
        yield Action(Verb.SIGNAL, f"process {pid} with {int(number)}")


def _signal_group(group: int, number: int) -> Iterator[Action]:
    if number and not (group > 0 and system.is_own_process(group)):
        yield Action(Verb.SIGNAL, f"process group {group} with {int(number)}")


_READERS: dict[str, Callable[..., Iterator[Action]]] = {
    "open": _open,
    "os.truncate": lambda path, length: _file(Verb.WRITE, path),
    "os.remove": lambda path, folder: _file(Verb.DELETE, path, folder),
    "os.rmdir": lambda path, folder: _file(Verb.DELETE, path, folder),
    "shutil.rmtree": lambda path, folder=None: _file(Verb.DELETE_TREE, path, folder),
    "os.rename": _rename,
    "os.mkdir": lambda path, mode, folder: _file(Verb.CREATE, path, folder),
    "os.link": lambda source, target, _, folder: _file(Verb.CREATE, target, folder),
    "os.symlink": lambda source, target, folder: _file(Verb.CREATE, target, folder),
    "os.chmod": lambda path, *rest: _file(Verb.ALTER, path, rest[-1]),
    "os.chown": lambda path, *rest: _file(Verb.ALTER, path, rest[-1]),
    "os.utime": lambda path, *rest: _file(Verb.ALTER, path, rest[-1]),
    "os.setxattr": lambda path, *_: _file(Verb.ALTER, path),
    "os.removexattr": lambda path, *_: _file(Verb.ALTER, path),
    "sqlite3.connect": _database,
    "os.chdir": lambda path: _file(Verb.ENTER, path),
    "subprocess.Popen": _start,
    "os.system": lambda command: _start(None, command, None, None),
    "os.exec": lambda program, words, variables: _start(program, words, None, variables),
    "os.posix_spawn": lambda program, words, variables: _start(program, words, None, variables),
    "os.spawn": lambda _, program, words, variables: _start(program, words, None, variables),
    "os.startfile": lambda path, _: _start(None, path, None, None),
    "os.kill": _signal,
    "os.killpg": _signal_group,
    "socket.connect": lambda *given: _address(Verb.CONNECT, *given),
    "socket.sendto": lambda *given: _address(Verb.CONNECT, *given),
    "socket.sendmsg": lambda *given: _address(Verb.CONNECT, *given),
    "socket.bind": lambda *given: _address(Verb.LISTEN, *given),
    "socket.getaddrinfo": _look_up,
    "socket.gethostbyname": _look_up,
    "os.putenv": lambda name, value: iter(
        [Action(Verb.SET, os.fsdecode(name), os.fsdecode(value))]
    ),
    "os.unsetenv": lambda name: iter([Action(Verb.UNSET, os.fsdecode(name))]),
}
