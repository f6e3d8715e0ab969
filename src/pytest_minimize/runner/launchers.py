"""The ways in which one run can get a process."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence

import pytest

from .. import system
from ..guard import repair
from ..guard.rules import Footprint, Protection
from ..guard.servers import Servers
from ..options import Settings
from .deadline import Deadline
from .descriptors import open_database
from .elsewhere import PausedPytests
from .fork import ForkLauncher
from .invocation import Invocation
from .references import References
from .scenario import Ending, Observation
from .spawn import Session, SpawnLauncher, Standby, Start


def protection_for(config: pytest.Config, settings: Settings, servers: Servers) -> Protection:
    journal = repair.journal_of(config.rootpath)
    if settings.unguarded:
        return Protection(journal, None, is_strict=False)
    return Protection(journal, servers._replace(named=settings.disposable))


class Launchers:
    def __init__(self, invocation: Invocation, settings: Settings) -> None:
        self.fork: ForkLauncher | None = None
        self.spawn = SpawnLauncher(invocation)
        self.references = References(settings.against, invocation)
        self.paused = PausedPytests()
        self.standby = Standby()
        self.startup_seconds = 1.0  # of a new pytest; a guess until one has been timed
        self._invocation, self._settings = invocation, settings

    def prepare(self, session: pytest.Session) -> None:
        """Before the first test."""
        isolation = self._settings.isolation
        may_fork = isolation == "fork" or (isolation == "auto" and system.fork_is_safe())
        if session.items and may_fork and not open_database(session.config):
            with contextlib.suppress(OSError):  # a new pytest will have to do
                self.fork = ForkLauncher.of(session)
        self.references.note_tests(session.items)

    @contextlib.contextmanager
    def protecting(self, servers: Servers) -> Iterator[None]:
        """Reruns happen only in here."""
        invocation = self._invocation
        invocation.protection = protection_for(invocation.config, self._settings, servers)
        try:
            yield
        finally:
            self.standby.dismiss()
            self.paused.dismiss()
            repair.close(invocation.protection.journal)

    def run_command(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        deadline: Deadline,
        allowed: Footprint | None = None,
        session: Session | None = None,
    ) -> Observation:
        """As a user would, in a new pytest. Raises CannotStart if that does not reach the test."""
        with deadline.checking():
            deadline.check()
            began = time.monotonic()
            child = self.standby.take(invocation, arguments, Start(session=session))
            channel = child.connect(deadline.check, allowed)
            self.startup_seconds = time.monotonic() - began
            deadline.count_rerun()
            observation, is_gone = None, False
            try:
                observation = channel.await_message(deadline.check)
            except (EOFError, OSError):
                is_gone = True
            finally:
                channel.close()
                code = child.end(patient=observation is not None or is_gone)
        return observation or Observation(Ending.CRASHED, system.describe_exit(code))

    def close(self) -> None:
        if self.fork:
            self.fork.close()
        self.references.close()
