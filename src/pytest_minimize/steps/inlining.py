"""Whether a statement is a plain call of a helper, whose steps could take its place."""

from __future__ import annotations

import ast

from .function import Function
from .syntax import OWNERS, FunctionDef, dotted, free_names, parameters

_OWN_SCOPE = FunctionDef | ast.Lambda | ast.ClassDef | ast.Global | ast.Nonlocal
_LEAVES = ast.Return | ast.Yield | ast.YieldFrom


def call_in(statement: ast.stmt) -> ast.Call | None:
    value = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
    value = value.value if isinstance(value, ast.Await) else value
    return value if isinstance(value, ast.Call) else None


def bindings(statement: ast.stmt, helper: Function) -> dict[str, ast.expr] | None:
    """The expression that each of the helper's parameters gets, in the order of evaluation."""
    call, given = call_in(statement), helper.definition.args
    if call is None or given.vararg or given.kwarg:
        return None
    if any(isinstance(a, ast.Starred) for a in call.args) or not all(k.arg for k in call.keywords):
        return None
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    positional = [argument.arg for argument in (*given.posonlyargs, *given.args)]
    bound = dict(zip(positional, [*owner, *call.args], strict=False))
    bound |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    defaults = [
        *zip(reversed(positional), reversed(given.defaults), strict=False),
        *zip((argument.arg for argument in given.kwonlyargs), given.kw_defaults, strict=True),
    ]
    bound |= {name: default for name, default in defaults if default and name not in bound}
    return bound if bound.keys() == set(parameters(helper.definition)) else None


def can_inline(statement: ast.stmt, caller: Function, helper: Function) -> bool:
    call, function = call_in(statement), helper.definition
    if call is None or helper.file != caller.file or helper is caller or function.decorator_list:
        return False
    spellings = (
        [f"{owner}.{helper.name}" for owner in OWNERS] if helper.is_method else [helper.name]
    )
    awaited = isinstance(getattr(statement, "value", None), ast.Await)
    last = function.body[-1]
    inner = (node for s in function.body for node in ast.walk(s))
    visible = {*caller.locals, *parameters(caller.definition)}
    return (
        isinstance(call.func, ast.Name | ast.Attribute)
        and dotted(call.func) in spellings
        and awaited == isinstance(function, ast.AsyncFunctionDef)
        and bindings(statement, helper) is not None
        and not any(isinstance(n, _OWN_SCOPE | _LEAVES) and n is not last for n in inner)
        and not isinstance(last, _OWN_SCOPE)
        and not (free_names([function]) | {helper.name}) & visible
        and not {helper.name, "super"} & free_names(function.body)
    )
