"""The fork server: a parked copy of pytest as it stood before the first test."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import socket
import traceback
import warnings
from pathlib import Path
from typing import Any, NoReturn

import pytest

from ..subjects.sources import parse_ahead
from . import system
from .address import find_all
from .channel import Channel
from .protocol import Ending, Job, Outcome
from .quarters import make_temp
from .runner import CannotStart, ProcessRunner, Pulse
from .serve import serve
from .warden import kill_group, outlast_signals, remove_tree

_PARENT_CHECK_SECONDS = 0.5
_EXIT_SECONDS = 5


def _fork() -> int:
    state = random.getstate()  # Python reseeds in the child, which loses a seed set at import
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads; the baseline tells
        pid = system.fork()
    random.setstate(state)
    return pid


class ForkLauncher:
    name = "fork"
    fresh = True

    def __init__(self, session: pytest.Session) -> None:
        ours, theirs = socket.socketpair()
        pytest_pid = os.getpid()
        if (middle := _fork()) == 0:
            try:
                ours.close()
                system.lead_own_group()
                # Forked twice, so that tests which count or wait for child processes see none.
                if _fork() == 0:
                    _Server(session, Channel(theirs), pytest_pid).run()
            finally:
                os._exit(0)
        theirs.close()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(middle, 0)
        self._server = Channel(ours)

    def start(self, job: Job, pulse: Pulse) -> ProcessRunner:
        ours, theirs = socket.socketpair()
        temp = make_temp()
        try:
            with theirs:
                self._server.send(("start", job, temp))
                socket.send_fds(self._server.connection, [b"."], [theirs.fileno()])
            pid = self._server.receive()
        except (EOFError, OSError):
            ours.close()
            remove_tree(temp)
            raise CannotStart("the fork server is gone") from None
        return ProcessRunner(Channel(ours), lambda _: self._end(pid, temp), pulse)

    def _end(self, pid: int, temp: Path) -> int | None:
        try:
            self._server.send(("end", pid))
            code: int | None = self._server.receive()
        except (EOFError, OSError):
            kill_group(pid)
            remove_tree(temp)
            return None
        return code

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._server.connection.shutdown(socket.SHUT_WR)
            self._server.is_ready(_EXIT_SECONDS)
        self._server.close()


class _Server:
    def __init__(self, session: pytest.Session, channel: Channel, pytest_pid: int) -> None:
        self._session = session
        self._channel = channel
        self._pytest_pid = pytest_pid
        self._temps: dict[int, Path] = {}
        self._handlers = outlast_signals()
        system.disable_core_dumps()

    def run(self) -> None:
        try:
            while system.is_alive(self._pytest_pid):
                if self._channel.is_ready(_PARENT_CHECK_SECONDS):
                    order, *details = self._channel.receive()
                    self._channel.send((self._start if order == "start" else self._end)(*details))
        finally:
            for pid in list(self._temps):
                self._end(pid)

    def _start(self, job: Job, temp: Path) -> int:
        _, (descriptor,), _, _ = socket.recv_fds(self._channel.connection, 1, 1)
        os.set_inheritable(descriptor, False)
        for file in job.edited_files:
            parse_ahead(file)
        with socket.socket(fileno=descriptor) as connection:
            if (pid := _fork()) == 0:
                self._be_runner(job, Channel(connection), temp)
        self._temps[pid] = temp
        return pid

    def _be_runner(self, job: Job, channel: Channel, temp: Path) -> NoReturn:
        leave = os._exit
        try:
            system.lead_own_group()
            self._channel.close()
            handler: Any
            for number, handler in self._handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            serve(find_all(job.addresses, self._session.items), job, channel, temp)
        except BaseException:
            channel.send(Outcome(Ending.BROKEN, traceback.format_exc()))
        finally:
            leave(0)

    def _end(self, pid: int) -> int | None:
        code = None
        kill_group(pid)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)  # it may not lead its group yet
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        remove_tree(self._temps.pop(pid))
        return code
