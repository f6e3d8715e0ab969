"""Processes for a checkout, which has other code than the fork server has imported."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable, Sequence

from .checkout import Checkout
from .fork import ForkLauncher
from .paused import Paused
from .process import CannotStart, Check, OtherProcess
from .protocol import Job
from .spawn import Child, Session, SpawnLauncher, Start, key_of


class PausedPytests:
    """One for each way to start. They serve all the failures of a run."""

    def __init__(self) -> None:
        self._known: dict[object, Paused | None] = {}
        self._cleanup = contextlib.ExitStack()

    def source_for(
        self, checkout: Checkout, arguments: Sequence[str], check: Check
    ) -> Paused | None:
        """None if a fork would not run that checkout's code, which has been laid out."""
        if (key := key_of(checkout.invocation, arguments)) not in self._known:
            if checkout.files or not checkout.copy:  # it has to start on today's code
                return None
            self._known[key] = self._start(checkout, arguments, check)
        paused = self._known[key]
        return paused if paused and not paused.has_imported(checkout.files) else None

    def dismiss(self) -> None:
        self._known.clear()
        self._cleanup.close()

    def _start(self, checkout: Checkout, arguments: Sequence[str], check: Check) -> Paused | None:
        ours, theirs = socket.socketpair()
        self._cleanup.enter_context(ours)
        with theirs:
            child = Child(checkout.invocation, arguments, None, Start(theirs.fileno(), True))
        self._cleanup.callback(child.end, patient=False)
        with contextlib.suppress(CannotStart):
            return Paused(ours, check)
        return None


class CheckoutLauncher:
    """For many reruns of one test, a new pytest collects it once, and forks each process."""

    name = "fork"
    fresh = True

    def __init__(
        self, checkout: Checkout, paused: PausedPytests | None, session: Callable[[], Session]
    ) -> None:
        """Without `paused`, nothing is forked."""
        self._checkout, self._paused, self._session = checkout, paused, session
        self._spawner = SpawnLauncher(checkout.invocation)
        self._forks: ForkLauncher | None = None
        self._cleanup = contextlib.ExitStack()

    def start(self, job: Job, check: Check) -> OtherProcess:
        if not (job.is_reused and self._paused):
            return self._child(job, None, check).as_runner(self._spawner.moved(job), check)
        if self._forks is None:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                child = self._child(job, theirs.fileno(), check)
                channel = child.connect(check)
                self._forks = ForkLauncher(ours.dup())
            self._cleanup.callback(child.end, patient=True)
            self._cleanup.callback(channel.close)
            self._cleanup.callback(self._forks.close)
        return self._forks.start(self._spawner.moved(job), check)

    def close(self) -> None:
        self._forks = None
        self._cleanup.close()

    def _child(self, job: Job, server: int | None, check: Check) -> Child:
        source = None
        if self._paused and self._checkout.surroundings.is_apart:
            source = self._paused.source_for(self._checkout, self._spawner.arguments(job), check)
        return self._spawner.child_for(job, Start(server, False, source, self._session()))
