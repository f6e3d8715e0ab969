"""Turning steps back into statements, which keep their places in the source."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..values.inputs import bundle
from ..values.tree import Node, identity
from . import syntax
from .function import Function
from .inlining import bindings, inlined
from .literals import expression_of, literal_tree, static_items
from .plan import Block, Form, Site, Step
from .syntax import assignment, copied, load, names_in, operands_in, placed, store

_STEP = "minimize_step"


def step_of(statement: ast.AST) -> Step | None:
    """Returns the step that a rendered statement, or a copy of one, came from."""
    step: Step | None = getattr(statement, _STEP, None)
    return step


@dataclass
class Renderer:
    functions: Mapping[str, Function]
    # An expected or computed value need not be a literal.
    spell: Callable[[Node], ast.expr] = lambda value: ast.Constant(None)
    watched: Site | None = None  # a comparison whose operands go through `watch`
    watch: Callable[[int, ast.expr], ast.expr] = lambda side, operand: operand
    record: Callable[[Site, int, ast.expr], ast.expr] = lambda site, number, expression: expression
    slots: set[int] = field(default_factory=set)  # the literals that the last header showed

    def function(self, key: str, block: Block) -> syntax.FunctionDef:
        written = self.functions[key].definition
        function = copied(written, lambda n: None if isinstance(n, ast.stmt) else n)
        function.body = self.block(block) or [placed(ast.Pass(), written)]
        return function

    def block(self, block: Block) -> list[ast.stmt]:
        return [statement for step in block for statement in self._statements(step)]

    def header(self, step: Step) -> list[ast.stmt]:
        """Returns the step without the steps inside it."""
        if step.form is Form.INLINED:
            return self._statements(replace(step, blocks=(), form=Form.WRITTEN))
        return self._statements(replace(step, blocks=((),) * len(step.blocks)))

    def _statements(self, step: Step) -> list[ast.stmt]:
        function = self.functions[step.site.function]
        written: Any = function.statements[step.site.number]
        self.slots = set()
        match step.form:
            case Form.FLAT:
                return self.block(step.blocks[0])
            case Form.TURN:
                self.slots = {0}
                turn = assignment(copied(written.target), expression_of(step.literals[0]), written)
                made = [turn, *self.block(step.blocks[0])]
            case Form.INLINED:
                made = self._inlined(step, function)
            case Form.PART | Form.PROBING:
                part = placed(ast.Expr(_kept(step, function)), written)
                made = [self._own_copy(step, function, part)]
            case Form.UNCHECKED:
                ignored = ast.ExceptHandler(load("AssertionError"), None, [ast.Pass()])
                call: Any = self._own_copy(step, function, written)
                made = [placed(ast.Try([call], [ignored], [], []), written)]
            case Form.VALUELESS:
                bare = ast.Expr(ast.Yield(None)) if syntax.yields(written) else ast.Return(None)
                made = [placed(bare, written)]
            case _ if step.expected and syntax.is_checked_by_an_object(written):
                call = self._own_copy(step, function, written)
                test = ast.Compare(call.value.args[0], [ast.Eq()], [call.value.func.value])
                made = [placed(ast.Assert(test, None), written)]
            case _:
                made = [self._with_blocks(step, self._own_copy(step, function, written))]
        for statement in made:
            vars(statement).setdefault(_STEP, step)
        return made

    def _own_copy(self, step: Step, function: Function, statement: ast.stmt) -> ast.stmt:
        """Returns a copy with the step's literals and omissions, and with empty blocks."""
        number = step.site.number
        slots = {id(node): slot for slot, node in enumerate(function.literals(number))}
        omitted = {id(function.expressions(number)[n]) for n in step.omitted}
        numbers = {id(function.expressions(number)[n]): n for n in (*step.computed, *step.recorded)}
        operands = {}
        if step.expected or step.site == self.watched:
            compared = operands_in(function.statements[number]) or ()
            operands = {id(operand): side for side, operand in enumerate(compared)}
        has_blocks = bool(function.inner[number])

        def change(node: Any) -> Any:
            if id(node) in omitted or (has_blocks and isinstance(node, ast.stmt)):
                return None
            if (side := operands.pop(id(node), None)) is not None:
                if step.expected and step.expected.side == side:
                    operand = self.spell(step.expected.value)
                else:
                    operand = copied(ast.Expr(node), change).value
                is_watched = step.site == self.watched
                return placed(self.watch(side, operand) if is_watched else operand, node)
            if (n := numbers.pop(id(node), None)) in step.computed:
                self.slots.add(own := step.computed_slots[step.computed.index(n)])
                return placed(self.spell(bundle({"value": step.literals[own]})), node)
            if n is not None:
                return placed(self.record(step.site, n, copied(ast.Expr(node), change).value), node)
            if (slot := slots.get(id(node))) is not None:
                self.slots.add(slot)
                if identity(step.literals[slot]) != identity(literal_tree(node)):
                    return placed(expression_of(step.literals[slot]), node)
            return node

        return copied(statement, change)

    def _with_blocks(self, step: Step, statement: ast.stmt) -> ast.stmt:
        if not step.blocks:
            return statement
        slots, blocks = self.slots, syntax.blocks(statement)
        # An `else` or `finally` may be absent. Every other block needs a statement.
        optional = [getattr(statement, name, None) for name in ("orelse", "finalbody")]
        if isinstance(statement, syntax.Try) and not statement.handlers:
            optional = [statement.orelse]
        if isinstance(statement, syntax.FunctionDef) and statement.decorator_list:
            written: Any = self.functions[step.site.function].statements[step.site.number]
            # It is no step, but a decorator may read it, as a command's help.
            statement.body += map(copied, filter(syntax.is_docstring, written.body[:1]))
        for block, steps in zip(blocks, step.blocks, strict=True):
            block += self.block(steps)
            if not block and not any(block is other for other in optional):
                block.append(placed(ast.Pass(), statement))
        if step.turns is not None and isinstance(statement, ast.For):
            statement.iter = placed(_only_turns(statement.iter, step.turns), statement.iter)
        self.slots = slots
        return statement

    def _inlined(self, step: Step, caller: Function) -> list[ast.stmt]:
        assert step.helper
        helper = self.functions[step.helper]
        call = self._own_copy(step, caller, caller.statements[step.site.number])
        body, arguments = self.block(step.blocks[0]), bindings(call, helper) or {}
        outside = {*caller.locals, *syntax.parameters(caller.definition), *names_in([call]).reads}
        targets = call.targets if isinstance(call, ast.Assign) else []
        name = getattr(targets[0], "id", None) if targets else None
        return inlined(body, arguments, targets, outside, name, call)


def _kept(step: Step, function: Function) -> Any:
    assert step.part is not None
    if step.form is Form.PART:
        return function.expressions(step.site.number)[step.part]
    compared = operands_in(function.statements[step.site.number])
    assert compared
    return compared[step.part]


def _only_turns(iterable: ast.expr, turns: tuple[int, ...]) -> ast.expr:
    end = max(turns, default=-1) + 1
    counting = ast.Call(load("range"), [ast.Constant(end)], [])
    if (items := static_items(iterable, end)) is not None:
        items = [items[turn] for turn in turns if turn < len(items)]
        if len(items) > 3 and [identity(item) for item in items] == list(range(end)):
            return counting
        return expression_of(Node("list", items))
    test = ast.Compare(load("turn"), [ast.In()], [expression_of(Node("tuple", turns))])
    numbered = ast.Call(load("zip"), [counting, iterable], [])
    target = ast.Tuple([store("turn"), store("item")], ast.Store())
    return ast.GeneratorExp(load("item"), [ast.comprehension(target, numbered, [test], 0)])
