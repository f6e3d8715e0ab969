"""Names that a test uses again for something new, as one with several scenarios does.

Without the new assignment, a step would still run, but on the object of an earlier scenario.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from . import syntax
from .plan import Block, Plan, Site
from .program import Program

Use = tuple[Site, str]  # a statement, and a name that it reads


def reassignments(program: Program, plan: Plan) -> Iterator[tuple[Use, Site]]:
    """For each use of such a name, the assignment that it is meant to see."""
    for block in plan.routines.values():
        yield from _visit(program, block, {}, set())


def _visit(
    program: Program, block: Block, sources: dict[str, Site], bound: set[str]
) -> Iterator[tuple[Use, Site]]:
    for step in block:
        names, statement = program.header(step).names, program.statement(step.site)
        yield from (((step.site, name), sources[name]) for name in names.reads & sources.keys())
        if isinstance(statement, ast.Assign | ast.AnnAssign | syntax.With):
            sources.update(dict.fromkeys(names.binds & bound - names.reads, step.site))
        bound |= names.binds
        for inner in step.blocks:
            if isinstance(statement, syntax.Function):
                yield from _visit(program, inner, {}, set())
            else:  # only a `with` is sure to run its block
                own = sources if isinstance(statement, syntax.With) else dict(sources)
                yield from _visit(program, inner, own, bound)
