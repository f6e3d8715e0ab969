"""How an operation ended, and in what way two such endings differ."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from .literals import NoLiteral, Opaque, literal

TOLERANCE = 1e-6
FAR = "far"


class Outcome(NamedTuple):
    value: Any = None  # a plain copy
    has_raised: bool = False
    # Only a script's own run knows these.
    exception: str = ""  # its module and name
    message: str = ""
    functions: tuple[str, ...] = ()  # of libraries, in its traceback


def difference(today: Outcome, old: Outcome) -> tuple[Hashable, ...] | None:
    """Returns its kind, or None unless a script could assert the old outcome and fail today."""
    if today.has_raised == old.has_raised is True:
        return None if today.exception == old.exception else ("other", today.exception)
    if today.has_raised:
        return "raises", today.exception, today.functions[-1:]
    if old.has_raised:
        return "raised", old.exception
    return _between(today.value, old.value) if _code(old.value) else None


def _code(value: object) -> str | None:
    try:
        return literal(value)
    except NoLiteral:
        return None


def _between(today: Any, old: Any) -> tuple[Hashable, ...] | None:
    """Returns the kind of difference, without its place, so a search may delete around it."""
    if (kind := type(old)) is not type(today):
        return "type", type(today).__name__, kind.__name__
    if kind is dict:
        if today.keys() != old.keys():
            return "keys", bool(today.keys() - old.keys()), bool(old.keys() - today.keys())
        return next(filter(None, (_between(today[key], old[key]) for key in old)), None)
    if kind is Opaque or today == old or _code(today) == _code(old):
        return None
    if kind in (list, tuple, str, bytes, set, frozenset) and len(today) != len(old):
        return "length", kind.__name__, len(today) > len(old)
    if kind in (list, tuple):
        if sorted(map(repr, today)) == sorted(map(repr, old)):
            return ("order",)
        return next(filter(None, map(_between, today, old)), None)
    if kind is float:
        is_close = math.isclose(today, old, rel_tol=TOLERANCE, abs_tol=TOLERANCE**2)
        return "close" if is_close else FAR, today > old, math.isfinite(today), math.isfinite(old)
    return kind.__name__, kind in (int, bool) and today > old
