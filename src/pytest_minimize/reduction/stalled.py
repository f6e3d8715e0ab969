"""Further passes for an input that stays large, since the failure needs much of it."""

from __future__ import annotations

import ast
from dataclasses import replace

from ..policy.constraints import Constraints, ExpectationKind, Target
from ..policy.values import Values, slots
from ..search.view import attempt
from ..steps import syntax
from ..steps.code import Fixture
from ..values.inputs import resolved
from ..values.passes.deletion import delete_elements
from ..values.passes.schedule import shrink
from ..values.tree import Node, size

_GROWTH = 5  # from a fixture's source to its value, above which it generates its data
_SLACK = 1.5


def prefer_generating_steps(target: Target, constraints: Constraints) -> None:
    """Where only the amount matters, `range(129)` says so better than 129 rows do."""
    code, gate = target.code, target.gate
    for fixture in code.facts.fixtures:
        if fixture.name in code.facts.data and fixture.name in gate.best.names and fixture.function:
            left = size(resolved(gate.best.inputs, fixture.name))
            if left > _GROWTH * len(ast.unparse(code.functions[fixture.function].definition)):
                go_back = gate.bookmark()
                code.set_steps_open(fixture, is_open=True)
                if not 0 < _generated_size(target, constraints, fixture) <= _SLACK * left:
                    code.set_steps_open(fixture, is_open=False)
                    go_back()


def _generated_size(target: Target, constraints: Constraints, fixture: Fixture) -> int:
    """Once its numbers have been lowered. 0 if that is unknown."""
    gate, code = target.gate, target.code
    others = gate.best.only([name for name in gate.best.names if name != fixture.name])
    every = slots(target.movable.keeping(constraints.kept), others)
    numbers = [s for s in every if s.step.site.function == fixture.function and type(s.tree) is int]
    if not numbers or not attempt(gate, others.with_plan(others.plan)):
        return 0
    shrink(Values(gate.best, (), numbers).view(gate))
    plan, function = gate.best.plan, code.functions[fixture.function or ""]
    for step in plan.functions[function.key]:
        if value := syntax.handed_on(code.statement(step.site)):
            number = function.expressions(step.site.number).index(value)
            marked = plan.edited({step: (replace(step, recorded=(number,)),)})
            tree = target.reruns.recorded(gate.best.with_plan(marked)).get((step.site, number))
            return 0 if tree is None else size(tree)
    return 0


def shrink_tables_in_the_code(target: Target, constraints: Constraints) -> None:
    """Such as the sizes of the chunks in which the input is sent. A property holds for any."""
    found, gate = constraints.expectation, target.gate
    if found is None or found.kind is ExpectationKind.PROPERTY or constraints.discrepancy:
        every = slots(target.movable.keeping(constraints.kept), gate.best)
        tables = [slot for slot in every if isinstance(slot.tree, Node) and not slot.is_computed]
        if tables and not constraints.literals_frozen:
            delete_elements(Values(gate.best, (), tables).view(gate))
