"""Turning Python's audit events into the actions that they are about to take."""

from __future__ import annotations

import contextlib
import enum
import os
import re
import socket
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from .. import events, system
from . import redirect
from .children import without_guard
from .disk import is_folder, is_for_bytecode, paths, real
from .drivers import CONNECTED
from .servers import Server

MULTIPROCESSING = "a process of multiprocessing"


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
    FEED = "give other input to"
    FORK = "fork"
    SIGNAL = "signal"
    CONNECT = "connect to"
    HAVE_CONNECTED = "use the server"  # a driver has opened the connection, and sent nothing yet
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
    detail: Any = None  # the value of a variable, a Command, a Server or a port


class Command(NamedTuple):
    words: list[str]  # none for a process of multiprocessing
    folder: str
    variables: dict[str, str]


def refuse(message: str) -> NoReturn:
    """Raises an error that `except Exception` lets through, and after which teardown goes on."""
    if fail := getattr(sys.modules.get("pytest"), "fail", None):
        raise fail.Exception(message, pytrace=False)
    raise SystemExit(message)


def stack() -> list[tuple[types.CodeType, int]]:
    return [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe(1))]


def running_lines() -> list[tuple[str, int]]:
    return [(code.co_filename, line) for code, line in stack()]


Listener = Callable[[Action], None]

_listeners: list[tuple[Listener, bool]] = []
_checks: list[Listener] = []
_NULL = re.compile(r"(?:\\\\[.?]\\)?nul", re.IGNORECASE)  # realpath may add that prefix
_IS_WINDOWS = sys.platform == "win32"


@contextlib.contextmanager
def listening(listener: Listener, *, reads: bool = False) -> Iterator[None]:
    """Tells the listener of each action meanwhile, unless a later listener has taken over."""
    if events.subscribe(_READERS, _hook) and hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: events.announce("forked", ()))
    _listeners.append(entry := (listener, reads))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            _listeners.remove(entry)


@contextlib.contextmanager
def checking(check: Listener) -> Iterator[None]:
    """Shows each action to the check meanwhile. It comes before the listener, and may refuse."""
    _checks.append(check)
    try:
        yield
    finally:
        _checks.remove(check)


def is_listening(listener: Listener) -> bool:
    return bool(_listeners) and _listeners[-1][0] == listener and not events.unheard.thread.depth


def stop_listening() -> None:
    """Drops all listeners, for a fork of ours that gets its own guard."""
    _listeners.clear()


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _listeners:
        return
    with events.unheard:
        listener, wants_reads = _listeners[-1]
        try:
            actions = list(_READERS[event](*arguments))
            if wants_reads and event == "open" and not isinstance(arguments[0], int):
                actions = actions or list(_file(Verb.READ, arguments[0]))
        except (OSError, TypeError, ValueError):  # the call itself is about to raise the same
            return
        for action in actions:
            for hear in (*_checks, listener):
                hear(action)


def _resolved(path: Any, folder: int | None, *, follow: bool) -> str:
    if isinstance(path, int):
        path = system.path_of_descriptor(path) or f"/descriptor/{path}"
    path = real.fsdecode(path)
    if folder is not None and folder >= 0:
        path = paths.join(system.path_of_descriptor(folder) or f"/descriptor/{folder}", path)
    if files := redirect.files_in_effect():
        return files.overlay.resolve(paths.join(real.getcwd(), path), follow=follow)[0]
    above, name = paths.split(path)
    if follow or name in ("", ".", ".."):
        return str(paths.realpath(path))
    return str(paths.join(paths.realpath(above), name))


def _file(verb: Verb, path: Any, folder: int | None = None) -> Iterator[Action]:
    """Yields the action on a path. A write follows a link, and a deletion or a rename does not."""
    path = _resolved(path, folder, follow=verb not in (Verb.DELETE, Verb.CREATE))
    is_null = _NULL.fullmatch(path) if _IS_WINDOWS else path == real.devnull
    is_stream = is_null or path.startswith(("/dev/pts/", "/dev/tty", "/dev/fd/", "/proc/"))
    if not is_stream and not is_for_bytecode(path):
        yield Action(verb, path)


def _open(path: Any, mode: str | None, flags: int) -> Iterator[Action]:
    if flags & redirect.WRITING and not isinstance(path, int):
        appends = flags & real.O_APPEND and not flags & real.O_TRUNC
        actions = _file(Verb.APPEND if appends else Verb.WRITE, path)
        # Opening a folder for writing makes an unnamed temporary file in it.
        yield from (action for action in actions if not is_folder(action.target))


def _rename(source: Any, target: Any, source_folder: int, target_folder: int) -> Iterator[Action]:
    for action in _file(Verb.DELETE, target, target_folder):
        yield from _file(Verb.DELETE, source, source_folder)
        yield action._replace(verb=Verb.WRITE)


def _database(name: Any) -> Iterator[Action]:
    if (file := redirect.database_file(name)) and not file[1]:
        yield from _file(Verb.OPEN_DATABASE, file[0])


def words_of(command: Any) -> list[str]:
    is_one = isinstance(command, str | bytes | real.PathLike)
    return [real.fsdecode(word) for word in ([command] if is_one else command)]


def _start(program: Any, command: Any, folder: Any, environment: Any) -> Iterator[Action]:
    words = words_of(command or [program])
    if program is not None and real.fsdecode(program) != words[0]:
        words.insert(0, real.fsdecode(program))
    shown = " ".join(word or "''" for word in words)
    if files := redirect.files_in_effect():
        shown = shown.replace(files.overlay.copy_of(""), "")
    folder = _resolved(folder or ".", None, follow=True)
    variables = without_guard(real.environ if environment is None else environment)
    yield Action(Verb.START, f"{shown} in {folder}", Command(words, folder, variables))


def _start_python(*_: object) -> Iterator[Action]:
    """Yields a start without the command line, whose descriptors are new each time."""
    yield Action(Verb.START, MULTIPROCESSING, Command([], "", dict(real.environ)))


def _create_process(program: Any, command: Any, folder: Any) -> Iterator[Action]:
    """Yields a start only for multiprocessing, since Popen has an event of its own."""
    if sys._getframe(3).f_globals.get("__name__", "").startswith("multiprocessing."):
        yield from _start_python()


def _address(verb: Verb, connection: socket.socket, address: Any) -> Iterator[Action]:
    if server := Server.at(address, connection.type):
        yield Action(verb, str(server), server)


def _look_up(host: Any, port: Any = None, *_: object) -> Iterator[Action]:
    name = "" if host is None else real.fsdecode(host)
    is_number = ":" in name or name.replace(".", "").isdigit()  # no name server is asked
    if name and name != "localhost" and not is_number:
        yield Action(Verb.LOOK_UP, name, port)


def _signal(kind: str, pid: int, number: int) -> Iterator[Action]:
    if number and not (pid > 0 and system.is_own_process(pid)):
        yield Action(Verb.SIGNAL, f"{kind} {pid} with {int(number)}")


_READERS: dict[str, Callable[..., Iterable[Action]]] = {
    "open": _open,
    "os.truncate": lambda path, _: _file(Verb.WRITE, path),
    "os.remove": lambda path, folder: _file(Verb.DELETE, path, folder),
    "os.rmdir": lambda path, folder: _file(Verb.DELETE, path, folder),
    "shutil.rmtree": lambda path, folder=None: _file(Verb.DELETE_TREE, path, folder),
    "os.rename": _rename,
    "os.mkdir": lambda path, *rest: _file(Verb.CREATE, path, rest[-1]),
    "os.link": lambda source, target, _, folder: _file(Verb.CREATE, target, folder),
    "os.symlink": lambda source, target, folder: _file(Verb.CREATE, target, folder),
    "os.chmod": lambda path, *rest: _file(Verb.ALTER, path, rest[-1]),
    "os.chown": lambda path, *rest: _file(Verb.ALTER, path, rest[-1]),
    "os.utime": lambda path, *rest: _file(Verb.ALTER, path, rest[-1]),
    "os.setxattr": lambda path, *_: _file(Verb.ALTER, path),
    "os.removexattr": lambda path, *_: _file(Verb.ALTER, path),
    "_winapi.CopyFile2": lambda source, target, flags: _file(Verb.WRITE, target),
    "_winapi.CreateJunction": lambda source, target: _file(Verb.CREATE, target),
    "sqlite3.connect": _database,
    "os.chdir": lambda path: _file(Verb.ENTER, path),
    "subprocess.Popen": _start,
    "os.system": lambda command: _start(None, command, None, None),
    "os.exec": lambda program, words, variables: _start(program, words, None, variables),
    "os.posix_spawn": lambda program, words, variables: _start(program, words, None, variables),
    "os.spawn": lambda _, program, words, variables: _start(program, words, None, variables),
    "os.startfile": lambda path, _: _start(None, path, None, None),
    "_winapi.CreateProcess": _create_process,
    MULTIPROCESSING: _start_python,
    "os.fork": lambda: [Action(Verb.FORK, "")],
    "os.forkpty": lambda: [Action(Verb.FORK, "")],
    "forked": lambda: [Action(Verb.FORK, "", True)],
    "os.kill": lambda *given: _signal("process", *given),
    "os.killpg": lambda *given: _signal("process group", *given),
    "socket.connect": lambda *given: _address(Verb.CONNECT, *given),
    "socket.sendto": lambda *given: _address(Verb.CONNECT, *given),
    "socket.sendmsg": lambda *given: _address(Verb.CONNECT, *given),
    CONNECTED: lambda server: [Action(Verb.HAVE_CONNECTED, str(server), server)],
    "socket.bind": lambda *given: _address(Verb.LISTEN, *given),
    "socket.getaddrinfo": _look_up,
    "socket.gethostbyname": _look_up,
    "os.putenv": lambda name, value: [Action(Verb.SET, real.fsdecode(name), real.fsdecode(value))],
    "os.unsetenv": lambda name: [Action(Verb.UNSET, real.fsdecode(name))],
}
