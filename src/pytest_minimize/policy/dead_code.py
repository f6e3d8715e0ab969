"""With no reference: steps that were held back out of care, and that the result no longer runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from ..search.view import attempt
from ..steps import syntax
from ..steps.code import Line, TestCode
from ..steps.dropping import drop_statements
from ..steps.movable import Kept
from ..steps.plan import Block, Form, Step, walk
from .constraints import Constraints, Target
from .slicing import is_guard


def drop_dead_code(target: Target, constraints: Constraints) -> Constraints:
    """Only where the test's own data decides what runs. The fix could change any other choice.

    A block that never ran stays, since it may say which inputs the test is meant for.
    """
    code, gate = target.code, target.gate
    movable = target.movable.keeping(Kept(unseen=constraints.kept.unseen))
    computed, firm = _computed(target), movable.required
    choices = [
        step
        for step in movable.editable(gate.best.plan)
        if isinstance(code.statement(step.site), ast.For | ast.If)
        and step.form is Form.WRITTEN
        and step.site in constraints.kept.anchors - firm - code.teardown
        and not is_guard(code, step, assertions=False)
        and all(code.hits(block[0].site) for block in step.blocks if block)
        and not code.effects(step.site).enters_project
        and not code.header(step).names.reads & computed
    ]
    if not choices or "steps" not in target.only:
        return constraints
    ran = set(target.reruns.lines_run(gate.best))
    edits = dict(_without_idle_blocks(code, choices, ran))
    plan = movable.settled(gate.best.plan.edited(edits)) if edits else None
    with gate.admitting(constraints.admits):
        if plan is None or not attempt(gate, gate.best.with_plan(plan)):
            return constraints
        read = code.reads(code.steps(plan))

        def is_unused(step: Step) -> bool:
            statement, binds = code.statement(step.site), code.header(step).names.binds
            is_plain = isinstance(statement, ast.Assign) and syntax.is_pure(statement.value)
            return is_plain and bool(binds) and not binds & read

        drop_statements(target.editor(movable.kept), is_unused, dense=False)
    left = {step.site for step in gate.best.plan.steps}
    return replace(
        constraints,
        kept=replace(constraints.kept, anchors=constraints.kept.anchors & left),
        doubtful=constraints.doubtful - ({step.site for step in walk(tuple(edits))} - left),
    )


def _without_idle_blocks(
    code: TestCode, choices: list[Step], ran: set[Line]
) -> Iterator[tuple[Step, Block]]:
    def has_run(step: Step) -> bool:
        function = code.functions[step.site.function]
        return any((function.file, line) in ran for line in function.lines(step.site.number))

    for step in filter(has_run, choices):
        busy = [block for block in step.blocks if any(map(has_run, walk(block)))]
        is_branch = isinstance(code.statement(step.site), ast.If)
        if not busy:
            yield step, ()
        elif is_branch and len(busy) == 1 and all(step.blocks):
            yield step, (Step(step.site, (busy[0],), form=Form.FLAT),)


def _computed(target: Target) -> set[str]:
    """The names whose values the code under test may have a hand in."""
    code, best = target.code, target.gate.best
    given = (syntax.parameters(function.definition) for function in code.functions.values())
    found = set[str]().union(*given).difference(best.names)
    while True:
        before = len(found)
        for step in code.steps(best.plan):
            names, effects = code.header(step).names, code.effects(step.site)
            if effects.enters_project or effects.is_unwatched or names.reads & found:
                found |= names.binds | effects.objects
        if len(found) == before:
            return found
