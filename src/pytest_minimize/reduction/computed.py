"""Writing out the data that test code computes, so that it can shrink as any input does."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..inputs.candidate import Candidate
from ..policy.constraints import Target
from ..steps import syntax
from ..steps.code import TestCode, in_run_order
from ..steps.effects import Owner, seen_call
from ..steps.literals import is_literal, static_items
from ..steps.plan import Block, Form, Step, walk
from ..steps.syntax import is_assertion, names_in, operands_in
from ..values.builder import built
from ..values.inputs import bundle, resolved
from ..values.source import source_of
from ..values.tree import Node, Tree, size

_SMALLEST = 100  # characters; less than that reads well as it is
_ALWAYS_SHORT = 300
_FEW_TURNS, _MOST_TURNS = 4, 100_000
_LARGEST_PRINTED = 200_000


class _Expression(NamedTuple):
    step: Step
    number: int
    node: ast.expr
    is_suspect: bool  # the code under test had a hand in its value


def with_computed_values(target: Target, *, has_reference: bool) -> Iterator[Candidate]:
    """Yields the best candidate with computed values written out.

    A value that the code under test has made could hold the bug for good, unless a reference
    shows that it does not.
    """
    best, finder = target.gate.best, _Finder(target)
    every = finder.expressions(counts=has_reference)
    found = [each for each in every if has_reference or not each.is_suspect]
    if not found or not {"inputs", "steps"} <= set(target.only):
        return
    marked: dict[Step, Block] = {
        step: (replace(step, recorded=tuple(e.number for e in found if e.step is step)),)
        for step in {each.step for each in found}
    }
    recorded = target.reruns.recorded(best.with_plan(best.plan.edited(marked)))
    values = {
        e: _worth_writing_out(target.code, e, recorded.get((e.step.site, e.number))) for e in found
    }
    large = {each: value for each, value in values.items() if value is not None}
    if chosen := finder.sources({e: v for e, v in large.items() if not e.is_suspect}):
        yield _written_out(best, chosen)
    else:
        yield from (_written_out(best, {each: value}) for each, value in large.items())


def computed_size(candidate: Candidate) -> int:
    return sum(size(s.literals[slot]) for s in candidate.plan.steps for slot in s.computed_slots)


def reads_shorter(code: TestCode, candidate: Candidate) -> bool:
    """Returns whether the computed values are shorter than the code that made them."""
    if computed_size(candidate) > _LARGEST_PRINTED:
        return False
    steps, running = code.steps(candidate.plan), dict(code.running(candidate.plan))
    trees = [step.literals[slot] for step in steps for slot in step.computed_slots]
    printed = sum(len(source_of(bundle({"": tree})).statements[""]) for tree in trees)
    written = [
        code.functions[s.site.function].expressions(s.site.number)[n]
        for s in steps
        for n in s.computed
    ]
    helpers = filter(code.is_helper, code.functions)
    idle = [code.functions[key].definition for key in helpers if key not in running]
    return printed <= max(_ALWAYS_SHORT * len(trees), sum(map(_length, (*written, *idle))))


def _worth_writing_out(code: TestCode, expression: _Expression, value: Tree) -> Tree:
    """Returns the value if it is large. A range becomes a list, so that any turn can go."""
    nodes = syntax.header(code.statement(expression.step.site))
    is_iterated = any(getattr(node, "iter", None) is expression.node for node in nodes)
    if is_iterated and isinstance(value, Node) and value.details.get("class") == "builtins:range":
        turns = built(value)[:_MOST_TURNS]
        return Node("list", turns) if _FEW_TURNS < len(turns) < _MOST_TURNS else None
    return value if size(value) > max(_SMALLEST, 2 * _length(expression.node)) else None


def _calls_beyond_the_test(node: ast.AST) -> bool:
    return any(seen.reach >= Owner.LIBRARY for seen in map(seen_call, ast.walk(node)) if seen)


def _length(node: ast.AST) -> int:
    return len(ast.unparse(node))


def _written_out(candidate: Candidate, values: dict[_Expression, Tree]) -> Candidate:
    steps: dict[Step, Step] = {}
    for expression, value in values.items():
        step = steps.get(expression.step, expression.step)
        literals, computed = (*step.literals, value), (*step.computed, expression.number)
        steps[expression.step] = replace(step, literals=literals, computed=computed)
    return candidate.with_plan(candidate.plan.edited({old: (new,) for old, new in steps.items()}))


class _Finder:
    def __init__(self, target: Target) -> None:
        self._code, self._best = code, best = target.code, target.gate.best
        ordered = walk(tuple(in_run_order(code, best.plan)))
        self._steps = [step for step in ordered if code.hits(step.site)]
        statements = (s for function in code.functions.values() for s in function.statements)
        calls = [seen for s in statements for seen in map(seen_call, syntax.header(s)) if seen]
        # A library is only a tool of the test, unless there is no project to be tested.
        has_project = any(c.reach is Owner.PROJECT and not c.makes_an_object for c in calls)
        self._under_test = Owner.PROJECT if has_project else Owner.LIBRARY

    def expressions(self, *, counts: bool) -> Iterator[_Expression]:
        """Yields the expressions that may be written out, as they ran, the outermost first.

        None follows another input. With `counts`, one may follow a number, as `make(count)` does.
        """
        code, best = self._code, self._best
        numbers = {n for n in best.names if counts and type(resolved(best.inputs, n)) is int}
        given = {name for name in best.names if name not in best.in_the_code} - numbers
        read_at = code.sites_on({n for f in best.files for n in code.facts.file_uses[f].lines})
        suspects: set[str] = set()
        as_written: set[str] = set()  # they hold a literal, which shrinks where it stands
        for position, step in enumerate(self._steps):
            function, names = code.functions[step.site.function], code.header(step).names
            if code.is_helper(function.key) and function.key not in dict(list(code.failing)):
                continue
            follows = given | {*syntax.parameters(function.definition)} - {*syntax.OWNERS, *numbers}
            numbered = function.expressions(step.site.number)
            for node in self._places(step, position) if step.site not in read_at else ():
                reads = names_in([node]).reads
                if isinstance(node, ast.Name) and node.id in as_written:
                    continue
                if node in numbered and not reads & follows and self._is_free(step, node):
                    is_suspect = bool(reads & suspects) or self._is_suspect(node)
                    yield _Expression(step, numbered.index(node), node, is_suspect)
            touched = names.binds | code.effects(step.site).objects
            statement = code.statement(step.site)
            is_written = isinstance(statement, ast.Assign) and is_literal(statement.value)
            as_written = as_written - touched | (names.binds if is_written else set())
            if names.reads & follows or step.site in read_at:
                given |= touched
            if names.reads & suspects or self._is_suspect(statement):
                suspects |= touched | code.effects(step.site).hidden & names.reads

    def sources(self, values: dict[_Expression, Tree]) -> dict[_Expression, Tree]:
        """Returns the values that the others follow from, or one that has used such a value up."""
        code, chosen = self._code, dict[_Expression, Tree]()
        origins: dict[str, set[_Expression]] = {}
        for step in self._steps:
            names, own = code.header(step).names, list[_Expression]()
            for each in (each for each in values if each.step is step):
                if any(each.node in ast.walk(outer.node) for outer in own):
                    continue
                earlier = {e for name in names_in([each.node]).reads for e in origins.get(name, ())}
                if all(self._takes_over(each, e, values) for e in earlier):
                    chosen = {e: value for e, value in chosen.items() if e not in earlier}
                    chosen[each] = values[each]
                    own.append(each)
            behind = {*own, *(e for name in names.reads for e in origins.get(name, ()))}
            origins |= dict.fromkeys(names.binds, behind & chosen.keys())
        return chosen

    def _takes_over(
        self, later: _Expression, earlier: _Expression, values: dict[_Expression, Tree]
    ) -> bool:
        code, names = self._code, self._code.header(earlier.step).names.binds
        first, last = map(self._steps.index, (earlier.step, later.step))
        is_changed = any(names & code.effects(s.site).objects for s in self._steps[first:last])
        is_larger = size(values[later]) >= 2 * size(values[earlier])
        return (is_changed or is_larger) and self._is_last_use(names, last, later.node)

    def _is_last_use(self, names: set[str], position: int, node: ast.expr) -> bool:
        statement = self._code.statement(self._steps[position].site)
        rest = syntax.copied(statement, lambda each: ast.Constant(None) if each is node else each)
        return not names & (names_in([rest]).reads | self._code.reads(self._steps[position + 1 :]))

    def _is_free(self, step: Step, node: ast.expr) -> bool:
        code = self._code
        if step.site.function in code.whole_functions or step.form is not Form.WRITTEN:
            return False
        is_held = step.site in code.pinned or step.site in code.teardown
        return not is_literal(node) and (not is_held or node in code.handed_out[0])

    def _places(self, step: Step, position: int) -> Iterator[ast.expr]:
        """Yields the expressions in which the survey has seen a large value."""
        statement = self._code.statement(step.site)
        is_large = self._code.effects(step.site).assigned_size > _SMALLEST
        compared = (operands_in(statement) or ()) if is_assertion(statement) else ()
        for node in syntax.header(statement):
            parts: list[ast.expr] = []
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                is_handed_out = node.value in self._code.handed_out[0]
                parts = [node.value] if is_large or is_handed_out else []
            elif isinstance(node, ast.For) and self._code.hits(step.site) > _FEW_TURNS:
                parts = [node.iter] if static_items(node.iter, 1) is None else []
            elif isinstance(node, syntax.Comprehension) and _calls_beyond_the_test(node):
                parts = [node.generators[0].iter]
            elif isinstance(node, ast.Lambda):
                parts = [node.body]
            elif isinstance(node, ast.Call) and self._was_given_much(node):
                parts = [*node.args, *(keyword.value for keyword in node.keywords)]
            for part in parts:
                if isinstance(part, ast.Starred | ast.Lambda) or part in compared:
                    continue
                # Its other uses would go on with the value as it was.
                is_name = isinstance(part, ast.Name | ast.Attribute | ast.Subscript)
                names = names_in([part]).reads if is_name else set()
                if names.isdisjoint(self._best.names) and self._is_last_use(names, position, part):
                    yield part

    def _was_given_much(self, call: ast.Call) -> bool:
        seen = seen_call(call)
        is_native = seen is not None and not seen.file and seen.owner is Owner.LIBRARY
        return seen is not None and (seen.given_size > _SMALLEST or is_native)

    def _is_suspect(self, node: ast.AST, visited: frozenset[str] = frozenset()) -> bool:
        """Returns whether it calls the code under test. Making an object does not count."""
        step = node if isinstance(node, ast.stmt) and not visited else None
        parts = syntax.header(step) if step else ast.walk(node)
        for seen in filter(None, map(seen_call, parts)):
            if seen.reach < self._under_test or seen.makes_an_object or seen.name in visited:
                continue
            functions = self._code.functions.values()
            helpers = [f for f in functions if (f.file, f.name) == (seen.file, seen.name)]
            if not helpers or self._is_suspect(helpers[0].definition, visited | {seen.name}):
                return True
        return False
