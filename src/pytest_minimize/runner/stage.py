"""What all work in a runner has around it: a time limit, the guard, and silence."""

from __future__ import annotations

import contextlib
import os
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
from ..paths import is_installed
from ..steps.code import Line
from ..values.rebuild import Missing, Spent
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
            observation.survey.facts.files_read = self._data_files()
        modules = _imported_files() if request.watch.modules else ()
        return replace(
            observation, footprint=self.guard.seen, held=self._lasting.files, modules=modules
        )

    def _data_files(self) -> dict[str, set[Line]]:
        """Those of the project that it has read and not written, with the lines that read each."""
        root = Path(os.path.realpath(self._session.config.rootpath))

        def is_data(path: Path) -> bool:
            if (
                not path.is_relative_to(root)
                or path.suffix in (".py", ".pyc")
                or is_installed(path)
            ):
                return False
            is_hidden = any(part.startswith(".") for part in path.relative_to(root).parent.parts)
            is_metadata = path.parent.suffix in (".egg-info", ".dist-info")
            return not (is_hidden or is_metadata) and str(path) not in self.guard.seen.files

        return {path: lines for path, lines in self.guard.reads.items() if is_data(Path(path))}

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
