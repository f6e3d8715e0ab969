"""What all work in a runner has around it: a time limit, the guard, and silence."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

import pytest

from .. import internals
from ..subjects.loans import Spent
from ..subjects.supply import Missing
from ..subjects.variation import Invalid
from .alarm import Alarm
from .descriptors import OpenFile, Released, writing_to
from .guard.audit import checking
from .guard.fence import Fence
from .guard.footprint import Footprint
from .guard.journal import Journal
from .guard.keeper import Keeper
from .guard.rules import Rules
from .lasting import Lasting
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
        self.fence = Fence(Rules(journal, temp.name, (str(temp),)))
        self._unsaved = list(map(writing_to, open_files))
        self._released = released
        self._keeper: Keeper | None = None
        self.protocol = QuietProtocol(self.fence)
        self._lasting = Lasting(self.fence)
        session.config.pluginmanager.register(self.protocol)

    def keep_fixtures_alive(self) -> None:
        self._session.config.pluginmanager.register(self._lasting)

    def run(self, work: Callable[[Request], Outcome], request: Request) -> Outcome:
        self._keeper = self._keeper or Keeper([self.temp])  # to it, what is there by now is old
        try:
            with self.alarm.armed(), self.fence.watching(request.fence, request.reads_since):
                while self._unsaved:
                    self.fence.save(self._unsaved[-1])
                    self._unsaved.pop()
                outcome = work(request)
        except BaseException as error:
            outcome = aborted(error)
        if self.fence.unsaved:
            outcome = Outcome(Ending.UNSAVED, self.fence.unsaved)
        elif self._released and self._released.was_used:
            outcome = Outcome(Ending.BLOCKED, _INHERITED, is_last=True)
        elif self.alarm.rang:
            outcome = Outcome(Ending.HUNG)
        elif self.fence.refusal:
            outcome = Outcome(Ending.BLOCKED, self.fence.refusal)
        outcome.footprint, outcome.held = self.fence.seen, self._lasting.files
        if outcome.survey:
            outcome.survey.facts.effects = self.fence.lines
        if request.list_modules:
            modules = (m for m in list(sys.modules.values()) if hasattr(m, "__dict__"))
            files = (vars(module).get("__file__") for module in modules)
            outcome.modules = tuple(file for file in files if isinstance(file, str))
        return outcome

    def close(self, fence: Footprint | None) -> bool:
        """Tear everything down. False if the guard had to step in."""
        keeper = self._keeper or Keeper([self.temp])
        keeper.allowed = fence.destroyed() if fence else ()
        check = checking(keeper.check) if fence else contextlib.nullcontext()
        with (
            contextlib.suppress(BaseException),
            self.alarm.armed(),
            self.fence.watching(None),
            check,
        ):
            internals.tear_down_session(self._session)
        plugins = self._session.config.pluginmanager
        for plugin in filter(plugins.is_registered, (self.protocol, self._lasting)):
            plugins.unregister(plugin)
        return not keeper.refusal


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
