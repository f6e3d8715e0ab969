"""Dropping fixtures, statements, and the values that fixtures hand on."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from ...search.ddmin import ddmin
from .. import syntax
from ..plan import Form, Plan, Step, walk
from .editor import Editor


def drop_fixtures(editor: Editor) -> None:
    plan, program = editor.plan, editor.program
    entries = {f.routine for f in program.facts.fixtures}
    firm = program.firm()
    users = [
        s for s in editor.movable.needed(plan) if s.site in firm or s.site.routine not in entries
    ]
    needed = editor.dependencies.fixtures_read(plan, users)
    needed |= {f.name for f in program.facts.fixtures if any(r == f.routine for r, _ in firm)}
    needed |= program.fencing_fixtures | program.whole_fixtures | program.anchored_fixtures
    names = [f.name for f in editor.dependencies.fixtures(plan) if f.routine]
    names = [name for name in dict.fromkeys(names) if name not in needed]

    def keeping(kept: list[str]) -> Plan | None:
        return editor.dependencies.without(plan, fixtures=set(names).difference(kept))

    ddmin(editor.search, names, keeping)


def drop_statements(editor: Editor, allowed: Callable[[Step], bool], *, dense: bool) -> None:
    """Those of higher-scoped fixtures go apart, since each change sets them up again."""
    for lasting in (False, True):
        plan = editor.plan
        steps = [
            step
            for step in editor.movable.droppable(plan)
            if allowed(step) and (step.site.routine in plan.lasting) == lasting
        ]
        _drop(editor, plan, steps, dense)


def drop_results(editor: Editor, replaced: Collection[str]) -> None:
    """A fixture hands nothing on if nobody reads it, or if an input takes its value's place."""
    plan, program = editor.plan, editor.program
    read = editor.dependencies.fixtures_read(plan, program.steps(plan))
    routines = {
        fixture.routine
        for fixture in editor.dependencies.fixtures(plan)
        if fixture.name in replaced or fixture.name not in read
    }
    results = [
        step
        for step in editor.movable.editable(plan)
        if step.site.routine in routines and step.form is Form.WRITTEN and _hands_on(editor, step)
    ]
    editor.change(results, lambda step: (replace(step, form=Form.VALUELESS, literals=()),))


def _drop(editor: Editor, plan: Plan, steps: list[Step], dense: bool) -> None:
    def keeping(kept: list[Step]) -> Plan | None:
        # A statement stays for as long as one inside it does.
        stay = set(kept)
        gone = (s for s in steps if stay.isdisjoint(walk((s,))))
        return editor.dependencies.without(plan, gone)

    ddmin(editor.search, steps, keeping, dense=dense)


def _hands_on(editor: Editor, step: Step) -> bool:
    script, number = editor.program.scripts[step.site.routine], step.site.number
    return not script.is_nested(number) and bool(syntax.handed_on(script.statements[number]))
