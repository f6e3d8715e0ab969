"""A digest of all that an object holds. Taking it runs none of the object's code."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import gc
import itertools
import operator
import pathlib
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from ..paths import is_in, is_machinery
from .tree import ATOM_TYPES

MOST_OBJECTS = 1_000
_MARK = [object()]
_GLANCE = 100  # objects
_MOST_BYTES = 65_536
_CHARACTERS_EACH = 4
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # a class written in Python has only the first flag
CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
# The garbage collector knows all that these hold.
_OPEN = (
    *(list, tuple, dict, set, frozenset, collections.deque, BaseException, types.MethodType),
    *(types.SimpleNamespace, types.MappingProxyType, functools.partial),
    type(functools.cache(int)),
)
# Objects of these packages belong to the test run, and change with whatever a test does.
_OF_THE_RUN = ("logging", "unittest.case", "asyncio")


class State(NamedTuple):
    digest: int
    objects: int  # that were looked at
    characters: int  # that it would take to write it, roughly
    is_whole: bool  # nothing lay beyond the limit, or out of sight in native code


class _Look(enum.Enum):
    IDENTITY = enum.auto()
    HASH = enum.auto()
    PARTS = enum.auto()
    BUFFER = enum.auto()  # if it has one


def state_of(value: Any, most: int = MOST_OBJECTS) -> State:
    """Returns a state that is equal for equal content, wherever it lies. It holds on to nothing."""
    tokens: list[Any] = []
    numbers: dict[int, int] = {}
    pending: list[Any] = [value]
    is_whole, beyond = True, 0
    for thing in pending:  # the list grows meanwhile
        kind: Any = type(thing)
        if kind in ATOM_TYPES:
            tokens.append(thing)
        elif (look := _look_at(kind)) is _Look.IDENTITY:
            tokens.append(id(thing))
        elif look is not _Look.PARTS:
            tokens.append(token := _hashed(thing, look))
            is_whole &= token is not None
        elif id(thing) in numbers:
            tokens.append(numbers[id(thing)])
        else:
            numbers[id(thing)] = len(numbers)
            count, parts = _parts(thing, room := max(most - len(pending), 0))
            tokens += id(kind), count
            pending += parts
            beyond += max(count - room, 0)
    characters = sum(len(t) for t in tokens if type(t) in (str, bytes))
    characters += _CHARACTERS_EACH * (len(pending) + beyond)
    return State(hash(tuple(tokens)), len(pending), characters, is_whole and not beyond)


def rough_size(value: object) -> int:
    """Estimates the size quickly. What we cannot see into counts as large."""
    state = state_of(value, _GLANCE)
    return state.characters + (0 if state.is_whole else _MOST_BYTES)


class ObjectGraph:
    """Who refers to what, inside an object. It is far quicker to compare than a digest."""

    def __init__(self, holders: list[Any]) -> None:
        # An element that moves from one holder to the next has to pass the mark between them.
        self._holders = [each for holder in holders for each in (holder, _MARK)]
        self._dicts = [each for each in holders if isinstance(each, dict)]
        self._held = self._now()

    @classmethod
    def inside(cls, value: Any, is_ignored: Callable[[Any], bool]) -> ObjectGraph | None:
        """Returns None if it is large, or has a native part that can change and is not ignored."""
        holders: dict[int, Any] = {}
        pending = [value]
        for thing in pending:
            kind: Any = type(thing)
            if kind in ATOM_TYPES or id(thing) in holders:
                continue
            if (look := _look_at(kind)) is _Look.PARTS:
                holders[id(thing)] = thing
                pending += _parts(thing, MOST_OBJECTS)[1]
            if len(pending) > MOST_OBJECTS or (look is _Look.BUFFER and not is_ignored(thing)):
                return None
        return cls(list(holders.values()))

    def are_the_same(self) -> bool:
        now = self._now()
        return len(now) == len(self._held) and all(map(operator.is_, now, self._held))

    def _now(self) -> list[Any]:
        held = gc.get_referents(*self._holders)
        for each in self._dicts:
            held += dict.keys(each)
        return held


def attributes_of(thing: Any) -> dict[str, Any]:
    """Returns its own dictionary, unless its class would run code to give one."""
    kind: Any = type(thing)
    return object.__getattribute__(thing, "__dict__") if _has_attributes(kind) else {}


def slots_of(thing: Any) -> dict[str, Any]:
    found = {}
    for kind in type(thing).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(thing)
    return found


@functools.lru_cache(4096)
def _has_attributes(kind: Any) -> bool:
    found = next((vars(k)["__dict__"] for k in kind.__mro__ if "__dict__" in vars(k)), None)
    return isinstance(found, types.GetSetDescriptorType | types.MemberDescriptorType)


@functools.lru_cache(4096)
def _look_at(kind: type) -> _Look:
    module = str(kind.__module__)
    if issubclass(kind, (*CODE, enum.Enum)) or is_machinery(module) or is_in(module, _OF_THE_RUN):
        return _Look.IDENTITY
    flags = _HEAP_TYPE | _IMMUTABLE_TYPE
    native = next(k for k in kind.__mro__ if k.__flags__ & flags != _HEAP_TYPE)
    if issubclass(kind, pathlib.PurePath):  # it fills caches as it is read
        return _Look.HASH
    if native is object or issubclass(native, _OPEN):
        return _Look.PARTS
    has_own_hash = native.__hash__ not in (None, object.__hash__)
    return _Look.HASH if has_own_hash and kind.__hash__ is native.__hash__ else _Look.BUFFER


def _hashed(thing: Any, look: _Look) -> int | None:
    with contextlib.suppress(TypeError, ValueError, BufferError):
        if look is _Look.HASH:
            return hash(thing)
        with memoryview(thing) as view:
            return hash(view.tobytes()) if view.nbytes <= _MOST_BYTES else None
    return None


def _parts(thing: Any, room: int) -> tuple[int, list[object]]:
    if (kind := type(thing)) in (list, tuple, set, frozenset):
        return len(thing), list(itertools.islice(thing, room))
    if kind is dict:
        pairs = itertools.chain.from_iterable(thing.items())
        return 2 * len(thing), list(itertools.islice(pairs, room))
    own = attributes_of(thing)
    parts = [own, *(part for part in gc.get_referents(thing) if part is not own)]
    if issubclass(kind, dict):
        parts += dict.keys(thing)
    return len(parts), parts[:room]
