"""Enums, dates and times, and numbers other than int and float."""

from __future__ import annotations

import datetime
import decimal
import enum
import fractions
from collections.abc import Iterator
from typing import Any

from ..shape import Code, Fixed, Naming, Originals, Parts, Shape, qualified_name
from ..tree import Node
from .calls import call

_CLOCK = ("hour", "minute", "second", "microsecond", "fold")
_SPAN = ("days", "seconds", "microseconds")
# Kept from before a test could freeze time, which swaps these classes.
_DATE, _TIME, _TIMEDELTA = datetime.date, datetime.time, datetime.timedelta


def split(value: Any) -> Parts | None:
    kind = type(value)
    if issubclass(kind, enum.Enum):
        return _member(value)
    if issubclass(kind, _DATE | _TIME):
        return _moment(value)
    if issubclass(kind, _TIMEDELTA):
        named = {name: getattr(value, name) for name in _SPAN if getattr(value, name)}
        return call(value, named=named, optional=named, immutable=True)
    if kind is decimal.Decimal and value.is_finite() and (value or not value.is_signed()):
        sign, digits, exponent = value.as_tuple()
        return Parts("decimal", [int(decimal.Decimal((sign, digits, 0))), exponent], immutable=True)
    if issubclass(kind, fractions.Fraction):
        return call(value, value.numerator, value.denominator, immutable=True)
    if kind is complex:
        return call(value, value.real, value.imag, immutable=True)
    if kind is range:
        step = [] if value.step == 1 else [value.step]
        return call(value, value.start, value.stop, *step, immutable=True)
    for base in (int, float):
        if issubclass(kind, base) and kind not in (base, bool):
            return call(value, base(value), immutable=True)
    return None


def _moment(value: Any) -> Parts | None:
    day = (value.year, value.month, value.day) if isinstance(value, _DATE) else ()
    named = {name: getattr(value, name) for name in _CLOCK if getattr(value, name, 0)}
    if not all(type(part) is int for part in (*day, *named.values())):  # pandas' NaT
        return None
    zone = {"tzinfo": Fixed(value.tzinfo)} if getattr(value, "tzinfo", None) else {}
    return call(value, *day, named=named | zone, optional=named, immutable=True)


def _member(value: enum.Enum) -> Parts | None:
    kind = type(value)
    if isinstance(value, enum.Flag) and value.name not in kind.__members__:
        return call(value, value.value, immutable=True)
    first = next(iter(kind.__members__))
    details = {"class": qualified_name(kind), "member": value.name, "first": first}
    # The one child only makes the first member the simplest.
    return Parts("enum", [int(value.name != first)], details, immutable=True)


class Member(Shape):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return originals.class_of(node)[node.details["member"]]

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        member = node.details["member"]
        access = f".{member}" if member.isidentifier() else f"[{member!r}]"
        return Code(name(node.details["class"]) + access)

    def alternatives(self, node: Node) -> Iterator[Node]:
        yield node.with_children([0], member=node.details["first"])


class Decimal(Shape):
    """The children are the coefficient and the exponent."""

    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return _decimal(node)

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        return Code(f"{name('decimal:Decimal')}({str(_decimal(node))!r})")

    def alternatives(self, node: Node) -> Iterator[Node]:
        """Yields the same number to fewer places."""
        parts: Any = node.children
        coefficient, exponent = parts
        for dropped in range(min(-exponent, 30), 0, -1):
            yield node.with_children([coefficient // 10**dropped, exponent + dropped])


def _decimal(node: Node) -> decimal.Decimal:
    parts: Any = node.children
    sign, digits, _ = decimal.Decimal(parts[0]).as_tuple()
    return decimal.Decimal((sign, digits, parts[1]))


SHAPES = {"enum": Member(editable=False), "decimal": Decimal()}
