"""The part of a guard that deals with the processes that a rerun starts."""

from __future__ import annotations

import contextlib
import subprocess
import threading
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from .. import events, system
from . import audit, disk, programs
from .audit import Action, Verb
from .children import VARIABLE, Entry, Life, start_time, with_guard
from .disk import paths, real
from .rules import PRIVATE, Effect, write_rules

if TYPE_CHECKING:
    from .guard import Guard


class Starts:
    def __init__(self, guard: Guard) -> None:
        self.has_children = self.has_written = False
        self.own_ports: set[object] = set()
        self._guard = guard
        self._feeding: set[tuple[str, int]] = set()  # the lines that give a child its input
        self._unwatched: dict[int, tuple[str, str]] = {}  # programs, with their start times, by id
        self._awaited: set[int] = set()
        self._thread = threading.local()

    def begin_rerun(self) -> None:
        """Gives the rules of this rerun to the children that still run."""
        self.has_written = False
        if disk.status(paths.join(self._guard.rules.folder, "rules")):
            self._prepare_children()

    def end_rerun(self) -> None:
        if self.has_children:
            _set_for_children(real.environ)

    @contextlib.contextmanager
    def starting(self, options: dict[str, Any]) -> Iterator[None]:
        """Surrounds the making of a Popen, and may change its arguments, `args` among them."""
        guard = self._guard
        if not guard.is_listening:
            yield
            return
        if options.get("env") is not None:
            options["env"] = with_guard(options["env"], guard.rules.folder, guard.life)
        with events.unheard:
            self._send_to_copies(options)
        self._thread.options, self._thread.is_unwatched = options, False
        try:
            yield
        finally:
            self._thread.options = None

    def before_start(self, action: Action, effect: Effect) -> None:
        """Raises if the rerun may not start that program."""
        guard, (words, folder, variables) = self._guard, action.detail
        allowed, overlay = guard.rules.allowed, guard.files.overlay
        options = getattr(self._thread, "options", None)  # None unless a Popen is being made
        is_guarded = not words or programs.will_be_guarded(words, folder, variables, overlay)
        if is_guarded and allowed and allowed.is_for_other_code:
            guard.note(effect)
        else:
            guard.judge(effect)
        if not is_guarded:
            for server in filter(guard.reach.is_known, programs.sockets_named(words, folder)):
                guard.judge_server(server)
            if allowed is None or allowed.holds_input:
                given = [*words, *_file_behind((options or {}).get("stdin"))]
                for content in programs.files_named(given, folder, overlay):
                    self._judge_input(paths.basename(words[0]), content)
            self._thread.is_unwatched = guard.files.has_started_a_program = True
            self._show_files()
        self._prepare_children()
        _set_for_children(with_guard(real.environ, guard.rules.folder, guard.life))
        if options is None:
            self._log_start(0, action.target if words else "", is_fed=False)

    def note_start(self, pid: int, command: Any, options: dict[str, Any]) -> None:
        guard = self._guard
        if not guard.is_listening:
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
            self._watch(pid, is_awaited=False)

    def note_wait(self, pid: int) -> None:
        """Hears that the test has nothing more to give to a child, and waits for its end."""
        if pid in self._unwatched and pid not in self._awaited and self._guard.is_listening:
            self._awaited.add(pid)
            with events.unheard:
                self._watch(pid, is_awaited=True)

    def _watch(self, pid: int, *, is_awaited: bool) -> None:
        guard, allowed = self._guard, self._guard.rules.allowed
        if guard.rules.protection.servers and (allowed is None or allowed.is_for_other_code):
            if server := programs.first_server(pid, guard.reach.is_known, is_awaited=is_awaited):
                guard.seen.has_got_through = True
                guard.note_server(guard.reach.name_of(server))

    def note_input(self, pid: int, data: Any) -> None:
        """Hears that a child is being given something to read."""
        if self._guard.rules.allowed is None:
            self._feeding.update(audit.running_lines())
        if data and pid in self._unwatched and self._guard.is_listening:
            with events.unheard:
                content = data.encode(errors="replace") if isinstance(data, str) else bytes(data)
                self._judge_input(self._unwatched[pid][0], content)
                self._show_files()

    def note_fork(self, *, is_over: bool) -> None:
        if is_over:
            self._log_start(real.getpid(), "", is_fed=False)
        else:
            self._prepare_children()

    def before_socket(self, action: Action) -> None:
        overlay = self._guard.files.overlay
        if action.detail.port is None and (claimed := overlay.claim_of(action.target)):
            self._show_files([claimed])
        elif action.verb is Verb.CONNECT and overlay.claims:
            if any(began == start_time(pid) for pid, (_, began) in self._unwatched.items()):
                self._show_files()  # the server may be one of those programs

    def hear(self, news: list[list[Any]]) -> None:
        """Learns from the children's log which of them had no guard."""
        seen = self._guard.seen
        guarded = {fields[0] for entry, *fields in news if entry == Entry.GUARDED}
        started = [fields for entry, *fields in news if entry == Entry.STARTED]
        unwatched = {program for pid, _, _, program, _ in started if program and pid not in guarded}
        seen.unwatched |= unwatched
        if unwatched and any(is_fed for *_, is_fed in started):  # a child can hand its input on
            seen.given_data |= unwatched
            self._guard.lines |= self._feeding
        self._feeding.clear()

    def _judge_input(self, program: str, content: bytes) -> None:
        text = self._guard.portable(content.decode(errors="replace"))
        digest = sha256(text.encode()).hexdigest()
        self._guard.judge(Effect(Verb.FEED, f"{program}{PRIVATE}{digest}"))

    def _send_to_copies(self, options: dict[str, Any]) -> None:
        """Changes the arguments of a Popen so that they lead to the rerun's copies."""
        files, given = self._guard.files, options.get("args")
        start = paths.join(real.getcwd(), real.fsdecode(options.get("cwd") or ""))
        folder = files.overlay.resolve(start, follow=True)[0]
        if isinstance(given, list | tuple):
            own = [files.with_own_logs(word, folder) for word in given]
            options["args"] = given if own == list(given) else own
        elif given is not None:
            options["args"] = files.with_own_logs(given, folder)
        if options.get("cwd") and (claimed := files.overlay.claim_of(folder)):
            self._show_files([claimed])

    def _show_files(self, claimed: list[str] | None = None) -> None:
        """Puts copies at their real paths, which a program with no guard would read and act on."""
        files = self._guard.files
        files.overlay.catch_up()
        files.show(claimed or files.overlay.outermost(), is_lasting=self._guard.life is Life.RUNNER)

    def _prepare_children(self) -> None:
        guard = self._guard
        self.has_children = guard.files.overlay.is_shared = True
        if not guard.is_child:
            write_rules(guard.rules._replace(own_ports=frozenset(self.own_ports)))

    def _log_start(self, pid: int, command: str, *, is_fed: bool) -> None:
        """Logs the start of a child. With no command, the child is known to be guarded."""
        program, life = paths.basename(command.partition(" ")[0]), self._guard.life
        is_fed = is_fed or (self.has_written and life is Life.TEST)
        self._guard.log.add(Entry.STARTED, pid, pid and start_time(pid), life, program, is_fed)


def _file_behind(stream: Any) -> list[str]:
    with contextlib.suppress(AttributeError, OSError, ValueError):
        return list(filter(None, [system.path_of_descriptor(stream.fileno())]))
    return []


def _set_for_children(variables: Mapping[str, str]) -> None:
    """Sets the guard's variables for children to inherit, while os.environ does not show them."""
    with events.unheard:
        for name in ("PYTHONPATH", VARIABLE):
            if name in variables:
                real.putenv(name, variables[name])
            else:
                real.unsetenv(name)
