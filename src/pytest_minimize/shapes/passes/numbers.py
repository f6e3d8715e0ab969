"""Making one number simpler."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from ...search.ddmin import bisect
from ...search.view import Search, View, attempt
from ..tree import Node, Place, at, node_at
from .atoms import focus

_EXACT_BITS = 32  # beyond this, finding the exact boundary costs a rerun per bit and saves nothing
_SMALL = 10


def is_sample(root: Node, place: Place) -> bool:
    """One of a series of floats. Those stay distinct: constant data breaks most statistics."""
    parent = node_at(root, place[:-1])
    if parent.kind in ("dict", "call", "inputs") or not isinstance(at(root, place), float):
        return False
    return len(parent.children) > 2 and all(type(n) is float for n in parent.children[:8])


def lower(search: Search[Node], places: Sequence[Place]) -> None:
    root, number = search.best, focus(search, places)
    if isinstance(number.best, int):
        _lower_integer(number)
    elif is_sample(root, places[0]):
        taken = set(node_at(root, places[0][:-1]).children)
        unused = next(float(n) for n in itertools.count() if n not in taken)
        _round_float(View(number, number.best, lambda new: None if new in taken else new), [unused])
    else:
        _round_float(number)


def _lower_integer(search: Search[int]) -> None:
    if search.best == 0 or attempt(search, 0, 1):
        return
    if search.best < 0:
        attempt(search, -1, -search.best)
    sign, number = (-1 if search.best < 0 else 1), abs(search.best)
    if number < _SMALL:
        attempt(search, *(sign * n for n in range(2, number)))
        return
    # Most numbers are either needed as they are or free within a range. Find out cheaply.
    if not attempt(search, *(sign * n for n in (2, number // 10, number // 2, number - 1))):
        return
    number = abs(search.best)
    bits = number.bit_length()
    bisect(search, bits, lambda keep: sign * (number >> (bits - keep)))
    number = abs(search.best)
    floor = 1 << (number.bit_length() - 1)
    if number.bit_length() > _EXACT_BITS and attempt(search, sign * floor, sign * (floor + 1)):
        return
    low = number // 2 + 1
    bisect(search, number - low, lambda offset: sign * (low + offset))


def _round_float(search: Search[float], simplest: Iterable[float] = (0.0, 1.0, -1.0)) -> None:
    if attempt(search, *simplest) or not math.isfinite(search.best):
        return
    if search.best < 0:
        attempt(search, -search.best)
    fraction, whole = math.modf(search.best)
    attempt(search, whole, round(fraction, 1))
    number = search.best
    if abs(number) >= _SMALL**2:
        places = int(math.log10(abs(number)))
        bisect(search, places, lambda keep: float(math.trunc(number / 10 ** (places - keep))))
    number = search.best
    digits = len(repr(abs(number)).partition("e")[0].replace(".", "").strip("0"))
    bisect(search, digits - 1, lambda keep: float(f"{number:.{keep}e}"))
