"""Copying the source of a class or a function of the project."""

from __future__ import annotations

import ast
import functools
import tokenize
from collections.abc import Callable
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


@functools.cache
def definitions_in(file: str) -> dict[tuple[int, int], Any]:
    with tokenize.open(file) as source:
        nodes = ast.walk(ast.parse(source.read()))
    return {(n.lineno, n.col_offset): n for n in nodes if isinstance(n, _DEFINITIONS)}


def names_in_the_header(node: ast.AST) -> set[str]:
    parts = (p for f in ("decorator_list", "bases", "keywords") for p in getattr(node, f, ()))
    return {each.id for part in parts for each in ast.walk(part) if isinstance(each, ast.Name)}


def copied(node: ast.AST, name: str, code_of: Callable[[str], str | None]) -> str:
    """Returns a statement that defines `name`. `code_of` stands in for the names that it uses."""
    statement: Any = ast.parse(ast.unparse(node)).body[0]
    own = {each.arg for each in ast.walk(statement) if isinstance(each, ast.arg)}
    members = {
        id(each)
        for kind in ast.walk(statement)
        if isinstance(kind, ast.ClassDef)
        for member in kind.body
        for each in (*getattr(member, "targets", ()), getattr(member, "target", None))
    }
    for each in ast.walk(statement):
        if isinstance(getattr(each, "ctx", None), ast.Store) and id(each) not in members:
            own.add(getattr(each, "id", ""))
        if isinstance(each, _DEFINITIONS[:3]) and ast.get_docstring(each) is not None:
            each.body = each.body[1:] or [ast.Pass()]
    for each in ast.walk(statement):
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load) and each.id not in own:
            each.id = f"({code})" if (code := code_of(each.id)) else each.id
    if isinstance(node, ast.Lambda):
        return f"{name} = {ast.unparse(statement)}"
    statement.name = name
    return ast.unparse(statement)
