"""The steps that the failing statement may rely on, as their source and their effects tell."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator

from ..steps import syntax
from ..steps.code import TestCode, in_run_order
from ..steps.effects import Owner, seen_call
from ..steps.function import Function
from ..steps.plan import Block, Plan, Site, Step, walk
from ..steps.syntax import expects_an_error, is_assertion, names_in

_LEAVES = ast.Return | ast.Break | ast.Continue


def relied_on(code: TestCode, plan: Plan, fixed: Collection[str] = ()) -> set[Site]:
    """Returns a slice backwards from the failure. A call made for its effect is always in it.

    `fixed` names the parameters that will not shrink.
    """
    steps = list(_outside_inner_functions(code, tuple(in_run_order(code, plan))))
    steps = [step for step in steps if not _is_ruled_out(code, step.site, fixed)]
    given = code.around(code.failing) | _judged(code, steps)
    found: set[Site] = set()
    objects: set[str] = set()  # what the slice reads, and what was made from that
    while True:
        before, live = len(found), set[str]()
        for step in reversed(steps):
            site, statement = step.site, code.statement(step.site)
            names, inner = code.header(step).names, {s.site for s in walk((step,))}
            is_function = isinstance(statement, syntax.FunctionDef)
            is_given = site in given or _steers(code, site) or bool(inner & found)
            if is_given or names.binds & live or _has_effect(code, step, objects):
                found |= inner if is_function else {site}
                reads = code.reads(walk((step,))) if is_function else names.reads
                live = (live - names.binds if _always_runs(code, site) else live) | reads
                objects |= reads | code.effects(site).named
                if isinstance(statement, syntax.Loop):  # it can carry a value back up
                    found |= {s.site for s in walk((step,)) if code.header(s).names.binds & live}
        for step in steps:
            if _own(code, step) & objects:
                objects |= code.header(step).names.binds
        if len(found) == before:
            return found - code.teardown


def _always_runs(code: TestCode, site: Site) -> bool:
    around = map(code.statement, code.around([site]) - {site})
    return all(isinstance(s, syntax.With) and not expects_an_error(s) for s in around)


def _judged(code: TestCode, steps: list[Step]) -> set[Site]:
    """A `with` that fails by itself, as pytest.raises does, may have expected any of its body."""
    innermost = list(code.failing)[-1:]
    blocks = [site for site in innermost if isinstance(code.statement(site), syntax.With)]
    return {inner.site for step in steps if step.site in blocks for inner in walk((step,))}


def _steers(code: TestCode, site: Site) -> bool:
    """Returns whether it is a jump, other than where a fixture ends or lets the test run."""
    statement = code.statement(site)
    is_bare = syntax.is_exit(statement) and not syntax.handed_on(statement)
    in_fixture = any(fixture.function == site.function for fixture in code.facts.fixtures)
    return code.is_structural(site) and not (is_bare and in_fixture)


def _outside_inner_functions(code: TestCode, block: Block) -> Iterator[Step]:
    for step in block:
        yield step
        if not isinstance(code.statement(step.site), syntax.FunctionDef):
            for inner in step.blocks:
                yield from _outside_inner_functions(code, inner)


def _is_ruled_out(code: TestCode, site: Site, fixed: Collection[str]) -> bool:
    """Returns whether it is in a branch for another kind of test, or another parameter."""
    around = map(code.statement, code.around([site]) - {site})
    conditions = (names_in([s.test]).reads for s in around if isinstance(s, ast.If))
    return not code.hits(site) and any(
        "request" in read or (read and read <= set(fixed)) for read in conditions
    )


def own_names(function: Function) -> set[str]:
    return {*function.locals, *syntax.parameters(function.definition)}


def _own(code: TestCode, step: Step) -> set[str]:
    """Returns the names that the step reads, other than globals."""
    own = own_names(code.functions[step.site.function]) - {"self"}
    return {name for name in code.header(step).names.reads if name in own or "." in name}


def functions_called(statement: ast.stmt) -> set[object]:
    """Returns the callees that may be under test, by identity. `cache[key]` is a call too."""
    nodes = list(syntax.header(statement))
    calls = (call for call in map(seen_call, nodes) if call and call.reach >= Owner.LIBRARY)
    found: set[object] = {(call.module, call.name, call.line) for call in calls}
    return found | {"[]" for node in nodes if isinstance(node, ast.Subscript)}


def _has_effect(code: TestCode, step: Step, objects: set[str]) -> bool:
    """A step that did nothing may be the bug, so it counts if it hands these to the project."""
    statement, effects = code.statement(step.site), code.effects(step.site)
    if isinstance(statement, syntax.FunctionDef):
        return bool(statement.decorator_list)
    nodes, own = list(syntax.header(statement)), _own(code, step)
    targets = (node for node in nodes if isinstance(node, ast.Attribute | ast.Subscript))
    if any(not isinstance(target.ctx, ast.Load) for target in targets):
        return True
    if objects & {*effects.objects, *effects.globals}:
        return True
    has_call = any(isinstance(node, ast.Call) for node in nodes)
    is_unseen = effects.leaves_python or effects.hidden & own or effects.is_unwatched
    is_out_of_sight = has_call and bool(is_unseen)
    if isinstance(statement, ast.Expr) and not is_assertion(statement):
        is_active = effects.enters_project or effects.objects or effects.globals or is_out_of_sight
        is_doctest = code.functions[step.site.function].atomic
        return bool(is_active) or not (has_call or is_doctest or syntax.yields(statement))
    # Even a query can fill a cache. Only one more case of the failing check is taken as harmless.
    checks = [code.statement(site) for site in code.failing]
    is_repeat = any(ast.dump(check) == ast.dump(statement) for check in checks)
    called = functions_called(statement)
    if is_assertion(statement) and not is_repeat and not effects.may_change_others:
        if called and not called.difference(*map(functions_called, checks)):
            return False
    is_active = bool(called and effects.enters_project) or is_out_of_sight
    return is_active and (bool(own & objects) or (has_call and effects.may_change_others))


def is_guard(code: TestCode, step: Step, *, assertions: bool) -> bool:
    """Returns whether it says which inputs the test is meant for. It stays while they shrink."""
    statement = code.statement(step.site)
    if isinstance(statement, ast.If):
        inner = [code.statement(s.site) for block in step.blocks for s in block]
        return any(isinstance(s, _LEAVES | ast.Raise) or _skips(s) for s in inner)
    test = getattr(statement, "test", None)
    is_equality = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)
    is_condition = isinstance(statement, ast.Assert) and not is_equality
    return _skips(statement) or (assertions and is_condition)


def may_be_picked_by_the_bug(code: TestCode, step: Step, anchors: Collection[Site]) -> bool:
    """Matches a branch that decides a result, or an anchored one that a computed value picks."""
    is_computed = bool(code.header(step).names.reads & code.functions[step.site.function].locals)
    return picks_a_result(code, step) or (is_computed and step.site in anchors)


def picks_a_result(code: TestCode, step: Step) -> bool:
    first, *inner = (code.statement(each.site) for each in walk((step,)))
    returns = any(isinstance(each, ast.Return) for each in inner)
    return returns and not isinstance(first, syntax.FunctionDef)


def _skips(statement: ast.stmt) -> bool:
    return syntax.called_by(statement) in ("skip", "skipTest", "xfail", "assume", "importorskip")


def literals_in(code: TestCode, sites: Iterable[Site]) -> set[object]:
    """Returns the literals that could name something: not None, a truth value, 0 or 1."""
    nodes = (node for site in sites for node in syntax.header(code.statement(site)))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in values if value not in (None, 0, 1, "", ...)}
