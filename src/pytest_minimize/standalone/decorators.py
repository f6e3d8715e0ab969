"""The decorators that a standalone test keeps."""

from __future__ import annotations

import ast
import contextlib
import functools
from typing import Any

import pytest

from ..steps import syntax
from .definitions import Definitions, namespaces_of

# These change what a test does. Other marks only select it, or feed it what is now written out.
_ACTING = {"filterwarnings", "django_db", "urls", "timeout", "freeze_time", "time_machine", "vcr"}
_ACTING |= {"block_network", "disable_socket"}
_ASYNC = {"asyncio", "anyio", "trio"}


def of_test(
    item: Any, test: syntax.Function, file: str, definitions: Definitions
) -> list[ast.expr]:
    own = not_marks(test.decorator_list, file)
    definitions.need(file, own)
    wanted = _ACTING | (_ASYNC if isinstance(test, ast.AsyncFunctionDef) else set())
    marks = [_spelled(mark) for mark in item.iter_markers() if mark.name in wanted]
    return [*(ast.parse(mark, mode="eval").body for mark in dict.fromkeys(marks)), *own]


def not_marks(decorators: list[ast.expr], file: str) -> list[ast.expr]:
    return [node for node in decorators if not _is_left_out(_looked_up(node, file))]


def _spelled(mark: pytest.Mark) -> str:
    arguments = [*map(repr, mark.args), *(f"{key}={value!r}" for key, value in mark.kwargs.items())]
    return f"pytest.mark.{mark.name}" + f"({', '.join(arguments)})" * bool(arguments)


def _looked_up(decorator: ast.expr, file: str) -> object:
    """What it is, or what makes it. Nothing is called."""
    while isinstance(inner := getattr(decorator, "func", None), ast.Attribute) and isinstance(
        inner.value, ast.Call
    ):
        decorator = inner.value  # as in example(...).via(...)
    first, *rest = syntax.dotted(decorator).split(".")
    for namespace in namespaces_of(file):
        with contextlib.suppress(Exception):
            if namespace[first] is pytest and rest[0] == "mark":
                return pytest.mark
            return functools.reduce(getattr, rest, namespace[first])
    return None


def _is_left_out(thing: object) -> bool:
    if isinstance(thing, pytest.MarkDecorator | pytest.MarkGenerator):
        return True
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("hypothesis") or getattr(thing, "__name__", "").startswith("skip")
