"""Which steps of a plan are worth a reader's time. Only those are listed, and count in its size."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...steps import syntax
from ...steps.plan import Block, Form, Plan, Site, Step, digest_of, walk
from ...steps.program import Program
from ...steps.tools import is_plumbing
from ...trust.effects import in_run_order


def steps_to_list(program: Program, plan: Plan) -> Block:
    data = (f.routine for f in program.facts.fixtures if f.name in program.facts.data)
    hidden = {*data, *safeguards(program, plan), *_untouched_helpers(program, plan)}
    steps = (step for step in in_run_order(program, plan) if step.site.routine not in hidden)
    return tuple(step for step in steps if not _only_hands_on(program, step))


def safeguards(program: Program, plan: Plan) -> dict[str, str]:
    """By routine, the unused fixtures that have nothing left but what is kept for safety."""
    firm = program.around(program.fences) | program.teardown
    running, found = dict(program.running(plan)), {}

    def is_dull(site: Site) -> bool:
        statement = program.statement(site)
        is_setting = isinstance(statement, ast.Assign) and syntax.is_pure(statement.value)
        is_inner = program.scripts[site.routine].is_nested(site.number)
        is_firm = site in firm or (is_inner and not firm.isdisjoint(program.around([site])))
        return site not in program.failing and (
            is_firm or is_setting or program.is_structural(site)
        )

    for fixture in program.facts.fixtures:
        if fixture.routine in running and fixture.name in program.fencing_fixtures:
            sites = (step.site for step in walk(running[fixture.routine]))
            if all(is_dull(site) for site in sites if program.hits(site) or site in firm):
                found[fixture.routine] = fixture.name
    others = (step for key in running.keys() - found for step in walk(running[key]))
    read = program.reads(others) if found else ()
    return {key: name for key, name in found.items() if name not in read}


def _untouched_helpers(program: Program, plan: Plan) -> Iterator[str]:
    """Those of one plain statement."""
    failing = {site.routine for site in program.failing}
    for key, block in plan.routines.items():
        script = program.scripts[key]
        if program.is_helper(key) and key not in failing and len(script.statements) == 1:
            if digest_of(block) == digest_of(script.block) and is_plumbing(script):
                yield key


def _only_hands_on(program: Program, step: Step) -> bool:
    statement = program.statement(step.site)
    handed = syntax.handed_on(statement)
    is_own_name = getattr(handed, "id", None) == program.scripts[step.site.routine].name
    return syntax.is_exit(statement) and (step.form is Form.VALUELESS or not handed or is_own_name)
