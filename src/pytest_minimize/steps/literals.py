"""The literals in a statement that count as inputs, and their conversion to and from trees."""

from __future__ import annotations

import ast
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..values.capture import capture
from ..values.passes.atoms import is_limit
from ..values.tree import ATOM_TYPES, Node, Tree, nodes
from .syntax import FunctionDef, callee, dotted, evident_comparison_in, load

# The arguments of these are limits, or say what is expected.
_FIXED_CALL = re.compile(
    r"sleep|wait|time_?out|approx|round|raises|warns|skip|fail|print|assert_|subTest|fixture",
    re.IGNORECASE,
)
_DISPLAYS: dict[str, Callable[[list[ast.expr]], ast.expr]] = {
    "list": lambda parts: ast.List(parts, ast.Load()),
    "tuple": lambda parts: ast.Tuple(parts, ast.Load()),
    "set": lambda parts: ast.Set(parts) if parts else ast.Call(load("set"), [], []),
    "dict": lambda parts: ast.Dict([*parts[::2]], parts[1::2]),
}
_ITERATORS: dict[str, Callable[..., Iterable[Any]]] = {
    "range": range,
    "enumerate": enumerate,
    "zip": zip,
    "reversed": reversed,
    "sorted": sorted,
}


def is_literal(node: ast.AST | None) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return type(getattr(node.operand, "value", None)) in (int, float)
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        is_target = isinstance(getattr(node, "ctx", None), ast.Store)
        return not is_target and all(map(is_literal, node.elts))
    if isinstance(node, ast.Dict):
        return all(map(is_literal, (*node.keys, *node.values)))
    return isinstance(node, ast.Constant) and type(node.value) in ATOM_TYPES


def shrinkable_literals(statement: ast.stmt) -> list[ast.expr]:
    """Never a timeout, a tolerance, a condition, or a literal that is only asserted."""
    if isinstance(
        statement, FunctionDef | ast.ClassDef | ast.If | ast.While | ast.Match | ast.Raise
    ):
        return []
    targets = [*getattr(statement, "targets", ()), getattr(statement, "target", statement)]
    if any(is_limit(dotted(target).rpartition(".")[2]) for target in targets):
        return []
    compared = evident_comparison_in(statement) or ()  # replay files rest on these numbers
    fixed: list[object] = [operand for operand in compared[:2] if is_literal(operand)]
    fixed += [getattr(statement, field, None) for field in ("msg", "annotation")]
    return list(_literals(statement, set(map(id, fixed))))


def _literals(node: ast.AST, fixed: set[int]) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if id(child) in fixed or isinstance(child, ast.stmt | ast.JoinedStr | ast.arguments):
            continue
        if isinstance(child, ast.keyword) and is_limit(child.arg):
            continue
        if not is_literal(child):
            if not _FIXED_CALL.search(callee(child)):
                yield from _literals(child, fixed)
        elif isinstance(child, ast.expr) and not isinstance(node, ast.Compare):
            if not isinstance(getattr(child, "value", 0), bool | None):
                yield child


def tree_of(value: object) -> Tree:
    return capture({"value": value}).inputs.children[0]


def literal_tree(literal: ast.expr) -> Tree:
    return _without_sharing(ast.literal_eval(literal))


def _without_sharing(value: Any) -> Tree:
    if type(value) in ATOM_TYPES:
        return value  # type: ignore[no-any-return]
    if isinstance(value, set):
        return tree_of(value)
    parts = itertools.chain(*value.items()) if isinstance(value, dict) else value
    return Node(type(value).__name__, map(_without_sharing, parts))


def is_plain(tree: Tree) -> bool:
    """It can be written as a literal."""
    parts = (tree, *(child for node in nodes(tree) for child in node.children))
    return all(
        part.kind in _DISPLAYS if isinstance(part, Node) else math.isfinite(part)
        for part in parts
        if isinstance(part, Node | float)
    )


def expression_of(tree: Tree) -> ast.expr:
    if isinstance(tree, Node):
        return _DISPLAYS[tree.kind]([expression_of(child) for child in tree.children])
    if isinstance(tree, int | float) and tree < 0:
        return ast.UnaryOp(ast.USub(), ast.Constant(-tree))
    return ast.Constant(tree)


def static_items(iterable: ast.expr, most: int) -> list[Tree] | None:
    """What a loop runs over, if its source alone tells."""
    try:
        return [_without_sharing(item) for item in itertools.islice(_evaluated(iterable), most)]
    except (KeyError, TypeError, ValueError):
        return None


def _evaluated(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and not node.keywords:
        return _ITERATORS[dotted(node.func)](*map(_evaluated, node.args))
    if isinstance(node, ast.Set) or not is_literal(node):  # a set has no fixed order
        raise ValueError
    return ast.literal_eval(node)
