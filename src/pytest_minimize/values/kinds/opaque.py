"""Objects that we do not know: they stay opaque, unless a project's hook takes them apart."""

from __future__ import annotations

import datetime
import functools
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..shape import Code, Naming, Originals, Parts, Shape, qualified_name
from ..tree import ATOM_TYPES, Node

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+| id='\d+'")
_LONGEST_LABEL = 60
# The repr of these is a call of the class with literals.
_FAITHFUL_REPR = {"decimal", "fractions", "pathlib", "uuid", "zoneinfo"}
_FAITHFUL_CLASSES = (range, slice, datetime.timezone, datetime.timedelta)


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def stable_repr(value: object) -> str:
    try:
        return without_addresses(repr(value))
    except Exception:
        return f"<{type(value).__qualname__}>"


def importable_name(thing: Any) -> str | None:
    """Returns `module:qualname`, if that leads back to the thing."""
    try:
        module, qualname = sys.modules[thing.__module__], thing.__qualname__
        found = functools.reduce(getattr, qualname.split("."), module)
        return qualified_name(thing) if (found == thing) is True else None
    except Exception:
        return None


def split(value: Any) -> Parts:
    text = "<os.environ>" if value is os.environ else stable_repr(value)  # it may hold secrets
    label = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "..."
    details: dict[str, Any] = {"text": label}
    if spelling := _spelling(value, text):
        details["code"], details["names"] = spelling[0], spelling[1:]
    return Parts("opaque", (), details, immutable=True, needs_original=True)


def has_a_faithful_repr(kind: object) -> bool:
    module = kind.__module__.partition(".")[0] if isinstance(kind, type) else None
    return module in _FAITHFUL_REPR or kind in _FAITHFUL_CLASSES


def is_unspelled(node: Node) -> bool:
    """Returns whether no code makes it, so that only the original will do."""
    return node.kind == "opaque" and "code" not in node.details


def _spelling(value: Any, text: str) -> tuple[str, ...] | None:
    """Returns a format string that evaluates to the value, then the names that go into it."""
    kind = type(value)
    escaped = text.replace("{", "{{").replace("}", "}}")
    if (kind in ATOM_TYPES and kind is not float) or value is ...:
        return (escaped,)
    if issubclass(kind, type) or kind.__name__ in ("function", "builtin_function_or_method"):
        return ("{0}", name) if (name := importable_name(value)) else None
    if kind is datetime.timezone:
        if value is datetime.UTC:
            return "{0}.utc", "datetime:timezone"
        code = escaped.replace("datetime.timezone", "{0}").replace("datetime.timedelta", "{1}")
        return code, "datetime:timezone", "datetime:timedelta"
    module = kind.__module__.partition(".")[0]
    called, bracket, arguments = escaped.partition("(")
    if has_a_faithful_repr(kind) and called.endswith(kind.__name__) and "<" not in called:
        name = "Path" if called in ("PosixPath", "WindowsPath") else kind.__name__
        return "{0}" + bracket + arguments, f"{module}:{name}"
    return None


class Opaque(Shape):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return originals.original(node)

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        if "code" in node.details:
            return Code(node.details["code"].format(*map(name, node.details["names"])))
        text = " ".join(node.details["text"].split())
        return Code(f"<opaque {text.removeprefix('<').removesuffix('>')}>")


@dataclass(frozen=True)
class Taught:
    """A splitter that asks the project's hook."""

    take_apart: Callable[[object], Any]

    def __call__(self, value: Any) -> Parts | None:
        kind = type(value)
        if kind in ATOM_TYPES or kind.__module__.startswith("pytest_minimize."):
            return None
        if (answer := self.take_apart(value)) is None:
            return None
        if not (isinstance(answer, tuple) and len(answer) == 2 and callable(answer[1])):
            raise TypeError("pytest_minimize_take_apart must return (data, rebuild) or None")
        data, rebuild = answer
        details = {"of": kind.__qualname__, "rebuild": importable_name(rebuild)}
        return Parts("custom", [data], details, needs_original=True, rebuild=rebuild)


class Custom(Shape):
    def build(self, node: Node, children: list[Any], originals: Originals) -> Any:
        return originals.rebuilder(node)(children[0])

    def code(self, node: Node, children: list[str], name: Naming) -> Code:
        if rebuild := node.details["rebuild"]:
            return Code(f"{name(rebuild)}(", children, ")")
        return Code(f"<{node.details['of']} rebuilt from {children[0]}>")


SHAPES = {"opaque": Opaque(editable=False), "custom": Custom(wraps=0)}
