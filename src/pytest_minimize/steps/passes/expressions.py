"""Keeping less of one statement."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from ...search.ddmin import FEW_PARTS, sweep
from .. import syntax
from ..comparisons import is_assertion
from ..literals import is_literal
from ..plan import Form, Plan, Site, Step
from ..repeatability import steadies
from .editor import Editor

_MOST_PARTS_TO_TRY = 6
# Without such an argument, an object could fall back to the real thing.
_PROTECTIVE_KEYWORD = re.compile(
    r"host|port|ur[il]|dsn|path|dir|folder|file|root|cwd|env|db|database|bind|engine|client|"
    r"session|transport|backend|config|test|dry|safe|mode|timeout",
    re.IGNORECASE,
)


def keep_parts(editor: Editor, allowed: Callable[[Step], bool]) -> None:
    """Of an assertion or an unused assignment, keep the expression that has the effect."""
    done = 0
    while True:
        plan = editor.plan
        read = editor.program.reads(editor.program.steps(plan))
        steps = [s for s in editor.movable.editable(plan) if allowed(s) and _parts(editor, s, read)]
        if done >= len(steps):
            return
        parts = _parts(editor, step := steps[done], read)
        changed = (replace(step, form=Form.PART, part=part) for part in parts)
        done += not editor.first(plan.edited({step: (new,)}) for new in changed)


def omit_arguments(editor: Editor, allowed: Callable[[Step], bool], *, dense: bool) -> None:
    """Elements of lists that are not literals, and keyword arguments of constructors."""
    steps = filter(allowed, editor.movable.editable(editor.plan))
    _omit(editor, [(step, n) for step in steps for n in _optional(editor, step)], dense)


def omit_rows(editor: Editor, loops: Collection[Site]) -> None:
    """Whole elements of the lists that these loops run over, where those are not literals."""
    program, rows = editor.program, []
    tables = [s.iter for s in map(program.statement, loops) if isinstance(s, ast.For)]
    named = {table.id for table in tables if isinstance(table, ast.Name)}
    for step in editor.movable.editable(editor.plan):
        statement = program.statement(step.site)
        if isinstance(statement, ast.Assign) and program.header(step).names.binds & named:
            tables.append(statement.value)
        expressions = program.scripts[step.site.routine].expressions(step.site.number)
        items = [item for table in tables for item in getattr(table, "elts", ())]
        rows += [(step, n) for n in _optional(editor, step) if expressions[n] in items]
    _omit(editor, rows, dense=False)


def _omit(editor: Editor, parts: list[tuple[Step, int]], dense: bool) -> None:
    plan = editor.plan

    def keeping(kept: list[tuple[Step, int]]) -> Plan | None:
        gone: dict[Step, tuple[int, ...]] = {}
        for step, number in set(parts).difference(kept):
            gone[step] = (*gone.get(step, step.omitted), number)
        return plan.edited({s: (replace(s, omitted=tuple(sorted(n))),) for s, n in gone.items()})

    sweep(editor.search, parts, keeping, dense=dense or len(parts) <= FEW_PARTS)


def _parts(editor: Editor, step: Step, read: set[str]) -> list[int]:
    program = editor.program
    statement = program.statement(step.site)
    expressions = program.scripts[step.site.routine].expressions(step.site.number)
    if step.site in program.teardown or program.is_structural(step.site) or not expressions:
        return []
    if step.form is Form.PART and step.part is not None:
        parts = _active_parts(expressions[step.part])
    elif step.form is not Form.WRITTEN:
        return []
    elif isinstance(statement, ast.Assign):
        is_unused = all(isinstance(t, ast.Name) and t.id not in read for t in statement.targets)
        parts = _active_parts(ast.Expr(statement.value)) if is_unused else iter(())
    elif isinstance(statement, ast.Assert | ast.Expr):
        whole = statement if isinstance(statement, ast.Assert) else statement.value
        parts = _active_parts(whole)
    else:
        return []
    return [expressions.index(p) for p in parts if p in expressions][:_MOST_PARTS_TO_TRY]


def _optional(editor: Editor, step: Step) -> Iterator[int]:
    expressions = editor.program.scripts[step.site.routine].expressions(step.site.number)
    statement = editor.program.statement(step.site)
    is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.Return | ast.For)
    if not is_simple or is_assertion(statement) or step.site in editor.program.teardown:
        return
    if step.form not in (Form.WRITTEN, Form.PART) or step.turns is not None:
        return
    shown = set(ast.walk(statement if step.part is None else expressions[step.part]))
    shown.difference_update(*(ast.walk(expressions[n]) for n in step.omitted))
    for node in (node for node in expressions if node in shown and not is_literal(node)):
        parts: Sequence[ast.expr | ast.keyword] = ()
        if isinstance(node, ast.List) and isinstance(node.ctx, ast.Load):
            parts = node.elts
        elif isinstance(node, ast.Call) and syntax.callee(node)[:1].isupper():
            named = (k for k in node.keywords if k.arg and not _PROTECTIVE_KEYWORD.search(k.arg))
            parts = [keyword for keyword in named if not steadies(keyword)]
        yield from (expressions.index(part) for part in parts if part in shown)


def _active_parts(node: ast.AST) -> Iterator[ast.expr]:
    """The largest expressions inside that can have an effect and can stand alone."""
    if isinstance(node, ast.BoolOp | ast.IfExp):  # what follows the condition may not have run
        node = ast.Expr(node.values[0] if isinstance(node, ast.BoolOp) else node.test)
    is_call = bool(syntax.callee(node))
    for child in ast.iter_child_nodes(node.value if isinstance(node, ast.Await) else node):
        is_access = isinstance(child, ast.Attribute | ast.Subscript) and not is_call
        if isinstance(child, ast.expr) and (syntax.callee(child) or is_access):
            yield child
        elif is_call and isinstance(child, ast.Attribute):
            yield from (part for part in _active_parts(child) if syntax.callee(part))
        elif not isinstance(child, ast.Lambda | syntax.Comprehension):
            yield from _active_parts(child)
