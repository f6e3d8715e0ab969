"""How a script can refer to the objects of a recorded run."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..paths import is_installed
from .literals import CONTAINERS, NoLiteral, is_plain, literal, plain_copy
from .operations import Operation

_LARGEST_FILE = 200_000
_DEEPEST = 3  # of the parts of a result that get a name


class Known(NamedTuple):
    value: object  # held, so that its id stays its own
    code: str
    is_library: bool


class Objects:
    def __init__(self, root: str) -> None:
        self._known: dict[int, Known] = {}
        self._data: dict[int, tuple[Known, str]] = {}  # with what each held when it got its name
        self._root, self._folder = root, os.getcwd()

    def get(self, value: object) -> Known | None:
        return self._known.get(id(value))

    def is_library(self, *values: object) -> bool:
        return any(known.is_library for known in map(self.get, values) if known)

    def add(self, value: Any, code: str, *, is_library: bool) -> None:
        """An object keeps its first name."""
        for part, path in _parts(value, code, _DEEPEST):
            if part is value or type(part) not in CONTAINERS:
                self._known.setdefault(id(part), Known(part, path, is_library))

    def add_to_the_library(self, value: object) -> None:
        self._known[id(value)] = self._known[id(value)]._replace(is_library=True)

    def add_data(self, value: Any, code: str, *, is_library: bool) -> None:
        """Names a container. The project may change it unheard, and it then loses its name."""
        self._data[id(value)] = Known(value, code, is_library), repr(plain_copy(value))
        self.add(value, code, is_library=is_library)
        self._known.pop(id(value), None)

    def code(self, value: object, operation: Operation, *, by_fields: bool = False) -> str:
        """Returns code for the value, and notes its needs in the operation. Raises NoLiteral."""

        def other(part: Any) -> str | None:
            known, held = self._data.get(id(part)) or (self.get(part), None)
            if held and (by_fields or held != repr(plain_copy(part))):
                known = None
            if (by_fields or not known) and (fields := _fields(part)) is not None:
                with contextlib.suppress(NoLiteral):
                    given = (f"{name}={literal(each, other)}" for name, each in fields.items())
                    return f"{literal(type(part), other)}({', '.join(given)})"
            if known:
                operation.is_library |= known.is_library
                return known.code
            if type(part) is str:
                return self._text(part, operation)
            if isinstance(part, io.IOBase) and isinstance(name := getattr(part, "name", 0), str):
                return f"open({self._text(name, operation)}, {getattr(part, 'mode', 'r')!r})"
            return None

        return literal(value, other)

    def note_file(self, path: str, operation: Operation) -> None:
        name = self._local(os.path.abspath(path))
        if not (os.path.isabs(name) or is_installed(path) or name.endswith((".py", ".pyc"))):
            with contextlib.suppress(OSError, ValueError):
                if os.path.isfile(path) and 0 < os.path.getsize(path) < _LARGEST_FILE:
                    operation.files[name] = Path(path).read_bytes()

    def _text(self, text: str, operation: Operation) -> str:
        if len(text) < 500 and "\0" not in text and os.path.isfile(text):
            self.note_file(text, operation)
        file = getattr(sys.modules.get(text), "__dict__", {}).get("__file__")
        if isinstance(file, str) and not is_installed(file):
            operation.modules.add(text)
        return repr(self._local(text))

    def _local(self, text: str) -> str:
        """Makes the paths into the project and into temporary folders relative."""
        if os.sep not in text:
            return text
        temp = re.escape(tempfile.gettempdir()) + r"(?:[/\\]pytest[/\\][^/\\]+)?"
        folders = "|".join([re.escape(self._folder), re.escape(self._root), temp])
        return re.sub(rf"(?:{folders})(?:([/\\])|$)", lambda m: "" if m[1] else ".", text)


def _fields(value: Any) -> dict[str, Any] | None:
    """Returns what the constructor takes, for a record of the project's."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        names = [each.name for each in dataclasses.fields(kind) if each.init]
    elif isinstance(attributes := getattr(kind, "__attrs_attrs__", None), tuple):
        names = [each.name for each in attributes if each.init]
    elif issubclass(kind, tuple) and hasattr(kind, "_fields"):
        names = kind._fields
    else:
        return None
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_whole = file and not is_installed(file) and all(hasattr(value, name) for name in names)
    return {name: getattr(value, name) for name in names} if is_whole else None


def _parts(value: Any, code: str, depth: int) -> Iterator[tuple[object, str]]:
    if not is_plain(value) and not (type(value) is tuple and not value):
        yield value, code
    if depth and type(value) in (list, tuple, dict):
        for key, part in value.items() if type(value) is dict else enumerate(value):
            if type(key) in (str, int) and not is_plain(part):
                yield from _parts(part, f"{code}[{key!r}]", depth - 1)
