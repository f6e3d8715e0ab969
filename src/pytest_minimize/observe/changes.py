"""Which objects and globals change from one moment to the next, at a bounded cost."""

from __future__ import annotations

import os
import re
import sys
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ..steps.syntax import OWNERS
from ..values.state import CODE, MOST_OBJECTS, attributes_of, state_of

_MOST_OBJECTS = 400_000  # in one run of a test
_MOST_SETTINGS = 200
_DEEPEST_NAME = 3  # as in package.module.Class
_ABSENT = "absent"
_OWN_VARIABLE = "PYTEST_CURRENT_TEST"
_OF_THE_INTERPRETER = re.compile(r"__\w+__|@.*")


class Snapshot(NamedTuple):
    """The state of one object. Its settings are the texts, flags and functions directly in it."""

    identity: int
    settings: dict[str, object]
    rest: int  # a digest of all else
    is_whole: bool
    stand_ins: frozenset[object]  # the settings that are mocks or test code
    size: int

    @property
    def digest(self) -> int:
        return hash((self.rest, *self.settings.items()))


class Global(NamedTuple):
    name: str  # with its module
    namespace: Mapping[str, Any]
    key: str

    @property
    def value(self) -> object:
        value = self.namespace.get(self.key, _ABSENT)
        if value is os.environ:
            return {name: text for name, text in os.environ.items() if name != _OWN_VARIABLE}
        return value


class Snapshots:
    def __init__(self, is_stand_in: Callable[[object], bool]) -> None:
        self._is_stand_in = is_stand_in
        self._left = _MOST_OBJECTS
        self.names_of_sets: set[str] = set()  # whose order depends on the hash seed

    @property
    def are_spent(self) -> bool:
        return self._left <= 0

    def of(self, value: Any, name: str = "") -> Snapshot:
        is_a_set = type(value) in (set, frozenset)
        if is_a_set and len(value) > 1 and type(next(iter(value))) is not int:
            self.names_of_sets.add(name.rpartition(".")[2])
        held: Mapping[Any, object] = {"": value}
        if not self._is_setting(value):
            held = dict(dict.items(value)) if _is_small_dict(value) else attributes_of(value)
        held = held if len(held) <= _MOST_SETTINGS else {}
        found = {k: v for k, v in held.items() if type(k) is str and self._is_setting(v)}
        stand_ins = frozenset(key for key, each in found.items() if self._is_stand_in(each))
        # A mock changes as it is used, so it is a setting and a part of the rest.
        rest = [pair for pair in held.items() if pair[0] not in found or pair[0] in stand_ins]
        is_plain = type(value) is dict or "" in held or not issubclass(type(value), Collection)
        state = state_of(rest if found and is_plain else value)
        size = state.characters + sum(len(each) for each in found.values() if type(each) is str)
        size += 0 if state.is_whole else MOST_OBJECTS
        self._left -= state.objects + len(held)
        settings = {k: v if type(v) in (str, bool) else id(v) for k, v in found.items()}
        return Snapshot(id(value), settings, state.digest, state.is_whole, stand_ins, size)

    def of_variables(self, frame: types.FrameType) -> dict[str, Snapshot]:
        """Returns a snapshot of each variable, and of each attribute of `self`, as in the steps."""
        variables: dict[str, object] = {}
        for name, value in frame.f_locals.items():
            if name in OWNERS:
                variables |= {f"self.{key}": each for key, each in attributes_of(value).items()}
            elif not _OF_THE_INTERPRETER.fullmatch(name):
                variables[name] = value
        return {name: self.of(value, name) for name, value in variables.items()}

    def _is_setting(self, value: object) -> bool:
        kind = type(value)
        return kind in (str, bool) or issubclass(kind, CODE) or self._is_stand_in(value)


def _is_small_dict(value: Any) -> bool:
    return issubclass(type(value), dict) and dict.__len__(value) <= _MOST_SETTINGS


def globals_named_by(frame: types.FrameType, *, with_variables: bool) -> Iterator[Global]:
    """Yields the globals that the frame can reach by name. A whole heap would take too long."""
    code, own = frame.f_code, frame.f_globals
    texts = (each for each in code.co_consts if type(each) is str and each.isidentifier())
    names = [n for n in dict.fromkeys((*code.co_names, *texts)) if not n.startswith("__")]
    holders = [own.get(code.co_qualname.partition(".")[0])]  # the class of a method
    holders += frame.f_locals.values() if with_variables else ()
    namespaces: list[tuple[str, Mapping[str, Any]]] = [(str(own.get("__name__")), own)]
    visited = {namespaces[0][0]}
    for _ in range(_DEEPEST_NAME + 1):
        for owner, namespace in namespaces:
            for key in filter(namespace.__contains__, names):
                holders.append(value := namespace[key])
                is_import_table = value is sys.modules and not with_variables
                if type(value) is not types.ModuleType and not is_import_table:
                    yield Global(f"{owner}.{key}", namespace, key)
        found = (pair for holder in holders for pair in _namespaces(holder))
        namespaces = [pair for pair in dict(found).items() if pair[0] not in visited]
        visited.update(owner for owner, _ in namespaces)
        holders = []


def _namespaces(holder: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if type(holder) is types.ModuleType:
        yield str(vars(holder).get("__name__")), vars(holder)
    elif issubclass(type(holder), type):
        for kind in type.mro(holder) if type(holder) is type else holder.__mro__:
            if kind.__module__ != "builtins":
                yield f"{kind.__module__}.{kind.__qualname__}", vars(kind)
