"""Which steps of a plan are worth a reader's time. Only those are listed, and count in its size."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...inputs.tools import is_plumbing
from ...policy.effects import in_run_order
from ...steps import syntax
from ...steps.code import TestCode
from ...steps.plan import Block, Form, Plan, Site, Step, digest_of, walk


def steps_to_list(code: TestCode, plan: Plan) -> Block:
    data = (f.function for f in code.facts.fixtures if f.name in code.facts.data)
    hidden = {*data, *safeguards(code, plan), *_untouched_helpers(code, plan)}
    steps = (step for step in in_run_order(code, plan) if step.site.function not in hidden)
    return tuple(step for step in steps if not _only_hands_on(code, step))


def safeguards(code: TestCode, plan: Plan) -> dict[str, str]:
    """By routine, the unused fixtures that have nothing left but what is kept for safety."""
    firm = code.around(code.protective) | code.teardown
    running, found = dict(code.running(plan)), {}

    def is_dull(site: Site) -> bool:
        statement = code.statement(site)
        is_setting = isinstance(statement, ast.Assign) and syntax.is_pure(statement.value)
        is_inner = code.functions[site.function].is_nested(site.number)
        is_firm = site in firm or (is_inner and not firm.isdisjoint(code.around([site])))
        return site not in code.failing and (is_firm or is_setting or code.is_structural(site))

    for fixture in code.facts.fixtures:
        if fixture.function in running and fixture.name in code.protective_fixtures:
            sites = (step.site for step in walk(running[fixture.function]))
            if all(is_dull(site) for site in sites if code.hits(site) or site in firm):
                found[fixture.function] = fixture.name
    others = (step for key in running.keys() - found for step in walk(running[key]))
    read = code.reads(others) if found else ()
    return {key: name for key, name in found.items() if name not in read}


def _untouched_helpers(code: TestCode, plan: Plan) -> Iterator[str]:
    """Those of one plain statement."""
    failing = {site.function for site in code.failing}
    for key, block in plan.functions.items():
        function = code.functions[key]
        if code.is_helper(key) and key not in failing and len(function.statements) == 1:
            if digest_of(block) == digest_of(function.block) and is_plumbing(function):
                yield key


def _only_hands_on(code: TestCode, step: Step) -> bool:
    statement = code.statement(step.site)
    handed = syntax.handed_on(statement)
    is_own_name = getattr(handed, "id", None) == code.functions[step.site.function].name
    return syntax.is_exit(statement) and (step.form is Form.VALUELESS or not handed or is_own_name)
