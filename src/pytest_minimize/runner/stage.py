"""What all work in a runner has around it: a time limit, the guard, and silence."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

import pytest

from .. import internals
from ..guard.audit import checking
from ..guard.guard import Guard
from ..guard.journal import Journal
from ..guard.rules import Footprint, ReplayGuard, Rules
from ..inputs.variation import Invalid
from ..values.rebuild import Missing, Spent
from .alarm import Alarm
from .cleanup import Lasting
from .descriptors import OpenFile, Released, writing_to
from .protocol import Ending, Outcome, Request
from .quiet import EXITS, QuietProtocol, exited

_INHERITED = "use a connection that was opened before the first test, which a fork does not share"


class Stage:
    def __init__(
        self,
        session: pytest.Session,
        temp: Path,
        alarm: Alarm,
        journal: Journal,
        open_files: Iterable[OpenFile] = (),
        released: Released | None = None,
    ) -> None:
        """A rerun can write to `open_files` without opening them."""
        self._session = session
        self.temp = temp
        self.alarm = alarm
        self.guard = Guard(Rules(journal, temp.name, (str(temp),)))
        self._unsaved = list(map(writing_to, open_files))
        self._released = released
        self._replay_guard: ReplayGuard | None = None
        self.protocol = QuietProtocol(self.guard)
        self._lasting = Lasting(self.guard)
        session.config.pluginmanager.register(self.protocol)

    def keep_fixtures_alive(self) -> None:
        self._session.config.pluginmanager.register(self._lasting)

    def run(self, work: Callable[[Request], Outcome], request: Request) -> Outcome:
        self._replay_guard = self._replay_guard or ReplayGuard(
            [self.temp]
        )  # to it, what is there by now is old
        try:
            with self.alarm.armed(), self.guard.watching(request.allowed, request.reads_since):
                while self._unsaved:
                    self.guard.save(self._unsaved[-1])
                    self._unsaved.pop()
                outcome = work(request)
        except BaseException as error:
            outcome = aborted(error)
        if self.guard.unsaved:
            outcome = Outcome(Ending.UNSAVED, self.guard.unsaved)
        elif self._released and self._released.was_used:
            outcome = Outcome(Ending.BLOCKED, _INHERITED, is_last=True)
        elif self.alarm.rang:
            outcome = Outcome(Ending.HUNG)
        elif self.guard.refusal:
            outcome = Outcome(Ending.BLOCKED, self.guard.refusal)
        outcome.footprint, outcome.held = self.guard.seen, self._lasting.files
        if outcome.survey:
            outcome.survey.facts.effects = self.guard.lines
        if request.list_modules:
            modules = (m for m in list(sys.modules.values()) if hasattr(m, "__dict__"))
            files = (vars(module).get("__file__") for module in modules)
            outcome.modules = tuple(file for file in files if isinstance(file, str))
        return outcome

    def close(self, allowed: Footprint | None) -> bool:
        """Tear everything down. False if the guard had to step in."""
        replay_guard = self._replay_guard or ReplayGuard([self.temp])
        replay_guard.allowed = allowed.destroyed() if allowed else ()
        check = checking(replay_guard.check) if allowed else contextlib.nullcontext()
        with (
            contextlib.suppress(BaseException),
            self.alarm.armed(),
            self.guard.watching(None),
            check,
        ):
            internals.tear_down_session(self._session)
        plugins = self._session.config.pluginmanager
        for plugin in filter(plugins.is_registered, (self.protocol, self._lasting)):
            plugins.unregister(plugin)
        return not replay_guard.refusal


def aborted(error: BaseException) -> Outcome:
    if isinstance(error, Invalid):
        return Outcome(Ending.INVALID, str(error))
    if isinstance(error, Missing):
        return Outcome(Ending.CRASHED, str(error))
    if isinstance(error, Spent):
        return Outcome(Ending.SPENT, str(error))
    if isinstance(error, EXITS):
        return exited(error)
    return Outcome(Ending.BROKEN, "".join(traceback.format_exception(error)))
