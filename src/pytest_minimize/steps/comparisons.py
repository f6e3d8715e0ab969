"""Finding what an assertion compares."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from .syntax import With, callee

_ASSERTING = re.compile(r"_?assert|fail$", re.IGNORECASE)
_EQUALITY = re.compile(r"(?!.*(not|less|greater)).*(equal|close|same)|assert_match$", re.IGNORECASE)
_EXPECTS_AN_ERROR = re.compile(r"raises|warns|suppress|deprecated_call|assertLogs", re.IGNORECASE)
_EXPECTS_CONTENT = re.compile(
    r"assert(?:_\w+_with|_any_\w+|_has_\w+|In|InHTML|Contains|Regex)|(?:starts|ends)with|search"
)
_OWN_COMPARISON = "minimize_is_equality"  # on the call of a project's own assertEqual


class Comparison(NamedTuple):
    left: ast.expr
    right: ast.expr
    is_equality: bool  # exact or approximate


def mark_as_comparison(call: ast.Call, *, is_equality: bool) -> None:
    setattr(call, _OWN_COMPARISON, is_equality)


def is_assertion(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        call = statement.value
        return hasattr(call, _OWN_COMPARISON) or bool(_ASSERTING.match(callee(call)))
    return isinstance(statement, ast.Assert)


def expects_content(statement: ast.stmt) -> bool:
    """It looks for something in a result or among a mock's calls, which less input may lack."""
    test = (
        statement.test if isinstance(statement, ast.Assert) else getattr(statement, "value", None)
    )
    if isinstance(test, ast.Compare):
        return isinstance(test.ops[0], ast.In)
    return test is not None and bool(_EXPECTS_CONTENT.fullmatch(callee(test)))


def expects_an_error(statement: ast.stmt) -> bool:
    calls = [i.context_expr for i in statement.items] if isinstance(statement, With) else []
    calls += [statement.value] if isinstance(statement, ast.Expr) else []
    return any(_EXPECTS_AN_ERROR.search(callee(call)) for call in calls)


def comparison_in(statement: ast.stmt) -> Comparison | None:
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and hasattr(call, _OWN_COMPARISON):
        return Comparison(
            _exact(call.args[0]), _exact(call.args[1]), getattr(call, _OWN_COMPARISON)
        )
    return evident_comparison_in(statement)


def evident_comparison_in(statement: ast.stmt) -> Comparison | None:
    """One that the statement alone shows."""
    if isinstance(statement, ast.Assert):
        return _compared(statement.test, asserting=False)
    if isinstance(statement, ast.Expr) and _ASSERTING.match(callee(statement.value)):
        return None if expects_an_error(statement) else _compared(statement.value, asserting=True)
    return None


def _compared(test: ast.expr, *, asserting: bool) -> Comparison | None:
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        left, right = test.left, test.comparators[0]
        return Comparison(_exact(left), _exact(right), isinstance(test.ops[0], ast.Eq))
    if not isinstance(test, ast.Call) or any(isinstance(a, ast.Starred) for a in test.args):
        return None
    name, operands = callee(test), list(test.args)
    if name in ("all", "assertTrue"):  # as in (a == b).all()
        inner = operands or [getattr(test.func, "value", test.func)]
        return _compared(inner[0], asserting=False)
    if name == "equals" and isinstance(test.func, ast.Attribute):
        operands.insert(0, test.func.value)
    is_equality = bool(_EQUALITY.match(name))
    if len(operands) < 2 or not (is_equality or asserting) or name.startswith("assert_called"):
        return None
    return Comparison(_exact(operands[0]), _exact(operands[1]), is_equality)


def _exact(operand: ast.expr) -> ast.expr:
    is_approximate = isinstance(operand, ast.Call) and callee(operand) == "approx" and operand.args
    return operand.args[0] if is_approximate and isinstance(operand, ast.Call) else operand
