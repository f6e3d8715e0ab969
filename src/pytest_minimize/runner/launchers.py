"""The ways in which one run can get a process, and the journal that all of them write to."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import pytest

from .. import system
from ..guard.repair import OpenJournal
from ..guard.rules import Footprint
from ..options import Settings
from .deadline import Deadline
from .elsewhere import PausedPytests
from .fork import ForkLauncher
from .invocation import Invocation
from .references import References
from .scenario import Ending, Observation
from .spawn import SpawnLauncher, Standby


class Launchers:
    def __init__(self, invocation: Invocation, settings: Settings) -> None:
        self.fork: ForkLauncher | None = None
        self.spawn = SpawnLauncher(invocation)
        self.references = References(settings.against, invocation)
        self.paused = PausedPytests()
        self.standby = Standby()
        self.startup_seconds = 1.0  # of a new pytest; a guess until one has been timed
        self._invocation, self._settings = invocation, settings
        self._journal: OpenJournal | None = None

    def prepare(self, session: pytest.Session) -> None:
        """Before the first test."""
        isolation = self._settings.isolation
        if session.items and (
            isolation == "fork" or (isolation == "auto" and system.fork_is_safe())
        ):
            with contextlib.suppress(OSError):  # a new pytest will have to do
                self.fork = ForkLauncher.of(session)
        self.references.note_tests(session.items)

    @contextlib.contextmanager
    def saving_files(
        self, run: str | None, lost: Callable[[list[str], str], None]
    ) -> Iterator[None]:
        """Reruns happen only in here. The workers of one `run` share their journal.

        `lost` is told of paths that cannot be put back, and of the folder with their copies.
        """
        root = self._invocation.config.rootpath
        self._journal = journal = OpenJournal(root, run, is_strict=not self._settings.unguarded)
        self._invocation.journal = journal.journal
        try:
            yield
        finally:
            self.standby.dismiss()
            self.paused.dismiss()
            if failed := journal.close():
                lost(failed, journal.journal.folder)

    def show_life(self) -> None:
        if self._journal:
            self._journal.show_life()

    def run_command(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        deadline: Deadline,
        allowed: Footprint | None = None,
    ) -> Observation:
        """As a user would, in a new pytest. Raises CannotStart if that does not reach the test."""
        with deadline.checking():
            deadline.check()
            began, child = time.monotonic(), self.standby.take(invocation, arguments)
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
