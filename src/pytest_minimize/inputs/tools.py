"""Telling a suite's own tools from the helpers that hold a part of the test.

To a test, a tool is what a library is. It is called, but neither edited nor listed.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from ..observe.operands import SNAPSHOT
from ..steps import syntax
from ..steps.code import Facts
from ..steps.effects import Call, Effects, Owner, seen_call
from ..steps.function import Function
from ..steps.literals import free_literals, static_items, takes_a_limit
from ..steps.syntax import comparison_in, is_assertion, mark_as_comparison, operands_in

_MOST_STEPS = 7  # a longer run of plain statements is a scenario
_SNAPSHOT_CHECKS = ("check", "assert_match")
_LONGEST_SETTING = 40  # characters; a longer literal is data
Definition = Callable[[Call], syntax.FunctionDef | None]


def takes_two_operands(function: syntax.FunctionDef) -> bool:
    """Leaves out one that just asserts one thing about them, which is better read in place."""
    given = function.args
    names = [a.arg for a in (*given.posonlyargs, *given.args) if a.arg not in syntax.OWNERS]
    compared = (side for s in function.body for side in (comparison_in(s) or ())[:2])
    return len(names) - len(given.defaults) == 2 and all(
        isinstance(side, ast.Name) and side.id in names for side in compared
    )


def assertions_in(function: syntax.FunctionDef) -> list[ast.stmt]:
    return [n for n in ast.walk(function) if isinstance(n, ast.stmt) and is_assertion(n)]


def is_plumbing(function: Function) -> bool:
    """Returns whether it only works on what it is given: no data, assertion or run of steps."""
    literals = (each for s in function.statements for each in free_literals(s, takes_a_limit))
    loops = (s.iter for s in function.statements if isinstance(s, ast.For))
    return not (
        sum(not function.inner[number] for number in function.body) > _MOST_STEPS
        or assertions_in(function.definition)
        or any(len(ast.unparse(literal)) > _LONGEST_SETTING for literal in literals)
        or any(syntax.callee(items) == "range" or static_items(items, 1) for items in loops)
    )


def mark_comparisons(facts: Facts, definition: Definition) -> set[syntax.FunctionDef]:
    """Marks the calls of a suite's own assertEqual. Returns those functions, and their callees."""
    comparers: set[syntax.FunctionDef] = set()
    for function in facts.functions.values():
        for statement in function.statements:
            call = statement.value if isinstance(statement, ast.Expr) else None
            if not (isinstance(call, ast.Call) and (seen := seen_call(call))):
                continue
            is_snapshot = SNAPSHOT.match(seen.module) and seen.name in _SNAPSHOT_CHECKS
            if is_snapshot and syntax.is_checked_by_an_object(statement):
                mark_as_comparison(call, is_equality=True)
            if seen.owner is not Owner.TEST:
                continue
            effects = facts.effects.get((function.file, statement.lineno), Effects())
            is_simple = call.args[1:] and operands_in(statement) and not effects.talks_to_others
            found: list[syntax.FunctionDef] = []
            if is_simple and _only_looks(call, definition, found) and takes_two_operands(found[0]):
                if assertions := [s for source in found for s in assertions_in(source)]:
                    compared = filter(None, map(comparison_in, assertions))
                    mark_as_comparison(call, is_equality=any(c.is_equality for c in compared))
                    comparers.update(found)
    return comparers


def _only_looks(call: ast.Call, definition: Definition, found: list[syntax.FunctionDef]) -> bool:
    """Returns whether it calls nothing under test, though it may iterate over what it is given."""
    if (seen := seen_call(call)) is None or seen.owner in (Owner.FRAMEWORK, Owner.STANDARD):
        return True
    if seen.owner is not Owner.TEST:
        return is_assertion(ast.Expr(call))
    if (source := definition(seen)) is None or source in found:
        return source is not None
    found.append(source)
    inner = (node for node in ast.walk(source) if isinstance(node, ast.Call))
    return all(_only_looks(node, definition, found) for node in inner)
