"""What the statements and calls of test code were seen to do. `observe.effects` fills these in."""

from __future__ import annotations

import ast
import enum
from dataclasses import dataclass, field
from typing import NamedTuple

_SEEN = "minimize_seen"
_FILES_AND_THREADS = {"posix", "nt", "io", "_io", "_thread", "select"}
_SQLITE = {"sqlite3", "_sqlite3"}
_SERVERS = {*_SQLITE, "_socket", "_posixsubprocess", "_winapi"}
THIRD_PARTY = "a package"  # stands for the native code of every package


class Owner(enum.IntEnum):
    """Whose function it is. The higher, the more likely that it is what the test is about."""

    TEST = enum.auto()
    FRAMEWORK = enum.auto()  # pytest, its plugins and Hypothesis
    STANDARD = enum.auto()
    LIBRARY = enum.auto()
    PROJECT = enum.auto()


class Call(NamedTuple):
    """What a call in test code has called."""

    owner: Owner
    module: str
    name: str
    file: str = ""
    line: int = 0  # where it begins
    reach: Owner = Owner.TEST  # the highest of all the code that it ran
    makes_an_object: bool = False  # it is a class
    has_like_operands: bool = False  # its first two arguments were of one type
    is_given_an_error: bool = False  # an exception's class, as pytest.raises is
    given_size: int = 0  # of its arguments, roughly, in characters
    stand_ins: frozenset[str] = frozenset()  # the keywords that gave it a mock, or test code


def note_call(node: ast.Call, call: Call) -> None:
    """Notes what the node has called. Copies of the node remember it, in any process."""
    setattr(node, _SEEN, call)


def seen_call(node: ast.AST | None) -> Call | None:
    """Returns what it called, or None if it never ran or only made an object of a native class."""
    call: Call | None = getattr(node.value if isinstance(node, ast.Await) else node, _SEEN, None)
    return call


@dataclass
class Effects:
    """What a statement was seen to do, with all that it called."""

    objects: set[str] = field(default_factory=set)  # the variables whose objects it changed
    hidden: set[str] = field(default_factory=set)  # ... or may have changed out of our sight
    globals: dict[str, tuple[int, int]] = field(default_factory=dict)  # digests, before and after
    named: set[str] = field(default_factory=set)  # the globals that the code which ran can reach
    native: set[str] = field(default_factory=set)  # the modules whose native functions it called
    enters_project: bool = False  # or a library, which may be what is tested
    protects: bool = False  # it applied a patch, or began a transaction
    mocks: bool = False  # it made a mock, or set one up
    only_switches: bool = False  # all that it did was to replace a global setting
    names_a_collection: bool = False  # the project's code did, among its globals
    hands_over_code: bool = False  # it stored a function of the test code
    changes_rows: bool = False  # of a SQLite database
    assigned_size: int = 0  # of the values that it gave to variables, roughly, in characters
    seeds: bool = False
    sleeps: bool = False
    is_unwatched: bool = False  # it never ran, or ran past the limits of the watching

    def add(self, later: Effects, *, is_callee: bool = False) -> None:
        """Adds what was seen later. A callee's variables are its own, and are left out."""
        if not is_callee:
            self.objects |= later.objects
            self.hidden |= later.hidden
            self.assigned_size = max(self.assigned_size, later.assigned_size)
            self.only_switches |= later.only_switches
        for name, (before, after) in later.globals.items():
            self.globals[name] = self.globals.get(name, (before,))[0], after
        self.named |= later.named
        self.native |= later.native
        self.enters_project |= later.enters_project
        self.protects |= later.protects
        self.mocks |= later.mocks
        self.names_a_collection |= later.names_a_collection
        self.hands_over_code |= later.hands_over_code
        self.changes_rows |= later.changes_rows
        self.seeds |= later.seeds
        self.sleeps |= later.sleeps
        self.is_unwatched |= later.is_unwatched

    @property
    def talks_to_others(self) -> bool:
        """Returns whether it talks to a server, a database or another process."""
        return not self.native.isdisjoint(_SERVERS)

    @property
    def may_change_others(self) -> bool:
        """Returns whether it may have changed those. Only SQLite tells if it was just asked."""
        return self.changes_rows or not self.native.isdisjoint(_SERVERS - _SQLITE)

    @property
    def leaves_python(self) -> bool:
        """Returns whether it ran native code that may have changed what no digest shows."""
        return not self.native.isdisjoint({*_FILES_AND_THREADS, *_SERVERS, THIRD_PARTY})
