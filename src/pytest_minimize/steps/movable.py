"""Which steps of a plan an edit may touch."""

from __future__ import annotations

import ast

from .dependencies import Dependencies
from .names import names_in
from .plan import Plan, Step
from .program import Program
from .syntax import Function


class Movable:
    def __init__(self, program: Program, dependencies: Dependencies) -> None:
        self._program, self._dependencies = program, dependencies

    def droppable(self, plan: Plan) -> list[Step]:
        program, needed = self._program, self.needed(plan)
        return [
            step
            for step in self.editable(plan)
            if step not in needed
            and not self._cleans_up(step)
            and not program.is_structural(step.site)
            and not self._ends_a_loop(step)
        ]

    def editable(self, plan: Plan) -> list[Step]:
        program = self._program
        firm, whole = program.pinned.union(program.unseen), program.whole_routines
        return [
            s for s in program.steps(plan) if s.site not in firm and s.site.routine not in whole
        ]

    def needed(self, plan: Plan) -> set[Step]:
        program = self._program
        required, steps = program.required(), program.steps(plan)
        fixed = {step for step in steps if step.site in required}
        results = {
            step
            for _, block in program.running(plan)
            for step in block
            if program.is_structural(step.site)
        }
        return fixed | self._dependencies.definitions_for(plan, fixed | results)

    def _cleans_up(self, step: Step) -> bool:
        """A finalizer's `def` may go only once its body has gone with what it tore down."""
        is_function = isinstance(self._program.statement(step.site), Function)
        body = (inner for block in step.blocks for inner in block if is_function)
        return any(each.site in self._program.teardown for each in (step, *body))

    def _ends_a_loop(self, step: Step) -> bool:
        """As `n += 1` does. Without it a rerun would only hang."""
        around = map(self._program.statement, self._program.around([step.site]) - {step.site})
        tested = names_in(loop.test for loop in around if isinstance(loop, ast.While)).reads
        return bool(tested & self._program.header(step).names.binds)
