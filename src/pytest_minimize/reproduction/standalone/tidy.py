"""Removing what reduction leaves behind: spare names, arithmetic on constants, and async."""

from __future__ import annotations

import ast
import contextlib
from collections import Counter
from collections.abc import Collection
from typing import Any

from ...steps import syntax
from ...steps.literals import is_literal
from ...steps.plan import Form
from ...steps.render import step_of
from ...steps.syntax import names_in
from ...values.text.python import TEMPLATES
from .definitions import Definitions

_LONGEST_MERGED = 76
_LONGEST_CONSTANT = 40
_FUNCTION = syntax.FunctionDef | ast.Lambda
# What stands in these may run later, or not at all.
_DEFERRING = _FUNCTION | syntax.Comprehension | ast.BoolOp | ast.IfExp
_CHEAP = ast.Constant | ast.JoinedStr | ast.FormattedValue | ast.BinOp | ast.Add | ast.Sub | ast.Mod


def tidied(body: list[ast.stmt], own_names: Collection[str]) -> list[ast.stmt]:
    """`own_names` are the user's inputs and fixtures, which stay."""
    body = _constants_put_in(body)
    while True:
        nodes = [node for statement in body for node in ast.walk(statement)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        reads = Counter(name.id for name in names if not isinstance(name.ctx, ast.Store))
        binds = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
        updated = (node.target for node in nodes if isinstance(node, ast.AugAssign))
        reads.update(target.id for target in updated if isinstance(target, ast.Name))
        for position, statement in enumerate(body):
            if (name := _assigned(statement)) is None or not isinstance(statement, ast.Assign):
                continue
            if not reads[name] and syntax.is_pure(statement.value):
                del body[position]
                break
            is_spare = reads[name] == binds[name] == 1 and name not in own_names
            if is_spare and (merged := _merged(name, statement.value, body[position + 1 :])):
                body[position : position + 2] = [merged]
                break
        else:
            return body


def _assigned(statement: ast.stmt) -> str | None:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return targets[0].id if len(targets) == 1 and isinstance(targets[0], ast.Name) else None


def _merged(name: str, value: ast.expr, rest: list[ast.stmt]) -> ast.stmt | None:
    """Returns the next statement with the value in it, if that reads well and runs alike."""
    if not rest or not isinstance(user := rest[0], ast.Expr | ast.Assign | ast.Assert):
        return None
    nodes = list(ast.walk(user))
    use = next((n for n in nodes if isinstance(n, ast.Name) and n.id == name), None)
    if use is None or any(isinstance(n, (_DEFERRING, *TEMPLATES)) for n in nodes):
        return None
    is_receiver = any(n.value is use for n in nodes if isinstance(n, ast.Attribute | ast.Subscript))
    others = (n for n in nodes if isinstance(n, ast.Call) and use not in ast.walk(n))
    if is_receiver or (not syntax.is_pure(value) and any(others)):
        return None
    merged = syntax.copied(user, lambda node: value if node is use else node)
    return merged if len(ast.unparse(merged)) <= _LONGEST_MERGED else None


def _constants_put_in(body: list[ast.stmt]) -> list[ast.stmt]:
    """Writes out the variables of unrolled loops and the parameters of inlined helpers."""
    done: list[ast.stmt] = []
    rest = list(body)
    while rest:
        statement = _folded(rest.pop(0), {})
        constants = _made_up_constants(statement)
        names = constants.keys()
        end = next((n for n, s in enumerate(rest) if names_in([s]).binds & names), len(rest))
        reading = (n for s in rest for n in ast.walk(s) if isinstance(n, _FUNCTION))
        is_captured = bool(names_in(reading).reads & names)
        is_carried = end < len(rest) and _made_up_constants(_folded(rest[end], {})).keys() != names
        if not constants or is_captured or is_carried:
            done.append(statement)
        else:
            rest[:end] = [_folded(later, constants) for later in rest[:end]]
    return done


def _made_up_constants(statement: ast.stmt) -> dict[str, ast.expr]:
    step = step_of(statement)
    if not (step and step.form in (Form.TURN, Form.INLINED) and isinstance(statement, ast.Assign)):
        return {}
    target, value = statement.targets[0], statement.value
    values = getattr(value, "elts", []) if hasattr(target, "elts") else [value]
    pairs = zip(getattr(target, "elts", [target]), values, strict=False)
    constants = {t.id: v for t, v in pairs if isinstance(t, ast.Name) and _is_short_constant(v)}
    return constants if constants.keys() == names_in([statement]).binds else {}


def _is_short_constant(node: ast.expr) -> bool:
    is_scalar = isinstance(node, ast.Constant | ast.UnaryOp) and is_literal(node)
    return is_scalar and len(ast.unparse(node)) <= _LONGEST_CONSTANT


def _folded(statement: ast.stmt, constants: dict[str, ast.expr]) -> ast.stmt:
    def change(node: Any) -> Any:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            return constants.get(node.id, node)
        names = constants.keys()
        if isinstance(node, syntax.Comprehension) and names_in(node.generators).binds & names:
            return syntax.copied(node)
        if isinstance(node, ast.JoinedStr | ast.BinOp) and names_in([node]).reads & names:
            return _evaluated(syntax.copied(node, change))
        return node

    return syntax.copied(statement, change)


def _evaluated(node: ast.expr) -> ast.expr:
    if all(isinstance(part, _CHEAP) for part in ast.walk(node)):
        with contextlib.suppress(Exception):
            constant = ast.parse(repr(eval(ast.unparse(node), {})), mode="eval").body
            return constant if _is_short_constant(constant) else node
    return node


def waits(node: ast.AST) -> bool:
    if isinstance(node, _FUNCTION):
        return False
    if isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith):
        return True
    return bool(getattr(node, "is_async", False)) or any(map(waits, ast.iter_child_nodes(node)))


def made_sync(test: syntax.FunctionDef, definitions: Definitions) -> syntax.FunctionDef:
    if not isinstance(test, ast.AsyncFunctionDef) and not any(map(waits, test.body)):
        return test
    sync: Any = ast.parse(f"def {test.name}(): pass").body[0]
    sync.args, sync.body, sync.decorator_list = test.args, test.body, test.decorator_list
    if any(map(waits, test.body)):
        name = syntax.unused_name("main", names_in(test.body).reads)
        main: Any
        main, run = ast.parse(f"async def {name}(): pass\nasyncio.run({name}())").body
        main.body, sync.body = test.body, [main, run]
        definitions.add_import("asyncio")
    return sync  # type: ignore[no-any-return]
