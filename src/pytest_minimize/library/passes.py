"""The edits that make a script smaller."""

from __future__ import annotations

import ast
import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ..search.ddmin import sweep
from ..search.view import Search, View, attempt
from ..values.inputs import bundle
from ..values.passes.schedule import shrink_text
from ..values.tree import Node
from .draft import Draft, last_block
from .operations import is_a_variable

_BLOCKS = (ast.Module, ast.With, ast.AsyncWith)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PARTS: dict[type, tuple[str, ...]] = {
    ast.Call: ("args", "keywords"),
    ast.ClassDef: ("body", "decorator_list", "bases", "keywords"),
    ast.FunctionDef: ("body", "decorator_list"),
    ast.AsyncFunctionDef: ("body", "decorator_list"),
    ast.List: ("elts",),
    ast.Set: ("elts",),
    ast.Tuple: ("elts",),
}
_SHORT = 12  # characters of a text that is quicker to read than to shrink


def shrink(search: Search[Draft]) -> None:
    before = None
    while before != search.best:
        before = search.best
        _drop_statements(search)
        for work in (_replace, _drop_parts, _shrink_a_text):
            _at_each(search, work)


def tidied(tree: ast.Module) -> Draft | None:
    """Drops what lacks a name that it needs, and what only makes a name that nothing needs."""
    last = last_block(tree)[-1]
    while True:
        statements = list(_statements(tree))
        bound = {name for each in statements for name in _bound_by(each)}
        uses = Counter(name for each in statements for name in _used_by(each))
        unbound = {name for name in uses if is_a_variable(name) and name not in bound}
        gone = {each for each in statements if unbound.intersection(_used_by(each))}
        if last in gone:
            return None
        idle = (each for each in statements if each is not last and _is_pure(each))
        gone = gone or {each for each in idle if not any(uses[n] for n in _bound_by(each))}
        if not gone:
            break
        _remove(tree, gone)
    for each in statements:
        if isinstance(each, ast.Assign) and (names := _bound_by(each)) and not uses[names[0]]:
            _become(each, ast.Expr(each.value))
    return Draft.of(tree)


def inlined(draft: Draft, *, calls_too: bool, but: Collection[str] = ()) -> Draft:
    """Writes values where they are used. A call moves only into the very next statement."""
    tree = draft.tree()
    uses: dict[str, list[Any]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id not in but:
            uses.setdefault(node.id, []).append(node)
    for block in [node for node in ast.walk(tree) if isinstance(node, _BLOCKS)]:
        kept: list[ast.stmt] = []
        for each in reversed(block.body):
            places = [place for name in _bound_by(each) for place in uses.get(name, ())]
            if isinstance(each, ast.Assign) and places:
                is_next = calls_too and kept and any(n is places[0] for n in _own_nodes(kept[-1]))
                is_a_name = isinstance(each.value, ast.Name) or _is_a_member_of_a_module(each.value)
                if is_a_name or (len(places) == 1 and (is_next or _is_pure(each))):
                    for place in places:
                        _become(place, each.value)
                    if isinstance(each.value, ast.Name) and each.value.id in uses:
                        uses[each.value.id].remove(each.value)
                        uses[each.value.id] += places
                    continue
            kept.append(each)
        block.body = kept[::-1]
    return Draft.of(tree)


def as_one_statement(code: str) -> str:
    *before, last = inlined(Draft(code), calls_too=True).tree().body
    return "\n".join(map(ast.unparse, [*before, getattr(last, "value", last)]))


def _is_a_member_of_a_module(node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute):
        return _is_a_member_of_a_module(node.value)
    return isinstance(node, ast.Name) and not is_a_variable(node.id)


def _statements(block: Any) -> Iterator[ast.stmt]:
    for each in block.body:
        yield each
        yield from _statements(each) if isinstance(each, _BLOCKS) else ()


def _own_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    parts = statement.items if isinstance(statement, ast.With | ast.AsyncWith) else [statement]
    return (node for part in parts for node in ast.walk(part))


def _names(statement: ast.stmt, context: type) -> list[str]:
    nodes = _own_nodes(statement)
    return [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)]


def _bound_by(statement: ast.stmt) -> list[str]:
    return [statement.name] if isinstance(statement, _DEFINITIONS) else _names(statement, ast.Store)


def _used_by(statement: ast.stmt) -> list[str]:
    return _names(statement, ast.Load)


def _is_pure(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign) and _bound_by(statement):
        calls = (n for n in ast.walk(statement) if isinstance(n, ast.Call | ast.Await))
        return isinstance(statement.value, ast.Lambda | ast.List | ast.Dict) or not any(calls)
    return isinstance(statement, ast.Pass)


def _remove(tree: ast.Module, gone: set[ast.stmt]) -> None:
    for block in [tree, *(each for each in _statements(tree) if isinstance(each, _BLOCKS))]:
        left = [each for each in block.body if each not in gone]
        block.body = left or [ast.Expr(ast.Constant(...))]


def _become(node: Any, other: ast.AST) -> None:
    """Replaces it without a search for its parent."""
    node.__class__, node.__dict__ = type(other), other.__dict__


def _drop_statements(search: Search[Draft]) -> None:
    start = search.best
    statements = list(_statements(tree := start.tree()))
    last = last_block(tree)[-1]
    holders = {each for each in statements if last is each or last in getattr(each, "body", ())}
    free = [n for n, each in enumerate(statements) if not (each in holders or _is_pure(each))]

    def keeping(kept: list[int]) -> Draft | None:
        own = list(_statements(tree := start.tree()))
        _remove(tree, {own[number] for number in set(free).difference(kept)})
        return tidied(tree) if own[statements.index(last)] in last_block(tree) else None

    sweep(search, free, keeping)


Edit = Callable[[Callable[[Any], object]], Draft | None]  # applies a change to a copy of the node


def _at_each(search: Search[Draft], work: Callable[[Search[Draft], Any, Edit], None]) -> None:
    """Goes from the outside in, so that an edit never moves a node that came before."""
    number, start, nodes = 0, None, list[ast.AST]()

    def edit(start: Draft, number: int, change: Callable[[Any], object]) -> Draft | None:
        change(list(ast.walk(tree := start.tree()))[number])
        try:
            return tidied(Draft.of(tree).tree())
        except SyntaxError:
            return None

    while True:
        if start is not search.best:
            nodes = list(ast.walk((start := search.best).tree()))
        if number >= len(nodes):
            return
        work(search, nodes[number], functools.partial(edit, search.best, number))
        number += 1


def _replace(search: Search[Draft], node: Any, edit: Edit) -> None:
    """Skips a method in a chain of calls, or takes the statements out of a `with`."""

    def unwrap(block: Any, position: int) -> None:
        block.body[position : position + 1] = block.body[position].body

    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
        if isinstance(node.value.func, ast.Attribute):
            attempt(search, edit(lambda own: setattr(own, "value", own.value.func.value)))
    elif isinstance(node, _BLOCKS):
        inner = (n for n, each in enumerate(node.body) if isinstance(each, _BLOCKS))
        search.first(edit(functools.partial(unwrap, position=n)) for n in inner)


def _drop_parts(search: Search[Draft], node: Any, edit: Edit) -> None:
    """Drops arguments, elements, and the members and decorators of definitions."""
    fields = _PARTS.get(type(node), ())
    parts = [(field, n) for field in fields for n in range(len(getattr(node, field)))]
    if isinstance(node, ast.Dict):
        parts = [("keys", n) for n in range(len(node.keys))]
    if isinstance(node, ast.Call) and "__import__" in ast.unparse(node.func):
        return  # it is one value, such as a date
    if isinstance(node, ast.Tuple) and len(parts) == 2:
        return  # a pair is hardly ever a list

    def keep(own: Any, kept: set[tuple[str, int]]) -> None:
        for field in ("keys", "values") if isinstance(own, ast.Dict) else fields:
            name = "keys" if field == "values" else field
            left = [part for n, part in enumerate(getattr(own, field)) if (name, n) in kept]
            setattr(own, field, left or [ast.Pass()] * (field == "body"))

    sweep(search, parts, lambda kept: edit(functools.partial(keep, kept=set(kept))))


def _shrink_a_text(search: Search[Draft], node: Any, edit: Edit) -> None:
    def put(new: Node) -> Draft | None:
        return edit(lambda own: setattr(own, "value", new.children[0]))

    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        if len(node.value) > _SHORT:
            shrink_text(View(search, bundle({"text": node.value}), put), [(0,)])
