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
from typing import Any, NamedTuple

from ..guard.audit import Verb
from ..guard.children import ChildLog, Entry, Life, with_guard
from ..guard.disk import CannotCopy
from ..guard.overlay import Overlay
from ..guard.rules import Effect, Footprint, Protection, Rules, write_rules
from ..options import CHILD_VARIABLE
from ..paths import make_temp
from . import reaper
from .cleanup import Cleanup
from .databases import OwnDatabases
from .invocation import Invocation, variables_of
from .paused import Paused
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
    protection: Protection
    workerinput: dict[str, Any] | None  # so that it uses this xdist worker's database
    job: Job | Briefing | None  # None to run what the command line says
    server: int | None = None  # a descriptor; with one, it forks the job's runners on demand
    is_paused: bool = False  # it forks at the server's orders, before it imports the project
    databases: OwnDatabases | None = None


class Session(NamedTuple):
    """What new pytests do around their tests, as they import the project."""

    footprint: Footprint | None  # they add to it
    allowed: Footprint | None  # None for today's code


class Start(NamedTuple):
    """How a child is to start."""

    server: int | None = None
    is_paused: bool = False
    source: Paused | None = None  # to fork it from
    session: Session | None = None


_PLAINLY = Start()


class Child:
    """A new pytest, under a reaper. It runs nothing of the project's until `connect` is called."""

    def __init__(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        job: Job | Briefing | None,
        start: Start = _PLAINLY,
    ) -> None:
        self._temp = make_temp()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._token = os.urandom(32)
        self._code: int | None = None
        self._has_begun = False
        self._has_exited = threading.Event()
        self._session = session = start.session
        identity = job.identity if isinstance(job, Job) else None
        worker = identity or invocation.workerinput
        protection = invocation.protection
        port, temp = self._listener.getsockname()[1], str(self._temp)
        request = ChildRequest(os.getpid(), port, self._token, protection, worker, job, *start[:2])
        if invocation.suffix and invocation.databases:
            request = replace(
                request, databases=OwnDatabases(invocation.suffix, invocation.databases)
            )
        (self._temp / REQUEST_FILE).write_bytes(dumps(request))
        # What it does around its tests, as it imports and reports, is guarded from its very start.
        rules = Rules.inside(self._temp, protection, "session")._replace(
            allowed=session.allowed if session else None,
            logs_in=tuple({os.path.realpath(root) for root in invocation.roots}),
            own_ports=frozenset([port]),
            is_as_in_a_plain_run=not (session and session.allowed)
            and "--noconftest" not in arguments,
        )
        write_rules(rules)
        for path, target in invocation.links.items():
            Overlay(rules.files).add_link(path, target)
        self._session_log = ChildLog(rules.folder)
        variables = invocation.environment | (variables_of(identity) if identity else {})
        variables = with_guard(variables, rules.folder, Life.SESSION) | {"TMPDIR": temp}
        self._session_cleanup = Cleanup(rules)
        self._test_cleanup = Cleanup(Rules.inside(self._temp, protection))
        (commands, self._commands), (self._replies, replies) = os.pipe(), os.pipe()
        self._reaper: subprocess.Popen[bytes] | None = None
        self._watcher = threading.Thread(target=self._await_exit, daemon=True)
        self._watcher.start()
        handed = [] if start.server is None else [start.server]
        with contextlib.ExitStack() as undo, contextlib.ExitStack() as theirs:
            undo.callback(self.end, patient=False)
            theirs.callback(os.close, commands)
            theirs.callback(os.close, replies)
            if start.source:
                start.source.fork(self._temp, variables, [commands, replies, *handed])
            else:
                command = invocation.to_run(arguments)
                self._reaper = subprocess.Popen(
                    [sys.executable, "-I", "-S", reaper.__file__, temp, *command],
                    cwd=invocation.moved(invocation.folder),
                    env=variables | {CHILD_VARIABLE: temp},
                    stdin=commands,
                    stdout=replies,
                    stderr=subprocess.DEVNULL,
                    pass_fds=handed,
                    **reaper.in_own_group(),
                )
            undo.pop_all()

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
                self._has_exited.wait(_EXIT_SECONDS)
                raise self._did_not_start() from None
            if self._session and (refusal := self._hear_of_its_session().get(Entry.REFUSED)):
                raise _stopped(refusal)
            undo.pop_all()
        return channel

    def as_runner(self, job: Job, check: Check) -> OtherProcess:
        channel, cleanup = self.connect(check), self._test_cleanup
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
        if self._has_exited.is_set() and not has_spoken():
            raise self._did_not_start()
        check()

    def end(self, *, patient: bool) -> int | None:
        if self._listener.fileno() < 0:  # it has been ended before
            return self._code
        self._has_exited.wait(_EXIT_SECONDS if patient else TICK if self._has_begun else 0)
        self._listener.close()
        self._hear_of_its_session()  # the logs go with its temporary folder
        for cleanup in (self._test_cleanup, self._session_cleanup):
            cleanup.descendants.catch_up()
        with contextlib.suppress(OSError), open(self._commands, "wb") as commands:
            commands.write(b".")  # a process that a test forked may hold the pipe open
        self._watcher.join()
        if self._reaper:
            self._reaper.wait()
        self._test_cleanup.finish()
        self._session_cleanup.finish()
        reaper.remove_tree(self._temp)
        return self._code

    def _await_exit(self) -> None:
        """Of the command, and then of its reaper."""
        with open(self._replies, "rb") as replies:
            with contextlib.suppress(ValueError):
                self._code = int(replies.readline())
            self._has_exited.set()
            replies.read()

    def _hear_of_its_session(self) -> dict[str, str]:
        """Returns what the guard has had to stop, by the kind of its entry in the log."""
        news = self._session_log.news()
        if self._session and self._session.footprint is not None:
            effects = {Effect(Verb(f[0]), f[1]) for entry, *f in news if entry == Entry.EFFECT}
            self._session.footprint.learn(Footprint(effects))
        return {entry: f[0] for entry, *f in news[::-1] if entry in (Entry.REFUSED, Entry.UNSAVED)}

    def _did_not_start(self) -> Exception:
        stopped = self._hear_of_its_session()
        if unsaved := stopped.get(Entry.UNSAVED):
            return CannotCopy(unsaved)
        if refusal := stopped.get(Entry.REFUSED):
            return _stopped(refusal)
        output = self._temp / reaper.OUTPUT
        lines = output.read_text(errors="replace").splitlines() if output.exists() else []
        errors = [line for line in lines if line.startswith(("E  ", "ERROR")) or "error:" in line]
        complaint = (errors or lines or ["it printed nothing"])[-1].strip()
        return PytestDidNotStart(complaint)


def _stopped(refusal: str) -> CannotStart:
    return CannotStart(f"the guard stopped it as it was about to {refusal}")


class Standby:
    """Children that were started early, so that Python and pytest load while the search runs."""

    def __init__(self) -> None:
        self._waiting: dict[object, Child] = {}

    def start(self, invocation: Invocation, arguments: Sequence[str]) -> None:
        if (key := key_of(invocation, arguments)) not in self._waiting:
            self._waiting[key] = Child(invocation, arguments, None)

    def take(self, invocation: Invocation, arguments: Sequence[str], start: Start) -> Child:
        waiting = self._waiting.pop(key_of(invocation, arguments), None)
        return waiting or Child(invocation, arguments, None, start)

    def dismiss(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].end(patient=False)


def key_of(invocation: Invocation, arguments: Sequence[str]) -> object:
    return (*invocation.to_run(arguments), *invocation.environment.items(), *invocation.moves)


class SpawnLauncher:
    name = "spawn"
    fresh = True

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.hash_seed: int | None = None  # of all its processes

    def start(self, job: Job, check: Check) -> OtherProcess:
        return self.child_for(job).as_runner(self.moved(job), check)

    def child_for(self, job: Job, start: Start = _PLAINLY) -> Child:
        invocation = self._invocation.with_hash_seed(self.hash_seed)
        return Child(invocation, self.arguments(job), self.moved(job), start)

    def arguments(self, job: Job) -> list[str]:
        return self._invocation.arguments(job.addresses[-1].path, optional=True)

    def moved(self, job: Job) -> Job:
        def path(old: Path) -> Path:
            return Path(self._invocation.moved(old))

        return replace(
            job,
            protection=self._invocation.protection,
            addresses=tuple(replace(each, path=path(each.path)) for each in job.addresses),
            files=tuple(map(path, job.files)),
            edited_files=frozenset(map(path, job.edited_files)),
        )
