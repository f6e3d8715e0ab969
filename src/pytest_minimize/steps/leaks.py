"""Statements that change the state of the process, and those that change it back."""

from __future__ import annotations

import ast
import re

from . import syntax
from .comparisons import is_assertion

_UNDOES = re.compile(
    r"reset|restore|revert|undo|clear|clean|tear_?down|rollback|roll_back|stop|close|shut|dispose"
    r"|release|remove|delete|discard|drop|pop|purge|flush|disable|deactivate|disconnect|deregister"
    r"|log_?out|reload|exit|^del|^un(?!i[oqt])|_un(?:set|do|reg|patch|lo|sub|inst|bind|mount)",
    re.IGNORECASE,
)
_LOCAL_CALL = re.compile(
    r"(?:^|\.)(?:environ\.\w+|(?:set|del)(?:attr|item|env)|(?:put|unset)env|chdir|patch(?:\.\w+)*)$"
    r"|^sys\.(?:path|modules)\.\w+$|patch\w*\.start$"
)


def is_local_patch(statement: ast.stmt) -> bool:
    """All that it does is to set something in this process."""
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Delete | ast.Expr):
        return False
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return all(_LOCAL_CALL.search(syntax.dotted(call)) for call in calls)


def may_undo(statement: ast.stmt, leak: ast.stmt | None) -> bool:
    """Whether it could be meant to clean up after the step that leaks."""
    if is_assertion(statement):
        return False
    texts, leaked = _texts(statement), _texts(leak) if leak else set()
    if texts and leaked and texts.isdisjoint(leaked):
        return False
    if isinstance(statement, ast.Delete) or any(map(_UNDOES.search, _called(statement))):
        return True
    if leak is None:
        return False
    if _stored(statement) & _stored(leak):
        return True
    return isinstance(statement, ast.Expr) and syntax.callee(statement.value) in _called(leak)


def _texts(statement: ast.stmt) -> set[str]:
    values = (getattr(node, "value", None) for node in syntax.header(statement))
    return {value for value in values if isinstance(value, str)}


def _called(statement: ast.stmt) -> set[str]:
    return set(map(syntax.callee, syntax.header(statement))) - {""}


def _stored(statement: ast.stmt) -> set[str]:
    nodes = (n for n in syntax.header(statement) if isinstance(n, ast.Attribute | ast.Subscript))
    return {syntax.dotted(node) for node in nodes if not isinstance(node.ctx, ast.Load)}
