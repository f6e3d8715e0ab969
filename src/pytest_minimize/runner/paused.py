"""A new pytest that waits before it has imported the project, and forks from there on demand.

Each fork can import another version of the code, at a fraction of what a new pytest costs.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .. import system
from ..guard import guard
from ..paths import is_standard
from . import reaper
from .process import CannotStart, Channel, Check


class Paused:
    """As the real run sees it."""

    def __init__(self, orders: socket.socket, check: Check) -> None:
        self._orders = Channel(orders)
        try:
            self._imported: set[str] = self._orders.await_message(check)
        except (EOFError, OSError):
            raise CannotStart("it ended as it started") from None

    def has_imported(self, names: Iterable[str]) -> bool:
        """Any of these files, as it has if the project is a pytest plugin."""
        paths = (name.split("/") for name in names)
        ends = ("/".join(parts[start:]) for parts in paths for start in range(len(parts)))
        return not self._imported.isdisjoint(ends)

    def fork(self, temp: Path, variables: Mapping[str, str], descriptors: list[int]) -> None:
        """The descriptors are its reaper's input and output, and then any for the fork itself."""
        try:
            self._orders.send((temp, variables))
            socket.send_fds(self._orders.connection, [b"."], descriptors)
        except OSError:
            raise CannotStart("the paused pytest is gone") from None


def wait_for_orders(descriptor: int) -> tuple[Path, int | None]:
    """Returns only in a fork, with its temporary root and any descriptor that it was handed."""
    guard.stop_in_child()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with contextlib.closing(Channel(socket.socket(fileno=descriptor))) as orders:
        try:
            orders.send(set(_imported()))
            temp, variables, descriptors = _fork_for_each(orders)
        except (EOFError, OSError):
            os._exit(0)
    _leave_a_reaper(temp, *descriptors[:2])
    os.environ.update(variables)
    tempfile.tempdir = None
    importlib.invalidate_caches()
    guard.start_in_child()
    return temp, next(iter(descriptors[2:]), None)


def _fork_for_each(orders: Channel) -> tuple[Path, dict[str, str], list[int]]:
    while True:
        temp, variables = orders.receive()
        descriptors = socket.recv_fds(orders.connection, 1, 3)[1]
        if system.fork() == 0:
            return temp, variables, descriptors
        for each in descriptors:
            os.close(each)


def _imported() -> Iterator[str]:
    """Each file from its import root on."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not is_standard(file) and name != "__main__":
            depth = name.count(".") + (Path(file).stem == "__init__") + 1
            yield "/".join(Path(file).parts[-depth:])


def _leave_a_reaper(temp: Path, commands: int, replies: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    system.lead_own_group()
    if pid := system.fork():
        try:
            os.dup2(commands, 0)
            os.dup2(replies, 1)
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)  # or it could be ended before it has a group to end
            reaper.outlast_signals()
            reaper.watch(str(temp), pid, functools.partial(_exit_code, pid))
        finally:
            os._exit(0)
    system.lead_own_group()
    output = os.open(temp / reaper.OUTPUT, os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for each in (commands, replies, output):
        os.close(each)


def _exit_code(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
