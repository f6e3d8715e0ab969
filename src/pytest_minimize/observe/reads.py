"""The data files of the project that a run reads, lists, or hands to native code."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import sys
import threading
import traceback
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from .. import events
from ..guard.redirect import WRITING, database_file
from ..paths import is_installed, is_standard
from ..steps.code import Line
from ..steps.effects import Owner
from ..values import disk
from ..values.shape import LeftWhole
from .calls import Owners
from .changes import globals_named_by
from .operands import SNAPSHOT

CODE_SUFFIXES = (".py", ".pyc", ".pyi", ".so", ".pyd", ".dll", ".dylib")
_MOST_CALLS = 60  # from one function, whose arguments are looked at
_MOST_WORDS = 30  # of a list, such as a command
_EVENTS = {"open", "os.scandir", "os.listdir", "os.remove", "os.rename", "sqlite3.connect"}

_recording: list[Reads] = []
_thread = threading.local()


class Reader(NamedTuple):
    """A function of a library that may open a path out of our sight."""

    module: str
    name: str  # dotted, for a method


@dataclass
class Read:
    content: bytes | LeftWhole  # as it was first found
    opened_at: set[Line] = field(default_factory=set)
    named_at: set[Line] = field(default_factory=set)
    readers: set[Reader] = field(default_factory=set)
    is_opened: bool = False  # else it was only named
    is_absolute: bool = False  # its path does not depend on the working folder
    lasting: set[str] = field(default_factory=set)  # the higher-scoped fixtures that read it
    modified: int = 0  # in nanoseconds, as it was first found
    after: int | None = 0  # how many calls of the project came before; None if that read it

    @property
    def lines(self) -> set[Line]:
        """The lines of test code that open the file, or else those that name it."""
        return self.opened_at if self.is_opened else self.named_at


class Reads:
    """What one run does with data files, by their POSIX paths relative to pytest's root."""

    def __init__(
        self, root: Path, is_test_code: Callable[[str], bool], lasting: Callable[[], list[str]]
    ) -> None:
        """`lasting` gives the higher-scoped fixtures that are being set up."""
        self._lasting = lasting
        self.files: dict[str, Read] = {}
        self.listed: set[str] = set()
        self.named_by_the_test: set[str] = set()  # files and folders
        self.written: set[str] = set()
        self.handed = defaultdict[str, set[Reader]](set)  # any absolute path, and who may get it
        self.project_calls = 0
        self._root, self._owners = root, Owners(is_test_code)
        self._calls = Counter[int]()
        self._places: dict[str, str | None] = {}
        self._named: dict[int, set[Reader]] = {}  # by the id of a function's code

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        events.subscribe(_EVENTS, _hook)
        _recording.append(self)
        try:
            yield
        finally:
            _recording.remove(self)

    def hear_call(self, frame: types.FrameType, event: str, returned: object) -> bool:
        """Notes who has a path in hand, since native code raises no event for what it opens.

        Returns False if further calls between these two functions can show nothing.
        """
        owner, caller = self._owners.of(frame), frame.f_back
        self.project_calls += owner is Owner.PROJECT
        is_open = _is_own(owner) and (event != "call" or self._has_room(frame))
        if is_open and event == "call":
            with _unheard():
                named = [each.value for each in globals_named_by(frame, with_variables=False)]
                self._note_values(frame, [*_arguments(frame), *frame.f_code.co_consts, *named])
        if caller and _is_own(self._owners.of(caller)) and self._has_room(caller):
            method = frame if event == "call" and owner is Owner.LIBRARY else None
            with _unheard():
                values = _arguments(frame) if event == "call" else [returned]
                self._note_values(caller, values, method)
            return True
        return is_open

    def hear_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        given = arguments[1 if event == "os.rename" else 0]
        if event == "sqlite3.connect":
            given = (database_file(given) or [None])[0]
        if not isinstance(given, str | bytes | os.PathLike) or is_installed(os.fsdecode(given)):
            return
        if not (stack := self._stack()) or (place := place_in(self._root, given)) is None:
            return
        if event in ("os.scandir", "os.listdir"):
            self.listed.add(place)
        elif event in ("os.remove", "os.rename") or (event == "open" and arguments[2] & WRITING):
            self.written.add(place)
        elif event == "open" or any(_is_own(owner) for _, owner in stack):
            if read := self._read(place):
                read.is_opened, read.is_absolute = True, os.path.isabs(given)
                read.opened_at.update(_lines(stack))
                is_inside = read.after is None or any(o is Owner.PROJECT for _, o in stack)
                read.after = None if is_inside else self.project_calls
        else:
            self.written.add(place)  # a plugin's database, which it keeps open

    def note_unseen_writes(self) -> None:
        """Counts a file as native code's output if it was only named, and has changed since."""
        for place, read in self.files.items():
            with contextlib.suppress(OSError):
                is_changed = read.modified not in (0, (self._root / place).stat().st_mtime_ns)
                self.written.update([place] if is_changed and not read.is_opened else ())

    def _stack(self) -> list[tuple[types.FrameType, Owner]]:
        """Returns the callers, or none where Python imports or a plugin reads for itself."""
        frames = list(itertools.dropwhile(_is_ours, _callers(sys._getframe())))
        if frames and frames[0].f_code.co_filename.startswith("<frozen importlib"):
            return []
        stack = [(frame, self._owners.of(frame)) for frame in frames]
        readers = (pair for pair in stack if pair[1] is not Owner.STANDARD)
        reader, owner = next(readers, (None, None))
        is_snapshot = reader and SNAPSHOT.match(f"{reader.f_globals.get('__name__')}.")
        return [] if owner is Owner.FRAMEWORK or is_snapshot else stack

    def _read(self, place: str) -> Read | None:
        if place not in self.files and place not in self.written:
            path = self._root / place
            if not path.exists():
                self.written.add(place)  # if it comes to be there
            elif is_data(path, self._root):
                try:
                    self.files[place] = Read(disk.read(path), modified=path.stat().st_mtime_ns)
                except LeftWhole as limit:
                    self.files[place] = Read(limit)
        if read := self.files.get(place):
            read.lasting.update(self._lasting())
        return read

    def _has_room(self, frame: types.FrameType) -> bool:
        key = id(frame.f_code)
        self._calls[key] += 1
        return self._calls[key] <= _MOST_CALLS * (10 if self._owners.of(frame) is Owner.TEST else 1)

    def _note_values(
        self, frame: types.FrameType, values: list[Any], callee: types.FrameType | None = None
    ) -> None:
        words = [w for each in values if type(each) in (list, tuple) for w in each[:_MOST_WORDS]]
        for value in (*values, *words):
            is_text = type(value) is str and disk.looks_like_a_path(value)
            if not is_text and not issubclass(type(value), PurePath):
                continue
            if (text := str(value)) not in self._places:
                self._places[text] = place_in(self._root, text) if os.path.exists(text) else None
            if (key := id(frame.f_code)) not in self._named:
                self._named[key] = set(_readers_named_by(frame))
            readers = {*self._named[key], *_reader_of(callee)}
            self.handed[os.path.abspath(text)] |= readers
            if (place := self._places[text]) is None:
                continue
            if self._owners.of(frame) is Owner.TEST:
                self.named_by_the_test.add(place)
            if read := self._read(place):
                read.is_absolute |= os.path.isabs(text) and not read.is_opened
                read.readers |= readers
                read.named_at.update(_lines([(f, self._owners.of(f)) for f in _callers(frame)]))


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if _recording and not getattr(_thread, "is_unheard", False):
        with _unheard():
            _recording[-1].hear_event(event, arguments)


@contextlib.contextmanager
def _unheard() -> Iterator[None]:
    """Keeps our own reads from being noted, and our own errors from failing the test."""
    before, _thread.is_unheard = getattr(_thread, "is_unheard", False), True
    try:
        with contextlib.suppress(Exception):
            yield
    finally:
        _thread.is_unheard = before


def _is_ours(frame: types.FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("pytest_minimize.")


def _is_own(owner: Owner) -> bool:
    return owner is Owner.TEST or owner is Owner.PROJECT


def _callers(frame: types.FrameType) -> list[types.FrameType]:
    return [each for each, _ in traceback.walk_stack(frame)]


def _lines(stack: list[tuple[types.FrameType, Owner]]) -> Iterator[Line]:
    return ((f.f_code.co_filename, f.f_lineno) for f, owner in stack if owner is Owner.TEST)


def _arguments(frame: types.FrameType) -> list[Any]:
    given = inspect.getargvalues(frame)
    values = [given.locals.get(name) for name in given.args]
    values += given.locals.get(given.varargs or "", ())
    return [*values, *given.locals.get(given.keywords or "", {}).values()]


def _reader_of(frame: types.FrameType | None) -> Iterator[Reader]:
    if frame and "<" not in frame.f_code.co_qualname:
        yield Reader(str(frame.f_globals.get("__name__")), frame.f_code.co_qualname)
    elif frame and frame.f_back:  # a decorator's wrapper, which may stand for a method
        for kind in (base for each in _arguments(frame)[:1] for base in type(each).__mro__):
            for name in frame.f_back.f_code.co_names:
                if getattr(vars(kind).get(name), "__code__", None) is frame.f_code:
                    yield Reader(kind.__module__, f"{kind.__qualname__}.{name}")


def handed_to_native_code(handed: Mapping[str, set[Reader]]) -> dict[str, set[Reader]]:
    """Keeps only the readers of packages that have loaded compiled code."""
    modules = ((name, getattr(each, "__dict__", {})) for name, each in list(sys.modules.items()))
    files = ((name, str(members.get("__file__"))) for name, members in modules) if handed else ()
    compiled = {
        n.lstrip("_") for n, f in files if f.endswith((".so", ".pyd")) and not is_standard(f)
    }

    def is_native(reader: Reader) -> bool:
        package = reader.module.partition(".")[0].lstrip("_")
        return any(name.startswith(package) for name in compiled)

    native = set(filter(is_native, set[Reader]().union(*handed.values())))
    return {path: readers & native for path, readers in handed.items() if readers & native}


def _readers_named_by(frame: types.FrameType) -> Iterator[Reader]:
    for found in globals_named_by(frame, with_variables=False):
        value: Any = found.value
        if type(found.namespace) is not dict or not inspect.isroutine(value):
            continue
        module = str(getattr(value, "__module__", "")).partition(".")[0]
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        is_library = is_installed(file) and not is_standard(file) and "pytest" not in module
        if is_library or module == "subprocess":
            yield Reader(found.name.rpartition(".")[0], found.key)


def place_in(root: Path, path: Any) -> str | None:
    """Returns the path relative to the resolved `root`. A link to a file keeps its own name."""
    folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
    full = Path(os.path.realpath(folder), name)
    return full.relative_to(root).as_posix() if full.is_relative_to(root) else None


def is_data(path: Path, root: Path) -> bool:
    """Returns whether it is a data file of the project. A hidden one holds settings or a cache."""
    is_hidden = any(part.startswith((".", "__pycache__")) for part in path.relative_to(root).parts)
    is_metadata = path.parent.suffix in (".egg-info", ".dist-info")
    if is_hidden or is_metadata or path.suffix in CODE_SUFFIXES or is_installed(path):
        return False
    return path.is_file() and not disk.is_program(path)
