"""Plain values: copying them out of a library's results, and writing them as code."""

from __future__ import annotations

import builtins
import collections
import datetime
import decimal
import fractions
import math
import pathlib
import uuid
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

CONTAINERS = (list, tuple, dict, set, frozenset)
_ATOMS = (type(None), bool, int, float, complex, str, bytes, bytearray, range, type(...))
_BY_REPR = (
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
    *(decimal.Decimal, fractions.Fraction, uuid.UUID, zoneinfo.ZoneInfo),
)
_VIEWS = tuple(type(getattr({}, name)()) for name in ("keys", "values", "items"))
_MOST_PARTS = 20_000


class NoLiteral(Exception):
    """The value cannot be written as code."""


@dataclass(frozen=True)
class Opaque:
    """It stands for any object that is not plain. All of them are equal."""


def imported(module: str) -> str:
    """Returns code for a module, which needs no name until the script is finished."""
    return f"__import__({module!r})"


def is_plain(value: object) -> bool:
    """Returns whether it holds nothing, and equal ones can take its place."""
    kind = type(value)
    if kind in (datetime.datetime, datetime.time):
        return is_plain(getattr(value, "tzinfo", None))
    return kind in _ATOMS or kind in _BY_REPR or kind is type(pathlib.Path())


def plain_copy(value: Any) -> Any:
    """Returns what `==` would compare. It runs none of the value's own code."""
    left = _MOST_PARTS

    def copy(value: Any) -> Any:
        nonlocal left
        if (left := left - 1) < 0:
            raise NoLiteral
        kind = type(value)
        if is_plain(value):
            return value.copy() if kind is bytearray else value
        if kind is datetime.datetime:
            offset = value.utcoffset()
            return value.replace(tzinfo=None if offset is None else datetime.timezone(offset))
        if issubclass(kind, dict):
            return {copy(key): copy(each) for key, each in dict.items(value)}
        bases: Any = (*CONTAINERS, str, float, int)
        for base in (base for base in bases if issubclass(kind, base)):
            if base in CONTAINERS:
                return base(map(copy, base.__iter__(value)))
            return getattr(base, f"__{base.__name__}__")(value)
        return Opaque()

    try:
        return copy(value)
    except (NoLiteral, RecursionError):
        return Opaque()


def literal(value: object, other: Callable[[Any], str | None] = lambda part: None) -> str:
    """Returns code for the value, or raises NoLiteral. `other` is asked first about each part."""
    left = _MOST_PARTS

    def code(value: Any) -> str:
        nonlocal left
        if (left := left - 1) < 0:
            raise NoLiteral
        if (given := other(value)) is not None:
            return given
        if (kind := type(value)) is dict:
            return f"{{{', '.join(f'{code(k)}: {code(v)}' for k, v in value.items())}}}"
        if kind in (list, tuple):
            parts = "".join(f"{code(each)}, " for each in value)
            return f"[{parts}]" if kind is list else f"({parts})"
        if kind in (set, frozenset):
            parts = f"{{{', '.join(sorted(map(code, value)))}}}" if value else ""
            return parts if kind is set and value else f"{kind.__name__}({parts})"
        if kind in _VIEWS:
            return code(list(value))
        if kind is slice:
            return f"slice({code(value.start)}, {code(value.stop)}, {code(value.step)})"
        if kind in (collections.OrderedDict, collections.Counter):
            return f"{imported('collections')}.{kind.__name__}({code(dict(value))})"
        if kind is collections.defaultdict:
            given = f"{code(value.default_factory)}, {code(dict(value))}"
            return f"{imported('collections')}.defaultdict({given})"
        if kind is type(pathlib.Path()):
            return f"{imported('pathlib')}.Path({code(str(value))})"
        return _atom(value)

    try:
        return code(value)
    except RecursionError:
        raise NoLiteral from None


def _atom(value: Any) -> str:
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind in _ATOMS:
        return repr(value)
    if kind in (type, type(len)) and getattr(builtins, name := str(value.__name__), 0) is value:
        return name
    if not is_plain(value):
        raise NoLiteral
    if kind.__module__ not in ("datetime", "zoneinfo"):
        return f"{imported(kind.__module__)}.{value!r}"
    text = repr(value).replace("zoneinfo.", f"{imported('zoneinfo')}.")
    return text.replace("datetime.", f"{imported('datetime')}.")
