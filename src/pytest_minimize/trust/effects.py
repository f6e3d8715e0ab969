"""The steps that the failing statement may rely on, as far as the source tells."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from ..steps import syntax
from ..steps.comparisons import expects_an_error, is_assertion
from ..steps.names import names_in
from ..steps.plan import Block, Plan, Site, Step, walk
from ..steps.program import Program

_ONLY_LOOKS = re.compile(
    r"print|debug|info|warning|len|list|dict|set|tuple|sorted|sum|str|repr|int|float|bool|abs|"
    r"isinstance|hasattr|type|any|all|min|max|range|approx|keys|values|items|assert\w*"
)
_CHANGES = re.compile(
    r"pop|push|next|send|post|put|patch|add|remove|delete|insert|update|upsert|write|read|set_|"
    r"append|create|take|consume|log(?:in|out)|save|register|open|close|acquire|release|invoke|run|"
    r"execute|clear|move|rename",
    re.IGNORECASE,
)
_LEAVES = ast.Return | ast.Break | ast.Continue


def in_run_order(program: Program, plan: Plan) -> list[Step]:
    order = {line: position for position, line in enumerate(program.facts.hits)}
    ranked = []
    for key, block in program.running(plan):
        script, rank = program.scripts[key], 0 if not program.scripts[key].atomic else len(order)
        for step in block:
            lines = script.lines(step.site.number)
            first = (order[script.file, n] for n in lines if (script.file, n) in order)
            # A higher-scoped fixture was not torn down while its lines were watched.
            unseen = (
                2 * len(order) - rank
                if step.site in program.closing and rank < len(order)
                else rank
            )
            ranked.append((rank := max(rank, min(first, default=unseen)), step))
    return [step for _, step in sorted(ranked, key=lambda pair: pair[0])]


def relied_on(program: Program, plan: Plan, fixed: Collection[str] = ()) -> set[Site]:
    """A slice backwards from the failure. A call that is made for its effect is always in it.

    `fixed` names the parameters that will not shrink.
    """
    steps = list(_outside_inner_functions(program, tuple(in_run_order(program, plan))))
    steps = [step for step in steps if not _is_ruled_out(program, step.site, fixed)]
    given = program.around(program.failing) | _judged(program, steps)
    found: set[Site] = set()
    objects: set[str] = set()  # what the slice reads, and what was made from that
    while True:
        before, live = len(found), set[str]()
        for step in reversed(steps):
            site, statement = step.site, program.statement(step.site)
            names, inner = program.header(step).names, {s.site for s in walk((step,))}
            is_function = isinstance(statement, syntax.Function)
            is_given = site in given or _steers(program, site) or bool(inner & found)
            if is_given or names.binds & live or _has_effect(program, step, objects):
                found |= inner if is_function else {site}
                reads = program.reads(walk((step,))) if is_function else names.reads
                live = (live - names.binds if _always_runs(program, site) else live) | reads
                objects |= reads
                if isinstance(statement, syntax.Loop):  # it can carry a value back up
                    found |= {s.site for s in walk((step,)) if program.header(s).names.binds & live}
        for step in steps:
            if _own(program, step) & objects:
                objects |= program.header(step).names.binds
        if len(found) == before:
            return found - program.teardown


def _always_runs(program: Program, site: Site) -> bool:
    around = map(program.statement, program.around([site]) - {site})
    return all(isinstance(s, syntax.With) and not expects_an_error(s) for s in around)


def _judged(program: Program, steps: list[Step]) -> set[Site]:
    """A `with` that fails by itself, as pytest.raises does, may have expected any of its body."""
    innermost = list(program.failing)[-1:]
    blocks = [site for site in innermost if isinstance(program.statement(site), syntax.With)]
    return {inner.site for step in steps if step.site in blocks for inner in walk((step,))}


def _steers(program: Program, site: Site) -> bool:
    """A jump does, unless it is only where a fixture ends or lets the test run."""
    statement = program.statement(site)
    is_bare = syntax.is_exit(statement) and not syntax.handed_on(statement)
    in_fixture = any(fixture.routine == site.routine for fixture in program.facts.fixtures)
    return program.is_structural(site) and not (is_bare and in_fixture)


def _outside_inner_functions(program: Program, block: Block) -> Iterator[Step]:
    for step in block:
        yield step
        if not isinstance(program.statement(step.site), syntax.Function):
            for inner in step.blocks:
                yield from _outside_inner_functions(program, inner)


def _is_ruled_out(program: Program, site: Site, fixed: Collection[str]) -> bool:
    """It is in a branch for another kind of test, or another value of a parameter."""
    around = map(program.statement, program.around([site]) - {site})
    conditions = (names_in([s.test]).reads for s in around if isinstance(s, ast.If))
    return not program.hits(site) and any(
        "request" in read or (read and read <= set(fixed)) for read in conditions
    )


def _own(program: Program, step: Step) -> set[str]:
    """What it reads, other than globals."""
    script = program.scripts[step.site.routine]
    own = {*script.locals, *syntax.parameters(script.function)} - {"self"}
    return {name for name in program.header(step).names.reads if name in own or "." in name}


def _called(statement: ast.stmt) -> set[str]:
    return {syntax.callee(node) for node in syntax.header(statement)} - {""}


def _looked_up(statement: ast.stmt) -> set[str]:
    """`cache[key]` is a call too, which may add the key or mark it as used."""
    nodes = (node for node in syntax.header(statement) if isinstance(node, ast.Subscript))
    return {"[]" for node in nodes if isinstance(node.value, ast.Name | ast.Attribute)}


def _has_effect(program: Program, step: Step, objects: set[str]) -> bool:
    statement, script = program.statement(step.site), program.scripts[step.site.routine]
    called = {name for name in _called(statement) if not _ONLY_LOOKS.fullmatch(name)}
    called |= _called(statement) & _own(program, step)  # a local can be called anything
    if isinstance(statement, syntax.Function):
        return bool(statement.decorator_list)
    if isinstance(statement, ast.Expr) and not is_assertion(statement):
        return bool(called) or not (_called(statement) or script.atomic or syntax.yields(statement))
    targets = (n for n in syntax.header(statement) if isinstance(n, ast.Attribute | ast.Subscript))
    if any(not isinstance(target.ctx, ast.Load) for target in targets):
        return True
    called |= _looked_up(statement)
    # Even a query can fill a cache. Only one more case of the failing check is taken as harmless.
    checks = [program.statement(site) for site in program.failing]
    is_repeat = any(ast.dump(check) == ast.dump(statement) for check in checks)
    if is_assertion(statement) and not is_repeat:
        called -= {name for check in checks for name in _called(check) if not _CHANGES.match(name)}
        called.difference_update(*map(_looked_up, checks))
    return any(map(_CHANGES.match, called)) or bool(called and _own(program, step) & objects)


def is_guard(program: Program, step: Step, *, assertions: bool) -> bool:
    """It says which inputs the test is meant for, so it stays for as long as they shrink."""
    statement = program.statement(step.site)
    if isinstance(statement, ast.If):
        inner = [program.statement(s.site) for block in step.blocks for s in block]
        return any(isinstance(s, _LEAVES | ast.Raise) or _skips(s) for s in inner)
    test = getattr(statement, "test", None)
    is_equality = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)
    is_condition = isinstance(statement, ast.Assert) and not is_equality
    return _skips(statement) or (assertions and is_condition)


def may_be_picked_by_the_bug(program: Program, step: Step) -> bool:
    """A branch that decides a result, or that the failure relies on and a computed value picks."""
    is_computed = bool(program.header(step).names.reads & program.scripts[step.site.routine].locals)
    return picks_a_result(program, step) or (is_computed and step.site in program.anchors)


def picks_a_result(program: Program, step: Step) -> bool:
    first, *inner = (program.statement(each.site) for each in walk((step,)))
    return not isinstance(first, syntax.Function) and any(isinstance(s, ast.Return) for s in inner)


def _skips(statement: ast.stmt) -> bool:
    called = syntax.called_by(statement)
    return called in ("skip", "skipTest", "xfail", "assume", "importorskip")


def literals_in(program: Program, sites: Iterable[Site]) -> set[object]:
    """Those that could name something: not None, a truth value, 0 or 1."""
    nodes = (node for site in sites for node in syntax.header(program.statement(site)))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in values if value not in (None, 0, 1, "", ...)}
