"""Small questions about syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Loop: TypeAlias = ast.For | ast.AsyncFor | ast.While
With: TypeAlias = ast.With | ast.AsyncWith
Try: TypeAlias = ast.Try | ast.TryStar
Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
N = TypeVar("N", bound=ast.AST)

OWNERS = ("self", "cls")


def blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements directly inside it. A class counts as one piece."""
    if isinstance(statement, Try):
        handlers = (handler.body for handler in statement.handlers)
        return [statement.body, *handlers, statement.orelse, statement.finalbody]
    if isinstance(statement, ast.Match):
        return [case.body for case in statement.cases]
    if isinstance(statement, ast.If | Loop):
        return [statement.body, statement.orelse]
    return [statement.body] if isinstance(statement, With | Function) else []


def header(node: ast.AST) -> Iterator[ast.AST]:
    """A statement's nodes, parents first, without the statements inside it."""
    yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.ClassDef):
            yield from ast.walk(child)
        elif not isinstance(child, ast.stmt):
            yield from header(child)


def copied(node: N, change: Callable[[Any], Any] = lambda node: node) -> N:
    """A deep copy. `change` sees each node first: it returns it, a stand-in, or None to omit it."""
    new = type(node).__new__(type(node))
    for name, value in vars(node).items():
        if isinstance(value, list):
            parts = [_copied_part(part, change) for part in value]
            value = [p for p, old in zip(parts, value, strict=True) if p is not None or old is None]
        else:
            value = _copied_part(value, change)
        setattr(new, name, value)
    return new


def _copied_part(part: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(part, ast.AST):
        return part
    changed = change(part)
    return copied(part, change) if changed is part else changed


def placed(new: N, where: ast.AST) -> N:
    """Give a made-up tree the position of what it stands for."""
    for node in ast.walk(new):
        if not hasattr(node, "lineno"):
            ast.copy_location(node, where)
    return new


def dotted(node: ast.AST) -> str:
    """`a.b.c` for `a.b[0].c()`. A part that is not a name is left out."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call):
        return dotted(node.func)
    if isinstance(node, ast.Subscript | ast.Await | ast.Starred):
        return dotted(node.value)
    return node.id if isinstance(node, ast.Name) else ""


def callee(call: ast.AST) -> str:
    """The last part of what is called, or nothing if this is no call."""
    call = call.value if isinstance(call, ast.Await) else call
    return dotted(call).rpartition(".")[2] if isinstance(call, ast.Call) else ""


def called_by(statement: ast.stmt) -> str:
    """As `callee`, for a statement that is a call or that assigns or returns the result of one."""
    return callee(getattr(statement, "value", statement))


def parameters(function: Function | ast.Lambda) -> list[str]:
    given = function.args
    everything = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [argument.arg for argument in everything if argument]


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def yields(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in header(statement))


def is_exit(statement: ast.stmt) -> bool:
    """A plain `return` or `yield`, by which a fixture lets the test run."""
    is_yield = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Yield)
    return is_yield or isinstance(statement, ast.Return)


def handed_on(statement: ast.stmt) -> ast.expr | None:
    """The value of such an exit, if it is one and has one."""
    value: ast.expr | None = getattr(statement, "value", None) if is_exit(statement) else None
    return value.value if isinstance(value, ast.Yield) else value


def is_pure(node: ast.AST) -> bool:
    """Evaluating it runs none of the code under test, as far as syntax tells."""
    if isinstance(node, ast.Lambda | ast.Name | ast.Constant | ast.Pass):
        return True
    is_sign = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
    is_display = isinstance(node, ast.List | ast.Tuple | ast.Dict | ast.Expr)
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return is_sign or (is_display and all(map(is_pure, parts)))


def assignment(target: ast.expr, value: ast.expr, where: ast.AST) -> ast.stmt:
    return placed(ast.Assign([target], value), where)


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    taken, name, number = set(taken), wanted, 1
    while name in taken:
        name = f"{wanted}_{(number := number + 1)}"
    return name
