"""A parameter as its decorator spells it, for a value such as a lambda that has no other source."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from .. import internals
from ..steps import syntax
from ..steps.literals import is_literal


def as_written(item: Any, test: syntax.Function, name: str) -> ast.expr | None:
    value = internals.parameters(item).get(name)
    for mark in item.iter_markers("parametrize"):
        if len(mark.args) < 2 or name not in (names := _names(mark.args[0])):
            continue
        written = _written_rows(test, names)
        if not isinstance(rows := mark.args[1], Sequence) or len(rows) != len(written):
            return None
        nodes: Sequence[ast.expr]
        for row, node in zip(rows, written, strict=True):
            if syntax.callee(node) == "param":
                cells, nodes = row.values, getattr(node, "args", ())
            elif len(names) == 1 and isinstance(mark.args[0], str):
                cells, nodes = [row], [node]
            else:
                cells, nodes = row, getattr(node, "elts", ())
            if len(nodes) == len(names) and cells[names.index(name)] is value:
                return nodes[names.index(name)]
    return None


def _names(given: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]


def _written_rows(test: syntax.Function, names: list[str]) -> list[ast.expr]:
    for call in test.decorator_list:
        if isinstance(call, ast.Call) and syntax.callee(call) == "parametrize" and call.args[1:]:
            if is_literal(call.args[0]) and _names(ast.literal_eval(call.args[0])) == names:
                return getattr(call.args[1], "elts", [])
    return []
