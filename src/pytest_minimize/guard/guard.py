"""The guard around a rerun: it records the unchanged test, and holds candidates to that.

Whatever it lets a rerun do to a file happens to a private copy.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import types
from collections.abc import Iterator
from typing import NoReturn

from .. import events, system
from . import audit, disk, drivers, redirect
from .audit import DESTRUCTIVE, FILE_VERBS, Action, Verb
from .children import VARIABLE, ChildLog, Entry, Life, without_guard
from .disk import paths, real
from .files import PrivateFiles
from .patching import functions_named
from .reach import Reach
from .rules import LOOPBACK, OWN_PROCESS, PRIVATE, Effect, Footprint, Rules, read_rules
from .servers import Server
from .starts import Starts
from .wrappers import wrapped

_LOOPBACK = re.compile(LOOPBACK)
_PYTEST_VARIABLE = "PYTEST_CURRENT_TEST"
_OF_THE_RUN = (_PYTEST_VARIABLE, "PYTEST_MINIMIZE_", "PYTEST_XDIST_")  # they differ by process
_FILLING = (Verb.WRITE, Verb.APPEND, Verb.OPEN_DATABASE)
_for_life = contextlib.ExitStack()
_folders: list[str] = []  # of the guards that this process has had for life


class Guard:
    def __init__(self, rules: Rules, life: Life = Life.TEST) -> None:
        self.seen = Footprint()
        self.refusal = ""
        self.unsaved = ""  # the refusal was for this path, which could not be kept safe
        # The lines that were running when the unchanged test changed its world.
        self.lines: set[tuple[str, int]] = set()
        self.life = Life.RUNNER if life is Life.SESSION else life  # of the children that start now
        is_free = life is Life.SESSION and rules.is_as_in_a_plain_run
        with events.unheard:
            self.files = PrivateFiles(rules, self._give_up)
            self.reach = Reach(None if is_free else rules.protection.servers)
        self.log = ChildLog(rules.folder)
        temp = re.escape(rules.scratch[0])
        self._temp_paths = re.compile(temp + r"(?:[/\\](?!\.\.)[\w.+-]*)*")
        self._reads_since: int | None = None
        self._environment: dict[str, str] = {}
        self._folder = self.files.overlay.public(paths.realpath(real.getcwd()))
        self._pid: int | None = real.getpid()  # any other process is a child
        self.starts = Starts(self)
        self._thread = threading.local()

    @property
    def rules(self) -> Rules:
        return self.files.rules

    @contextlib.contextmanager
    def watching(self, allowed: Footprint | None, reads_since: int | None = None) -> Iterator[None]:
        self.files.rules = self.rules._replace(allowed=allowed)
        self._reads_since = reads_since
        self.seen, self.refusal, self.unsaved = Footprint(), "", ""
        self.files.seen = self.seen
        self._environment = self._environment or dict(real.environ)
        with events.unheard:
            self.log.news()
            self.starts.begin_rerun()
        try:
            with self._in_effect():
                yield
        finally:
            self.starts.end_rerun()
            if not self.is_child:
                with events.unheard:
                    self._hear_from_children()
                self.seen.down = set(self.reach.down)
                self.seen.engines = set() if self.reach.has_a_new_one else {*self.reach.engines}

    @contextlib.contextmanager
    def watching_as_child(self) -> Iterator[None]:
        self._pid, self._environment = None, dict(real.environ)
        self.files.overlay.is_shared = True
        with self._in_effect():
            with events.unheard:
                for pid in system.own_pids():
                    self.log.add(Entry.GUARDED, pid)
            yield

    @contextlib.contextmanager
    def _in_effect(self) -> Iterator[None]:
        drivers.install()
        with redirect.writing_to(self.files):
            for owner, name in functions_named(self.rules.protection.native.functions):
                redirect.hand_copies_to(owner, name)
            wants_reads = self._reads_since is not None
            with audit.listening(self._consider, reads=wants_reads), wrapped(self.starts):
                yield

    @contextlib.contextmanager
    def reporting(self) -> Iterator[set[types.CodeType]]:
        """Surrounds the reports to plugins, whose files are copies but whose news must stay in.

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
            for server in self.reach.reached_unseen():
                self.seen.has_got_through = True
                self.note_server(self.reach.name_of(server))

    def take_servers(self) -> list[str]:
        """Returns the forbidden servers that were reached, and lets the next test start anew."""
        with events.unheard:
            if self.starts.has_children:
                self._hear_from_children()
        servers, self.seen.servers = sorted(self.seen.servers), set()
        self.refusal = "" if servers else self.refusal
        return servers

    def note_server(self, name: str) -> None:
        """Notes that the rerun has reached a server that is off limits."""
        self.seen.servers.add(name)
        refusal = f"reach the server {name}, which --minimize-disposable does not name"
        self.refusal = self.refusal or refusal
        if self.is_child:
            self.log.add(Entry.SERVER, name)

    @property
    def is_listening(self) -> bool:
        return audit.is_listening(self._consider)

    @property
    def is_child(self) -> bool:
        return bool(real.getpid() != self._pid)

    def _consider(self, action: Action) -> None:
        verb, target, detail = action
        if verb is Verb.READ:
            self._note_read(target)
            return
        if verb is Verb.FORK:
            self.starts.note_fork(is_over=bool(detail))
            return
        if self.is_child:  # it may outlive the rerun that started it
            with contextlib.suppress(OSError, EOFError):
                self.files.rules = read_rules(self.rules.folder)
        is_reporting = getattr(self._thread, "silenced", None) is not None
        if verb is Verb.HAVE_CONNECTED:
            if not is_reporting:
                self.judge_server(detail)
            elif self.reach.is_off_limits(detail):
                self._hold_back_news(Effect(verb, target))
            return
        if verb is Verb.LOOK_UP:
            self.reach.note_name(target, detail)
        effect = self._effect(action)
        if self.rules.allowed is None and target != _PYTEST_VARIABLE:
            is_engine = verb is Verb.CONNECT and detail.starts_containers
            if verb in OWN_PROCESS or is_engine or (effect and effect.verb in DESTRUCTIVE):
                self.lines.update(audit.running_lines())
        if effect and self._cannot_succeed(effect):
            self.note(effect)
            return
        if is_reporting:
            self._hold_back_news(effect)
        elif verb is not Verb.START:
            if effect and verb is Verb.CONNECT:
                self.judge_server(detail)
            if effect and self.reach.is_named(action):
                self.note(effect)
            else:
                self.judge(effect)
        self.starts.has_written |= verb in _FILLING and self.life is Life.TEST
        if verb is Verb.START and effect:
            self.starts.before_start(action, effect)
        elif verb in (Verb.CONNECT, Verb.LISTEN):
            self.starts.before_socket(action)
        elif effect and verb in FILE_VERBS and not redirect.is_redirected():
            self._before_change_in_place(action)

    def judge_server(self, server: Server) -> None:
        allowed = self.rules.allowed
        had_a_new_one = self.reach.has_a_new_one
        if self.reach.is_off_limits(server, allowed.down if allowed else ()):
            self.note_server(self.reach.name_of(server))
            self._refuse(self.refusal)
        if self.is_child and self.reach.has_a_new_one and not had_a_new_one:
            self.log.add(Entry.NEW_SERVER)

    def _before_change_in_place(self, action: Action) -> None:
        if action.verb is Verb.OPEN_DATABASE and self.rules.protection.is_strict:
            self._give_up(f"{action.target}, which it opens in a way that no copy can stand in for")
        if action.verb not in (Verb.DELETE_TREE, Verb.APPEND, Verb.OPEN_DATABASE):
            self.files.before_change_in_place(action.target)

    def _give_up(self, what: str) -> NoReturn:
        self.unsaved = self.unsaved or what
        self.log.add(Entry.UNSAVED, what)
        self._refuse(f"change {what}")

    def _cannot_succeed(self, effect: Effect) -> bool:
        """Returns whether it is bound to fail, as in mkdir(exist_ok=True) on an old folder."""
        if effect.verb not in (Verb.CREATE, Verb.DELETE, Verb.DELETE_TREE, Verb.ALTER):
            return False
        is_there = disk.status(self.files.overlay.locate(effect.target)) is not None
        return is_there == (effect.verb is Verb.CREATE) and "/descriptor/" not in effect.target

    def judge(self, effect: Effect | None) -> None:
        allowed = self.rules.allowed
        if effect and allowed and not allowed.allows(effect):
            self._refuse(f"{effect.verb} {effect.target.partition(PRIVATE)[0]}")
        if effect:
            self.note(effect)

    def _hold_back_news(self, effect: Effect | None) -> None:
        if effect and effect.verb not in (*FILE_VERBS, *OWN_PROCESS):
            if not (self.rules.allowed or self.seen).allows(effect):
                self._thread.silenced.update(code for code, _ in audit.stack())
                audit.refuse("pytest-minimize keeps its reruns from being reported")

    def note(self, effect: Effect) -> None:
        allowed = self.rules.allowed
        if allowed is None or allowed.is_loose or allowed.is_for_other_code:
            if self.is_child and effect not in self.seen.effects:
                self.log.add(Entry.EFFECT, *effect)
            self.seen.note(effect)

    def _refuse(self, what: str) -> NoReturn:
        self.refusal = self.refusal or what
        if self.is_child:
            self.log.add(Entry.REFUSED, what)
        audit.refuse(f"pytest-minimize did not let it {self.refusal}")

    def _note_read(self, path: str) -> None:
        found = disk.status(path)
        is_new = found and self._reads_since and found.st_mtime_ns >= self._reads_since
        if is_new and not disk.is_folder(path) and not self.rules.is_scratch(path):
            if not path.startswith(("/dev/", "/sys/")):
                self.seen.new_files_read.add(path)

    def _hear_from_children(self) -> None:
        news = self.log.news()
        self.starts.hear(news)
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
                self.reach.has_a_new_one = True

    def _effect(self, action: Action) -> Effect | None:
        """Returns the action in terms that hold in any runner, or None if it concerns no one."""
        verb, target, detail = action
        if verb is Verb.START:
            changes = sorted(detail.variables.items() ^ self._environment.items())
            shown = (f"{n}={v}" if detail.variables.get(n) == v else f"-{n}" for n, v in changes)
            settings = " ".join(s for s in shown if not s.lstrip("-").startswith(_OF_THE_RUN))
            return Effect(verb, self.portable(f"{target}{PRIVATE}{settings}"))
        if verb in (Verb.SET, Verb.UNSET):
            if target == _PYTEST_VARIABLE or self._environment.get(target) == detail:
                return None  # it only puts back what was there
            return Effect(verb, self.portable(f"{target}{PRIVATE}{detail}"))
        if self.rules.is_scratch(target) or (verb is Verb.ENTER and target == self._folder):
            return None
        if verb in (Verb.CONNECT, Verb.LISTEN) and _LOOPBACK.fullmatch(detail.host):
            is_own = detail.port in self.starts.own_ports or detail.port in self.rules.own_ports
            if is_own or (detail.port == 0 and verb is Verb.LISTEN):
                return None
        return Effect(verb, target)

    def portable(self, text: str) -> str:
        return self._temp_paths.sub("<temp>", text)


def start_in_child() -> None:
    """Starts the guard in a Python process that a rerun, or the plugin, has started."""
    life, _, folder = os.environ[VARIABLE].partition(" ")
    plain = without_guard(os.environ)
    for name in ("PYTHONPATH", VARIABLE):
        del os.environ[name]
    os.environ.update(plain)
    _start(folder, Life(life))


def restart_in_child() -> None:
    """Takes up new rules in a pytest of ours, before that imports the project."""
    stop_in_child()
    _start(_folders[-1], Life.SESSION)


def _start(folder: str, life: Life) -> None:
    _folders.append(folder)
    _for_life.enter_context(Guard(read_rules(folder), life).watching_as_child())


def stop_in_child() -> None:
    _for_life.close()
