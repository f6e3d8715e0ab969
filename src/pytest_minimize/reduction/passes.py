"""The one schedule of passes: inputs and steps shrink in turn, until neither moves."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..policy.constraints import (
    Constraints,
    ExpectationKind,
    Freedom,
    Policy,
    Round,
    Target,
    always,
)
from ..policy.failure import Manner
from ..policy.real_values import shrink_real_values
from ..policy.values import Values, free_values, slots
from ..search.view import Impatient, Stalled, attempt
from ..steps import dropping, syntax
from ..steps.code import Fixture
from ..steps.flattening import cut_turns, flatten, inline_helpers, unroll
from ..steps.movable import Movable
from ..steps.plan import Block, Form, Step
from ..values.inputs import bundle, entries, resolved, subset
from ..values.kinds.opaque import is_unspelled
from ..values.passes.deletion import delete_elements
from ..values.passes.schedule import shrink
from ..values.tree import Node, nodes, size
from .computed import computed_size, reads_shorter

_REAL = (Freedom.REAL, Freedom.STEADY)
_PATIENCE = 80  # proposals, in which a large value has to halve
_LONG, _LARGE = 400, 2_000  # characters, of computed values and of inputs
_GROWTH = 5  # from a fixture's source to its value, above which it generates its data
_SLACK = 1.5


class _FitsOneDonor(Exception):
    """The steps that the twin needs are not those that a twin with another donor does."""


class Passes:
    def __init__(self, target: Target, policy: Policy, hint: Candidate | None = None) -> None:
        """The `hint` is what an earlier run had reduced the same inputs and steps to."""
        self.target, self.policy = target, policy
        self.constraints = Constraints()
        self.computed_size = 0  # of the values that were written out, before they shrank
        self._gate, self._hint = target.gate, hint
        self._assessed_at: int | None = None  # the edits that the best candidate had by then
        self._knows_steps = self._has_swept = self._is_on_trial = False
        self._meets_chance = False  # once an edit has shown the need

    def run_with(self, written_out: Iterable[Candidate]) -> None:
        """Starts from the first that reproduces, if its values end shorter than their code."""
        gate, code = self._gate, self.target.code
        go_back = gate.bookmark()
        if gate.first(written_out) is None:
            self.run()
            return
        self.computed_size, self._is_on_trial = computed_size(gate.best), True
        is_done = True
        try:
            self.run()
        except Stalled:
            is_done = False
        finally:
            self._is_on_trial = False
            if not (is_shorter := is_done and reads_shorter(code, gate.best)):
                go_back()
                self.computed_size = 0
        if not is_shorter:
            self.run()

    def run(self) -> None:
        """Runs the passes. After a rollback it runs again, with what it has learnt."""
        target, gate, with_steps = self.target, self._gate, "steps" in self.target.only
        is_undone = self._assessed_at is None or gate.best.edits < self._assessed_at
        if is_undone or gate.best.key == gate.original.key:
            self.constraints, self._assessed_at = Constraints(), None
            self._knows_steps = self._has_swept = False
            self.constraints = self.policy.for_values(target)
            self._assessed_at = gate.best.edits
            if not self._may_move_values and self._long_values(gate.best):
                raise Stalled
        if not self._knows_steps:
            with gate.admitting(self.constraints.admits):
                if self._hint and self.constraints.freedom not in _REAL:
                    self._try_inputs(self._hint.inputs)
                self._shrink_inputs()
            if with_steps:
                self._under(self.policy.for_steps)
            self._knows_steps = True
        try:
            self._go_through_the_rounds()
        except _FitsOneDonor:
            # The steps make what the value refers to, so only a trigger can say which may go.
            unguided = self.policy.for_steps(target, replace(self.constraints, twin=None))
            if unguided.trigger:
                self.constraints = unguided
                self._go_through_the_rounds()
        self._under(self.policy.finish)

    def _go_through_the_rounds(self) -> None:
        with self._gate.admitting(self.constraints.admits):
            if (hint := self._hint) and "steps" in self.target.only:
                self.constraints.guiding(lambda: self._try_steps(hint))
            for permissions in self.constraints.rounds:
                self._until_still(permissions)

    def _under(self, stage: Callable[[Target, Constraints], Constraints]) -> None:
        def work() -> None:
            self.constraints = stage(self.target, self.constraints)

        self.constraints.guiding(work)

    @property
    def movable(self) -> Movable:
        return self.target.movable.keeping(self.constraints.kept)

    def _shrink_inputs(self) -> None:
        """Shrinks the inputs. If much of them is needed, it tries the code around them too."""
        is_free = self.constraints.freedom in (Freedom.ANY, Freedom.REAL)
        is_open = is_free and "steps" in self.target.only
        for way_on in (_shrink_tables_in_the_code, _prefer_generating_steps) if is_open else ():
            try:
                self._shrink_values(literals=False, size=self._large_inputs)
            except Stalled:
                if self._long_values(self._gate.best):
                    raise
                way_on(self.target, self.constraints)
            else:
                return
        self._shrink_values(literals=False)

    def _large_inputs(self, candidate: Candidate) -> int | None:
        size = candidate.size_of_inputs
        return self._long_values(candidate) or (size if size > _LARGE else None)

    def _until_still(self, permissions: Round) -> None:
        gate, before = self._gate, None
        while before != gate.best.key:
            before = gate.best.key
            is_settled = self.constraints.needs_nothing and gate.best.names
            if "steps" in self.target.only and not is_settled:
                with self._keeping_operands(self.constraints.is_steady):
                    work = functools.partial(self._shrink_steps_steadily, permissions)
                    is_kept = self.constraints.guiding(work)
                if not is_kept:
                    raise _FitsOneDonor
            if permissions.with_values:
                self._shrink_values(literals=True)

    def _shrink_steps_steadily(self, permissions: Round) -> None:
        """Shrinks the steps, but keeps any that fixes a clock or a seed for the failure."""
        gate, reruns, start = self._gate, self.target.reruns, self._gate.best
        known = self.target.code.facts.chances
        at_the_start = functools.cache(lambda: reruns.chances(start))

        def is_steady(candidate: Candidate) -> bool:
            new = reruns.chances(candidate) - known if known is not None else set()
            return not new or new <= at_the_start()  # a fixture that lives on may have seeded

        work = functools.partial(self._shrink_steps, permissions)
        if self._meets_chance or not gate.tentatively(work, is_steady):
            self._meets_chance = True
            with gate.admitting(is_steady):
                work()

    def _shrink_steps(self, permissions: Round) -> None:
        target, constraints = self.target, self.constraints
        editor = target.editor(constraints.kept, constraints.is_safe)
        dense, self._has_swept = self._has_swept, True
        if permissions.only_drops:
            dropping.drop_statements(editor, permissions.may_go, dense=dense)
            return
        inputs, results = self._gate.best.inputs, self._gate.best.results
        made = (n for n in results if any(map(is_unspelled, nodes(subset(inputs, [n])))))
        replaced = set(results).difference(target.code.protective_fixtures, made)
        dropping.drop_results(editor, replaced)
        dropping.drop_fixtures(editor)
        cut_turns(editor, permissions.may_lose_turns)
        dropping.drop_statements(editor, permissions.may_go, dense=dense)
        if constraints.releasable:
            kept = replace(constraints.kept, released=constraints.releasable)
            released = dropping.Editor(editor.search, target.movable.keeping(kept))
            dropping.drop_statements(released, permissions.may_go, dense=dense)
        unroll(editor)
        inline_helpers(editor)
        flatten(editor, permissions.may_flatten)
        dropping.keep_parts(editor, permissions.may_trim)
        dropping.omit_parts(editor, permissions.may_lose_elements, ast.expr, dense=dense)
        with self._keeping_operands(constraints.keeps_arguments):
            dropping.omit_parts(editor, permissions.may_lose_arguments, ast.keyword, dense=dense)

    def _shrink_values(
        self, *, literals: bool, size: Callable[[Candidate], int | None] | None = None
    ) -> None:
        """Raises Stalled unless their `size` goes on falling."""
        gate, constraints = self._gate, self.constraints
        values = free_values(self.target, constraints, literals=literals)
        impatient = Impatient(gate, size or self._long_values, _PATIENCE)
        if not self._may_move_values:
            return
        if constraints.freedom in _REAL:
            saved = self._hint.inputs if self._hint else None
            self.constraints = shrink_real_values(self.target, constraints, impatient, saved)
            if not self._may_move_values and self._long_values(gate.best):
                raise Stalled
        elif constraints.freedom is Freedom.INFERRED:
            delete_elements(values.view(gate))
        elif values.tree.children:
            shrink(values.view(impatient))

    def _long_values(self, candidate: Candidate) -> int | None:
        """Returns the size of computed values, while the expressions may be the better form."""
        size = computed_size(candidate) if self._is_on_trial else 0
        return size if size > _LONG else None

    def _try_inputs(self, saved: Node) -> None:
        """Proposes an earlier run's inputs, under the rules that any proposal has to meet."""
        values, known = free_values(self.target, self.constraints, literals=False), entries(saved)
        tree = bundle({name: known.get(name, now) for name, now in entries(values.tree).items()})
        if self._may_move_values:
            attempt(values.view(self._gate), tree)

    def _try_steps(self, hint: Candidate) -> None:
        """Proposes an earlier run's steps, unless one is held back: the code may have changed."""
        code, best = self.target.code, self._gate.best
        has_raised = self.target.failing.manner is Manner.RAISED
        is_free = has_raised and not self.constraints.literals_frozen

        def as_searched(step: Step) -> Block:
            if step.expected is None:
                return (step,)
            return (replace(step, form=Form.PROBING, part=1 - step.expected.side, expected=None),)

        plan = replace(hint.plan.mapped(as_searched), lasting=best.plan.lasting)
        lost = {s.site for s in code.steps(best.plan)} - {s.site for s in code.steps(plan)}
        if is_free and lost.isdisjoint(self.movable.required):
            attempt(self._gate, best.with_plan(plan))

    @property
    def _may_move_values(self) -> bool:
        return "inputs" in self.target.only and self.constraints.freedom is not Freedom.NONE

    def _keeping_operands(self, is_wanted: bool) -> contextlib.AbstractContextManager[None]:
        return self._gate.admitting(self.target.same_operands() if is_wanted else always)


def _prefer_generating_steps(target: Target, constraints: Constraints) -> None:
    """Shrinks a fixture's steps if only the amount matters: `range(129)` beats 129 rows."""
    code, gate = target.code, target.gate
    for fixture in code.facts.fixtures:
        if fixture.name in code.facts.data and fixture.name in gate.best.names and fixture.function:
            left = size(resolved(gate.best.inputs, fixture.name))
            if left > _GROWTH * len(ast.unparse(code.functions[fixture.function].definition)):
                go_back = gate.bookmark()
                code.set_steps_open(fixture, is_open=True)
                if not 0 < _generated_size(target, constraints, fixture) <= _SLACK * left:
                    code.set_steps_open(fixture, is_open=False)
                    go_back()


def _generated_size(target: Target, constraints: Constraints, fixture: Fixture) -> int:
    """Returns the size of a fixture's value with its numbers lowered, or 0 if it is unknown."""
    gate, code = target.gate, target.code
    others = gate.best.only([name for name in gate.best.names if name != fixture.name])
    every = slots(target.movable.keeping(constraints.kept), others)
    numbers = [s for s in every if s.step.site.function == fixture.function and type(s.tree) is int]
    if not numbers or not attempt(gate, others.with_plan(others.plan)):
        return 0
    shrink(Values(gate.best, (), numbers).view(gate))
    plan, function = gate.best.plan, code.functions[fixture.function or ""]
    for step in plan.functions[function.key]:
        if value := syntax.handed_on(code.statement(step.site)):
            number = function.expressions(step.site.number).index(value)
            marked = plan.edited({step: (replace(step, recorded=(number,)),)})
            tree = target.reruns.recorded(gate.best.with_plan(marked)).get((step.site, number))
            return 0 if tree is None else size(tree)
    return 0


def _shrink_tables_in_the_code(target: Target, constraints: Constraints) -> None:
    """Shrinks tables such as the sizes of the input's chunks. A property holds for any."""
    found, gate = constraints.expectation, target.gate
    if found is None or found.kind is ExpectationKind.PROPERTY or constraints.discrepancy:
        every = slots(target.movable.keeping(constraints.kept), gate.best)
        tables = [slot for slot in every if isinstance(slot.tree, Node) and not slot.is_computed]
        if tables and not constraints.literals_frozen:
            delete_elements(Values(gate.best, (), tables).view(gate))
