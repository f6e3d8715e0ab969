"""Leaving out what comes after the failure. It was written for the whole input."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from . import syntax
from .code import Position, TestCode
from .comparisons import expects_an_error
from .movable import Movable
from .plan import Form, Plan, Site, Step, walk


def unreached(movable: Movable, plan: Plan) -> list[Step]:
    """The steps that did not run because the failure came first."""
    code = movable.code
    last = {site.function: site.number for site in code.failing}
    if (test := code.facts.test) and not any(code.hits(step.site) for step in plan.functions[test]):
        last[test] = -1
    expecting = {s for s in code.around(code.failing) if expects_an_error(code.statement(s))}
    return [
        step
        for step in code.steps(plan)
        if step.site.number > last.get(step.site.function, step.site.number)
        and not code.hits(step.site)
        and not expecting & code.around([step.site])
        and not _is_handler(code, step.site)
        and not _answers_a_caller(code, step.site)
        and step.site not in movable.kept.unseen
    ]


def uncalled(code: TestCode, plan: Plan) -> dict[Site, Site]:
    """The steps of inner functions that never ran, with the function that holds each.

    The bug may be that they are not called, so no rerun shows what an edit does to them.
    """
    found = {}
    for step in reversed(plan.steps):  # the outermost function comes last
        body = [inner.site for inner in walk((step,))][1:]
        is_function = isinstance(code.statement(step.site), syntax.FunctionDef)
        if is_function and not any(map(code.hits, body)):
            found.update(dict.fromkeys(body, step.site))
    return found


def _answers_a_caller(code: TestCode, site: Site) -> bool:
    """The `return` of a registered function, such as a view. Its caller goes on to need it."""
    function = code.functions[site.function]
    parent = function.parents[site.number]
    holder = None if parent is None else function.statements[parent]
    is_registered = isinstance(holder, syntax.FunctionDef) and bool(holder.decorator_list)
    return is_registered and isinstance(code.statement(site), ast.Return)


def _is_handler(code: TestCode, site: Site) -> bool:
    """Once the bug is fixed, another exception may come, and be meant for it."""
    function, around = code.functions[site.function], code.around(code.failing)
    return any(
        Site(site.function, parent) in around and any(n in block for block in blocks[1:-2])
        for n in function.lineage(site.number)
        if (parent := function.parents[n]) is not None
        and isinstance(function.statements[parent], syntax.Try)
        for blocks in [function.inner[parent]]
    )


def without_unreached(movable: Movable, plan: Plan) -> Plan | None:
    code = movable.code
    yielding = {s for s in plan.steps if s.site in code.yielding}
    holding = code.around(step.site for step in yielding)
    steps = [step for step in unreached(movable, plan) if step.site not in code.teardown]
    gone = [step for step in steps if step.site not in holding]
    bare = {step: (replace(step, form=Form.VALUELESS),) for step in yielding.intersection(steps)}
    idle = (f.name for f in code.facts.fixtures if not f.ran and f.function)
    plan = plan.edited(bare | dict.fromkeys(gone, ()))
    return movable.without(plan, fixtures=idle)


def raising_parts(code: TestCode, step: Step) -> Iterator[Step]:
    """An assertion as just the expression that raised, from the smallest outwards."""
    statement, position = code.statement(step.site), code.failing[step.site]
    if step.form is not Form.WRITTEN or step.site in code.pinned or expects_an_error(statement):
        return
    expressions = code.functions[step.site.function].expressions(step.site.number)
    scopes = (e for e in expressions if isinstance(e, ast.Lambda | syntax.Comprehension))
    hidden = {part for scope in scopes for part in ast.walk(scope) if part is not scope}
    hidden.update([statement.value] if isinstance(statement, ast.Expr) else [])
    for number, node in reversed(list(enumerate(expressions))):
        stands_alone = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if stands_alone and node not in hidden and _holds(node, position):
            if not isinstance(node, ast.keyword | ast.Starred | ast.Slice):
                yield replace(step, form=Form.PART, part=number)


def unchecked(code: TestCode, step: Step) -> Iterator[Step]:
    """An asserting call that raised before it could compare, as a lazy operand makes it do."""
    statement = code.statement(step.site)
    is_free = step.form is Form.WRITTEN and step.site not in code.pinned
    if is_free and isinstance(statement, ast.Expr) and not expects_an_error(statement):
        yield replace(step, form=Form.UNCHECKED)


def _holds(node: ast.expr | ast.keyword, position: Position) -> bool:
    start, end = position.columns or (None, None)
    if start is None or end is None:
        return False
    if node.lineno == node.end_lineno:
        return node.lineno == position.line and node.col_offset <= start < end <= (
            node.end_col_offset or 0
        )
    after_start = (node.lineno, node.col_offset) <= (position.line, start)
    return after_start and position.line <= (node.end_lineno or 0)
