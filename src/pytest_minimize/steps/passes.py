"""The edits that make test code shorter. Each pass is a method named for its edit."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..search.ddmin import FEW_PARTS, bisect, ddmin, sweep
from ..search.view import Search
from ..shapes.tree import Tree
from . import syntax
from .comparisons import expects_an_error, is_assertion
from .dependencies import Dependencies
from .helpers import can_inline
from .literals import is_literal, is_plain, static_items
from .movable import Movable
from .plan import Block, Form, Plan, Step, rewritten, walk
from .program import Program
from .render import Renderer

_MOST_TURNS_TO_UNROLL = 4
_MANY_TURNS = 256
_MOST_STEPS_TO_COPY = 6  # a longer helper is inlined only if it is called once
_MOST_PARTS_TO_TRY = 6
# Without such an argument, an object could fall back to the real thing.
_PROTECTIVE_KEYWORD = re.compile(
    r"host|port|ur[il]|dsn|path|dir|folder|file|root|cwd|env|db|database|bind|engine|client|"
    r"session|transport|backend|config|test|dry|safe|mode|timeout",
    re.IGNORECASE,
)


class Passes:
    def __init__(self, search: Search[Plan], program: Program, dependencies: Dependencies) -> None:
        self._search, self._program, self._dependencies = search, program, dependencies
        self.movable = Movable(program, dependencies)

    def drop_fixtures(self) -> None:
        plan, program = self._search.best, self._program
        entries = {f.routine for f in program.facts.fixtures}
        firm = {*program.pinned, *program.failing, *program.anchors}
        users = [
            s for s in self.movable.needed(plan) if s.site in firm or s.site.routine not in entries
        ]
        needed = self._dependencies.fixtures_read(plan, users)
        needed |= {f.name for f in program.facts.fixtures if any(r == f.routine for r, _ in firm)}
        needed |= program.fencing_fixtures | program.whole_fixtures | program.anchored_fixtures
        names = [f.name for f in self._dependencies.fixtures(plan) if f.routine]
        names = [name for name in dict.fromkeys(names) if name not in needed]

        def keeping(kept: list[str]) -> Plan | None:
            return self._dependencies.without(plan, fixtures=set(names).difference(kept))

        ddmin(self._search, names, keeping)

    def drop_statements(self, allowed: Callable[[Step], bool], *, dense: bool) -> None:
        """Those of higher-scoped fixtures go apart, since each change sets them up again."""
        for lasting in (False, True):
            plan = self._search.best
            steps = [
                step
                for step in self.movable.droppable(plan)
                if allowed(step) and (step.site.routine in plan.lasting) == lasting
            ]
            self._drop(plan, steps, dense)

    def drop_results(self, replaced: Collection[str]) -> None:
        """A fixture hands nothing on if nobody reads it, or if an input takes its value's place."""
        plan, program = self._search.best, self._program
        read = self._dependencies.fixtures_read(plan, program.steps(plan))
        routines = {
            fixture.routine
            for fixture in self._dependencies.fixtures(plan)
            if fixture.name in replaced or fixture.name not in read
        }
        results = [
            step
            for step in self.movable.editable(plan)
            if step.site.routine in routines and step.form is Form.WRITTEN and self._hands_on(step)
        ]
        self._change(results, lambda step: (replace(step, form=Form.VALUELESS, literals=()),))

    def cut_turns(self, allowed: Callable[[Step], bool]) -> None:
        for position in range(len(self._loops())):
            loops = self._loops()
            if position < len(loops) and allowed(loops[position]):
                self._cut_turns(loops[position])

    def unroll(self) -> None:
        loops = {loop: self._turns_of(loop) for loop in self._loops()}
        self._change([loop for loop, turns in loops.items() if turns], loops.__getitem__)

    def inline_helpers(self) -> None:
        plan, program = self._search.best, self._program
        helpers = {key: block for key, block in program.running(plan) if program.is_helper(key)}
        calls = {
            step: key
            for step in self.movable.editable(plan)
            if step.form is Form.WRITTEN and step.site not in program.failing
            for key in helpers
            if can_inline(
                program.statement(step.site),
                program.scripts[step.site.routine],
                program.scripts[key],
            )
        }
        uses = Counter(calls.values())

        def inlined(step: Step) -> Block:
            key = calls[step]
            return (replace(step, form=Form.INLINED, helper=key, blocks=(_copy(helpers[key]),)),)

        is_small = {key: len(list(walk(b))) <= _MOST_STEPS_TO_COPY for key, b in helpers.items()}
        self._change([s for s, key in calls.items() if uses[key] == 1 or is_small[key]], inlined)

    def flatten(self, allowed: Callable[[Step], bool]) -> None:
        """Replace a branch, a `with`, a `try` or a `while` by the part of it that ran."""
        done = 0
        while True:
            plan = self._search.best
            compound = [s for s in self.movable.editable(plan) if s.blocks and allowed(s)]
            compound = [step for step in compound if any(self._flattened(step))]
            if done >= len(compound):
                return
            flat = self._flattened(step := compound[done])
            done += not self._first(plan.edited({step: (new,)}) for new in flat)

    def keep_parts(self, allowed: Callable[[Step], bool]) -> None:
        """Of an assertion or an unused assignment, keep the expression that has the effect."""
        done = 0
        while True:
            plan = self._search.best
            read = self._program.reads(self._program.steps(plan))
            steps = [s for s in self.movable.editable(plan) if allowed(s) and self._parts(s, read)]
            if done >= len(steps):
                return
            parts = self._parts(step := steps[done], read)
            changed = (replace(step, form=Form.PART, part=part) for part in parts)
            done += not self._first(plan.edited({step: (new,)}) for new in changed)

    def omit_arguments(self, allowed: Callable[[Step], bool], *, dense: bool) -> None:
        """Elements of lists that are not literals, and keyword arguments of constructors."""
        plan = self._search.best
        parts = [
            (s, n) for s in self.movable.editable(plan) if allowed(s) for n in self._optional(s)
        ]

        def keeping(kept: list[tuple[Step, int]]) -> Plan | None:
            gone: dict[Step, tuple[int, ...]] = {}
            for step, number in set(parts).difference(kept):
                gone[step] = (*gone.get(step, step.omitted), number)
            return plan.edited(
                {s: (replace(s, omitted=tuple(sorted(n))),) for s, n in gone.items()}
            )

        sweep(self._search, parts, keeping, dense=dense or len(parts) <= FEW_PARTS)

    def _first(self, plans: Iterable[Plan]) -> bool:
        return self._search.first(map(self._dependencies.settled, plans)) is not None

    def _change(self, steps: Sequence[Step], change: Callable[[Step], Block]) -> None:
        """Change as many of these steps as keeps the failure."""
        plan = self._search.best

        def keeping(kept: list[Step]) -> Plan | None:
            changed = {step: change(step) for step in set(steps).difference(kept)}
            return self._dependencies.settled(plan.edited(changed))

        sweep(self._search, steps, keeping)

    def _drop(self, plan: Plan, steps: list[Step], dense: bool) -> None:
        def keeping(kept: list[Step]) -> Plan | None:
            # A statement stays for as long as one inside it does.
            stay = set(kept)
            gone = (s for s in steps if stay.isdisjoint(walk((s,))))
            return self._dependencies.without(plan, gone)

        ddmin(self._search, steps, keeping, dense=dense)

    def _hands_on(self, step: Step) -> bool:
        script, number = self._program.scripts[step.site.routine], step.site.number
        statement = script.statements[number]
        if any(isinstance(script.statements[n], syntax.Function) for n in script.lineage(number)):
            return False
        value = getattr(statement, "value", None)
        if isinstance(statement, ast.Expr) and isinstance(value, ast.Yield):
            return value.value is not None
        return isinstance(statement, ast.Return) and value is not None

    def _loops(self) -> list[Step]:
        pinned = self._program.around(self._program.pinned)
        return [
            step
            for step in self.movable.editable(self._search.best)
            if isinstance(self._program.statement(step.site), ast.For)
            and step.form is Form.WRITTEN
            and step.site not in pinned
            and step.site not in self._program.teardown
        ]

    def _items(self, loop: Step) -> list[Tree] | None:
        (header,) = Renderer(self._program.scripts).header(loop)
        assert isinstance(header, ast.For)
        return static_items(header.iter, self._program.hits(loop.site))

    def _cut_turns(self, loop: Step) -> None:
        plan = self._search.best
        items = self._items(replace(loop, turns=None))
        count = self._program.hits(loop.site) if items is None else len(items)
        if items is None and count <= _MOST_TURNS_TO_UNROLL:
            return

        def keeping(kept: list[int]) -> Plan | None:
            # How often a computed loop now turns is unknown, so its last turns may not exist.
            if not kept or (items is None and kept[-1] == len(kept) - 1 and len(kept) > 1):
                return None
            return plan.edited({loop: (replace(loop, turns=tuple(kept)),)})

        if loop.turns is None and items is not None and count > _MANY_TURNS:
            # Where the number of turns matters, the first ones will do, and are short to write.
            bisect(self._search, count, lambda end: keeping(list(range(end))))
            loop = next(s for s in self._loops() if s.site == loop.site)
            plan = self._search.best
        turns = range(count) if loop.turns is None else loop.turns
        ddmin(self._search, turns, keeping, dense=False)

    def _turns_of(self, loop: Step) -> Block:
        statement: Any = self._program.statement(loop.site)
        items = self._items(loop) or []
        if statement.orelse or self._jumps(loop.blocks[0]) or len(items) > _MOST_TURNS_TO_UNROLL:
            return ()
        return tuple(
            Step(loop.site, (_copy(loop.blocks[0]),), (item,), Form.TURN)
            for item in items
            if all(map(is_plain, items))
        )

    def _jumps(self, block: Block) -> bool:
        statements = (self._program.statement(step.site) for step in walk(block))
        return any(isinstance(statement, ast.Break | ast.Continue) for statement in statements)

    def _flattened(self, step: Step) -> Iterator[Step]:
        program, blocks = self._program, step.blocks
        statement = program.statement(step.site)
        inner = [s for block in blocks for s in walk(block)]
        if step.form is not Form.WRITTEN or step.site in program.teardown:
            return
        if not isinstance(statement, syntax.With) and any(s.site in program.fences for s in inner):
            return
        if isinstance(statement, ast.If | ast.Match):
            options = list(blocks)
        elif isinstance(statement, syntax.Try) and not blocks[-1]:
            options = [blocks[0] + blocks[-2], *blocks[1:-2]]
        elif isinstance(statement, ast.While) and not self._jumps(blocks[0]):
            options = [blocks[0]]
        elif isinstance(statement, syntax.With) and not expects_an_error(statement):
            holds_the_test = any(syntax.yields(program.statement(s.site)) for s in inner)
            options = [] if holds_the_test else [blocks[0]]
        else:
            return
        required = program.required()
        for block in options:
            lost = set(inner).difference(walk(block))
            if block and program.hits(block[0].site) and not any(s.site in required for s in lost):
                yield Step(step.site, (block,), form=Form.FLAT)

    def _parts(self, step: Step, read: set[str]) -> list[int]:
        program = self._program
        statement = program.statement(step.site)
        expressions = program.scripts[step.site.routine].expressions(step.site.number)
        if step.site in program.teardown or program.is_structural(step.site) or not expressions:
            return []
        if step.form is Form.PART and step.part is not None:
            parts = _active_parts(expressions[step.part])
        elif step.form is not Form.WRITTEN:
            return []
        elif isinstance(statement, ast.Assign):
            is_unused = all(isinstance(t, ast.Name) and t.id not in read for t in statement.targets)
            parts = _active_parts(ast.Expr(statement.value)) if is_unused else iter(())
        elif isinstance(statement, ast.Assert | ast.Expr):
            whole = statement if isinstance(statement, ast.Assert) else statement.value
            parts = _active_parts(whole)
        else:
            return []
        return [expressions.index(p) for p in parts if p in expressions][:_MOST_PARTS_TO_TRY]

    def _optional(self, step: Step) -> Iterator[int]:
        expressions = self._program.scripts[step.site.routine].expressions(step.site.number)
        statement = self._program.statement(step.site)
        is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.Return | ast.For)
        if not is_simple or is_assertion(statement) or step.site in self._program.teardown:
            return
        if step.form not in (Form.WRITTEN, Form.PART) or step.turns is not None:
            return
        shown = set(ast.walk(statement if step.part is None else expressions[step.part]))
        shown.difference_update(*(ast.walk(expressions[n]) for n in step.omitted))
        for node in (node for node in expressions if node in shown and not is_literal(node)):
            parts: Sequence[ast.expr | ast.keyword] = ()
            if isinstance(node, ast.List) and isinstance(node.ctx, ast.Load):
                parts = node.elts
            elif isinstance(node, ast.Call) and syntax.callee(node)[:1].isupper():
                parts = [
                    k for k in node.keywords if k.arg and not _PROTECTIVE_KEYWORD.search(k.arg)
                ]
            yield from (expressions.index(part) for part in parts if part in shown)


def _copy(block: Block) -> Block:
    return rewritten(block, lambda step: (replace(step),))


def _active_parts(node: ast.AST) -> Iterator[ast.expr]:
    """The largest expressions inside that can have an effect and can stand alone."""
    if isinstance(node, ast.BoolOp | ast.IfExp):  # what follows the condition may not have run
        node = ast.Expr(node.values[0] if isinstance(node, ast.BoolOp) else node.test)
    is_call = bool(syntax.callee(node))
    for child in ast.iter_child_nodes(node.value if isinstance(node, ast.Await) else node):
        is_access = isinstance(child, ast.Attribute | ast.Subscript) and not is_call
        if isinstance(child, ast.expr) and (syntax.callee(child) or is_access):
            yield child
        elif is_call and isinstance(child, ast.Attribute):
            yield from (part for part in _active_parts(child) if syntax.callee(part))
        elif not isinstance(child, ast.Lambda | syntax.Comprehension):
            yield from _active_parts(child)
