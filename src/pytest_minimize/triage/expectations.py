"""Spotting a comparison with a value that was written for the whole input.

Such a test fails on almost any smaller input, bug or no bug.
"""

from __future__ import annotations

import ast
import linecache
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import pytest

from .. import internals
from ..rerun.signature import Frame

_COMPARING_CALL = re.compile(r"assert\w*(equal|close|match)", re.IGNORECASE)

_Flow: TypeAlias = defaultdict[str, set[str]]  # the inputs that reach each name
_Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Expectation:
    line: int
    reached: bool  # it is the comparison that failed, not one further on
    inputs: tuple[str, ...]  # that hold the expected value; none if it is written in the test


def find_expectation(
    item: pytest.Function, frames: tuple[Frame, ...], asserted: bool, inputs: Collection[str]
) -> Expectation | None:
    module = ast.parse("".join(linecache.getlines(str(item.path))))
    flow = _flow_into_fixtures(item, inputs)
    lines = [frame.line for frame in frames if frame.file == str(item.path)]
    test_line = _function_line(item)
    if not lines or _function_at(module, lines[0]) is not _function_at(module, test_line):
        lines = [test_line]  # it failed before the body, so all of that is further on
    found: list[Expectation] = []
    call: ast.Call | None = None
    for line in lines:
        if (function := _function_at(module, line)) is None:
            break
        flow = _flow_through(function, flow, call)
        for node, left, right in _comparisons(function):
            reached = asserted and node.lineno <= lines[-1] <= (node.end_lineno or 0)
            if (node.end_lineno or 0) >= line and (
                held := _expected(left, right, flow)
            ) is not None:
                found.append(Expectation(node.lineno, reached, held))
        calls = (n for n in ast.walk(function) if isinstance(n, ast.Call) and n.lineno == line)
        call = next(calls, None)
    return max(found, key=lambda e: (e.reached, bool(e.inputs)), default=None)


def _function_line(item: pytest.Function) -> int:
    return (item.reportinfo()[1] or 0) + 1


def _function_at(module: ast.Module, line: int) -> _Function | None:
    around = (
        node
        for node in ast.walk(module)
        if isinstance(node, _Function)
        and min(n.lineno for n in (node, *node.decorator_list)) <= line <= (node.end_lineno or 0)
    )
    return next(around, None)


def _flow_into_fixtures(item: pytest.Function, inputs: Collection[str]) -> _Flow:
    flow: _Flow = defaultdict(set, {name: {name} for name in inputs})
    definitions = internals.fixture_definitions(item)
    for _ in definitions:
        for name, chain in definitions.items():
            flow[name].update(*(flow[wanted] for fixture in chain for wanted in fixture.argnames))
    flow["request"] = set(inputs)
    return flow


def _flow_through(function: _Function, outer: _Flow, call: ast.Call | None) -> _Flow:
    flow: _Flow = defaultdict(set, {name: set(inputs) for name, inputs in outer.items()})
    if call:
        parameters = [a.arg for a in function.args.args if a.arg not in ("self", "cls")]
        given = [
            *zip(parameters, call.args, strict=False),
            *((k.arg, k.value) for k in call.keywords),
        ]
        flow.update({name: _reaching(value, outer) for name, value in given if name})
    edges = list(_edges(function))
    for _ in range(3):  # a loop can carry a value back up
        for targets, source in edges:
            for target in targets:
                flow[target] |= _reaching(source, flow)
    return flow


def _edges(function: _Function) -> Iterator[tuple[set[str], ast.AST]]:
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            yield set().union(*map(_names, node.targets)), node.value
        elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            yield _names(node.target), node.value
        elif isinstance(node, ast.For | ast.AsyncFor | ast.comprehension):
            yield _names(node.target), node.iter
        elif isinstance(node, ast.withitem) and node.optional_vars:
            yield _names(node.optional_vars), node.context_expr
        elif isinstance(node, ast.Expr) and not any(_comparisons(node)):
            for call in (n for n in ast.walk(node) if isinstance(n, ast.Call)):
                if isinstance(call.func, ast.Attribute):  # as in cart.add(item)
                    yield _names(call.func.value), call


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _reaching(node: ast.AST, flow: _Flow) -> set[str]:
    return set().union(*(flow[name] for name in _names(node)))


def _comparisons(scope: ast.AST) -> Iterator[tuple[ast.stmt | ast.expr, ast.expr, ast.expr]]:
    for node in ast.walk(scope):
        if isinstance(node, ast.Assert) and isinstance(test := node.test, ast.Compare):
            if isinstance(test.ops[0], ast.Eq | ast.In | ast.Is):
                yield node, test.left, test.comparators[0]
        elif isinstance(node, ast.Call) and len(node.args) >= 2:
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            if _COMPARING_CALL.match(name) and "not" not in name.lower():
                yield node, node.args[0], node.args[1]


def _expected(left: ast.expr, right: ast.expr, flow: _Flow) -> tuple[str, ...] | None:
    """None where both sides follow the same input, which makes the comparison a property."""
    on_left, on_right = _reaching(left, flow), _reaching(right, flow)
    if on_left & on_right or not (on_left or on_right):
        return None
    if on_left and on_right:
        return tuple(
            sorted(on_left if isinstance(left, ast.Name) and left.id in on_left else on_right)
        )
    constant = right if on_left else left
    try:
        value = ast.literal_eval(constant)
    except (ValueError, TypeError):
        return ()
    return () if value and value is not True else None  # "no errors" holds for any input
