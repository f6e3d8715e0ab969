"""Programs that a rerun starts, and that the guard cannot see into."""

from __future__ import annotations

import contextlib
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from . import disk
from .disk import paths, real
from .overlay import Overlay
from .servers import Server, connections_of

WORD = re.compile(r"""[^\s'"=<>|;&()]+""")  # of a command line, that may be a path
_SKIPS_THE_GUARD = re.compile(r"-[A-Za-z]*[IES]")
_STEP_SECONDS, _IDLE_SECONDS, _MOST_SECONDS = 0.0001, 0.05, 1.0
_MOST_BESIDE_A_SOCKET = 10  # files; a fuller folder is named for something else
_CLOCK = (time.monotonic, time.sleep)  # in a tuple, where no library that freezes time finds them


def will_be_guarded(
    words: Sequence[str], folder: str, variables: Mapping[str, str], overlay: Overlay
) -> bool:
    """Returns whether the command starts this Python, and finds both the guard and its script."""

    def found(name: str) -> str:
        path = paths.join(folder, name) if real.sep in name else shutil.which(name, path=search)
        return str(paths.realpath(path or name))

    search, rest = variables.get("PATH", real.defpath), list(words[1:])
    if (program := found(words[0])) != (python := paths.realpath(sys.executable)):
        line = b""
        with contextlib.suppress(OSError), disk.opened(program) as file:
            line = real.read(file, 256).partition(b"\n")[0]
        first = real.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
        first = first[1:] if first and paths.basename(first[0]) == "env" else first
        if not first or found(first[0]) != python:
            return False
        rest = [*first[1:], program]
    for word in rest:
        if _SKIPS_THE_GUARD.match(word):
            return False
        if word in ("-c", "-m") or not word.startswith("-"):
            # Python opens its script before the guard starts.
            return not overlay.claim_of(overlay.resolve(paths.join(folder, word), follow=True)[0])
    return True


def files_named(words: Sequence[str], folder: str, overlay: Overlay) -> Iterator[bytes]:
    """Yields the content of each file that a command line names, as the rerun has left it."""
    for name in (name for word in words[1:] for name in WORD.findall(word)):
        path = overlay.locate(overlay.resolve(paths.join(folder, name), follow=True)[0])
        with contextlib.suppress(OSError, ValueError):
            if paths.isfile(path) and paths.getsize(path) < disk.BLOCK:
                yield disk.read(path)


def sockets_named(words: Sequence[str], folder: str) -> Iterator[Server]:
    """Yields a server for each path of a command line, and for each file in a folder among them."""
    for name in (name for word in words[1:] for name in WORD.findall(word)):
        with contextlib.suppress(OSError, ValueError):
            yield Server(path := paths.realpath(paths.join(folder, name.rpartition("://")[2])))
            if paths.isabs(name) and len(inside := real.listdir(path)) <= _MOST_BESIDE_A_SOCKET:
                yield from (Server(paths.join(path, each)) for each in inside)


def first_server(
    pid: int, is_wanted: Callable[[Server], bool], *, is_awaited: bool
) -> Server | None:
    """Watches a program for a while. It is killed if it reaches a wanted server.

    One that is idle may be waiting for the test, so it is left alone unless it `is_awaited`.

    A connection may last less than one look takes, so the program runs only between two looks.
    """
    now, sleep = _CLOCK
    with contextlib.suppress(Exception):  # it may have ended, or this Python may lack psutil
        import psutil

        top = psutil.Process(pid)
        family, began, last_busy = [top], now(), now()

        def each(act: Callable[[psutil.Process], object]) -> list[object]:
            found = []
            for process in family:
                with contextlib.suppress(psutil.Error):
                    found.append(act(process))
            return found

        while now() - began < _MOST_SECONDS and (is_awaited or now() - last_busy < _IDLE_SECONDS):
            states = set(each(psutil.Process.status))
            if states <= {psutil.STATUS_ZOMBIE}:
                break
            if states - {psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE}:
                last_busy = now()
            try:
                each(psutil.Process.suspend)
                family = [top, *top.children(recursive=True)]
                each(psutil.Process.suspend)
                servers = (server for member in family for _, server in connections_of(member.pid))
                if server := next(filter(is_wanted, servers), None):
                    each(psutil.Process.kill)
                    return server
            finally:
                each(psutil.Process.resume)
            sleep(_STEP_SECONDS)
    return None
