"""Starting a new pytest on an errand of ours: to serve as a runner, or to verify a command."""

from __future__ import annotations

import contextlib
import hmac
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..options import ERRAND_VARIABLE
from . import warden
from .address import Address
from .channel import Channel, dumps
from .guard.footprint import Footprint
from .invocation import Invocation
from .protocol import Job, Prelude
from .quarters import make_temp
from .runner import TICK, CannotStart, ProcessRunner, Pulse

ERRAND_FILE = "errand"
_EXIT_SECONDS = 5  # for its session-finish hooks, which may have services to stop


@dataclass(frozen=True)
class Errand:
    port: int
    token: bytes
    workerinput: dict[str, Any] | None  # so that it uses this xdist worker's database
    job: Job | None  # None to run what the command line says
    fence: Footprint | None = None  # for what the command line says


class Child:
    """A new pytest, under a warden."""

    def __init__(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        job: Job | None,
        fence: Footprint | None = None,
    ) -> None:
        self._temp = make_temp()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._token = os.urandom(32)
        self._code: int | None = None
        worker = getattr(invocation.config, "workerinput", None)
        errand = Errand(self._listener.getsockname()[1], self._token, worker, job, fence)
        (self._temp / ERRAND_FILE).write_bytes(dumps(errand))
        temp = str(self._temp)
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", warden.__file__, temp, *invocation.to_run(arguments)],
            cwd=invocation.moved(invocation.folder),
            env=invocation.environment | {ERRAND_VARIABLE: temp, "TMPDIR": temp},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **warden.in_own_group(),
        )
        self._watcher = threading.Thread(target=self._await_exit, daemon=True)
        self._watcher.start()

    def connect(self, pulse: Pulse) -> Channel:
        """Wait until it has collected its tests. A caller without the token is ignored."""
        self._listener.settimeout(TICK)
        try:
            while True:
                exited = not self._watcher.is_alive()
                with contextlib.suppress(TimeoutError):
                    connection, _ = self._listener.accept()
                    connection.settimeout(_EXIT_SECONDS)
                    with contextlib.suppress(OSError):
                        if hmac.compare_digest(connection.recv(len(self._token)), self._token):
                            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                            return Channel(connection)
                    connection.close()
                if exited:
                    raise CannotStart(f"a new pytest did not start: {self._complaint()}")
                pulse()
        except BaseException:
            self.end(patient=False)
            raise

    def end(self, *, patient: bool) -> int | None:
        deadline = time.monotonic() + (_EXIT_SECONDS if patient else TICK)
        self._watcher.join(deadline - time.monotonic())
        code = self._code
        self._listener.close()
        assert self._warden.stdin
        assert self._warden.stdout
        with contextlib.suppress(OSError):
            self._warden.stdin.write(b".")  # a process that a test forked may hold the pipe open
            self._warden.stdin.close()
        self._warden.wait()
        self._watcher.join()
        self._warden.stdout.close()
        warden.remove_tree(self._temp)
        return code

    def _await_exit(self) -> None:
        assert self._warden.stdout
        with contextlib.suppress(ValueError):
            self._code = int(self._warden.stdout.readline())

    def _complaint(self) -> str:
        output = self._temp / warden.OUTPUT
        lines = output.read_text(errors="replace").splitlines() if output.exists() else []
        errors = [line for line in lines if line.startswith(("E  ", "ERROR")) or "error:" in line]
        return (errors or lines or ["it printed nothing"])[-1].strip()


class SpawnLauncher:
    name = "spawn"
    fresh = True

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation

    def start(self, job: Job, pulse: Pulse) -> ProcessRunner:
        invocation, path = self._invocation, job.address.path
        job = self._moved(job) if invocation.move else job
        child = Child(invocation, invocation.arguments(path, optional=True), job)
        return ProcessRunner(child.connect(pulse), lambda tidy: child.end(patient=tidy), pulse)

    def _moved(self, job: Job) -> Job:
        def path(old: Path) -> Path:
            return Path(self._invocation.moved(old))

        def address(old: Address) -> Address:
            return replace(old, path=path(old.path))

        prelude = job.prelude and Prelude(
            tuple(map(path, job.prelude.files)),
            tuple(replace(turn, address=address(turn.address)) for turn in job.prelude.turns),
        )
        return replace(job, address=address(job.address), prelude=prelude)
