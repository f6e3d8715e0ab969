"""State that an object's constructor would not give it: set later, private, or left out of init."""

from __future__ import annotations

import copy
import dataclasses
import functools
import sys
import types
from collections import ChainMap, UserDict, UserList, UserString
from typing import Any

from ..shape import Fixed, Parts
from ..state import attributes_of, slots_of, state_of
from . import opaque

_MOST_OBJECTS = 100_000
_HOLDERS = (UserDict, UserList, UserString, ChainMap)
_PRIVATE = "__pydantic_private__"


def with_hidden_state(value: Any, parts: Parts, *, may_construct: bool) -> Parts:
    """Adds the attributes that the constructor does not derive, as further children."""
    kind, fields = type(value), parts.details["fields"]
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    if is_standard and (parts.immutable or issubclass(kind, _HOLDERS)):
        return parts
    own, is_scalar = _state(value), parts.immutable and not issubclass(kind, tuple)
    declared = {*fields, *(f"_{name}" for name in fields), *parts.declared}
    if not (unknown := [name for name in own if name not in declared]) and not is_scalar:
        return parts
    if not may_construct:
        return opaque.split(value) if unknown else parts
    try:
        given = copy.deepcopy([c.value if type(c) is Fixed else c for c in parts.children])
    except Exception:
        return opaque.split(value)
    try:
        pairs = list(zip(fields, given, strict=True))
        twin = kind(*(c for name, c in pairs if not name), **{name: c for name, c in pairs if name})
        if is_scalar and (twin == value) is False and value == value:
            return opaque.split(value)  # as a timestamp with nanoseconds is
    except Exception:
        return parts  # rebuilding will raise this again, and say so
    made = _state(twin)
    lost = [n for n in unknown if n not in made or _digest(made[n]) != _digest(own[n])]
    if not lost:
        return parts
    bases = (base for base in kind.__mro__ if base.__module__ != "builtins")
    is_frozen = any("__setattr__" in vars(b) for b in bases) and _PRIVATE not in slots_of(value)
    details = parts.details | {"fields": (*fields, *(f".{name}" for name in lost))}
    details |= {"frozen": True} if is_frozen else {}
    children = [*parts.children, *(own[name] for name in lost)]
    return dataclasses.replace(parts, children=children, details=details, immutable=False)


def _state(value: Any) -> dict[str, Any]:
    """Returns the attributes, less cached properties, which would be stale in a smaller value."""
    kind: Any = type(value)
    slots = slots_of(value)
    state = attributes_of(value) | slots | (slots.get(_PRIVATE) or {})
    return {
        name: each
        for name, each in state.items()
        if name.isidentifier() and not name.startswith("__") and not _is_cached(kind, name)
    }


@functools.lru_cache(4096)
def _is_cached(kind: Any, name: str) -> bool:
    found = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    is_descriptor = hasattr(type(found), "__get__") and not hasattr(type(found), "__set__")
    return is_descriptor and not isinstance(found, types.FunctionType)


def _digest(value: object) -> int:
    return state_of(value, _MOST_OBJECTS).digest
