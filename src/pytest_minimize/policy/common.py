"""What the two policies for a failing test have in common: their first edits, and their last."""

from __future__ import annotations

import ast
import builtins
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..search.view import attempt
from ..steps import syntax
from ..steps.code import TestCode
from ..steps.dropping import (
    drop_statements,
    omit_rows,
    raising_parts,
    stopped_at,
    unchecked,
    unreached,
    without_unreached,
)
from ..steps.flattening import restore_turns
from ..steps.literals import is_literal
from ..steps.movable import Kept
from ..steps.plan import Form, Plan, Site, Step
from ..steps.syntax import comparison_in, is_assertion
from ..values.passes.deletion import delete_elements
from ..values.tree import Tree
from .constraints import Constraints, Expectation, ExpectationKind, ExpectedRule, Target
from .expectation import Assessor
from .failure import Manner, lines_of_function
from .values import Values, free_values, slots

_MOST_TRIGGERS = 16  # that are tried on the result


def leave_out_unreached(target: Target, kept: Kept, *, drops_check: bool) -> None:
    """With `drops_check`, the failing assertion becomes just the expression that raised."""
    gate, code, movable = target.gate, target.code, target.movable.keeping(kept)
    later = [code.statement(step.site) for step in unreached(movable, gate.best.plan)]
    if "steps" in target.only or any(map(is_assertion, later)):
        plan = without_unreached(movable, gate.best.plan)
        attempt(gate, gate.best.with_plan(plan) if plan else None)
    for site in stopped_at(code, gate.best.plan)[: None if drops_check else -1]:
        best = gate.best
        for step in (step for step in best.plan.steps if step.site == site):
            if is_assertion(code.statement(site)):
                forms = [*raising_parts(code, step)]
                forms += unchecked(code, step) if site == target.failing.site else ()
                plans = (best.plan.edited({step: (form,)}) for form in forms)
                gate.first(map(best.with_plan, plans))


def read_expectation(target: Target, constraints: Constraints) -> Expectation | None:
    """Returns what the failing check expects, or None unless a line of the test has failed."""
    failing = target.failing
    _drop_earlier_totals(target, constraints.kept)
    if failing.manner not in (Manner.ASSERTED, Manner.STUMBLED) or failing.site is None:
        return None
    _delete_other_rows(target, constraints.kept)
    values = free_values(target, replace(constraints, only_data=True))
    return Assessor(target, failing.site, values).assess()


def _drop_earlier_totals(target: Target, kept: Kept) -> None:
    """A check such as `len(rows) == 400` has passed, and would fail for any smaller input."""
    code = target.code
    failing = code.around(code.failing)

    def is_total(step: Step) -> bool:
        compared = comparison_in(code.statement(step.site))
        if step.site in failing or step.form is not Form.WRITTEN or compared is None:
            return False
        effects = code.effects(step.site)
        only_looks = not (effects.enters_project or effects.objects or effects.is_unwatched)
        return only_looks and compared.is_equality and any(map(is_literal, compared[:2]))

    has_data = target.gate.best.names or any(step.computed for step in target.gate.best.plan.steps)
    if has_data and "steps" in target.only:
        drop_statements(target.editor(kept), is_total, dense=False)


def _delete_other_rows(target: Target, kept: Kept) -> None:
    """A loop that checks one row after another needs only the row that fails."""
    code, best = target.code, target.gate.best
    around = {site: code.statement(site) for site in code.around(code.failing)}
    tables = {site: loop.iter for site, loop in around.items() if isinstance(loop, ast.For)}
    parts = {part for table in tables.values() for part in _walked_through(table)}
    read = {syntax.dotted(part) for part in parts}
    for step in best.plan.steps:
        if code.header(step).names.binds & read:
            parts.update(_walked_through(code.statement(step.site)))
    written = slots(target.movable.keeping(kept), best)
    literals = [slot for slot in written if slot.written(code) in parts]
    rows = Values(best, read.intersection(best.names), literals)
    is_zipped = any(syntax.callee(table) == "zip" for table in tables.values())
    if rows.tree.children and "inputs" in target.only and not is_zipped:
        with target.gate.admitting(target.same_operands()):
            delete_elements(rows.view(target.gate), top_only=True)


def _walked_through(node: ast.AST) -> Iterator[ast.AST]:
    """Yields its nodes, less single rows and a function's arguments, which may make one row."""
    yield node
    if isinstance(node, ast.List | ast.Tuple | ast.Dict):
        return
    if isinstance(node, ast.Call) and not hasattr(builtins, syntax.dotted(node.func)):
        yield from _walked_through(node.func)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _walked_through(child)


def omit_other_rows(target: Target, kept: Kept) -> None:
    """Leaves out the rows of a loop that do not fail, where they are not literals."""
    code = target.code
    if around := code.around(code.failing).difference(code.failing):
        with target.gate.admitting(target.same_operands()):
            omit_rows(target.editor(kept), around)


def rebuildable_operands(target: Target, found: Expectation) -> tuple[Tree, Tree] | None:
    is_open = found.kind is not ExpectationKind.PROPERTY and "inputs" in target.only
    return found.operands if is_open and found.seen.times == 1 else None


def rebuild_expected(target: Target, found: Expectation, rule: ExpectedRule) -> bool:
    """Returns whether the test still fails with the expected value that this rule gives."""
    best = target.gate.best
    target.reruns.derive_expected(rule)
    step = next(step for step in best.plan.steps if step.site == target.failing.site)
    probing = replace(step, form=Form.PROBING, part=1 - found.side)
    return attempt(target.gate, best.with_plan(best.plan.edited({step: (probing,)})))


def is_unused_result(code: TestCode, step: Step) -> bool:
    """Returns whether it is an assignment whose call raised."""
    statement = code.statement(step.site)
    is_failing = step.site in code.failing and step.form is Form.WRITTEN
    return is_failing and isinstance(statement, ast.Assign) and bool(syntax.callee(statement.value))


def without_steps(
    target: Target, kept: Kept, candidate: Candidate, sites: Collection[Site]
) -> Candidate | None:
    steps = [step for step in candidate.plan.steps if step.site in sites]
    plan = target.movable.keeping(kept).without(candidate.plan, steps) if steps else None
    return candidate.with_plan(plan) if plan else None


def passes_without(
    target: Target, kept: Kept, candidate: Candidate, sites: Collection[Site]
) -> bool:
    twin = without_steps(target, kept, candidate, sites)
    return twin is not None and target.gate.passes(twin)


def set_it_off(target: Target, kept: Kept, sites: Collection[Site]) -> bool:
    """Returns whether the best passes without these steps, and not just as a loop has no turns."""
    code, best = target.code, target.gate.best
    if not passes_without(target, kept, best, sites):
        return False
    around = map(code.statement, code.around(code.failing))
    is_in_a_loop = any(isinstance(each, ast.For | ast.While) for each in around)
    acts = any(code.effects(site).enters_project for site in sites)
    if acts or not is_in_a_loop or not (twin := without_steps(target, kept, best, sites)):
        return True
    return target.failing.site in code.sites_on(target.reruns.lines_run(twin))


def finish_steps(target: Target, constraints: Constraints) -> Constraints:
    """Puts back the turns that read better whole, and finds one step to show as the trigger."""
    if "steps" not in target.only:
        return constraints

    def times(plan: Plan, site: Site) -> int:
        function = target.code.functions[site.function]
        hits = target.reruns.lines_run(target.gate.best.with_plan(plan))
        return hits.get((function.file, function.lines(site.number)[0]), 0)

    with target.gate.admitting(constraints.admits):
        restore_turns(target.editor(constraints.kept), times)
    best, kept = target.gate.best, constraints.kept
    sites = [step.site for step in target.movable.keeping(kept).droppable(best.plan)]
    known = tuple(site for site in sites if site in constraints.trigger)
    tries = itertools.islice(dict.fromkeys([*known, *reversed(sites)]), _MOST_TRIGGERS)
    found = (site for site in tries if set_it_off(target, kept, [site]))
    trigger = tuple(itertools.islice(found, 1))
    if not trigger and known[1:] and set_it_off(target, kept, known):
        trigger = known
    without = without_steps(target, kept, best, trigger)
    is_shown = without and _enters_the_code(target, without)
    return replace(constraints, trigger=trigger if is_shown else ())


def _enters_the_code(target: Target, passing: Candidate) -> bool:
    """A test also passes if it never reaches the code, as after a login has been left out."""
    if not (path := target.failing.path):
        return True
    file, line = path[-1]
    function = lines_of_function(file, line)
    return any(f == file and n in function for f, n in target.reruns.lines_under_test(passing))
