"""A template is a parked copy of a pytest. Forking it is much quicker than starting a new one.

It is parked either before the project is imported, so that each fork can load another version of
the code, or after collection. It cleans up after its forks, however the real run ends.
"""

from __future__ import annotations

import contextlib
import os
import random
import signal
import socket
import threading
import traceback
import warnings
from pathlib import Path
from typing import Any, NoReturn, Protocol

import pytest

from .. import system
from ..guard import audit, drivers, redirect
from .descriptors import Released
from .process import CannotStart, Channel
from .reaper import kill_group, outlast_signals, remove_tree, temporary_folders
from .scenario import Ending, Observation

_OWNER_CHECK_SECONDS = 0.5
_ANSWER_SECONDS = 5


class Parked(Protocol):
    """The part of a template that depends on where pytest was parked."""

    def prepare(self, content: Any) -> None:
        """Does work that every later fork would otherwise repeat."""

    def work(self, channel: Channel, temp: Path, released: Released) -> None:
        """Runs in each fork, which ends when this returns."""


class Template:
    """A template, as the real run sees it. Each fork is known by its temporary folder."""

    def __init__(self, orders: socket.socket) -> None:
        self.is_alive = True
        self._orders = Channel(orders)
        self._lock = threading.RLock()
        self._group: int | None = None
        self._has_forks = False

    @classmethod
    def of_this_process(cls, config: pytest.Config, parked: Parked) -> Template:
        ours, theirs = socket.socketpair()
        with theirs:
            park(config, parked, theirs, os.getpid(), unwanted=ours)
        return cls(ours)

    def prepare(self, content: object) -> None:
        """Orders work ahead, and returns at once. The next fork waits until it is done."""
        with self._lock, contextlib.suppress(OSError):
            self._orders.send(("prepare", content))

    def start(self, temp: Path) -> Channel:
        ours, theirs = socket.socketpair()
        try:
            with self._lock, theirs:
                self._has_forks = True
                self._orders.send(("start", temp))
                socket.send_fds(self._orders.connection, [b"."], [theirs.fileno()])
        except OSError:
            ours.close()
            remove_tree(temp)
            self.is_alive = False
            raise CannotStart("the process to fork it from is gone") from None
        return Channel(ours)

    def dismiss(self, temp: Path) -> None:
        """Ends a fork without waiting, which is safe once it has let go of its ports and locks."""
        with self._lock, contextlib.suppress(OSError):
            self._orders.send(("dismiss", temp))

    def end(self, temp: Path, pid: int = 0) -> int | None:
        """Kills a fork with its process group, removes its folder, and returns its exit code."""
        with self._lock:
            try:
                self._orders.send(("end", temp))
                self._meet()
                code: int | None = self._answer()
                return code
            except (EOFError, OSError):
                self._kill()
        if pid:
            kill_group(pid)
        remove_tree(temp)
        return None

    def close(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            if self._has_forks:
                self._orders.send(("close", None))
                self._orders.connection.shutdown(socket.SHUT_WR)
            self._meet()
            if self._has_forks:
                self._answer()
        self._kill()  # it may be in the middle of a long import
        self._orders.close()

    def _meet(self) -> None:
        self._group = self._group or self._answer()

    def _answer(self) -> Any:
        if not self._orders.is_ready(_ANSWER_SECONDS):
            raise TimeoutError
        return self._orders.receive()

    def _kill(self) -> None:
        # Once it has ended, its id may be that of somebody else's process.
        with contextlib.suppress(OSError):
            if self.is_alive and self._group and not self._orders.is_ready(0):
                kill_group(self._group)
                self._orders.is_ready(_ANSWER_SECONDS)
        self.is_alive = False


def park(
    config: pytest.Config,
    parked: Parked,
    orders: socket.socket,
    owner: int,
    unwanted: socket.socket,
) -> None:
    """Leaves a template behind, which lasts no longer than the process `owner`."""
    if (middle := _fork()) == 0:
        try:
            unwanted.close()
            audit.stop_listening()
            os.setpgid(0, 0)
            (channel := Channel(orders)).send(os.getpid())
            released = Released(config, keep=orders.fileno())
            # Forked twice, so that tests which count or wait for child processes see none.
            if _fork() == 0:
                drivers.install()
                with redirect.writing_to(None):  # each fork gets copies of its own
                    _Forker(parked, channel, released).run(owner)
        finally:
            system.exit_at_once(0)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(middle, 0)


def _fork() -> int:
    state = random.getstate()  # Python reseeds in the child, which loses a seed set at import
    # Python warns about threads. The baseline tells whether they matter.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    random.setstate(state)
    return pid


class _Forker:
    """The loop of the template's own process."""

    def __init__(self, parked: Parked, channel: Channel, released: Released) -> None:
        self._parked, self._channel, self._released = parked, channel, released
        self._forks: dict[Path, int] = {}
        self._left_by_a_crash = temporary_folders()
        self._handlers = outlast_signals()
        system.disable_core_dumps()

    def run(self, owner: int) -> None:
        try:
            while system.is_alive(owner):
                if self._channel.is_ready(_OWNER_CHECK_SECONDS):
                    self._obey(*self._channel.receive())
        finally:
            for temp in list(self._forks):
                self._end(temp)
            for folder in self._left_by_a_crash:
                remove_tree(folder)

    def _obey(self, order: str, content: Any) -> None:
        if order == "start":
            self._start(content)
        elif order == "dismiss":
            self._end(content)
        elif order == "close":
            self._left_by_a_crash = []
        elif order == "end":
            self._channel.send(self._end(content))
        else:
            self._parked.prepare(content)

    def _start(self, temp: Path) -> None:
        _, (descriptor,), _, _ = socket.recv_fds(self._channel.connection, 1, 1)
        os.set_inheritable(descriptor, False)
        with socket.socket(fileno=descriptor) as connection:
            if (pid := _fork()) == 0:
                self._be_a_fork(Channel(connection), temp)
        self._forks[temp] = pid

    def _be_a_fork(self, channel: Channel, temp: Path) -> NoReturn:
        leave, code = system.exit_at_once, 0
        try:
            os.setpgid(0, 0)
            self._channel.close()
            handler: Any
            for number, handler in self._handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            self._parked.work(channel, temp, self._released)
        except BaseException:
            code = 1
            channel.send(Observation(Ending.BROKEN, traceback.format_exc()))
        finally:
            leave(code)

    def _end(self, temp: Path) -> int | None:
        code, pid = None, self._forks.pop(temp)
        kill_group(pid)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)  # it may not lead its group yet
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        remove_tree(temp)
        return code
