"""Whether the code that ran goes through a set in its order, which each process has its own of.

Python gives no sign of that, so the source has to tell. It only decides whether to try hash seeds.
"""

from __future__ import annotations

import ast
import dis
import types
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from ..steps.syntax import FunctionDef, callee, dotted

_MAKING = {"set", "frozenset"}
_BUILDING = dis.opmap["BUILD_SET"]
_IN_ANY_ORDER = {"sorted", "len", "min", "max", "sum", "any", "all", "bool", "isinstance", *_MAKING}
_SET_METHODS = {name for name in vars(set) if not name.startswith("_")} - {"pop"}


def orders_a_set(
    codes: Iterable[types.CodeType],
    known: Collection[str],
    functions_in: Callable[[str], Iterable[FunctionDef]],
) -> bool:
    """`known` are the names that were seen to hold a set."""
    ran, suspect = defaultdict(set), set()
    for code in codes:
        ran[code.co_filename].add(code.co_name)
        names = (*code.co_names, *code.co_varnames)
        if _BUILDING in code.co_code[::2] or any(n in known or n in _MAKING for n in names):
            suspect.add(code.co_filename)
    for file in suspect:
        functions = [each for each in functions_in(file) if each.name in ran[file]]
        attributes = {name for each in functions for name in _given_sets(each, ast.Attribute)}
        for function in functions:
            sets = {*known, *attributes, *_given_sets(function, ast.Name)}
            if any(_is_set(each, sets) for node in ast.walk(function) for each in _in_order(node)):
                return True
    return False


def _given_sets(function: FunctionDef, kind: type[ast.AST]) -> Iterator[str]:
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and _is_set(node.value, ()):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from (dotted(t).rpartition(".")[2] for t in targets if isinstance(t, kind))


def _is_set(node: ast.AST, names: Collection[str]) -> bool:
    if isinstance(node, ast.BinOp):
        return any(
            _is_set(side, names) or callee(side) == "keys" for side in (node.left, node.right)
        )
    if isinstance(node, ast.IfExp):
        return _is_set(node.body, names) or _is_set(node.orelse, names)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr in _SET_METHODS and _is_set(node.func.value, names)
    if isinstance(node, ast.Name | ast.Attribute):
        return dotted(node).rpartition(".")[2] in names
    return isinstance(node, ast.Set | ast.SetComp) or callee(node) in _MAKING


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    """The parts of it whose order may show."""
    if isinstance(node, ast.For | ast.comprehension):
        yield node.iter
    elif (isinstance(node, ast.Starred | ast.Return | ast.YieldFrom) and node.value) or (
        isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple)
    ):
        yield from filter(None, [node.value])
    elif isinstance(node, ast.Call):
        if (name := callee(node)) == "pop" and isinstance(node.func, ast.Attribute):
            yield node.func.value
        elif (name not in _IN_ANY_ORDER | _SET_METHODS and not name.startswith("assert")) or (
            name in ("sorted", "min", "max") and node.keywords
        ):
            yield from node.args
