"""Watching what each line of test code does, in place of guessing it from names.

While a line runs, the watcher hears of every call. It compares the function's variables before and
after, and the globals that the project's code has named meanwhile. It cannot see into native code
or a server, so it notes that the line went there.
"""

from __future__ import annotations

import contextlib
import inspect
import random
import sys
import types
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..guard.patching import wrapped_by
from ..steps.code import Line
from ..steps.effects import THIRD_PARTY, Call, Effects, Owner
from ..steps.protection import is_for_mocking, is_switch
from . import calls
from .changes import Global, Snapshot, Snapshots, globals_named_by
from .clock import is_today
from .generators import NUMPY, RANDOM, WORDS, numpy_position

_MOST_TURNS = 40  # of one line, in which its changes are looked for
_MOST_CALLS = 200  # from one place, of which it is seen whose code they reach
_COLLECTIONS = (list, dict, set, deque)
_MOST_NATIVE_CALLS = 300_000
_CLOCKS = {
    *(f"{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")),
    *("now", "utcnow", "today"),
}
_DRAWS = ("random", "getrandbits", "urandom")
_DRAWING_MODULES = ("random", "secrets", "uuid")
_NOTABLE = {"seed", "setstate", *_DRAWS, *calls.ABOUT_TRANSACTIONS, *calls.ABOUT_PATCHES}
_SEEDING = (random.Random.seed.__code__, random.Random.setstate.__code__)
_SHARED_GENERATOR = id(getattr(random.random, "__self__", None))
_RESUMED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass
class _Running:
    """A frame of test code, and the line that it is at."""

    frame: types.FrameType
    total: Effects = field(default_factory=Effects)
    variables: dict[str, Snapshot] | None = None  # as the line found them
    line: Line | None = None
    effects: Effects = field(default_factory=Effects)
    globals: dict[str, tuple[Global, Snapshot]] = field(default_factory=dict)
    entered: set[types.CodeType] = field(default_factory=set)
    calls: dict[types.CodeType, tuple[str, int, int]] = field(default_factory=dict)  # under way
    databases: dict[Any, int] = field(default_factory=dict)  # their changes, as it found them
    patches: int = 0  # that the line has applied, less those that it has undone
    in_transaction: bool = False


class Watcher:
    def __init__(
        self,
        is_test_code: Callable[[str], bool],
        line_of: Callable[[types.FrameType], Line] | None = None,
    ) -> None:
        """Without `line_of`, it looks only for `chances`, which is much quicker."""
        self.effects: defaultdict[Line, Effects] = defaultdict(Effects)
        self.calls: dict[tuple[str, int, int], Call] = {}  # by the place at which each ends
        self.chances: set[str] = set()  # who read a clock, or drew from an unseeded generator
        self.reads_the_date = False  # the project or its test does, and not just a library
        self.own_code: set[types.CodeType] = set()  # of the project and its tests, that ran
        self.is_complete = True  # it has heard of every native call
        # It hears of returns too. False says that it needs no more like this during the line.
        self.on_call: Callable[[types.FrameType, str, object], bool] | None = None
        self.known: set[object] = set()  # functions that can show nothing new during this line
        self._heard: set[object] = set()  # native calls, in the same way
        self._in_vain: set[object] = set()
        self._seeded_draws: set[object] = set()  # methods of generators, in the same way
        self._calls_made = Counter[object]()  # from each place
        self._line_of = line_of
        self._owners = calls.Owners(is_test_code)
        self._snapshots = Snapshots(self._owners.is_stand_in)
        self._stack: list[_Running] = []
        self._turns = Counter[Line]()
        self._first: dict[str, tuple[Global, Snapshot]] = {}
        self._seeded: set[object] = set()
        self._numpy = numpy_position()
        self._native_calls = 0
        self._reached = Owner.TEST  # by all the calls that are under way

    @contextlib.contextmanager
    def hearing_native_calls(self) -> Iterator[None]:
        stack, on_call, heard, in_vain = self._stack, self.on_call, self._heard, self._in_vain
        seeded = self._seeded_draws

        def profile(frame: types.FrameType, event: str, function: Any) -> None:
            """Hears of each of millions of calls, which is why `place_of` is written out."""
            if event == "c_call":
                self._native_calls += 1
                if self._native_calls > _MOST_NATIVE_CALLS:
                    self.is_complete = False
                    sys.setprofile(None)
                place = frame.f_globals.get("__name__"), frame.f_lineno
                if stack and (place, function.__name__) not in heard and function not in seeded:
                    self.hear(frame, event, function)
            elif event != "c_return" and event != "c_exception" and on_call and stack:
                place, caller = (frame.f_globals.get("__name__"), frame.f_lineno), frame.f_back
                key = event, place, caller and (caller.f_globals.get("__name__"), caller.f_lineno)
                if key not in in_vain and not on_call(frame, event, function):
                    in_vain.add(key)

        previous = sys.getprofile()
        sys.setprofile(profile)
        try:
            yield
        finally:
            self._stack.clear()
            sys.setprofile(previous if callable(previous) else None)

    def still_changed(self) -> set[str]:
        """Returns the globals that are not as the test found them."""
        changed = {name for effects in self.effects.values() for name in effects.globals}
        first = (self._first[name] for name in changed)
        return {g.name for g, was in first if self._snapshots.of(g.value).digest != was.digest}

    def holding_today(self) -> list[str]:
        """Returns the globals with today's date, which an import has probably read."""
        return [name for name, (found, _) in self._first.items() if is_today(found.value)]

    @property
    def names_of_sets(self) -> set[str]:
        return self._snapshots.names_of_sets

    def hear(self, frame: types.FrameType, event: str, function: Any = None) -> bool:
        """Takes an event of tracing or profiling. Returns whether it needs the frame's lines."""
        try:
            if event == "call":
                return self._enter(frame)
            if event == "c_call":
                self._note_native(frame, function)
            elif self._stack and (running := self._stack[-1]).frame is frame:
                if event == "line":
                    self._end_line(running)
                    self._begin_line(running)
                elif event == "return":
                    self._leave()
        except Exception:  # an object that resists being looked at must not fail the test
            for each in self._stack:
                each.variables, each.effects.is_unwatched = None, True
        return False

    def _enter(self, frame: types.FrameType) -> bool:
        code, owner = frame.f_code, self._owners.of(frame)
        if (function := wrapped_by(frame)) and frame.f_back:
            if self._stack:
                self._note_native(frame.f_back, function)
            return False
        if owner is Owner.PROJECT or owner is Owner.TEST:
            self.own_code.add(code)
        if self._stack:
            self._note_call(self._stack[-1], frame, owner)
        if owner is not Owner.TEST and code.co_name not in _NOTABLE and "<" not in code.co_filename:
            self.known.add(place_of(frame))
        is_example = code.co_filename.startswith("<doctest ") and code.co_name == "<module>"
        is_named = "<" not in code.co_name + code.co_filename
        if owner is not Owner.TEST or not (is_example or is_named):
            return False
        self._forget()
        self._stack.append(running := _Running(frame))
        if code.co_flags & _RESUMED:  # it may be in the middle of a line
            self._begin_line(running)
        return True

    def _leave(self) -> None:
        self._forget()
        self._end_line(running := self._stack.pop())
        if self._stack:
            self._stack[-1].effects.add(running.total, is_callee=True)

    def _forget(self) -> None:
        self.known.clear()
        self._heard.clear()
        self._in_vain.clear()
        self._seeded_draws.clear()

    def _begin_line(self, running: _Running) -> None:
        self._forget()
        if self._line_of is None:
            return
        running.line = line = self._line_of(running.frame)
        running.effects, running.globals, running.entered = Effects(), {}, set()
        running.databases = {}
        running.calls, running.patches, running.in_transaction = {}, 0, False
        self._turns[line] += 1
        if self._turns[line] > _MOST_TURNS or self._snapshots.are_spent:
            running.variables, running.effects.is_unwatched = None, True
            return
        if running.variables is None:
            running.variables = self._snapshots.of_variables(running.frame)
        self._note_globals(running, running.frame)

    def _end_line(self, running: _Running) -> None:
        effects = running.effects
        if (position := numpy_position()) != self._numpy:
            if position and position[0] == WORDS:
                effects.seeds = self._numpy is not None
                self._seeded.update([NUMPY] if effects.seeds else ())
            elif NUMPY not in self._seeded:
                self.chances.add(NUMPY)
            self._numpy = position
        if running.line is None:
            return
        effects.protects |= running.in_transaction or running.patches != 0
        effects.is_unwatched |= not self.is_complete
        effects.changes_rows |= any(_changes(db) != n for db, n in running.databases.items())
        if running.variables is not None:
            self._compare_variables(running, running.variables)
            self._compare_globals(running)
        self.effects[running.line].add(effects)
        running.total.add(effects)

    def _compare_variables(self, running: _Running, before: dict[str, Snapshot]) -> None:
        effects = running.effects
        running.variables = after = self._snapshots.of_variables(running.frame)
        for name, new in after.items():
            if name not in before or before[name].identity != new.identity:
                effects.assigned_size = max(effects.assigned_size, new.size)
        for name in before.keys() & after.keys():
            old, new = before[name], after[name]
            if not new.is_whole:
                effects.hidden.add(name)
            if old.identity == new.identity and old.digest != new.digest:
                effects.objects.add(name)
                changed = _changed_settings(old, new)
                effects.hands_over_code |= bool(changed & new.stand_ins)
                effects.protects |= any(map(is_switch, changed))
                effects.protects |= bool(changed & new.stand_ins & old.settings.keys())

    def _compare_globals(self, running: _Running) -> None:
        effects, only_settings, leaves_a_default = running.effects, True, False
        effects.named.update(running.globals)
        for name, (found, old) in running.globals.items():
            if (new := self._snapshots.of(found.value)).digest == old.digest:
                continue
            effects.globals[name] = old.digest, new.digest
            changed, defaults = _changed_settings(old, new), self._first[name][1].settings
            effects.hands_over_code |= bool(changed & new.stand_ins)
            effects.protects |= name in ("sys.path", "sys.modules")
            only_settings &= old.rest == new.rest or bool(changed & new.stand_ins)
            leaves_a_default |= any(defaults.get(k, ()) == old.settings.get(k) for k in changed)
        effects.only_switches = leaves_a_default and only_settings and not effects.objects

    def _note_globals(self, running: _Running, frame: types.FrameType) -> None:
        for found in globals_named_by(frame, with_variables=frame is running.frame):
            if self._snapshots.are_spent:
                running.effects.is_unwatched = True
                return
            if frame is not running.frame:
                running.effects.names_a_collection |= issubclass(type(found.value), _COLLECTIONS)
            if found.name not in running.globals:
                pair = found, self._snapshots.of(found.value, found.key)
                running.globals[found.name] = pair
                self._first.setdefault(found.name, pair)

    def _note_call(self, running: _Running, frame: types.FrameType, owner: Owner) -> None:
        code, caller, effects = frame.f_code, frame.f_back, running.effects
        if code.co_name in ("seed", "setstate") and code in _SEEDING:
            self._note_seed(effects, frame)
        if running.line is None or caller is None:
            return
        if caller.f_code.co_filename == running.frame.f_code.co_filename:
            self._note_own_call(running, caller, lambda: self._owners.call_of(frame))
            if code.co_name == "__setattr__":
                effects.mocks |= is_for_mocking(str(frame.f_globals.get("__name__")))
        if owner > self._reached:
            self._reached = owner
            for key in (key for each in self._stack for key in each.calls.values()):
                self.calls[key] = self.calls[key]._replace(reach=max(owner, self.calls[key].reach))
        if owner is Owner.LIBRARY and code.co_name in calls.ABOUT_TRANSACTIONS:
            self._note_transaction(running, code.co_name, caller)
        if code.co_name in calls.ABOUT_PATCHES:
            running.patches += calls.patches_added(frame)
        if code not in running.entered:
            running.entered.add(code)
            effects.enters_project |= owner >= Owner.LIBRARY
            is_function = code.co_flags & inspect.CO_OPTIMIZED
            if owner is Owner.PROJECT and is_function and running.variables is not None:
                self._note_globals(running, frame)

    def _note_own_call(
        self, running: _Running, caller: types.FrameType, describe: Callable[[], Call]
    ) -> None:
        code = caller.f_code  # a lambda's calls lie inside one of the line's own
        if caller is running.frame:
            running.calls.clear()
        running.calls.pop(code, None)
        if end := calls.end_of_call(code, caller.f_lasti):
            running.calls[code] = key = code.co_filename, *end
            self._calls_made[key] += 1
            if self._calls_made[key] <= _MOST_CALLS:
                self._reached = Owner.TEST
                self.known.clear()
            call = self.calls[key] = self.calls.get(key) or describe()
            is_mocking = is_for_mocking(call.module) and not call.name.startswith("assert")
            is_setting = call.module == "builtins" and call.name in ("setattr", "delattr")
            running.effects.protects |= is_setting
            running.effects.mocks |= is_mocking and call.name != "__call__"

    def _note_transaction(self, running: _Running, name: str, caller: types.FrameType) -> None:
        owner = self._owners.of(caller)
        is_text = name.startswith("exec") and owner is Owner.TEST  # the steps show those
        if owner in (Owner.TEST, Owner.PROJECT) and not is_text:
            if (is_open := calls.leaves_a_transaction(name, caller.f_code)) is not None:
                running.in_transaction = is_open

    def _note_seed(self, effects: Effects, frame: types.FrameType) -> None:
        generator, seed = (frame.f_locals[name] for name in frame.f_code.co_varnames[:2])
        if seed is None:
            self._seeded.discard(id(generator))
            self._seeded_draws.clear()
            return
        self._seeded.add(id(generator))
        effects.seeds |= frame.f_back is not None and frame.f_back.f_code.co_name != "__init__"

    def _note_native(self, frame: types.FrameType, function: Any) -> None:
        if (owner := self._owners.of(frame)) is Owner.FRAMEWORK:
            self._heard.add((place_of(frame), function.__name__))
            return
        running, module, name = self._stack[-1], calls.native_module(function), function.__name__
        if frame.f_code.co_name == "_write_to_self":  # asyncio wakes its loop through a socket
            return
        running.effects.native.add(module)
        if owner is not Owner.TEST and name not in _NOTABLE and module != "sqlite3":
            self._heard.add((place_of(frame), name))
        if module in ("time", "datetime"):
            running.effects.sleeps |= name == "sleep"
            if name in _CLOCKS and owner is not Owner.STANDARD:
                self.chances.add(frame.f_code.co_qualname if owner > Owner.TEST else name)
                self.reads_the_date |= module == "datetime" and owner is not Owner.LIBRARY
        elif name in _DRAWS and id(function.__self__) not in self._seeded:
            self._note_draw(frame, function.__self__)
        elif name in _DRAWS and owner is not Owner.TEST:
            self._seeded_draws.add(function)
        if running.line is None:
            return
        if owner is Owner.TEST:
            whose = Owner.LIBRARY if module == THIRD_PARTY else Owner.STANDARD
            self._note_own_call(running, frame, lambda: Call(whose, module, name))
        if module == "sqlite3":
            database = getattr(function.__self__, "connection", function.__self__)
            running.databases.setdefault(database, _changes(database))
        if name in calls.ABOUT_TRANSACTIONS and module in ("sqlite3", THIRD_PARTY):
            self._note_transaction(running, name, frame)

    def _note_draw(self, frame: types.FrameType, generator: object) -> None:
        while frame.f_back and frame.f_globals.get("__name__") in _DRAWING_MODULES:
            frame = frame.f_back
        if (owner := self._owners.of(frame)) not in (Owner.STANDARD, Owner.FRAMEWORK):
            self.chances.add(frame.f_code.co_qualname if owner > Owner.TEST else "a draw")
            self.chances.update([RANDOM] if id(generator) == _SHARED_GENERATOR else ())


def place_of(frame: types.FrameType) -> object:
    """Returns the frame's module and line, without `f_code` or `id`, which raise audit events."""
    return frame.f_globals.get("__name__"), frame.f_lineno


def _changed_settings(old: Snapshot, new: Snapshot) -> set[str]:
    return {key for key, value in new.settings.items() if old.settings.get(key, ()) != value}


def _changes(database: Any) -> int:
    with contextlib.suppress(Exception):  # it may be closed
        return int(database.total_changes)
    return -1
