"""The guard around a rerun: it records the unchanged test, and holds candidates to that.

Whatever it lets a rerun do to a file, it saves that file first.
"""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import threading
import traceback
import types
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from .. import system
from . import audit, disk
from .audit import DESTRUCTIVE, FILE_VERBS, Action, Verb
from .children import VARIABLE, ChildLog, Entry, Life, start_time, with_guard, without_guard
from .disk import paths, real
from .journal import CannotSave
from .rules import LOOPBACK, OWN_PROCESS, PRIVATE, Effect, Footprint, Rules, read_rules, write_rules
from .wrappers import wrapped

_LOOPBACK = re.compile(LOOPBACK)
_PYTEST_VARIABLE = "PYTEST_CURRENT_TEST"
_FILLING = (Verb.WRITE, Verb.APPEND, Verb.OPEN_DATABASE)
_for_life = contextlib.ExitStack()


class Guard:
    def __init__(self, rules: Rules, life: Life = Life.TEST) -> None:
        self.seen = Footprint()
        self.refusal = ""
        self.unsaved = ""  # the refusal was for this path, which could not be saved
        # The lines that were running when the unchanged test changed its world.
        self.lines: set[tuple[str, int]] = set()
        self._feeding: set[tuple[str, int]] = set()  # the lines that give a child its input
        self.life = life  # of the children that start now
        self.changes = rules.changes
        self._rules = rules
        self._log = ChildLog(self.changes.folder)
        temp = re.escape(rules.scratch[0])
        self._temp_paths = re.compile(temp + r"(?:[/\\](?!\.\.)[\w.+-]*)*")
        self._reads_since: int | None = None
        self._own_ports: set[object] = set()
        self._environment: dict[str, str] = {}
        self._folder = paths.realpath(real.getcwd())
        self._pid: int | None = real.getpid()  # any other process is a child
        self._has_children = self._has_written = False
        self._thread = threading.local()

    @contextlib.contextmanager
    def watching(self, allowed: Footprint | None, reads_since: int | None = None) -> Iterator[None]:
        self._rules = self._rules._replace(allowed=allowed)
        self._reads_since = reads_since
        self.seen, self.refusal, self.unsaved, self._has_written = Footprint(), "", "", False
        self._environment = self._environment or dict(real.environ)
        with audit.unheard():
            self._log.news()
            self._update_children()
        try:
            with audit.listening(self._consider, reads=reads_since is not None), wrapped(self):
                yield
        finally:
            if self._has_children:
                _set_for_children(real.environ)
            if not self._is_child:
                self._hear_from_children()

    @contextlib.contextmanager
    def watching_as_child(self) -> Iterator[None]:
        self._pid, self._environment = None, dict(real.environ)
        with audit.listening(self._consider), wrapped(self):
            yield

    @contextlib.contextmanager
    def reporting(self) -> Iterator[set[types.CodeType]]:
        """Plugins are told of a result. Files will be put back, but other news must not get out.

        Yields the code that was running whenever it had to step in.
        """
        self._thread.silenced = silenced = set[types.CodeType]()
        try:
            yield silenced
        finally:
            self._thread.silenced = None

    def save(self, action: Action) -> None:
        if action.verb is Verb.APPEND and not self._rules.undoes_append(action.target):
            return
        with audit.unheard():
            try:
                self.changes.save_before(action, self._rules.is_scratch)
            except CannotSave as error:
                self.unsaved = self.unsaved or str(error)
                self._log.add(Entry.UNSAVED, str(error))
                self._refuse(f"{action.verb} {error}")

    def report_guarded(self, pids: Iterable[int]) -> None:
        with audit.unheard():
            for pid in pids:
                self._log.add(Entry.GUARDED, pid)

    def note_port(self, port: int) -> None:
        self._own_ports.add(port)

    @contextlib.contextmanager
    def starting(self, options: dict[str, Any]) -> Iterator[None]:
        if not audit.is_listening(self._consider):
            yield
            return
        if options.get("env") is not None:
            options["env"] = with_guard(options["env"], self.changes.folder, self.life)
        self._thread.is_in_popen = True
        try:
            yield
        finally:
            self._thread.is_in_popen = False

    def note_start(self, pid: int, command: Any, options: dict[str, Any]) -> None:
        if audit.is_listening(self._consider):
            is_fed = options.get("stdin") not in (None, subprocess.DEVNULL)
            program = audit.words_of(command)[0]
            with audit.unheard():
                self._log_start(pid, program, is_fed=is_fed or bool(options.get("pass_fds")))
            if is_fed:
                self.note_input()

    def note_input(self) -> None:
        if self._rules.allowed is None:
            self._feeding.update(_lines())

    @property
    def _is_child(self) -> bool:
        return bool(real.getpid() != self._pid)

    def _consider(self, action: Action) -> None:
        if action.verb is Verb.READ:
            self._note_read(action.target)
            return
        if action.verb is Verb.FORK:
            self._note_fork(is_over=bool(action.detail))
            return
        if self._is_child:  # it may outlive the rerun that started it
            with contextlib.suppress(OSError, EOFError):
                self._rules = read_rules(self.changes.folder)
        effect = self._effect(action)
        if self._rules.allowed is None and action.target != _PYTEST_VARIABLE:
            if action.verb in OWN_PROCESS or (effect and effect.verb in DESTRUCTIVE):
                self.lines.update(_lines())
        if effect and _cannot_succeed(effect):
            self._note(effect)
            return
        if getattr(self._thread, "silenced", None) is not None:
            self._hold_back_news(effect)
        else:
            self._judge(effect)
        self.save(action)
        self._has_written |= action.verb in _FILLING and self.life is Life.TEST
        if action.verb is Verb.START:
            self._prepare_start(action)

    def _judge(self, effect: Effect | None) -> None:
        allowed = self._rules.allowed
        if effect and allowed and not allowed.allows(effect):
            self._refuse(f"{effect.verb} {effect.target.partition(PRIVATE)[0]}")
        if effect:
            self._note(effect)

    def _hold_back_news(self, effect: Effect | None) -> None:
        if effect and effect.verb not in (*FILE_VERBS, *OWN_PROCESS):
            if not (self._rules.allowed or self.seen).allows(effect):
                self._thread.silenced.update(code for code, _ in _stack())
                audit.refuse("pytest-minimize keeps its reruns from being reported")

    def _note(self, effect: Effect) -> None:
        if self._rules.allowed is None or self._rules.allowed.is_loose:
            if self._is_child and effect not in self.seen.effects:
                self._log.add(Entry.EFFECT, *effect)
            self.seen.note(effect)

    def _refuse(self, what: str) -> NoReturn:
        self.refusal = self.refusal or what
        if self._is_child:
            self._log.add(Entry.REFUSED, what)
        audit.refuse(f"pytest-minimize did not let it {self.refusal}")

    def _note_read(self, path: str) -> None:
        found = disk.status(path)
        is_new = found and self._reads_since and found.st_mtime_ns >= self._reads_since
        if is_new and not disk.is_folder(path) and not self._rules.is_scratch(path):
            if not path.startswith(("/dev/", "/sys/")):
                self.seen.new_files_read.add(path)

    def _update_children(self) -> None:
        """Those that still run follow the rules of this rerun."""
        if disk.status(paths.join(self.changes.folder, "rules")):
            self._prepare_children()

    def _prepare_children(self) -> None:
        self._has_children = True
        if not self._is_child:
            write_rules(self._rules._replace(own_ports=frozenset(self._own_ports)))

    def _prepare_start(self, action: Action) -> None:
        self._prepare_children()
        _set_for_children(with_guard(real.environ, self.changes.folder, self.life))
        if not getattr(self._thread, "is_in_popen", False):
            is_python = action.target == audit.MULTIPROCESSING
            self._log_start(0, "" if is_python else action.target, is_fed=False)

    def _note_fork(self, *, is_over: bool) -> None:
        if is_over:
            self._log_start(real.getpid(), "", is_fed=False)
        else:
            self._prepare_children()

    def _log_start(self, pid: int, command: str, *, is_fed: bool) -> None:
        """With no command, the child is known to be guarded."""
        program = paths.basename(command.partition(" ")[0])
        is_fed = is_fed or (self._has_written and self.life is Life.TEST)
        self._log.add(Entry.STARTED, pid, pid and start_time(pid), self.life, program, is_fed)

    def _hear_from_children(self) -> None:
        news = self._log.news()
        guarded = {fields[0] for entry, *fields in news if entry == Entry.GUARDED}
        started = [fields for entry, *fields in news if entry == Entry.STARTED]
        unwatched = {program for pid, _, _, program, _ in started if program and pid not in guarded}
        self.seen.unwatched |= unwatched
        if unwatched and any(is_fed for *_, is_fed in started):  # a child can hand its input on
            self.seen.given_data |= unwatched
            self.lines |= self._feeding
        self._feeding.clear()
        for entry, *fields in news:
            if entry == Entry.EFFECT:
                self.seen.note(Effect(Verb(fields[0]), fields[1]))
            elif entry == Entry.REFUSED:
                self.refusal = self.refusal or fields[0]
            elif entry == Entry.UNSAVED:
                self.unsaved = self.unsaved or fields[0]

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
        if self._rules.is_scratch(target) or (verb is Verb.ENTER and target == self._folder):
            return None
        if verb in (Verb.CONNECT, Verb.LISTEN) and detail is not None:
            is_own = detail in self._own_ports or detail in self._rules.own_ports
            if (is_own or (detail == 0 and verb is Verb.LISTEN)) and _LOOPBACK.fullmatch(target):
                return None
            return Effect(verb, f"{target}:{detail}")
        return Effect(verb, target)

    def _portable(self, text: str) -> str:
        return self._temp_paths.sub("<temp>", text)


def _stack() -> list[tuple[types.CodeType, int]]:
    return [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe(1))]


def _lines() -> list[tuple[str, int]]:
    return [(code.co_filename, line) for code, line in _stack()]


def _set_for_children(variables: dict[str, str] | os._Environ[str]) -> None:
    """Children inherit these, while the test does not see them in os.environ."""
    with audit.unheard():
        for name in ("PYTHONPATH", VARIABLE):
            if name in variables:
                real.putenv(name, variables[name])
            else:
                real.unsetenv(name)


def _cannot_succeed(effect: Effect) -> bool:
    """As in mkdir(exist_ok=True) and unlink(missing_ok=True)."""
    if effect.verb is Verb.CREATE:
        return disk.status(effect.target) is not None
    missing_matters = effect.verb in (Verb.DELETE, Verb.DELETE_TREE, Verb.ALTER)
    unresolved = effect.target.startswith("/descriptor/")
    return missing_matters and not unresolved and disk.status(effect.target) is None


def start_in_child() -> None:
    """For a Python process that a rerun, or the plugin, has started."""
    life, _, folder = os.environ[VARIABLE].partition(" ")
    plain = without_guard(os.environ)
    for name in ("PYTHONPATH", VARIABLE):
        del os.environ[name]
    os.environ.update(plain)
    guard = Guard(read_rules(folder), Life(life))
    _for_life.enter_context(guard.watching_as_child())
    guard.report_guarded(system.own_pids())


def stop_in_child() -> None:
    _for_life.close()
