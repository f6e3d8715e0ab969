"""The names that code reads and binds. `self.store` counts as a name of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .syntax import OWNERS, Comprehension, Function, parameters


@dataclass
class Names:
    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)


def names_in(nodes: Iterable[ast.AST]) -> Names:
    """In the scope that holds these nodes. An inner scope adds only what it reads from outside."""
    names = Names()
    for node in nodes:
        _collect(node, names)
    return names


def free_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = names_in(nodes)
    return names.reads - names.binds


def _collect(node: ast.AST, names: Names) -> None:
    if isinstance(node, Function | ast.Lambda | Comprehension | ast.ClassDef):
        _collect_scope(node, names)
        return
    if isinstance(node, ast.Name):
        (names.binds if isinstance(node.ctx, ast.Store) else names.reads).add(node.id)
    elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in OWNERS:
        (names.binds if isinstance(node.ctx, ast.Store) else names.reads).add(f"self.{node.attr}")
    elif isinstance(node, ast.AugAssign):
        names.reads |= names_in([node.target]).binds
    elif isinstance(node, ast.alias):
        names.binds.add(bound_by(node))
    elif isinstance(node, ast.Nonlocal):
        names.reads.update(node.names)
    elif isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
        names.binds.add(node.name)
    elif isinstance(node, ast.MatchMapping) and node.rest:
        names.binds.add(node.rest)
    for child in ast.iter_child_nodes(node):
        _collect(child, names)


def _collect_scope(
    node: Function | ast.Lambda | Comprehension | ast.ClassDef, names: Names
) -> None:
    inner = names_in(ast.iter_child_nodes(node))
    outside: list[ast.AST] = [*getattr(node, "decorator_list", ())]
    if isinstance(node, Function | ast.Lambda):
        inner.binds.update(parameters(node))
        outside.append(node.args)
    elif isinstance(node, ast.ClassDef):
        inner.binds.clear()  # `limit = limit` in a class reads the outer one
    else:
        outside.append(node.generators[0].iter)
    declared = (n.names for n in ast.walk(node) if isinstance(n, ast.Global | ast.Nonlocal))
    names.reads |= inner.reads - inner.binds | names_in(outside).reads
    names.reads.update(*declared)
    if isinstance(node, Function | ast.ClassDef):
        names.binds.add(node.name)


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def rename(nodes: Iterable[ast.AST], new_names: Mapping[str, str]) -> None:
    """In place, in inner scopes too, so the new names must be unused."""
    for node in [part for top in nodes for part in ast.walk(top)]:
        if isinstance(node, ast.Name):
            node.id = new_names.get(node.id, node.id)
        elif isinstance(node, ast.Nonlocal | ast.Global):
            node.names = [new_names.get(name, name) for name in node.names]
        elif isinstance(node, ast.alias) and bound_by(node) in new_names:
            node.asname = new_names[bound_by(node)]
        elif isinstance(node, ast.arg):
            node.arg = new_names.get(node.arg, node.arg)
        elif isinstance(node, Function | ast.ClassDef | ast.ExceptHandler) and node.name:
            node.name = new_names.get(node.name, node.name)
