"""The one schedule of passes: inputs and steps shrink in turn, until neither moves."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..policy.constraints import Constraints, Freedom, Policy, Round, Target, always
from ..policy.failure import Manner
from ..policy.real_values import shrink_real_values
from ..policy.values import free_values
from ..search.view import Impatient, Stalled, attempt
from ..steps.dropping import (
    Editor,
    drop_fixtures,
    drop_results,
    drop_statements,
    keep_parts,
    omit_parts,
)
from ..steps.flattening import cut_turns, flatten, inline_helpers, unroll
from ..steps.movable import Movable
from ..steps.plan import Block, Form, Step
from ..values.inputs import bundle, entries, subset
from ..values.kinds.opaque import is_unspelled
from ..values.passes.deletion import delete_elements
from ..values.passes.schedule import shrink
from ..values.tree import Node, nodes
from .computed import computed_size, reads_shorter
from .stalled import prefer_generating_steps, shrink_tables_in_the_code

_REAL = (Freedom.REAL, Freedom.STEADY)
_PATIENCE = 80  # proposals, in which a large value has to halve
_LONG, _LARGE = 400, 2_000  # characters, of computed values and of inputs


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
        """On the first of these that reproduces, if its values end shorter than what made them."""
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
        """After a rollback it runs again, with what it has learnt about the test."""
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
        """If much of them is needed, the code that makes or uses them may be what asks for it."""
        is_open = "steps" in self.target.only and self.constraints.freedom in (
            Freedom.ANY,
            Freedom.REAL,
        )
        for way_on in (shrink_tables_in_the_code, prefer_generating_steps) if is_open else ():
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
        """A step may be what fixes a clock or a seed. Without it, values would fail only now."""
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
            drop_statements(editor, permissions.may_go, dense=dense)
            return
        inputs = self._gate.best.inputs
        made = (
            n for n in self._gate.best.results if any(map(is_unspelled, nodes(subset(inputs, [n]))))
        )
        replaced = set(self._gate.best.results).difference(target.code.protective_fixtures, made)
        drop_results(editor, replaced)
        drop_fixtures(editor)
        cut_turns(editor, permissions.may_lose_turns)
        drop_statements(editor, permissions.may_go, dense=dense)
        if constraints.releasable:
            released = target.movable.keeping(
                replace(constraints.kept, released=constraints.releasable)
            )
            drop_statements(Editor(editor.search, released), permissions.may_go, dense=dense)
        unroll(editor)
        inline_helpers(editor)
        flatten(editor, permissions.may_flatten)
        keep_parts(editor, permissions.may_trim)
        omit_parts(editor, permissions.may_lose_elements, ast.expr, dense=dense)
        with self._keeping_operands(constraints.keeps_arguments):
            omit_parts(editor, permissions.may_lose_arguments, ast.keyword, dense=dense)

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
        """Their size, for as long as the expressions may yet be the better form."""
        size = computed_size(candidate) if self._is_on_trial else 0
        return size if size > _LONG else None

    def _try_inputs(self, saved: Node) -> None:
        """Those of an earlier run, under the rules that any other proposal has to meet."""
        values, known = free_values(self.target, self.constraints, literals=False), entries(saved)
        tree = bundle({name: known.get(name, now) for name, now in entries(values.tree).items()})
        if self._may_move_values:
            attempt(values.view(self._gate), tree)

    def _try_steps(self, hint: Candidate) -> None:
        """Proposes them only where no step is held back out of care: the code may have changed."""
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
