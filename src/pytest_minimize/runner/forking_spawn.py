"""Runners in another checkout or interpreter: one new pytest, which forks each of them."""

from __future__ import annotations

import contextlib
import socket

from .fork import ForkLauncher
from .invocation import Invocation
from .process import ProcessRunner, Pulse
from .protocol import Job
from .spawn import SpawnLauncher


class ForkingSpawnLauncher:
    """It serves the test of its first job, and no other."""

    name = "fork"
    fresh = True

    def __init__(self, invocation: Invocation) -> None:
        self._spawner = SpawnLauncher(invocation)
        self._forks: ForkLauncher | None = None
        self._cleanup = contextlib.ExitStack()

    def start(self, job: Job, pulse: Pulse) -> ProcessRunner:
        if self._forks is None:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                child = self._spawner.child_for(job, theirs.fileno())
                channel = child.connect(pulse)
                self._forks = ForkLauncher(ours.dup(), child.state())
            self._cleanup.callback(child.end, patient=True)
            self._cleanup.callback(channel.close)
            self._cleanup.callback(self._forks.close)
        return self._forks.start(self._spawner.moved(job), pulse)

    def close(self) -> None:
        self._cleanup.close()
