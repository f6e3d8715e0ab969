"""Instances of ordinary classes, by their state. A constructor runs only if it does no more."""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from ...paths import is_installed, is_machinery, is_standard
from ..shape import Parts, qualified_name
from ..signatures import parameters_of
from ..state import attributes_of, slots_of
from ..tree import Node
from .calls import call

_EMPTY_BASES = ("builtins:object", "abc:ABC", "typing:Generic", "typing:Protocol")
_VALUE_MODULES = ("collections", "datetime", "decimal", "fractions", "pathlib", "copy", "math")
_ACTING_BUILTINS = {"open", "print", "input", "next", "exec", "eval", "__import__", "globals"}
_OWN_MAKING = ("__new__", "__del__", "__getattr__", "__getattribute__")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def split(value: Any, is_known: Callable[[object], bool]) -> Parts | None:
    """Takes an instance apart, unless it holds more than data, such as a lock or a connection."""
    kind: Any = type(value)
    if not _is_ordinary(kind) or not (state := attributes_of(value) | slots_of(value)):
        return None
    kinds: list[Any] = list(map(type, state.values()))
    others = (p for p, k in zip(state.values(), kinds, strict=True) if not _is_ordinary(k))
    if not all(map(str.isidentifier, state)) or not all(map(is_known, others)):
        return None
    given = _arguments(kind, state)
    is_of_a_library = any(is_installed(_file(base)) for base in _bases(kind))
    if is_of_a_library and (given is None or len(given) < len(state)):
        return None  # a library's private state may have rules that we do not know
    if given is None:
        is_frozen = any("__setattr__" in vars(base) for base in _bases(kind))
        parts = call(value, named={f".{name}": part for name, part in state.items()})
        parts.details |= {"bare": True, **({"frozen": True} if is_frozen else {})}
        parts.declared = list(state)
    else:
        optional = [name for name, p in _parameters(kind).items() if p.default is not p.empty]
        parts = call(value, named=given, optional=optional)
        parts.details |= {} if given.keys() <= state.keys() else {"aliased": True}
    parts.details["instance"] = True
    return parts


def is_harmless(kind: Any, node: Node) -> bool:
    """Returns whether making an instance has no effect on anything else."""
    return _is_ordinary(kind) and (bool(node.details.get("bare")) or _only_stores(kind))


def has_loose_state(node: Node) -> bool:
    """Returns whether no constructor checks some attribute, so that an edit may break its rules."""
    return "instance" in node.details and any(name[:1] == "." for name in node.details["fields"])


def _arguments(kind: Any, state: dict[str, Any]) -> dict[str, Any] | None:
    if not _only_stores(kind):
        return None
    given = {}
    for name, parameter in _parameters(kind).items():
        stored = next((each for each in (name, f"_{name}") if each in state), None)
        if stored and parameter.kind in _BY_NAME:
            given[name] = state[stored]
        elif parameter.default is parameter.empty:
            return None
    return given


@functools.lru_cache(1024)
def _parameters(kind: Any) -> dict[str, inspect.Parameter]:
    if kind.__init__ is object.__init__:
        return {}
    return dict(list(parameters_of(kind.__init__).items())[1:])


def _bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if qualified_name(base) not in _EMPTY_BASES]


def _file(kind: type) -> str:
    return str(getattr(sys.modules.get(kind.__module__), "__dict__", {}).get("__file__") or "")


@functools.lru_cache(1024)
def _is_ordinary(kind: Any) -> bool:
    """Returns whether it is a Python class with no say in how instances are made, read or ended."""
    bases = _bases(kind)
    if not bases or type(kind).__module__ not in ("builtins", "abc", "typing"):
        return False
    return all(
        _file(base).endswith(".py")
        and not is_standard(_file(base))
        and not is_machinery(base.__module__)
        and vars(base).keys().isdisjoint(_OWN_MAKING)
        for base in bases
    )


@functools.lru_cache(1024)
def _only_stores(kind: Any) -> bool:
    """Returns whether its constructor calls no method of its own, and else knows only types."""
    members = {name: each for base in reversed(_bases(kind)) for name, each in vars(base).items()}
    acting = {name for name, each in members.items() if hasattr(each, "__get__")} - {"__init__"}
    acting -= {n for n, each in members.items() if isinstance(each, types.MemberDescriptorType)}
    for init in (vars(base)["__init__"] for base in _bases(kind) if "__init__" in vars(base)):
        if not isinstance(init, types.FunctionType) or {*init.__code__.co_freevars} - {"__class__"}:
            return False
        codes = [init.__code__]
        for code in codes:  # the list grows meanwhile
            codes += (each for each in code.co_consts if isinstance(each, types.CodeType))
            if acting.intersection(code.co_names) or not _names_only_types(code, init.__globals__):
                return False
    return True


def _names_only_types(code: types.CodeType, namespace: dict[str, Any]) -> bool:
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname in ("STORE_GLOBAL", "IMPORT_NAME"):
            return False
        if instruction.opname == "LOAD_GLOBAL" and name not in namespace:
            if name in _ACTING_BUILTINS or not hasattr(builtins, name):
                return False
        elif instruction.opname == "LOAD_GLOBAL" and not _is_a_type(namespace[name]):
            return False
    return True


def _is_a_type(thing: Any) -> bool:
    """Returns whether it is a type of values or of errors, a module of those, or a constant."""
    if isinstance(thing, types.ModuleType):
        return thing.__name__ in _VALUE_MODULES
    if isinstance(thing, type):
        return issubclass(thing, Exception) or thing.__module__ in _VALUE_MODULES
    return isinstance(thing, str | bytes | int | float | tuple | frozenset | None)
