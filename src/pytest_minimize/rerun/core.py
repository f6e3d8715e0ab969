"""Rerunning one test in this process. Every kind of runner is built around this."""

from __future__ import annotations

import contextlib
import shutil
import sys
import traceback
from pathlib import Path

import pytest

from .. import internals
from ..subjects.candidate import Candidate
from ..subjects.loans import Spent
from ..subjects.supply import Missing
from ..subjects.variation import Invalid, Variation
from .alarm import Alarm
from .guard.fence import Fence
from .guard.footprint import Footprint
from .guard.keeper import Keeper
from .protocol import Ending, Outcome, Request
from .quiet import EXITS, QuietProtocol, exited


class Guarded:
    """What all work in a runner has around it: a time limit, the guard, and silence."""

    def __init__(self, session: pytest.Session, temp: Path, alarm: Alarm) -> None:
        self._session = session
        self._alarm = alarm
        self._fence = Fence(temp)
        self._keeper = Keeper([temp])
        self._protocol = QuietProtocol()
        session.config.pluginmanager.register(self._protocol)

    def run(self, request: Request) -> Outcome:
        try:
            with self._alarm.armed(), self._fence.watching(request.fence, request.reads_since):
                outcome = self._run(request)
        except BaseException as error:
            outcome = aborted(error)
        if self._alarm.rang:
            outcome = Outcome(Ending.HUNG)
        elif self._fence.refusal:
            outcome = Outcome(Ending.BLOCKED, self._fence.refusal)
        outcome.footprint = self._fence.seen
        if outcome.survey:
            outcome.survey.facts.effects = self._fence.lines
        if request.list_modules:
            modules = (m for m in list(sys.modules.values()) if hasattr(m, "__dict__"))
            files = (vars(module).get("__file__") for module in modules)
            outcome.modules = tuple(file for file in files if isinstance(file, str))
        return outcome

    def close(self, fence: Footprint | None) -> bool:
        """Tear everything down. False if the guard had to step in."""
        guard = self._keeper.watching(fence.destroyed()) if fence else contextlib.nullcontext()
        with contextlib.suppress(BaseException), self._alarm.armed(), guard:
            internals.tear_down_session(self._session)
        self._session.config.pluginmanager.unregister(self._protocol)
        return not self._keeper.refusal

    def _run(self, request: Request) -> Outcome:
        raise NotImplementedError


class Core(Guarded):
    def __init__(self, item: pytest.Item, variation: Variation, temp: Path, alarm: Alarm) -> None:
        super().__init__(item.session, temp, alarm)
        self._original = item
        self._variation = variation
        self._temp = temp
        self._used_folder: Path | None = None
        self._render_tracebacks = False
        item.config.pluginmanager.register(variation)

    def run(self, request: Request) -> Outcome:
        outcome = super().run(request)
        if outcome.ending is Ending.BROKEN and not self._render_tracebacks:
            self._render_tracebacks = True  # a report hook may have needed the real thing
            return self.run(request)
        if outcome.ending not in (Ending.HUNG, Ending.BLOCKED):
            outcome.seen = self._variation.routines.code.operands.seen
        if self._used_folder:  # thousands of reruns could fill the disk
            shutil.rmtree(self._used_folder, ignore_errors=True)
        return outcome

    def close(self, fence: Footprint | None) -> bool:
        is_tidy = super().close(fence)
        self._original.config.pluginmanager.unregister(self._variation)
        return is_tidy

    def _run(self, request: Request) -> Outcome:
        if request.candidate is not None:
            outcome = self._run_candidate(request.candidate, request)
            if request.fence and request.fence.effects:  # what a teardown does is part of a verdict
                self._variation.drop_what_inputs_built(request.changed)
            return outcome
        candidate = self._variation.begin_survey(request.example)
        try:
            outcome = self._run_candidate(candidate, request)
        finally:
            survey = self._variation.end_survey(candidate)
        self._variation.drop_what_inputs_built(survey.original.names)  # so the guard sees it happen
        outcome.survey = survey
        return outcome

    def _run_candidate(self, candidate: Candidate, request: Request) -> Outcome:
        item = internals.clone(self._original, self._protocol.class_for(self._original))
        if not self._render_tracebacks:
            internals.skip_tracebacks(item)
        try:
            with self._variation.applied(candidate, item, request.watched):
                self._fence.refusal = ""  # so far it has only torn down an earlier candidate
                # With the parent as the next item, only function-scoped fixtures are torn down.
                outcome = self._protocol.run(item, None if request.tear_down_all else item.parent)
        finally:
            folder = item.funcargs.get("tmp_path")
            if isinstance(folder, Path) and self._temp in folder.parents:
                self._used_folder = folder
            internals.release(item)
        return aborted(self._variation.refusal) if self._variation.refusal else outcome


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
