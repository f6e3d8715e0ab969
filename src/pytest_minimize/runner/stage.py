"""What all work in a runner has around it: a time limit, the guard, and silence."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import pytest

from .. import internals
from ..guard.audit import checking
from ..guard.guard import Guard
from ..guard.journal import Journal
from ..guard.rules import Footprint, ReplayGuard, Rules
from ..inputs.variation import Invalid
from ..observe import opened
from ..values.originals import Missing, Spent
from . import databases
from .cleanup import Lasting
from .descriptors import OpenFile, Released, writing_to
from .protocol import Request
from .quiet import EXITS, QuietProtocol, exited
from .scenario import Ending, Observation
from .signals import Alarm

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
        self.protocol = QuietProtocol(self.guard, temp)
        self._lasting = Lasting(self.guard)
        session.config.pluginmanager.register(self.protocol)

    def keep_fixtures_alive(self) -> None:
        self._session.config.pluginmanager.register(self._lasting)

    def run(self, work: Callable[[Request], Observation], request: Request) -> Observation:
        self._replay_guard = self._replay_guard or ReplayGuard(
            [self.temp]
        )  # to it, what is there by now is old
        try:
            with (
                self.alarm.armed(),
                self.guard.watching(request.allowed, request.watch.reads_since),
            ):
                while self._unsaved:
                    self.guard.save(self._unsaved[-1])
                    self._unsaved.pop()
                observation = work(request)
        except BaseException as error:
            observation = aborted(error)
        if self.guard.unsaved:
            observation = Observation(Ending.UNSAVED, self.guard.unsaved)
        elif self._released and self._released.was_used:
            observation = Observation(Ending.BLOCKED, _INHERITED, is_last=True)
        elif self.alarm.rang:
            observation = Observation(Ending.HUNG)
        elif self.guard.refusal:
            observation = Observation(Ending.BLOCKED, self.guard.refusal)
        if observation.survey:
            observation.survey.facts.outside = self.guard.lines
        if request.watch.modules:
            observation = replace(
                observation,
                modules=_imported_files(),
                opened=opened.noted(),
                may_share_a_database=databases.may_share_one(self._session.config),
            )
        return replace(observation, footprint=self.guard.seen, held=self._lasting.files)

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
        self.protocol.close()
        return not replay_guard.refusal


def _imported_files() -> tuple[str, ...]:
    modules = (module for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
    files = (vars(module).get("__file__") for module in modules)
    return tuple(file for file in files if isinstance(file, str))


def aborted(error: BaseException) -> Observation:
    if isinstance(error, Invalid):
        return Observation(Ending.INVALID, str(error))
    if isinstance(error, Missing):
        return Observation(Ending.CRASHED, str(error))
    if isinstance(error, Spent):
        return Observation(Ending.SPENT, str(error))
    if isinstance(error, EXITS):
        return exited(error)
    return Observation(Ending.BROKEN, "".join(traceback.format_exception(error)))
