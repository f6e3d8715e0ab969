"""Starting new pytests, each ahead of time if possible."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .collected import ForkLauncher
from .invocation import Invocation
from .process import CannotStart, Check, OtherProcess
from .protocol import Job
from .spawn import Child, Go, Session
from .template import Template


class Command(NamedTuple):
    """How to start a new pytest."""

    invocation: Invocation
    arguments: Sequence[str]
    template: Template | None = None  # to fork it from
    session: Session | None = None

    @property
    def key(self) -> object:
        """A value that is equal for two commands of which either can stand in for the other."""
        invocation = self.invocation
        surroundings = (*invocation.environment.items(), *invocation.moves, *invocation.links)
        rules = invocation.protection.native, self.template
        return (*invocation.to_run(self.arguments), *surroundings, *rules)


def is_among(names: Collection[str], imported: Collection[str]) -> bool:
    """Returns whether any of these files is imported, as one is if the project is a plugin."""
    paths = (name.split("/") for name in names)
    return any("/".join(parts[n:]) in imported for parts in paths for n in range(len(parts)))


class Standby:
    """New pytests that are started ahead of time, so that they load while others work."""

    def __init__(self) -> None:
        self._waiting: dict[object, tuple[Child, set[str]]] = {}

    def start(self, command: Command, changed: Collection[str] = ()) -> None:
        if command.key not in self._waiting:
            self._waiting[command.key] = Child(*command), {*changed}

    def take(self, command: Command, check: Check, changed: Collection[str] = ()) -> Child:
        """Returns the waiting pytest, or a new one if that has loaded a `changed` file."""
        if waiting := self._waiting.pop(command.key, None):
            child, before = waiting
            with contextlib.suppress(CannotStart):
                if not is_among({*before, *changed}, child.imported(check)):
                    return child
            child.end(patient=False)
        return Child(*command)

    def dismiss(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1][0].end(patient=False)


class NewPytests:
    """A launcher for which each runner is a new pytest, or a fork of one that collected once."""

    name = "spawn"
    fresh = True

    def __init__(
        self,
        invocation: Invocation,
        standby: Standby,
        template: Callable[[Check], Template | None] = lambda check: None,
        session: Callable[[], Session | None] = lambda: None,
        changed: Collection[str] = (),
        *,
        collects_once: bool = False,
    ) -> None:
        self.hash_seed: int | None = None  # of all its processes
        self._invocation, self._template, self._session = invocation, template, session
        self._standby, self._changed, self._collects_once = standby, changed, collects_once
        self._forks: ForkLauncher | None = None
        self._cleanup = contextlib.ExitStack()

    def start(self, job: Job, check: Check) -> OtherProcess:
        if self._forks:
            return self._forks.start(self._moved(job), check)
        invocation, session = self._invocation.with_hash_seed(self.hash_seed), self._session()
        arguments = invocation.arguments(job.addresses[-1].path, optional=True)
        command = Command(invocation, arguments, self._template(check), session)
        if self._collects_once:
            template, _ = left_by(command, Go(self._moved(job)), check, self._cleanup)
            self._forks = ForkLauncher(template)
            self._cleanup.callback(self._forks.close)
            return self.start(job, check)
        child = self._standby.take(command, check, self._changed)
        if not job.identity:  # with one, it is started side by side with others
            self._standby.start(command, self._changed)
        return child.as_runner(self._moved(job), check, session)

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


def left_by(
    command: Command, go: Go, check: Check, cleanup: contextlib.ExitStack
) -> tuple[Template, Collection[str]]:
    """Returns the template that a new pytest leaves, and what that imported before any conftest."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        channel = (child := Child(*command, theirs)).connect(check, go, command.session)
        cleanup.callback(child.end, patient=True)
        cleanup.callback(channel.close)
        return Template(ours.dup()), child.imported(check)
