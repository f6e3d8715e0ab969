"""Leaving out what comes after the failure. It was written for the whole input."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from . import syntax
from .comparisons import expects_an_error
from .dependencies import Dependencies
from .plan import Form, Plan, Site, Step, walk
from .program import Position, Program


def unreached(program: Program, plan: Plan) -> list[Step]:
    """The steps that did not run because the failure came first."""
    last = {site.routine: site.number for site in program.failing}
    if (test := program.facts.test) and not any(
        program.hits(step.site) for step in plan.routines[test]
    ):
        last[test] = -1
    expecting = {
        s for s in program.around(program.failing) if expects_an_error(program.statement(s))
    }
    return [
        step
        for step in program.steps(plan)
        if step.site.number > last.get(step.site.routine, step.site.number)
        and not program.hits(step.site)
        and not expecting & program.around([step.site])
        and not _is_handler(program, step.site)
        and not _answers_a_caller(program, step.site)
        and step.site not in program.unseen
    ]


def uncalled(program: Program, plan: Plan) -> dict[Site, Site]:
    """The steps of inner functions that never ran, with the function that holds each.

    The bug may be that they are not called, so no rerun shows what an edit does to them.
    """
    found = {}
    for step in reversed(plan.steps):  # the outermost function comes last
        body = [inner.site for inner in walk((step,))][1:]
        is_function = isinstance(program.statement(step.site), syntax.Function)
        if is_function and not any(map(program.hits, body)):
            found.update(dict.fromkeys(body, step.site))
    return found


def _answers_a_caller(program: Program, site: Site) -> bool:
    """The `return` of a registered function, such as a view. Its caller goes on to need it."""
    script = program.scripts[site.routine]
    parent = script.parents[site.number]
    function = None if parent is None else script.statements[parent]
    is_registered = isinstance(function, syntax.Function) and bool(function.decorator_list)
    return is_registered and isinstance(program.statement(site), ast.Return)


def _is_handler(program: Program, site: Site) -> bool:
    """Once the bug is fixed, another exception may come, and be meant for it."""
    script, around = program.scripts[site.routine], program.around(program.failing)
    return any(
        Site(site.routine, parent) in around and any(n in block for block in blocks[1:-2])
        for n in script.lineage(site.number)
        if (parent := script.parents[n]) is not None
        and isinstance(script.statements[parent], syntax.Try)
        for blocks in [script.inner[parent]]
    )


def without_unreached(program: Program, dependencies: Dependencies, plan: Plan) -> Plan | None:
    yielding = {s for s in plan.steps if s.site in program.yielding}
    holding = program.around(step.site for step in yielding)
    steps = [step for step in unreached(program, plan) if step.site not in program.teardown]
    gone = [step for step in steps if step.site not in holding]
    bare = {step: (replace(step, form=Form.VALUELESS),) for step in yielding.intersection(steps)}
    idle = (f.name for f in program.facts.fixtures if not f.ran and f.routine)
    plan = plan.edited(bare | dict.fromkeys(gone, ()))
    return dependencies.without(plan, fixtures=idle)


def raising_parts(program: Program, step: Step) -> Iterator[Step]:
    """An assertion as just the expression that raised, from the smallest outwards."""
    statement, position = program.statement(step.site), program.failing[step.site]
    if step.form is not Form.WRITTEN or step.site in program.pinned or expects_an_error(statement):
        return
    expressions = program.scripts[step.site.routine].expressions(step.site.number)
    scopes = (e for e in expressions if isinstance(e, ast.Lambda | syntax.Comprehension))
    hidden = {part for scope in scopes for part in ast.walk(scope) if part is not scope}
    hidden.update([statement.value] if isinstance(statement, ast.Expr) else [])
    for number, node in reversed(list(enumerate(expressions))):
        stands_alone = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if stands_alone and node not in hidden and _holds(node, position):
            if not isinstance(node, ast.keyword | ast.Starred | ast.Slice):
                yield replace(step, form=Form.PART, part=number)


def unchecked(program: Program, step: Step) -> Iterator[Step]:
    """An asserting call that raised before it could compare, as a lazy operand makes it do."""
    statement = program.statement(step.site)
    is_free = step.form is Form.WRITTEN and step.site not in program.pinned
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
