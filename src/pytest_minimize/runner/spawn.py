"""Starting a new pytest of our own: to serve reruns, or to check a command."""

from __future__ import annotations

import contextlib
import hmac
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..guard.audit import Verb
from ..guard.children import ChildLog, Entry, Life, with_guard
from ..guard.disk import CannotCopy
from ..guard.overlay import Overlay
from ..guard.rules import Effect, Footprint, Protection, Rules, write_rules
from ..guard.servers import Servers
from ..options import CHILD_VARIABLE, ORDERS_VARIABLE
from ..paths import make_temp
from . import reaper
from .cleanup import Cleanup
from .invocation import Invocation
from .preloaded import Start
from .process import TICK, CannotStart, Channel, Check, OtherProcess, dumps
from .protocol import Job, Timeout
from .template import Template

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
    moves: Mapping[str, str]


class Go(NamedTuple):
    """What a child is told when its turn comes, which may be long after its start."""

    job: Job | None = None  # None to run what the command line says
    allowed: Footprint | None = None  # for the tests of a command line
    timeout: Timeout | None = None  # for those too
    # What they do to libraries is recorded, and the operations with these keys get these results.
    recorded: Mapping[Hashable, object] | None = None
    has_new_rules: bool = False  # for its session


class Session(NamedTuple):
    """What new pytests do around their tests, as they import the project."""

    footprint: Footprint | None  # they add to it
    allowed: Footprint | None  # None for today's code


class Child:
    """A new pytest. It runs nothing of the project's until `connect` is called."""

    def __init__(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        template: Template | None = None,
        session: Session | None = None,
        orders: socket.socket | None = None,
    ) -> None:
        """Starts the pytest, as a fork of the `template` if there is one.

        With a socket for `orders`, it leaves a template of its own: after it has collected the
        tests of its job, or at once if it gets none.
        """
        self._temp = make_temp()
        self._listener = _listen(invocation.protection.servers)
        self._token = os.urandom(32)
        self._code: int | None = None
        self._has_begun = False
        self._session, self._has_conftests = session, "--noconftest" not in arguments
        self._channel: Channel | None = None
        self._imported: Collection[str] = ()
        protection = invocation.protection
        port, temp = self._listener.getsockname()[1], str(self._temp)
        request = ChildRequest(
            os.getpid(), port, self._token, protection, invocation.workerinput, invocation.moves
        )
        (self._temp / REQUEST_FILE).write_bytes(dumps(request))
        # What it does around its tests, as it imports and reports, is guarded from its very start.
        self._rules = rules = Rules.inside(self._temp, protection, "session")._replace(
            logs_in=tuple({os.path.realpath(root) for root in invocation.roots}),
            own_ports=frozenset([port]),
        )
        self._write_rules()
        for path, target in invocation.links.items():
            Overlay(rules.files).add_link(path, target)
        self._session_log = ChildLog(rules.folder)
        variables = with_guard(invocation.environment, rules.folder, Life.SESSION)
        self._session_cleanup = Cleanup(rules)
        self._test_cleanup = Cleanup(Rules.inside(self._temp, protection))
        variables |= {"TMPDIR": temp, CHILD_VARIABLE: temp}
        self._process: _Forked | _Spawned
        try:
            if template:
                folder = invocation.moved(invocation.folder)
                words = map(invocation.moved, arguments)
                start = Start([*words], folder, variables, invocation.as_module, bool(orders))
                self._process = _Forked(template, self._temp, start, orders)
            else:
                self._process = _Spawned(invocation, arguments, self._temp, variables, orders)
        except BaseException:
            self._listener.close()
            reaper.remove_tree(self._temp)
            raise

    def imported(self, check: Check) -> Collection[str]:
        """Waits until pytest has loaded its plugins, and returns the files imported by then."""
        if self._channel is None:
            with self._starting():
                self._channel = self._accept(check)
                self._imported = self._await(self._channel, check)
        return self._imported

    def connect(self, check: Check, go: Go, session: Session | None = None) -> Channel:
        """Lets it go on, and waits until it has collected its tests."""
        self.imported(check)
        assert self._channel
        with self._starting():
            if has_new_rules := session != self._session:
                self._session = session
                self._write_rules()
            self._has_begun = True
            self._channel.send(go._replace(has_new_rules=has_new_rules))
            self._await(self._channel, check)
            if self._session and (refusal := self._hear_of_its_session().get(Entry.REFUSED)):
                raise _stopped(refusal)
        return self._channel

    def as_runner(self, job: Job, check: Check, session: Session | None) -> OtherProcess:
        channel, cleanup = self.connect(check, Go(job), session), self._test_cleanup
        return OtherProcess(channel, lambda tidy, _: self.end(patient=tidy), cleanup, job, check)

    def _write_rules(self) -> None:
        allowed = self._session.allowed if self._session else None
        is_plain = self._has_conftests and not allowed
        write_rules(self._rules._replace(allowed=allowed, is_as_in_a_plain_run=is_plain))

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            undo.callback(self.end, patient=False)
            try:
                yield
            except (EOFError, OSError):
                self._process.has_exited(_EXIT_SECONDS)
                raise self._did_not_start() from None
            undo.pop_all()

    def _await(self, channel: Channel, check: Check) -> Any:
        return channel.await_message(lambda: self._check_alive(check, channel))

    def _accept(self, check: Check) -> Channel:
        """Returns the channel to the child. A caller without the token is ignored."""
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
            self._check_alive(check)

    def _check_alive(self, check: Check, channel: Channel | None = None) -> None:
        if self._process.has_exited(0) and not (channel and channel.is_ready(0)):
            raise self._did_not_start()
        check()

    def end(self, *, patient: bool) -> int | None:
        if self._listener.fileno() < 0:  # it has been ended before
            return self._code
        self._process.has_exited(_EXIT_SECONDS if patient else TICK if self._has_begun else 0)
        self._listener.close()
        self._hear_of_its_session()  # the logs go with its temporary folder
        for cleanup in (self._test_cleanup, self._session_cleanup):
            cleanup.descendants.catch_up()
        self._code = self._process.end()
        if self._channel:
            self._channel.close()
        self._test_cleanup.finish()
        self._session_cleanup.finish()
        reaper.remove_tree(self._temp)
        return self._code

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


def _listen(servers: Servers | None) -> socket.socket:
    """Listens on a port that no older server had, or the guard would cut the child's channel."""
    with contextlib.ExitStack() as unfit:
        while True:
            listener = socket.create_server(("127.0.0.1", 0))
            if not (servers and (listener.getsockname()[1], True) in servers.old):
                return listener
            unfit.enter_context(listener)


def _stopped(refusal: str) -> CannotStart:
    return CannotStart(f"the guard stopped it as it was about to {refusal}")


class _Forked:
    def __init__(
        self, template: Template, temp: Path, start: Start, orders: socket.socket | None
    ) -> None:
        self._template, self._temp = template, temp
        self._channel = template.start(temp)  # which the fork holds until it exits
        with contextlib.suppress(OSError):  # it then counts as having exited
            self._channel.send(start)
            if orders:
                socket.send_fds(self._channel.connection, [b"."], [orders.fileno()])

    def has_exited(self, within: float) -> bool:
        return self._channel.is_ready(within)

    def end(self) -> int | None:
        with contextlib.closing(self._channel):
            return self._template.end(self._temp)


class _Spawned:
    """A new Python, under a reaper."""

    def __init__(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        temp: Path,
        variables: dict[str, str],
        orders: socket.socket | None,
    ) -> None:
        self._code: int | None = None
        self._exited = threading.Event()
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, temp, *invocation.to_run(arguments)],
            cwd=invocation.moved(invocation.folder),
            env=variables | ({ORDERS_VARIABLE: str(orders.fileno())} if orders else {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[orders.fileno()] if orders else [],
            **reaper.in_own_group(),
        )
        self._watcher = threading.Thread(target=self._await_exit, daemon=True)
        self._watcher.start()

    def has_exited(self, within: float) -> bool:
        return self._exited.wait(within)

    def end(self) -> int | None:
        assert self._reaper.stdin
        with contextlib.suppress(OSError), self._reaper.stdin as commands:
            commands.write(b".")  # a process that a test forked may hold the pipe open
        self._watcher.join()
        self._reaper.wait()
        return self._code

    def _await_exit(self) -> None:
        assert self._reaper.stdout
        with self._reaper.stdout as replies, contextlib.suppress(ValueError):
            self._code = int(replies.readline())
        self._exited.set()
