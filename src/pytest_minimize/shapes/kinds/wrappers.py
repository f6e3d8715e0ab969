"""The other standard containers, and subclasses of the built-in types."""

from __future__ import annotations

import array
import collections
import dataclasses
import types
from typing import Any

from ..shape import Fixed, Parts
from .calls import call, wrapper

_BUILT_IN: tuple[Any, ...] = (list, tuple, set, frozenset)


def split(value: Any) -> Parts | None:
    parts = _split(value, type(value))
    is_user_type = isinstance(
        value, collections.UserDict | collections.UserList | collections.UserString
    )
    if parts and getattr(value, "__dict__", None) and not is_user_type:
        return dataclasses.replace(parts, needs_original=True)
    return parts


def _split(value: Any, kind: type) -> Parts | None:
    """By the real type, since a mock can pass isinstance()."""
    if issubclass(kind, collections.defaultdict):
        return wrapper(value, Fixed(value.default_factory), dict(value))
    if issubclass(kind, collections.deque):
        limit = {} if value.maxlen is None else {"maxlen": Fixed(value.maxlen)}
        return wrapper(value, list(value), **limit)
    if issubclass(kind, collections.ChainMap):
        return call(value, *value.maps)
    if issubclass(kind, collections.UserDict | collections.UserList | collections.UserString):
        return wrapper(value, value.data)
    if issubclass(kind, dict):
        return wrapper(value, dict(value.items()))
    if kind is types.MappingProxyType:
        parts = wrapper(value, dict(value))
        parts.details["class"] = "types:MappingProxyType"
        return parts
    if issubclass(kind, array.array):
        return wrapper(value, Fixed(value.typecode), value.tolist())
    for base in _BUILT_IN:
        if issubclass(kind, base):
            return wrapper(value, base(value))
    if issubclass(kind, bytes | bytearray) and kind is not bytes:
        return wrapper(value, bytes(value))
    if issubclass(kind, str) and kind is not str:
        return wrapper(value, "".join([*str.__iter__(value)]))
    return None
