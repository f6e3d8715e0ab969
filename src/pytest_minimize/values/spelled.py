"""Evaluating code that we wrote for a value. A replay file may hold it, so it can call little."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any


def evaluate(code: str, look_up: Callable[[str], Any]) -> Any:
    """Evaluates literals, and calls of the names that `look_up` knows. It raises for any other."""

    def value_of(node: ast.expr | None) -> Any:
        match node:
            case ast.Name() | ast.Attribute():
                return look_up(ast.unparse(node))
            case ast.Call(func=ast.Name() as function):
                named = {str(keyword.arg): value_of(keyword.value) for keyword in node.keywords}
                return value_of(function)(*map(value_of, node.args), **named)
            case ast.List() | ast.Tuple():
                return (list if isinstance(node, ast.List) else tuple)(map(value_of, node.elts))
            case ast.Dict():
                return dict(zip(map(value_of, node.keys), map(value_of, node.values), strict=True))
        return ast.literal_eval(node or "")

    return value_of(ast.parse(code, mode="eval").body)


def with_names(code: str, name: Callable[[str], str]) -> str:
    tree = ast.parse(code, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = name(node.id)
    return ast.unparse(tree)
