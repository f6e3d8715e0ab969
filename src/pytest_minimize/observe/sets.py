"""Whether the code that ran goes through a set in its order, which each process has its own of.

Python gives no sign of that, so the source has to tell. It only decides whether to try hash seeds.
"""

from __future__ import annotations

import ast
import dis
import types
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
    """Returns whether a set's order may show. `known` are the names that were seen to hold one."""
    codes, shared = list(codes), set(known)

    def suspects() -> list[FunctionDef]:
        ran = {(code.co_filename, code.co_name) for code in codes}
        files = {
            code.co_filename
            for code in codes
            if _BUILDING in code.co_code[::2]
            or not (shared | _MAKING).isdisjoint((*code.co_names, *code.co_varnames))
        }
        return [each for file in files for each in functions_in(file) if (file, each.name) in ran]

    def sets_in(function: FunctionDef) -> set[str]:
        return {*shared, *_given_sets(function, ast.Name)}

    for function in suspects():  # attributes and results can reach other functions
        shared.update(_given_sets(function, ast.Attribute))
        results = (n.value for n in ast.walk(function) if isinstance(n, ast.Return) and n.value)
        if any(_is_set(result, sets_in(function)) for result in results):
            shared.add(function.name)
    return any(
        _is_set(part, sets)
        for function in suspects()
        for sets in [sets_in(function)]
        for node in ast.walk(function)
        for part in _in_order(node)
    )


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
    if callee(node) in _SET_METHODS and isinstance(node, ast.Call):
        return _is_set(getattr(node.func, "value", node.func), names)
    if isinstance(node, ast.Name | ast.Attribute | ast.Call):
        return dotted(node).rpartition(".")[2] in names or callee(node) in _MAKING
    return isinstance(node, ast.Set | ast.SetComp)


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the parts of the node whose order may show."""
    if isinstance(node, ast.For | ast.comprehension):
        yield node.iter
    elif (isinstance(node, ast.Starred | ast.YieldFrom) and node.value) or (
        isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple)
    ):
        yield node.value
    elif isinstance(node, ast.Call):
        if (name := callee(node)) == "pop" and isinstance(node.func, ast.Attribute):
            yield node.func.value
        elif (name not in _IN_ANY_ORDER | _SET_METHODS and not name.startswith("assert")) or (
            name in ("sorted", "min", "max") and node.keywords
        ):
            yield from node.args
