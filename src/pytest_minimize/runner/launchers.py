"""The ways in which one run can get a process."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from .. import system
from ..guard import repair
from ..guard.rules import Footprint, Protection
from ..guard.servers import Servers
from ..options import Settings
from ..paths import make_temp, project_modules
from . import databases
from .collected import Collected, ForkLauncher
from .deadline import Deadline
from .descriptors import open_database
from .invocation import HASH_SEED, Invocation
from .preloaded import Libraries, Preloaded, imported_files
from .process import CannotStart, Channel, Check, OtherProcess
from .protocol import Job, Timeout
from .reaper import removing
from .references import References
from .scenario import Ending, Observation
from .spawn import Child, Session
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
    files: Collection[str]

    @classmethod
    def early(cls, config: pytest.Config, settings: Settings) -> Loaded | None:
        """Parks a copy of the real run before its first conftest, which saves starting a Python."""
        if may_fork(settings) and not project_modules() and not open_database(config):
            with contextlib.suppress(OSError):
                template = Template.of_this_process(config, Preloaded(config))
                config.add_cleanup(template.close)
                return cls(template, imported_files())
        return None

    def has_imported(self, names: Collection[str]) -> bool:
        """Returns whether it has any of these files, as it does if the project is a plugin."""
        paths = (name.split("/") for name in names)
        return any("/".join(parts[n:]) in self.files for parts in paths for n in range(len(parts)))


class NewPytests:
    """A launcher for which each runner is a new pytest, or a fork of one that collected once."""

    name = "spawn"
    fresh = True

    def __init__(
        self,
        invocation: Invocation,
        template: Callable[[Check], Template | None] = lambda check: None,
        session: Callable[[], Session | None] = lambda: None,
        *,
        collects_once: bool = False,
    ) -> None:
        self.hash_seed: int | None = None  # of all its processes
        self._invocation, self._template, self._session = invocation, template, session
        self._collects_once = collects_once
        self._forks: ForkLauncher | None = None
        self._cleanup = contextlib.ExitStack()

    def start(self, job: Job, check: Check) -> OtherProcess:
        invocation = self._invocation.with_hash_seed(self.hash_seed)
        arguments = invocation.arguments(job.addresses[-1].path, optional=True)
        job = self._moved(job)
        child = functools.partial(Child, invocation, arguments, job)
        if not self._collects_once:
            return child(self._template(check), self._session()).as_runner(job, check)
        if self._forks is None:
            start = functools.partial(child, self._template(check), self._session())
            self._forks = ForkLauncher(_left_by(start, check, self._cleanup)[0])
            self._cleanup.callback(self._forks.close)
        return self._forks.start(job, check)

    def close(self) -> None:
        self._forks = None
        self._cleanup.close()

    def _moved(self, job: Job) -> Job:
        def path(old: Path) -> Path:
            return Path(self._invocation.moved(old))

        return replace(
            job,
            protection=self._invocation.protection,
            addresses=tuple(replace(each, path=path(each.path)) for each in job.addresses),
            files=tuple(map(path, job.files)),
            edited_files=frozenset(map(path, job.edited_files)),
        )


def _left_by(
    start: Callable[[socket.socket], Child], check: Check, cleanup: contextlib.ExitStack
) -> tuple[Template, Channel]:
    """Returns the template that a new pytest leaves, and the channel to that pytest."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        channel = (child := start(theirs)).connect(check)
        cleanup.callback(child.end, patient=True)
        cleanup.callback(channel.close)
        return Template(ours.dup()), channel


class Launchers:
    def __init__(self, invocation: Invocation, settings: Settings, early: Loaded | None) -> None:
        self.fork: ForkLauncher | None = None
        self.spawn = NewPytests(invocation)
        self.references = References(settings.against, invocation, lambda: self._temp)
        self.startup_seconds = 1.0  # of a new pytest; a guess until one has been timed
        self.may_preload = may_fork(settings)
        self._invocation, self._settings, self._early = invocation, settings, early
        self._loaded: dict[object, Loaded | None] = {}
        self._waiting: dict[object, Child] = {}
        self._cleanup = contextlib.ExitStack()

    def prepare(self, session: pytest.Session) -> None:
        """Parks a copy of this process. It has to come before the first test."""
        if session.items and may_fork(self._settings) and not open_database(session.config):
            with contextlib.suppress(OSError):  # a new pytest will have to do
                self.fork = ForkLauncher(
                    Template.of_this_process(session.config, Collected(session))
                )
        self.references.note_tests(session.items)

    @contextlib.contextmanager
    def protecting(self, servers: Servers) -> Iterator[None]:
        """Reruns happen only in here."""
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
                self._early.template.prepare(self._libraries)
                self._loaded[self._kind_of(invocation)] = self._early
            try:
                yield
            finally:
                self.dismiss()

    @property
    def has_the_real_seed(self) -> bool:
        """Whether new pytests are forked from the real run, and so order their sets as it does."""
        return bool(self._early and self._early.template.is_alive)

    def template_for(
        self, invocation: Invocation, changed: Collection[str], check: Check
    ) -> Template | None:
        """Returns None if a fork would not load the code in which those files are `changed`."""
        if not self.may_preload or invocation.python != sys.executable:
            return None
        if (kind := self._kind_of(invocation)) not in self._loaded:
            if changed:  # it has to start on today's code
                return None
            self._loaded[kind] = self._load(invocation, check)
        loaded = self._loaded[kind]
        is_fit = loaded and loaded.template.is_alive and not loaded.has_imported(changed)
        return loaded.template if loaded and is_fit else None

    def expect(self, invocation: Invocation, arguments: Sequence[str]) -> None:
        """Starts a command early, so that Python and pytest load while the search runs."""
        if (key := _key_of(invocation, arguments)) not in self._waiting:
            self._waiting[key] = Child(invocation, arguments)

    def dismiss(self) -> None:
        """Ends the commands that were expected in vain."""
        while self._waiting:
            self._waiting.popitem()[1].end(patient=False)

    def run_command(
        self,
        invocation: Invocation,
        arguments: Sequence[str],
        deadline: Deadline,
        *,
        timeout: Timeout | None,
        template: Template | None = None,
        allowed: Footprint | None = None,
        session: Session | None = None,
    ) -> Observation:
        """Runs it as a user would. Raises CannotStart if that does not reach the test."""
        with deadline.checking():
            deadline.check()
            began = time.monotonic()
            child = self._waiting.pop(_key_of(invocation, arguments), None)
            child = child or Child(invocation, arguments, None, template, session)
            channel = child.connect(deadline.check, allowed, timeout)
            if not template:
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
        self._cleanup.close()

    @functools.cached_property
    def _temp(self) -> Path:
        self._cleanup.enter_context(removing(temp := make_temp()))
        return temp

    @functools.cached_property
    def _libraries(self) -> Libraries:
        given, root = self._invocation.environment, str(self._invocation.config.rootpath)
        variables = {name for name, _ in given.items() ^ os.environ.items()}
        variables |= {name for name, value in given.items() if root in value}
        variables -= {"PATH", "VIRTUAL_ENV"}  # which checkouts leave as they are
        return Libraries.of_this_process(self.references.packages_that_may_differ(), variables)

    def _kind_of(self, invocation: Invocation) -> object:
        """One template serves every checkout, unless it has had to import some of the project."""
        place = None if self._early else invocation.moved(invocation.folder)
        return invocation.environment.get(HASH_SEED), place

    def _load(self, invocation: Invocation, check: Check) -> Loaded | None:
        arguments = invocation.arguments(invocation.config.rootpath, optional=True)
        with contextlib.suppress(CannotStart, EOFError):
            start = functools.partial(Child, invocation, arguments, None, None, None)
            template, channel = _left_by(start, check, self._cleanup)
            self._cleanup.callback(template.close)
            template.prepare(self._libraries)
            return Loaded(template, channel.await_message(check))
        return None


def _key_of(invocation: Invocation, arguments: Sequence[str]) -> object:
    return (*invocation.to_run(arguments), *invocation.environment.items(), *invocation.moves)
