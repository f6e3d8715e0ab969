"""What all work in a runner has around it: a time limit, the guard, and silence."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import pytest

from .. import internals
from ..subjects.loans import Spent
from ..subjects.supply import Missing
from ..subjects.variation import Invalid
from .alarm import Alarm
from .guard.fence import Fence
from .guard.footprint import Footprint
from .guard.keeper import Keeper
from .protocol import Ending, Outcome, Request
from .quiet import EXITS, QuietProtocol, exited


class Stage:
    def __init__(self, session: pytest.Session, temp: Path, alarm: Alarm) -> None:
        self._session = session
        self.temp = temp
        self.alarm = alarm
        self.fence = Fence(temp)
        self._keeper: Keeper | None = None
        self.protocol = QuietProtocol()
        session.config.pluginmanager.register(self.protocol)

    def run(self, work: Callable[[Request], Outcome], request: Request) -> Outcome:
        self._keeper = self._keeper or Keeper([self.temp])  # to it, what is there by now is old
        try:
            with self.alarm.armed(), self.fence.watching(request.fence, request.reads_since):
                outcome = work(request)
        except BaseException as error:
            outcome = aborted(error)
        if self.alarm.rang:
            outcome = Outcome(Ending.HUNG)
        elif self.fence.refusal:
            outcome = Outcome(Ending.BLOCKED, self.fence.refusal)
        outcome.footprint, outcome.backups = self.fence.seen, self.fence.backups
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
        guard = keeper.watching(fence.destroyed()) if fence else contextlib.nullcontext()
        with contextlib.suppress(BaseException), self.alarm.armed(), guard:
            internals.tear_down_session(self._session)
        self._session.config.pluginmanager.unregister(self.protocol)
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
