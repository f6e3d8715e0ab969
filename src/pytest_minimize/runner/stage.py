"""What all work in a runner has around it: a time limit, the guard, and silence."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import pytest

from .. import events, internals
from ..guard import redirect
from ..guard.audit import checking
from ..guard.disk import CannotCopy
from ..guard.guard import Guard
from ..guard.landlock import keep_out_of_the_users_folders
from ..guard.rules import Footprint, Protection, ReplayGuard, Rules
from ..guard.servers import Server
from ..inputs.variation import Invalid
from ..observe import used
from ..paths import imported_modules
from ..values.originals import Missing, Spent
from . import databases
from .cleanup import Lasting
from .descriptors import Disconnected, Released, to_old_servers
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
        protection: Protection,
        released: Released | None = None,
    ) -> None:
        """A fork is told what its template has `released`."""
        self._session = session
        self.temp = temp
        self.alarm = alarm
        self.guard = Guard(Rules.inside(temp, protection))
        self._servers, self._copied_from = protection.servers, protection.copied_from
        self._replay_guard: ReplayGuard | None = None
        self.protocol = QuietProtocol(self.guard, temp)
        self._lasting = Lasting(self.guard)
        self._plugins = session.config.pluginmanager
        self._plugins.register(self.protocol)
        if protection.databases:
            self._plugins.register(databases.OwnDatabases(session.config, protection))
        with events.unheard:
            self._disconnected = Disconnected(self._take_over(released), alarm.ring)

    def _take_over(self, released: Released | None) -> Mapping[int, Server | None]:
        """Goes on from what the imports have left. Returns the connections that are not for use."""
        files = self.guard.files
        lost = released.take_up(files) if released else to_old_servers(self._servers)
        files.overlay.is_shared = bool(redirect.files_in_effect())  # with the guard of a session
        files.overlay.hold(self)
        return lost

    def keep_fixtures_alive(self) -> None:
        self._plugins.register(self._lasting)

    def run(self, work: Callable[[Request], Observation], request: Request) -> Observation:
        if request.allowed and self._copied_from:
            with events.unheard:
                keep_out_of_the_users_folders(self.temp, Path(self._copied_from))
            self._copied_from = ""
        # To it, what is there by now is old.
        self._replay_guard = self._replay_guard or ReplayGuard([self.temp])
        watching = self.guard.watching(request.allowed, request.watch.reads_since)
        try:
            with self.alarm.armed(), watching:
                with events.unheard:
                    self.guard.files.lay_out(request.files)
                observation = work(request)
        except BaseException as error:
            observation = aborted(error)
        inherited = self._disconnected.used
        for server in filter(None, inherited):
            if self._servers and self._servers.was_there(server):
                self.guard.note_server(str(server))
        if self.guard.unsaved:
            observation = Observation(Ending.UNSAVED, self.guard.unsaved)
        elif inherited:
            refusal = self.guard.refusal or _INHERITED
            observation = Observation(Ending.BLOCKED, refusal, is_last=True)
        elif self.alarm.rang and not self.guard.seen.servers:
            observation = Observation(Ending.HUNG)
        elif self.guard.refusal:
            observation = Observation(Ending.BLOCKED, self.guard.refusal, is_last=self.alarm.rang)
        if observation.survey:
            observation.survey.facts.outside = self.guard.lines
            with events.unheard:
                native = self.guard.files.native_among(observation.survey.handed)
            observation.survey.handed = {}
            observation = replace(observation, native=native)
        if request.watch.modules:
            observation = replace(
                observation,
                modules=tuple(file for _, file in imported_modules()),
                opened=used.files(),
                functions=used.functions(),
                may_share_a_database=databases.may_share_one(self._session.config),
            )
        with events.unheard:
            return self._with_files_reset(replace(observation, footprint=self.guard.seen), request)

    def _with_files_reset(self, observation: Observation, request: Request) -> Observation:
        """Adds what the rerun has spoilt. If that cannot be undone, it is its process's last."""
        files, allowed, spoilt = self.guard.files, request.allowed, {}
        try:
            files.after_rerun()
            if allowed and request.candidates[-1] and observation.ending is Ending.FAILED:
                spoilt = files.contents(files.seen.overwritten - allowed.changed - allowed.remade)
            is_reset = not files.has_shown_its_own and files.overlay.reset()
        except (OSError, CannotCopy):
            is_reset = False
        return replace(observation, spoilt=spoilt, is_last=observation.is_last or not is_reset)

    def close(self, allowed: Footprint | None) -> bool:
        """Tears everything down. Returns False if the guard had to step in."""
        replay_guard = self._replay_guard or ReplayGuard([self.temp])
        replay_guard.allowed = allowed.destroyed() if allowed else ()
        check = checking(replay_guard.check) if allowed else contextlib.nullcontext()
        watching = self.guard.watching(None)
        with contextlib.suppress(BaseException), self.alarm.armed(), watching, check:
            internals.tear_down_session(self._session)
        with events.unheard, contextlib.suppress(OSError):
            self.guard.files.remove_what_others_made()
        for plugin in filter(self._plugins.is_registered, (self.protocol, self._lasting)):
            self._plugins.unregister(plugin)
        self.protocol.close()
        return not replay_guard.refusal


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
