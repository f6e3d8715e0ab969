"""The steps that the failing statement may rely on, as far as the source tells."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from ..steps import syntax
from ..steps.comparisons import is_assertion
from ..steps.plan import Plan, Site, Step, walk
from ..steps.program import Program

_LOOKS = re.compile(
    r"(?:get|find|search|count|is|has|contains|exists|parse|loads?|dumps?|to|as|format|render|"
    r"keys|values|items|copy|print|debug|info|warning|len|list|dict|set|tuple|sorted|sum|str|repr|"
    r"isinstance|type|any|all|min|max|range|approx|assert\w*)(?:_\w+)?|",
    re.IGNORECASE,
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


def relied_on(program: Program, plan: Plan) -> set[Site]:
    """A slice backwards from the failure. A call that is made for its effect is always in it."""
    live: set[str] = set()
    found: set[Site] = set()
    steps = list(walk(tuple(in_run_order(program, plan))))
    for again in (False, True):  # a loop can carry a value back up
        for step in reversed(steps):
            names, site = program.header(step).names, step.site
            is_given = site in program.failing or program.is_structural(site)
            is_around = any(inner.site in found for inner in walk((step,)))
            if is_given or is_around or names.binds & live or _has_effect(program, step, live):
                found.add(site)
                is_top = program.scripts[site.routine].parents[site.number] is None
                live = (live - names.binds if is_top and not again else live) | names.reads
        if not any(isinstance(program.statement(site), syntax.Loop) for site in found):
            break
    return found - program.teardown


def _has_effect(program: Program, step: Step, live: set[str]) -> bool:
    statement, script = program.statement(step.site), program.scripts[step.site.routine]
    called = [syntax.callee(node) for node in syntax.header(statement)]
    if is_assertion(statement) or (script.atomic and isinstance(statement, ast.Expr)):
        is_change = any(map(_CHANGES.match, called))
        return is_change or (script.atomic and not all(map(_LOOKS.fullmatch, called)))
    if isinstance(statement, syntax.Function):
        return bool(statement.decorator_list)
    if isinstance(statement, ast.Expr):
        return syntax.callee(statement.value) not in ("print", "debug", "info", "warning")
    targets = (n for n in syntax.header(statement) if isinstance(n, ast.Attribute | ast.Subscript))
    if any(not isinstance(target.ctx, ast.Load) for target in targets):
        return True
    own = {*script.locals, *syntax.parameters(script.function)}
    touches = any(n in own or "." in n for n in program.header(step).names.reads & live)
    return any(map(_CHANGES.match, called)) or (touches and not all(map(_LOOKS.fullmatch, called)))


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


def _skips(statement: ast.stmt) -> bool:
    called = syntax.callee(getattr(statement, "value", statement))
    return called in ("skip", "skipTest", "xfail", "assume", "importorskip")


def literals_in(program: Program, sites: Iterable[Site]) -> set[object]:
    """Those that could name something: not None, a truth value, 0 or 1."""
    nodes = (node for site in sites for node in syntax.header(program.statement(site)))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in values if value not in (None, 0, 1, "", ...)}
