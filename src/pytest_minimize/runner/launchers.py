"""The ways in which one run can get a process."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from .. import system
from ..guard import repair
from ..guard.rules import Protection
from ..guard.servers import Servers
from ..options import Settings
from ..paths import make_temp, project_modules
from . import databases
from .collected import Collected, ForkLauncher
from .deadline import Deadline
from .descriptors import open_database
from .invocation import HASH_SEED, Invocation
from .new_pytests import Command, NewPytests, Standby, is_among, left_by
from .preloaded import Libraries, Preloaded, imported_files
from .process import CannotStart, Check
from .reaper import removing
from .references import References
from .scenario import Ending, Observation
from .spawn import Go
from .template import Template


def protection_for(config: pytest.Config, settings: Settings, servers: Servers) -> Protection:
    journal = repair.journal_of(config.rootpath)
    if settings.unguarded:
        return Protection(journal, None, is_strict=False)
    return Protection(journal, servers._replace(named=settings.disposable))


def may_fork(settings: Settings) -> bool:
    return settings.isolation == "fork" or (settings.isolation == "auto" and system.fork_is_safe())


class Loaded(NamedTuple):
    """A template that has not imported the project, with the files that it has imported."""

    template: Template
    files: set[str]

    @classmethod
    def early(cls, config: pytest.Config, settings: Settings) -> Loaded | None:
        """Parks a copy of the real run before its first conftest, which saves starting a Python."""
        if may_fork(settings) and not project_modules() and not open_database(config):
            with contextlib.suppress(OSError):
                template = Template.of_this_process(config, Preloaded(config))
                config.add_cleanup(template.close)
                return cls(template, imported_files())
        return None


class Launchers:
    def __init__(self, invocation: Invocation, settings: Settings, early: Loaded | None) -> None:
        self.fork: ForkLauncher | None = None
        self.standby = Standby()
        self.spawn = NewPytests(invocation, self.standby)
        self.references = References(settings.against, invocation, lambda: self._temp)
        self.startup_seconds = 1.0  # of a new pytest; a guess until one has been timed
        self.may_preload = may_fork(settings)
        self._invocation, self._settings, self._early = invocation, settings, early
        self._rest: Callable[[], None] | None = None
        self._loaded: dict[object, Loaded | None] = {}
        self._cleanup = contextlib.ExitStack()

    def prepare(self, session: pytest.Session) -> None:
        """Parks a copy of this process. It has to come before the first test."""
        if session.items and may_fork(self._settings) and not open_database(session.config):
            with contextlib.suppress(OSError):  # a new pytest will have to do
                template = Template.of_this_process(session.config, Collected(session))
                self.fork = ForkLauncher(template)
        self.references.items = session.items

    def expect_a_failure(self) -> None:
        """Lets the libraries load while the other tests run."""
        if self._early and not self.references.is_python:
            self._preload(self._early)

    @contextlib.contextmanager
    def protecting(self, servers: Servers) -> Iterator[None]:
        """Sets up the protection that reruns need, and ends their processes afterwards."""
        invocation, config = self._invocation, self._invocation.config
        protection = protection_for(config, self._settings, servers)
        with self._cleanup:
            self._cleanup.callback(repair.close, protection.journal)
            if "pytest_django" in sys.modules:
                (folder := self._temp / "databases").mkdir()
                protection = protection._replace(databases=str(folder))
                self._cleanup.callback(databases.drop, config, str(folder))
            invocation.protection = protection
            if self._early:
                self._preload(self._early)
                self._loaded[self._kind_of(invocation)] = self._early
            try:
                yield
            finally:
                self.end_all()

    @property
    def has_the_real_seed(self) -> bool:
        """Whether new pytests are forked from the real run, and so order their sets as it does."""
        return bool(self._early and self._early.template.is_alive)

    def take_turn(self, rest: Callable[[], None] | None = None) -> None:
        """Ends the processes of the last runner, whose fixtures may hold a port or a database.

        `rest` does the same for the caller, once another's turn comes.
        """
        last, self._rest = self._rest, rest
        if last and last != rest:
            last()

    def template_for(
        self, invocation: Invocation, changed: Collection[str], check: Check
    ) -> Template | None:
        """Returns a template to fork, or None if a fork would not load the `changed` files."""
        if not self.may_preload or invocation.python != sys.executable:
            return None
        if (kind := self._kind_of(invocation)) not in self._loaded:
            if changed:  # it has to start on today's code
                return None
            self._loaded[kind] = self._load(invocation, check)
        loaded = self._loaded[kind]
        is_fit = loaded and loaded.template.is_alive and not is_among(changed, loaded.files)
        return loaded.template if loaded and is_fit else None

    def run_command(self, command: Command, go: Go, deadline: Deadline) -> Observation:
        """Runs a command as a user would. Raises CannotStart if that does not reach the test."""
        with deadline.checking():
            deadline.check()
            self.take_turn()
            began = time.monotonic()
            child = self.standby.take(command, deadline.check)
            channel = child.connect(deadline.check, go, command.session)
            if not command.template:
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

    def end_all(self) -> None:
        """Ends every process but the templates."""
        self.standby.dismiss()
        self.take_turn()

    def close(self) -> None:
        if self.fork:
            self.fork.close()
        self._cleanup.close()

    @functools.cached_property
    def _temp(self) -> Path:
        self._cleanup.enter_context(removing(temp := make_temp()))
        return temp

    def _preload(self, loaded: Loaded) -> None:
        given, root = self._invocation.environment, self._invocation.config.rootpath
        variables = {name for name, _ in given.items() ^ os.environ.items()}
        variables |= {name for name, value in given.items() if str(root) in value}
        variables -= {"PATH", "VIRTUAL_ENV"}  # which checkouts leave as they are
        libraries = Libraries.of_this_process(root, self.references.upgraded(), variables)
        loaded.template.prepare(libraries)
        loaded.files.update(imported_files(libraries.modules))

    def _kind_of(self, invocation: Invocation) -> object:
        """Returns its template's key. One serves all checkouts, unless it has project code."""
        place = None if self._early else invocation.moved(invocation.folder)
        return invocation.environment.get(HASH_SEED), place

    def _load(self, invocation: Invocation, check: Check) -> Loaded | None:
        arguments = invocation.arguments(invocation.config.rootpath, optional=True)
        with contextlib.suppress(CannotStart):
            template, files = left_by(Command(invocation, arguments), Go(), check, self._cleanup)
            self._cleanup.callback(template.close)
            self._preload(loaded := Loaded(template, {*files}))
            return loaded
        return None
