"""The fork server: a parked copy of pytest as it stood before the first test."""

from __future__ import annotations

import contextlib
import functools
import os
import random
import signal
import socket
import threading
import traceback
import warnings
from pathlib import Path
from typing import Any, NoReturn

import pytest

from .. import system
from ..guard import audit, drivers, redirect
from ..guard.rules import Rules
from ..inputs.index import parse_ahead
from ..paths import make_temp
from .cleanup import Cleanup
from .descriptors import Released
from .loop import serve
from .process import CannotStart, Channel, Check, OtherProcess
from .protocol import Directory, Job
from .reaper import kill_group, outlast_signals, remove_tree, temporary_folders
from .scenario import Ending, Observation

_PARENT_CHECK_SECONDS = 0.5
_EXIT_SECONDS = 5


def _fork() -> int:
    state = random.getstate()  # Python reseeds in the child, which loses a seed set at import
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads; the baseline tells
        pid = system.fork()
    random.setstate(state)
    return pid


def park(
    session: pytest.Session, orders: socket.socket, pytest_pid: int, unwanted: socket.socket
) -> None:
    """Leave a fork server behind, which cleans up after its runners however `pytest_pid` ends."""
    if (middle := _fork()) == 0:
        try:
            unwanted.close()
            audit.stop_listening()
            system.lead_own_group()
            released = Released(session.config, keep=orders.fileno())
            # Forked twice, so that tests which count or wait for child processes see none.
            if _fork() == 0:
                drivers.install()
                with redirect.writing_to(None):  # each runner gets copies of its own
                    _Server(session, Channel(orders), pytest_pid, released).run()
        finally:
            os._exit(0)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(middle, 0)


class ForkLauncher:
    name = "fork"
    fresh = True

    def __init__(self, server: socket.socket) -> None:
        self.lacks_threads = threading.active_count() > 1  # a fork has only one
        self._server = Channel(server)
        self._spare: tuple[Path, Channel] | None = None
        self._lock = threading.Lock()
        self._parsed: set[Path] = set()

    @classmethod
    def of(cls, session: pytest.Session) -> ForkLauncher:
        """Park a copy of this process."""
        ours, theirs = socket.socketpair()
        with theirs:
            park(session, theirs, os.getpid(), unwanted=ours)
        return cls(ours)

    def start(self, job: Job, check: Check) -> OtherProcess:
        with self._lock:
            temp, channel = self._take_runner(job)
        cleanup = Cleanup(Rules.inside(temp, job.protection))
        return OtherProcess(
            channel, functools.partial(self._end, temp, cleanup), cleanup, job, check
        )

    def _take_runner(self, job: Job) -> tuple[Path, Channel]:
        try:
            if job.edited_files - self._parsed:
                self._parsed |= job.edited_files
                self._server.send(("parse", job.edited_files))
            spare, self._spare = self._spare, None
            temp, channel = spare or self._order_runner()
        except OSError:
            raise CannotStart("the fork server is gone") from None
        with contextlib.suppress(OSError):
            self._spare = self._order_runner()  # it gets ready while this one works
        return temp, channel

    def _order_runner(self) -> tuple[Path, Channel]:
        ours, theirs = socket.socketpair()
        temp = make_temp()
        try:
            with theirs:
                self._server.send(("start", temp))
                socket.send_fds(self._server.connection, [b"."], [theirs.fileno()])
        except OSError:
            ours.close()
            remove_tree(temp)
            raise
        return temp, Channel(ours)

    def _end(self, temp: Path, cleanup: Cleanup, is_done: bool, pid: int) -> int | None:
        """A runner that is done has let go of its ports and locks, so no one waits for its exit."""
        try:
            with self._lock:
                self._server.send(("dismiss" if is_done else "end", temp))
                code: int | None = None if is_done else self._server.receive()
        except (EOFError, OSError):
            if pid:
                kill_group(pid)
            remove_tree(temp)
            return None
        finally:
            cleanup.finish()
        return code

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._server.send(("close", None))
            self._server.connection.shutdown(socket.SHUT_WR)
            self._server.is_ready(_EXIT_SECONDS)
        self._server.close()
        if self._spare:
            self._spare[1].close()
            remove_tree(self._spare[0])


class _Server:
    def __init__(
        self, session: pytest.Session, channel: Channel, pytest_pid: int, released: Released
    ) -> None:
        self._session, self._released = session, released
        self._channel = channel
        self._pytest_pid = pytest_pid
        self._runners: dict[Path, int] = {}  # by their temporary roots
        self._directory: Directory | None = None
        self._left_by_a_crash = temporary_folders()
        self._handlers = outlast_signals()
        system.disable_core_dumps()

    def run(self) -> None:
        try:
            while system.is_alive(self._pytest_pid):
                if self._channel.is_ready(_PARENT_CHECK_SECONDS):
                    self._obey(*self._channel.receive())
        finally:
            for temp in list(self._runners):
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
            for file in content:
                parse_ahead(file)

    def _start(self, temp: Path) -> None:
        _, (descriptor,), _, _ = socket.recv_fds(self._channel.connection, 1, 1)
        os.set_inheritable(descriptor, False)
        self._directory = directory = self._directory or Directory(self._session.items)
        with socket.socket(fileno=descriptor) as connection:
            if (pid := _fork()) == 0:
                self._be_runner(directory, Channel(connection), temp)
        self._runners[temp] = pid

    def _be_runner(self, directory: Directory, channel: Channel, temp: Path) -> NoReturn:
        leave = os._exit
        try:
            system.lead_own_group()
            self._channel.close()
            handler: Any
            for number, handler in self._handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            serve(self._session, directory.find, channel, temp, self._released)
        except BaseException:
            channel.send(Observation(Ending.BROKEN, traceback.format_exc()))
        finally:
            leave(0)

    def _end(self, temp: Path) -> int | None:
        code, pid = None, self._runners.pop(temp)
        kill_group(pid)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)  # it may not lead its group yet
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        remove_tree(temp)
        return code
