"""The guard around a rerun: it records the unchanged test, and holds candidates to that.

Whatever it lets a rerun do to a file happens to a private copy.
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
from hashlib import sha256
from typing import Any, NoReturn

from .. import events, system
from . import audit, disk, drivers, programs, redirect
from .audit import DESTRUCTIVE, FILE_VERBS, Action, Verb
from .children import VARIABLE, ChildLog, Entry, Life, start_time, with_guard, without_guard
from .disk import paths, real
from .files import PrivateFiles
from .patching import functions_named
from .reach import Reach
from .rules import LOOPBACK, OWN_PROCESS, PRIVATE, Effect, Footprint, Rules, read_rules, write_rules
from .servers import Server
from .wrappers import wrapped

_LOOPBACK = re.compile(LOOPBACK)
_PYTEST_VARIABLE = "PYTEST_CURRENT_TEST"
_FILLING = (Verb.WRITE, Verb.APPEND, Verb.OPEN_DATABASE)
_for_life = contextlib.ExitStack()


class Guard:
    def __init__(self, rules: Rules, life: Life = Life.TEST) -> None:
        self.seen = Footprint()
        self.refusal = ""
        self.unsaved = ""  # the refusal was for this path, which could not be kept safe
        # The lines that were running when the unchanged test changed its world.
        self.lines: set[tuple[str, int]] = set()
        self._feeding: set[tuple[str, int]] = set()  # the lines that give a child its input
        self.life = Life.RUNNER if life is Life.SESSION else life  # of the children that start now
        is_free = life is Life.SESSION and rules.is_as_in_a_plain_run
        with events.unheard:
            self.files = PrivateFiles(rules, self._give_up)
            self._reach = Reach(None if is_free else rules.protection.servers)
        self._log = ChildLog(rules.folder)
        temp = re.escape(rules.scratch[0])
        self._temp_paths = re.compile(temp + r"(?:[/\\](?!\.\.)[\w.+-]*)*")
        self._reads_since: int | None = None
        self._own_ports: set[object] = set()
        self._unwatched: dict[int, tuple[str, str]] = {}  # programs, with their start times, by id
        self._environment: dict[str, str] = {}
        self._folder = self.files.overlay.public(paths.realpath(real.getcwd()))
        self._pid: int | None = real.getpid()  # any other process is a child
        self._has_children = self._has_written = False
        self._thread = threading.local()

    @property
    def _rules(self) -> Rules:
        return self.files.rules

    @contextlib.contextmanager
    def watching(self, allowed: Footprint | None, reads_since: int | None = None) -> Iterator[None]:
        self.files.rules = self._rules._replace(allowed=allowed)
        self._reads_since = reads_since
        self.seen, self.refusal, self.unsaved, self._has_written = Footprint(), "", "", False
        self.files.seen = self.seen
        self._environment = self._environment or dict(real.environ)
        with events.unheard:
            self._log.news()
            self._update_children()
        try:
            with self._in_effect():
                yield
        finally:
            if self._has_children:
                _set_for_children(real.environ)
            if not self._is_child:
                with events.unheard:
                    self._hear_from_children()
                self.seen.down = set(self._reach.down)
                self.seen.engines = set() if self._reach.has_a_new_one else {*self._reach.engines}

    @contextlib.contextmanager
    def watching_as_child(self) -> Iterator[None]:
        self._pid, self._environment = None, dict(real.environ)
        self.files.overlay.is_shared = True
        with self._in_effect():
            yield

    @contextlib.contextmanager
    def _in_effect(self) -> Iterator[None]:
        drivers.install()
        with redirect.writing_to(self.files):
            for owner, name in functions_named(self._rules.protection.native.functions):
                redirect.hand_copies_to(owner, name)
            with (
                audit.listening(self._consider, reads=self._reads_since is not None),
                wrapped(self),
            ):
                yield

    @contextlib.contextmanager
    def reporting(self) -> Iterator[set[types.CodeType]]:
        """Plugins are told of a result. Their files are copies, but other news must not get out.

        Yields the code that was running whenever it had to step in.
        """
        self._thread.silenced = silenced = set[types.CodeType]()
        try:
            yield silenced
        finally:
            self._thread.silenced = None

    def look_at_connections(self) -> None:
        """Notes the servers that native code has reached, as far as its connections are open."""
        with events.unheard:
            for server in self._reach.reached_unseen():
                self.seen.has_got_through = True
                self.note_server(self._reach.name_of(server))

    def take_servers(self) -> list[str]:
        """Returns those that were off limits so far, and lets the next test start with none."""
        with events.unheard:
            if self._has_children:
                self._hear_from_children()
        servers, self.seen.servers = sorted(self.seen.servers), set()
        self.refusal = "" if servers else self.refusal
        return servers

    def note_server(self, name: str) -> None:
        """For one that is off limits."""
        self.seen.servers.add(name)
        self.refusal = (
            self.refusal or f"reach the server {name}, which --minimize-disposable does not name"
        )
        if self._is_child:
            self._log.add(Entry.SERVER, name)

    def report_guarded(self, pids: Iterable[int]) -> None:
        with events.unheard:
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
            options["env"] = with_guard(options["env"], self._rules.folder, self.life)
        with events.unheard:
            self._send_to_copies(options)
        self._thread.is_in_popen, self._thread.is_unwatched = True, False
        try:
            yield
        finally:
            self._thread.is_in_popen = False

    def note_start(self, pid: int, command: Any, options: dict[str, Any]) -> None:
        if not audit.is_listening(self._consider):
            return
        is_fed = options.get("stdin") not in (None, subprocess.DEVNULL)
        program = audit.words_of(command)[0]
        if is_fed:
            self.note_input(pid, None)
        with events.unheard:
            self._log_start(pid, program, is_fed=is_fed or bool(options.get("pass_fds")))
            if not self._thread.is_unwatched:
                return
            self._unwatched[pid] = paths.basename(program.partition(" ")[0]), start_time(pid)
            allowed = self._rules.allowed
            if self._rules.protection.servers and (allowed is None or allowed.is_for_other_code):
                if server := programs.first_server(pid, self._reach.is_known):
                    self.seen.has_got_through = True
                    self.note_server(self._reach.name_of(server))

    def note_input(self, pid: int, data: Any) -> None:
        if self._rules.allowed is None:
            self._feeding.update(_lines())
        if data and pid in self._unwatched and audit.is_listening(self._consider):
            with events.unheard:
                content = data.encode(errors="replace") if isinstance(data, str) else bytes(data)
                self._judge(self._feeding_of(self._unwatched[pid][0], content))
                self._show_files()

    @property
    def _is_child(self) -> bool:
        return bool(real.getpid() != self._pid)

    def _consider(self, action: Action) -> None:
        verb, target, detail = action
        if verb is Verb.READ:
            self._note_read(target)
            return
        if verb is Verb.FORK:
            self._note_fork(is_over=bool(detail))
            return
        if self._is_child:  # it may outlive the rerun that started it
            with contextlib.suppress(OSError, EOFError):
                self.files.rules = read_rules(self._rules.folder)
        if verb is Verb.HAVE_CONNECTED:
            self._judge_server(detail)
            return
        if verb is Verb.LOOK_UP:
            self._reach.note_name(target, detail)
        effect = self._effect(action)
        if self._rules.allowed is None and target != _PYTEST_VARIABLE:
            is_engine = verb is Verb.CONNECT and detail.starts_containers
            if verb in OWN_PROCESS or is_engine or (effect and effect.verb in DESTRUCTIVE):
                self.lines.update(_lines())
        if effect and self._cannot_succeed(effect):
            self._note(effect)
            return
        if getattr(self._thread, "silenced", None) is not None:
            self._hold_back_news(effect)
        elif verb is not Verb.START:
            if effect and verb is Verb.CONNECT:
                self._judge_server(detail)
            if effect and self._reach.is_named(action):
                self._note(effect)
            else:
                self._judge(effect)
        self._has_written |= verb in _FILLING and self.life is Life.TEST
        if verb is Verb.START and effect:
            self._start(action, effect)
        elif verb in (Verb.CONNECT, Verb.LISTEN):
            self._before_socket(action)
        elif effect and verb in FILE_VERBS and not redirect.is_redirected():
            self._before_change_in_place(action)

    def _judge_server(self, server: Server) -> None:
        allowed = self._rules.allowed
        had_a_new_one = self._reach.has_a_new_one
        if self._reach.is_off_limits(server, allowed.down if allowed else ()):
            self.note_server(self._reach.name_of(server))
            self._refuse(self.refusal)
        if self._is_child and self._reach.has_a_new_one and not had_a_new_one:
            self._log.add(Entry.NEW_SERVER)

    def _start(self, action: Action, effect: Effect) -> None:
        (words, folder, variables), allowed = action.detail, self._rules.allowed
        overlay = self.files.overlay
        is_guarded = not words or programs.will_be_guarded(words, folder, variables, overlay)
        if is_guarded and allowed and allowed.is_for_other_code:
            self._note(effect)
        else:
            self._judge(effect)
        if not is_guarded:
            if allowed is None or allowed.is_for_other_code or allowed.holds_input:
                for content in programs.files_named(words, folder, overlay):
                    self._judge(self._feeding_of(paths.basename(words[0]), content))
            self._thread.is_unwatched = self.files.has_started_a_program = True
            self._show_files()
        self._prepare_start(action)

    def _feeding_of(self, program: str, content: bytes) -> Effect:
        text = self._portable(content.decode(errors="replace"))
        return Effect(Verb.FEED, f"{program}{PRIVATE}{sha256(text.encode()).hexdigest()}")

    def _send_to_copies(self, options: dict[str, Any]) -> None:
        """Changes the arguments of a Popen."""
        overlay, given = self.files.overlay, options.get("args")
        start = paths.join(real.getcwd(), real.fsdecode(options.get("cwd") or ""))
        folder = overlay.resolve(start, follow=True)[0]
        if isinstance(given, list | tuple):
            own = [self.files.with_own_logs(word, folder) for word in given]
            options["args"] = given if own == list(given) else own
        elif given is not None:
            options["args"] = self.files.with_own_logs(given, folder)
        if options.get("cwd") and (claimed := overlay.claim_of(folder)):
            self.files.show([claimed], is_lasting=self.life is Life.RUNNER)

    def _show_files(self) -> None:
        """A program that has no guard would read the real files, and act on what they say."""
        self.files.overlay.catch_up()
        self.files.show(self.files.overlay.outermost(), is_lasting=self.life is Life.RUNNER)

    def _before_socket(self, action: Action) -> None:
        if action.detail.port is None and (claimed := self.files.overlay.claim_of(action.target)):
            self.files.show([claimed], is_lasting=self.life is Life.RUNNER)
        elif action.verb is Verb.CONNECT and self.files.overlay.claims:
            if any(began == start_time(pid) for pid, (_, began) in self._unwatched.items()):
                self._show_files()  # the server may be one of those programs

    def _before_change_in_place(self, action: Action) -> None:
        if action.verb is Verb.OPEN_DATABASE and self._rules.protection.is_strict:
            self._give_up(f"{action.target}, which it opens in a way that no copy can stand in for")
        if action.verb not in (Verb.DELETE_TREE, Verb.APPEND, Verb.OPEN_DATABASE):
            self.files.before_change_in_place(action.target)

    def _give_up(self, what: str) -> NoReturn:
        self.unsaved = self.unsaved or what
        self._log.add(Entry.UNSAVED, what)
        self._refuse(f"change {what}")

    def _cannot_succeed(self, effect: Effect) -> bool:
        """As in mkdir(exist_ok=True) and unlink(missing_ok=True)."""
        if effect.verb not in (Verb.CREATE, Verb.DELETE, Verb.DELETE_TREE, Verb.ALTER):
            return False
        is_there = disk.status(self.files.overlay.locate(effect.target)) is not None
        return is_there == (effect.verb is Verb.CREATE) and "/descriptor/" not in effect.target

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
        allowed = self._rules.allowed
        if allowed is None or allowed.is_loose or allowed.is_for_other_code:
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
        if disk.status(paths.join(self._rules.folder, "rules")):
            self._prepare_children()

    def _prepare_children(self) -> None:
        self._has_children = self.files.overlay.is_shared = True
        if not self._is_child:
            write_rules(self._rules._replace(own_ports=frozenset(self._own_ports)))

    def _prepare_start(self, action: Action) -> None:
        self._prepare_children()
        _set_for_children(with_guard(real.environ, self._rules.folder, self.life))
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
            elif entry == Entry.SERVER:
                self.note_server(fields[0])
            elif entry == Entry.NEW_SERVER:
                self._reach.has_a_new_one = True

    def _effect(self, action: Action) -> Effect | None:
        """The action in terms that hold in any runner, or None if it concerns no one else."""
        verb, target, detail = action
        if verb is Verb.START:
            changes = sorted(detail.variables.items() ^ self._environment.items())
            shown = (f"{n}={v}" if detail.variables.get(n) == v else f"-{n}" for n, v in changes)
            settings = " ".join(s for s in shown if not s.lstrip("-").startswith(_PYTEST_VARIABLE))
            return Effect(verb, self._portable(f"{target}{PRIVATE}{settings}"))
        if verb in (Verb.SET, Verb.UNSET):
            if target == _PYTEST_VARIABLE or self._environment.get(target) == detail:
                return None  # it only puts back what was there
            return Effect(verb, self._portable(f"{target}{PRIVATE}{detail}"))
        if self._rules.is_scratch(target) or (verb is Verb.ENTER and target == self._folder):
            return None
        if verb in (Verb.CONNECT, Verb.LISTEN) and _LOOPBACK.fullmatch(detail.host):
            if detail.port in (
                *self._own_ports,
                *self._rules.own_ports,
                *[0] * (verb is Verb.LISTEN),
            ):
                return None
        return Effect(verb, target)

    def _portable(self, text: str) -> str:
        return self._temp_paths.sub("<temp>", text)


def _stack() -> list[tuple[types.CodeType, int]]:
    return [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe(1))]


def _lines() -> list[tuple[str, int]]:
    return [(code.co_filename, line) for code, line in _stack()]


def _set_for_children(variables: dict[str, str] | os._Environ[str]) -> None:
    """Children inherit these, while the test does not see them in os.environ."""
    with events.unheard:
        for name in ("PYTHONPATH", VARIABLE):
            if name in variables:
                real.putenv(name, variables[name])
            else:
                real.unsetenv(name)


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
