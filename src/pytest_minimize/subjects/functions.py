"""The real function behind a decorator or a fixture, and whose it is."""

from __future__ import annotations

import contextlib
import inspect
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_WRAPPED = ("__func__", "__wrapped__", "hypothesis", "inner_test", "func")
_DEEPEST_WRAPPING = 12


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def unwrapped(thing: object, depth: int = 0) -> Iterator[types.FunctionType]:
    """The functions inside decorators, also those that do not use functools.wraps."""
    if isinstance(thing, types.FunctionType):
        yield thing
    if thing is None or depth > _DEEPEST_WRAPPING or type(thing).__module__ == "unittest.mock":
        return
    inner = [getattr(thing, name, None) for name in _WRAPPED]
    if not any(part is not None for part in inner):
        for cell in getattr(thing, "__closure__", None) or ():
            with contextlib.suppress(ValueError):
                inner += [cell.cell_contents] * isinstance(cell.cell_contents, types.FunctionType)
    for part in inner:
        yield from unwrapped(part, depth + 1)


def file_of(fixture: pytest.FixtureDef[Any]) -> Path:
    return Path(getattr(inspect.unwrap(fixture.func), "__globals__", {}).get("__file__") or "")


def is_own(fixture: pytest.FixtureDef[Any], item: pytest.Item) -> bool:
    """The project defines it, and no installed plugin."""
    file = file_of(fixture)
    if file.name == "conftest.py" or file == item.path:
        return True
    installed = {"site-packages", "dist-packages", "_pytest"}.intersection(file.parts)
    return not installed and file.is_relative_to(item.config.rootpath)
