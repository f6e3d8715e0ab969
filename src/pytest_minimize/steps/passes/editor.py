"""What every pass works on."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence

from ...search.ddmin import sweep
from ...search.view import Search
from ..dependencies import Dependencies
from ..movable import Movable
from ..plan import Block, Plan, Step, walk
from ..program import Program


class Editor:
    def __init__(self, search: Search[Plan], program: Program, dependencies: Dependencies) -> None:
        self.search, self.program, self.dependencies = search, program, dependencies
        self.movable = Movable(program, dependencies)

    @property
    def plan(self) -> Plan:
        return self.search.best

    def first(self, plans: Iterable[Plan]) -> bool:
        return self.search.first(map(self.dependencies.settled, plans)) is not None

    def change(self, steps: Sequence[Step], change: Callable[[Step], Block]) -> None:
        """Change as many of these steps as keeps the failure."""
        plan = self.plan

        def keeping(kept: list[Step]) -> Plan | None:
            changed = {step: change(step) for step in set(steps).difference(kept)}
            return self.dependencies.settled(plan.edited(changed))

        sweep(self.search, steps, keeping)

    def jumps(self, block: Block) -> bool:
        statements = (self.program.statement(step.site) for step in walk(block))
        return any(isinstance(statement, ast.Break | ast.Continue) for statement in statements)
