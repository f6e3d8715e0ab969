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
from ..values.text.python import TEMPLATES
from ..values.tree import ATOM_TYPES, Node, Tree, nodes
from .effects import Owner, seen_call
from .syntax import FunctionDef, comparison_in, dotted, known_callee, load

# The arguments of these functions of Python and of test libraries are limits, or are expected.
_FIXED_CALL = re.compile(
    r"sleep|wait(?:_for\w*|_until\w*)?|(?:set_?)?timeout|approx|round|raises|warns|print|subTest"
    r"|assert(?:Raises|Warns)\w*|(?:importor)?skip(?:Test)?|x?fail|fixture"
)
_WITHOUT_INPUTS = FunctionDef | ast.ClassDef | ast.If | ast.While | ast.Match | ast.Raise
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


def numbered_literals(statement: ast.stmt) -> list[ast.expr]:
    """Returns the literals. Replay files rest on their numbers, so no name has a say in them."""
    if isinstance(statement, _WITHOUT_INPUTS):
        return []
    aside = [getattr(statement, field, None) for field in ("msg", "annotation")]
    return list(_literals(statement, lambda node: node in aside))


def free_literals(
    statement: ast.stmt, is_fixed_call: Callable[[ast.AST], bool], *, is_checked: bool = True
) -> set[ast.expr]:
    """Returns the literals that may change: no timeout, tolerance, or one that is only asserted."""
    targets = [*getattr(statement, "targets", ()), getattr(statement, "target", statement)]
    if any(is_limit(dotted(target).rpartition(".")[2]) for target in targets):
        return set()
    compared = (comparison_in(statement) or ())[:2] if is_checked else ()

    def is_fixed(node: ast.AST) -> bool:
        if isinstance(node, ast.keyword):
            return is_limit(node.arg)
        return is_literal(node) if node in compared else is_fixed_call(node)

    return set(_literals(statement, is_fixed))


def takes_a_limit(call: ast.AST) -> bool:
    seen, name = seen_call(call), known_callee(call)
    is_helper = seen is not None and seen.owner is Owner.TEST
    return name.startswith("assert_") or (bool(_FIXED_CALL.fullmatch(name)) and not is_helper)


def _literals(node: ast.AST, is_left_out: Callable[[ast.AST], bool]) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.stmt, ast.arguments, *TEMPLATES)) or is_left_out(child):
            continue
        if not is_literal(child):
            yield from _literals(child, is_left_out)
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
    """Returns whether it can be written as a literal."""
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
    """Returns what a loop runs over, if its source alone tells."""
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
