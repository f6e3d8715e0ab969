"""Starting a new pytest of our own: to serve reruns, or to check a command."""

from __future__ import annotations

import contextlib
import hmac
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..guard.children import Life, with_guard
from ..guard.disk import Image
from ..guard.journal import CannotSave, Journal
from ..guard.rules import Footprint, Rules, write_rules
from ..options import CHILD_VARIABLE
from ..paths import make_temp
from . import reaper
from .cleanup import Cleanup
from .invocation import Invocation
from .pool import variables_of
from .process import TICK, CannotStart, Channel, Check, OtherProcess, dumps
from .protocol import Briefing, Job

REQUEST_FILE = "request"
_EXIT_SECONDS = 5  # for its session-finish hooks, which may have services to stop


class PytestDidNotStart(CannotStart):
    def __init__(self, complaint: str) -> None:
        super().__init__(f"a new pytest did not start: {complaint}")
        self.complaint = complaint


@dataclass(frozen=True)
class ChildRequest:
    parent: int
    port: int
    token: bytes
    journal: Journal
    workerinput: dict[str, Any] | None  # so that it uses this xdist worker's database
    job: Job | Briefing | None  # None to run what the command line says
    server: int | None = None  # a descriptor; with one, it forks the job's runners on demand


class Child:
    """A new pytest, under a reaper. It runs nothing of the project's until `connect` is called."""

    def __init__(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        job: Job | Briefing | None,
        server: int | None = None,
    ) -> None:
        self._temp = make_temp()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._token = os.urandom(32)
        self._code: int | None = None
        self._has_begun = False
        identity = job.identity if isinstance(job, Job) else None
        worker = identity or invocation.workerinput
        variables = invocation.environment | (variables_of(identity) if identity else {})
        self._journal = journal = invocation.journal
        port = self._listener.getsockname()[1]
        request = ChildRequest(os.getpid(), port, self._token, journal, worker, job, server)
        (self._temp / REQUEST_FILE).write_bytes(dumps(request))
        temp = str(self._temp)
        # What it does around its tests, as it imports and reports, is saved from its very start.
        root = os.path.realpath(invocation.moved(invocation.config.rootpath))
        write_rules(rules := Rules(journal, f"{self._temp.name}-session", (temp,), None, (root,)))
        variables = with_guard(variables, rules.changes.folder, Life.RUNNER)
        self._session_cleanup = Cleanup(journal, rules.name)
        self._test_cleanup = Cleanup(journal, self._temp.name)
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, temp, *invocation.to_run(arguments)],
            cwd=invocation.moved(invocation.folder),
            env=variables | {CHILD_VARIABLE: temp, "TMPDIR": temp},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=() if server is None else (server,),
            **reaper.in_own_group(),
        )
        self._watcher = threading.Thread(target=self._await_exit, daemon=True)
        self._watcher.start()

    def connect(self, check: Check, allowed: Footprint | None = None) -> Channel:
        """Let it go on, and wait until it has collected its tests. `allowed` guards those."""
        with contextlib.ExitStack() as undo:
            undo.callback(self.end, patient=False)
            channel = self._accept(check)
            undo.callback(channel.close)
            try:
                self._has_begun = True
                channel.send(allowed)
                while not channel.is_ready(TICK):
                    self._check_alive(check, lambda: channel.is_ready(0))
                channel.receive()
            except (EOFError, OSError):
                self._watcher.join(_EXIT_SECONDS)
                raise self._did_not_start() from None
            undo.pop_all()
        return channel

    def state(self) -> list[Image]:
        """What it has made of files so far."""
        return self._session_cleanup.state()

    def as_runner(self, job: Job, check: Check) -> OtherProcess:
        channel = self.connect(check)
        self._test_cleanup = cleanup = Cleanup(self._journal, self._temp.name, self.state())
        return OtherProcess(channel, lambda tidy, _: self.end(patient=tidy), cleanup, job, check)

    def _accept(self, check: Check) -> Channel:
        """A caller without the token is ignored."""
        self._listener.settimeout(TICK)
        while True:
            with contextlib.suppress(TimeoutError):
                connection, _ = self._listener.accept()
                connection.settimeout(_EXIT_SECONDS)
                with contextlib.suppress(OSError):
                    if hmac.compare_digest(connection.recv(len(self._token)), self._token):
                        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        return Channel(connection)
                connection.close()
            self._check_alive(check, lambda: False)

    def _check_alive(self, check: Check, has_spoken: Callable[[], bool]) -> None:
        if not self._watcher.is_alive() and not has_spoken():
            raise self._did_not_start()
        check()

    def end(self, *, patient: bool) -> int | None:
        self._watcher.join(_EXIT_SECONDS if patient else TICK if self._has_begun else 0)
        self._listener.close()
        assert self._reaper.stdin
        assert self._reaper.stdout
        with contextlib.suppress(OSError):
            self._reaper.stdin.write(b".")  # a process that a test forked may hold the pipe open
            self._reaper.stdin.close()
        self._reaper.wait()
        self._watcher.join()
        self._reaper.stdout.close()
        self._test_cleanup.finish()
        self._session_cleanup.finish()
        reaper.remove_tree(self._temp)
        return self._code

    def _await_exit(self) -> None:
        assert self._reaper.stdout
        with contextlib.suppress(ValueError):
            self._code = int(self._reaper.stdout.readline())

    def _did_not_start(self) -> Exception:
        if unsaved := self._session_cleanup.unsaved():
            return CannotSave(unsaved)
        output = self._temp / reaper.OUTPUT
        lines = output.read_text(errors="replace").splitlines() if output.exists() else []
        errors = [line for line in lines if line.startswith(("E  ", "ERROR")) or "error:" in line]
        complaint = (errors or lines or ["it printed nothing"])[-1].strip()
        return PytestDidNotStart(complaint)


class Standby:
    """Children that were started early, so that Python and pytest load while the search runs."""

    def __init__(self) -> None:
        self._waiting: dict[object, Child] = {}

    def start(self, invocation: Invocation, arguments: Sequence[str]) -> None:
        if (key := _key(invocation, arguments)) not in self._waiting:
            self._waiting[key] = Child(invocation, arguments, None)

    def take(self, invocation: Invocation, arguments: Sequence[str]) -> Child:
        waiting = self._waiting.pop(_key(invocation, arguments), None)
        return waiting or Child(invocation, arguments, None)

    def dismiss(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].end(patient=False)


def _key(invocation: Invocation, arguments: Sequence[str]) -> object:
    return (*invocation.to_run(arguments), *invocation.environment.items(), *invocation.moves)


class SpawnLauncher:
    name = "spawn"
    fresh = True

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.hash_seed: int | None = None  # of all its processes

    def start(self, job: Job, check: Check) -> OtherProcess:
        return self.child_for(job).as_runner(self.moved(job), check)

    def child_for(self, job: Job, server: int | None = None) -> Child:
        arguments = self._invocation.arguments(job.addresses[-1].path, optional=True)
        return Child(
            self._invocation.with_hash_seed(self.hash_seed), arguments, self.moved(job), server
        )

    def moved(self, job: Job) -> Job:
        def path(old: Path) -> Path:
            return Path(self._invocation.moved(old))

        return replace(
            job,
            addresses=tuple(replace(each, path=path(each.path)) for each in job.addresses),
            files=tuple(map(path, job.files)),
            edited_files=frozenset(map(path, job.edited_files)),
        )
