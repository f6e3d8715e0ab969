"""Putting the steps of a helper or a fixture in the place of its call."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from . import syntax
from .function import Function
from .syntax import FunctionDef, copied, free_names, is_pure, names_in, parameters, placed

_OWN_SCOPE = FunctionDef | ast.Lambda | ast.ClassDef | ast.Global | ast.Nonlocal
_LEAVES = ast.Return | ast.Yield | ast.YieldFrom


def call_in(statement: ast.stmt) -> ast.Call | None:
    value = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
    value = value.value if isinstance(value, ast.Await) else value
    return value if isinstance(value, ast.Call) else None


def bindings(statement: ast.stmt, helper: Function) -> dict[str, ast.expr] | None:
    """Returns the expression that each parameter of the helper gets, in the order of evaluation."""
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
    owners = [f"{owner}." for owner in syntax.OWNERS] if helper.is_method else [""]
    awaited = isinstance(getattr(statement, "value", None), ast.Await)
    last = function.body[-1]
    inner = (node for s in function.body for node in ast.walk(s))
    visible = {*caller.locals, *parameters(caller.definition)}
    return (
        isinstance(call.func, ast.Name | ast.Attribute)
        and syntax.dotted(call.func) in [owner + helper.name for owner in owners]
        and awaited == isinstance(function, ast.AsyncFunctionDef)
        and bindings(statement, helper) is not None
        and not any(isinstance(n, _OWN_SCOPE | _LEAVES) and n is not last for n in inner)
        and not isinstance(last, _OWN_SCOPE)
        and not (free_names([function]) | {helper.name}) & visible
        and not {helper.name, "super"} & free_names(function.body)
    )


def inlined(
    body: list[ast.stmt],
    arguments: Mapping[str, ast.expr],
    targets: list[ast.expr],
    outside: set[str],
    result_name: str | None,
    call: ast.stmt,
) -> list[ast.stmt]:
    """Returns `body` in place of its call, off `outside` names. Its result goes to `targets`.

    Its own name for that value becomes `result_name`, where nothing stands in the way.
    """
    inside, passed = names_in(body), dict(arguments)
    result = body[-1] if body and isinstance(body[-1], ast.Return) else None
    own = getattr(result and result.value, "id", None)
    others = (inside.reads | inside.binds | passed.keys()) - {own} | names_in(passed.values()).reads
    is_free = own in inside.binds.difference(passed) and result_name not in others
    new_names = {own: result_name} if own and result_name and is_free else {}
    for name in sorted(inside.binds.union(passed).difference(new_names)):
        given = passed.get(name)
        if isinstance(given, ast.Name) and name not in inside.binds:
            new_names[name] = given.id
            del passed[name]
        elif name in outside:
            new_names[name] = syntax.unused_name(name, outside | inside.binds | inside.reads)
    syntax.rename(body, new_names)
    made: list[ast.stmt] = [
        syntax.assignment(syntax.store(new_names.get(name, name)), copied(given), call)
        for name, given in passed.items()
        if name in inside.reads or not is_pure(given)
    ]
    made += body[:-1] if result else body
    value = (result and result.value) or placed(ast.Constant(None), call)
    if len(targets) > 1 or (targets and ast.unparse(targets[0]) != ast.unparse(value)):
        made.append(placed(ast.Assign(targets, value), result or call))
    elif not targets and not is_pure(value):
        made.append(placed(ast.Expr(value), result or call))
    return made
