"""Whose a function is, and the calls that are known by what they resolve to."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from .. import internals
from ..paths import is_installed, is_machinery, is_standard
from ..steps.effects import THIRD_PARTY, Call, Owner
from ..steps.protection import TRANSACTION, is_for_mocking
from ..steps.syntax import OWNERS
from ..values.state import rough_size

# However far below a statement, these apply a patch or undo one. If one stays, it is protective.
_PATCHING = {
    "unittest.mock": {
        **dict.fromkeys(("_patch.__enter__", "_patch_dict._patch_dict"), 1),
        **dict.fromkeys(("_patch.__exit__", "_patch_dict._unpatch_dict"), -1),
    },
    internals.MONKEYPATCH: {
        **{f"MonkeyPatch.{verb}{what}": 1 for verb in ("set", "del") for what in ("attr", "item")},
        "MonkeyPatch.syspath_prepend": 1,
    },
    "contextlib": {"chdir.__enter__": 1, "chdir.__exit__": -1},
    "django.test.utils": {"override_settings.enable": 1, "override_settings.disable": -1},
    "freezegun.api": {"_freeze_time.start": 1, "_freeze_time.stop": -1},
    "time_machine": {"travel.start": 1, "travel.stop": -1},
    "responses": {"RequestsMock.start": 1, "RequestsMock.stop": -1},
}
ABOUT_PATCHES = {name.rpartition(".")[2] for names in _PATCHING.values() for name in names}
# Functions of database libraries, and whether a transaction is open after each.
_TRANSACTIONS = {
    **dict.fromkeys(("begin", "begin_nested", "atomic", "transaction", "savepoint"), True),
    **dict.fromkeys(("rollback", "savepoint_rollback", "set_rollback"), True),
    **dict.fromkeys(("commit", "__exit__", "__aexit__"), False),
}
_RUNNING_SQL = ("execute", "executescript", "exec_driver_sql")
ABOUT_TRANSACTIONS = {*_TRANSACTIONS, *_RUNNING_SQL}
_CALLING = ("CALL", "PRECALL", "SEND", "INSTRUMENTED_CALL")
_MAKING = ("__init__", "__new__")
_CALLED_BY_NAME = (*_MAKING, "__call__")


class Owners:
    def __init__(self, is_test_code: Callable[[str], bool]) -> None:
        self._is_test_code = is_test_code
        self._known: dict[object, Owner] = {}

    def of(self, frame: types.FrameType) -> Owner:
        file, names = frame.f_code.co_filename, frame.f_globals
        key = (file, names.get("__name__")) if file[:1] == "<" else file
        if (owner := self._known.get(key)) is None:
            owner = self._known[key] = self._find(names, file)
        return owner

    def is_stand_in(self, value: Any) -> bool:
        """Returns whether it is a mock, or a function, class or instance of the test code."""
        kind = type(value)
        thing = value if kind is types.FunctionType or issubclass(kind, type) else kind
        if not isinstance(module := thing.__module__, str):
            return False
        if module not in self._known:
            names = getattr(sys.modules.get(module), "__dict__", {})
            self._known[module] = self._find(names, "<class>")
        return self._known[module] is Owner.TEST or is_for_mocking(module)

    def call_of(self, frame: types.FrameType) -> Call:
        code, owner = frame.f_code, self.of(frame)
        name = code.co_name
        is_iterated = code.co_flags & inspect.CO_GENERATOR
        if is_iterated or (name.startswith(("__", "<")) and name not in _CALLED_BY_NAME):
            return Call(Owner.STANDARD, "", "")  # a native class is at work on its argument
        given = inspect.getargvalues(frame)
        named = {each: given.locals.get(each) for each in given.args}
        kinds = [type(each) for each in list(named.values())[:3]] or [object]
        named |= given.locals.get(given.keywords or "", {})
        named |= {f"*{n}": v for n, v in enumerate(given.locals.get(given.varargs or "", ()))}
        return Call(
            owner,
            str(frame.f_globals.get("__name__")),
            name,
            code.co_filename,
            code.co_firstlineno,
            makes_an_object=name in _MAKING or (name == "__call__" and issubclass(kinds[0], type)),
            has_like_operands=len(kinds) > len(set(kinds)),
            is_given_an_error=any(map(_is_an_error, named.values())),
            given_size=rough_size([v for key, v in named.items() if key not in OWNERS]),
            stand_ins=frozenset(key for key, each in named.items() if self.is_stand_in(each)),
        )

    def _find(self, names: dict[str, Any], file: str) -> Owner:
        if file.startswith("<doctest "):
            return Owner.TEST
        if file.startswith("<"):  # generated, as a dataclass's methods are
            file = str(names.get("__file__") or "")
        if file and self._is_test_code(file):
            return Owner.TEST
        if is_machinery(str(names.get("__name__"))):
            return Owner.FRAMEWORK
        if not file or is_standard(file):
            return Owner.STANDARD
        return Owner.LIBRARY if is_installed(file) else Owner.PROJECT


def _is_an_error(value: Any) -> bool:
    return issubclass(type(value), type) and issubclass(value, BaseException)


def native_module(function: Any) -> str:
    module = function.__module__
    if module is None:  # a method
        kind = function.__self__
        bases = (kind if issubclass(type(kind), type) else type(kind)).__mro__
        holder = next((base for base in bases if function.__name__ in vars(base)), bases[0])
        module = "logging" if holder.__name__ == "RLock" else holder.__module__
    package = str(module).partition(".")[0]
    return package if package in sys.stdlib_module_names else THIRD_PARTY


def patches_added(frame: types.FrameType) -> int:
    return _PATCHING.get(str(frame.f_globals.get("__name__")), {}).get(frame.f_code.co_qualname, 0)


def leaves_a_transaction(name: str, caller: types.CodeType) -> bool | None:
    """Returns whether a transaction is open after this library call, or None for no change."""
    if name in _TRANSACTIONS:
        return _TRANSACTIONS[name]
    texts = [each.strip().lower() for each in caller.co_consts if type(each) is str]
    if any(text.startswith("commit") for text in texts):
        return False
    return any(map(TRANSACTION.fullmatch, texts)) or None


@functools.lru_cache(4096)
def end_of_call(code: types.CodeType, offset: int) -> tuple[int, int] | None:
    """Returns the line and column at which this instruction's source ends, if it is a call."""
    instructions, positions = _decoded(code)
    while dis.opname[instructions[offset]] == "CACHE":
        offset -= 2
    _, line, _, column = positions[offset // 2]
    is_call = dis.opname[instructions[offset]].startswith(_CALLING)
    return (line, column) if is_call and line and column else None


@functools.lru_cache(64)
def _decoded(code: types.CodeType) -> tuple[bytes, list[tuple[int | None, ...]]]:
    return code.co_code, list(code.co_positions())
