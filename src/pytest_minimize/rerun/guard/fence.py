"""The guard around a rerun: it records the unchanged test, and holds candidates to that."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...steps.facts import Line
from ...subjects.trace import lines_running
from .audit import DESTRUCTIVE, Action, Refused, Verb, listening
from .backups import Backup, back_up
from .footprint import PRIVATE, Effect, Footprint, file_state, is_inside

_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1?|0\.0\.0\.0|")
_PYTEST_VARIABLE = "PYTEST_CURRENT_TEST"
_SURROUNDINGS = (Verb.SET, Verb.UNSET, Verb.ENTER)


class Fence:
    def __init__(self, temp: Path) -> None:
        self.seen = Footprint()
        self.refusal = ""
        self.lines: set[Line] = set()  # that were running when the unchanged test changed its world
        self.backups: dict[str, Backup] = {}
        self._read: set[str] = set()
        self._temp = str(temp)
        self._temp_paths = re.compile(re.escape(self._temp) + r"(?:[/\\](?!\.\.)[\w.+-]*)*")
        self._allowed: Footprint | None = None
        self._reads_since: int | None = None
        self._own_ports: set[object] = set()
        self._environment: dict[str, str] = {}
        self._folder = os.path.realpath(os.getcwd())

    @contextlib.contextmanager
    def watching(self, allowed: Footprint | None, reads_since: int | None = None) -> Iterator[None]:
        self._reads_since, self._read, self.backups = reads_since, set(), {}
        self.seen, self.refusal, self._allowed = Footprint(), "", allowed
        self._environment = self._environment or dict(os.environ)
        with listening(self._consider, reads=reads_since is not None), self._noting_ports():
            yield

    @contextlib.contextmanager
    def _noting_ports(self) -> Iterator[None]:
        """No audit event tells which port a server was given."""
        kind: Any = socket.SocketType
        bind, own_ports = kind.bind, self._own_ports

        def noting_bind(connection: Any, address: Any) -> None:
            bind(connection, address)
            if isinstance(address, tuple) and address[1:2] == (0,):
                own_ports.add(connection.getsockname()[1])

        python_class = next(c for c in kind.__subclasses__() if c.__module__ == "socket")
        if "bind" in vars(python_class):  # someone else has patched it
            yield
            return
        python_class.bind = noting_bind
        try:
            yield
        finally:
            if vars(python_class).get("bind") is noting_bind:
                del python_class.bind

    def _consider(self, action: Action) -> None:
        if action.verb is Verb.READ:
            self._note_read(action.target)
            return
        effect = self._effect(action)
        if self._allowed is None and action.target != _PYTEST_VARIABLE:
            if action.verb in _SURROUNDINGS or (effect and effect.verb in DESTRUCTIVE):
                self.lines.update(lines_running(sys._getframe()))
        if effect is None:
            return
        if self._allowed and not self._allowed.allows(effect) and not _cannot_succeed(effect):
            self.refusal = self.refusal or f"{effect.verb} {effect.target.partition(PRIVATE)[0]}"
            raise Refused(f"pytest-minimize did not let it {self.refusal}", pytrace=False)
        if effect.verb in DESTRUCTIVE and effect.target in self._read:
            self._read.remove(effect.target)
            if backup := back_up(effect.target):
                self.backups[effect.target] = backup
        if self._allowed is None or self._allowed.is_loose:
            self.seen.note(effect)

    def _note_read(self, path: str) -> None:
        if path not in self.seen.files_before:
            self._read.add(path)
        state = file_state(path)
        is_new = state and self._reads_since and state[0] >= self._reads_since
        if is_new and not is_inside(path, self._temp) and not path.startswith(("/dev/", "/sys/")):
            self.seen.new_files_read.add(path)

    def _effect(self, action: Action) -> Effect | None:
        """The action in terms that hold in any runner, or None if it concerns no one else."""
        verb, target, detail = action
        if verb is Verb.START:
            changes = sorted(detail.items() ^ self._environment.items())
            shown = (f"{n}={v}" if detail.get(n) == v else f"-{n}" for n, v in changes)
            settings = " ".join(s for s in shown if not s.lstrip("-").startswith(_PYTEST_VARIABLE))
            return Effect(verb, self._portable(f"{target}{PRIVATE}{settings}"))
        if verb in (Verb.SET, Verb.UNSET):
            if target == _PYTEST_VARIABLE or self._environment.get(target) == detail:
                return None  # it only puts back what was there
            return Effect(verb, self._portable(f"{target}{PRIVATE}{detail}"))
        if is_inside(target, self._temp) or (verb is Verb.ENTER and target == self._folder):
            return None
        if verb in (Verb.CONNECT, Verb.LISTEN) and detail is not None:
            is_own = detail in self._own_ports or (detail == 0 and verb is Verb.LISTEN)
            if is_own and _LOOPBACK.fullmatch(target):
                return None
            return Effect(verb, f"{target}:{detail}")
        return Effect(verb, target)

    def _portable(self, text: str) -> str:
        return self._temp_paths.sub("<temp>", text)


def _cannot_succeed(effect: Effect) -> bool:
    """As in mkdir(exist_ok=True) and unlink(missing_ok=True)."""
    if effect.verb is Verb.CREATE:
        return file_state(effect.target) is not None
    missing_matters = effect.verb in (Verb.DELETE, Verb.DELETE_TREE, Verb.ALTER)
    unresolved = effect.target.startswith("/descriptor/")
    return missing_matters and not unresolved and file_state(effect.target) is None
