"""Results as plain data, for another process or a later run."""

from __future__ import annotations

import dataclasses
import functools
import json
import types
import typing
from typing import Any

from .result import Result

_fields = functools.cache(typing.get_type_hints)


def to_text(results: list[Result]) -> str:
    """ASCII, since xdist aborts the run on anything that it cannot send."""
    return json.dumps(results, default=vars)


def from_text(text: str) -> list[Result]:
    """Raises LookupError, TypeError or ValueError on anything else than `to_text` gives."""
    return [_typed(result, Result) for result in json.loads(text)]


def _typed(data: Any, kind: Any) -> Any:
    if isinstance(kind, types.UnionType):
        return None if data is None else _typed(data, typing.get_args(kind)[0])
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return kind(**{name: _typed(data[name], hint) for name, hint in _fields(kind).items()})
    if typing.get_origin(kind) is list:
        return [_typed(entry, typing.get_args(kind)[0]) for entry in data]
    return kind(data)
