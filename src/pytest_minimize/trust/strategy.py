"""The order of the edits: inputs and steps shrink in turn, until neither moves."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from ..inputs.candidate import Candidate, Source
from ..search.view import View, attempt
from ..steps import syntax
from ..steps.comparisons import is_assertion
from ..steps.dropping import (
    Editor,
    drop_fixtures,
    drop_results,
    drop_statements,
    keep_parts,
    omit_arguments,
)
from ..steps.flattening import cut_turns, flatten, inline_helpers, restore_turns, unroll
from ..steps.plan import Block, Form, Plan, Step
from ..steps.unreached import raising_parts, uncalled, unchecked, unreached, without_unreached
from .effects import is_guard, may_be_picked_by_the_bug
from .failure import Failing, Manner
from .lab import Lab
from .step_policy import StepPolicy
from .value_policy import ValuePolicy


class Hint(NamedTuple):
    """What an earlier run had reduced the same inputs and steps to."""

    candidate: Candidate
    is_current: bool  # no code or setting has changed since


class Strategy:
    def __init__(
        self,
        lab: Lab,
        failing: Failing,
        only: Collection[str],
        has_rule: bool,
        hint: Hint | None = None,
    ) -> None:
        self._hint = hint
        self._lab, self._failing, self._only, self._has_rule = lab, failing, only, has_rule
        self.failing = failing
        self.only_inputs = "steps" not in only
        self._assessed_at = 0
        if not lab.reruns.has_reference:
            lab.code.unseen = uncalled(lab.code, lab.gate.original.plan)
        self._begin()

    def _begin(self) -> None:
        lab, enabled = self._lab, "inputs" in self._only
        self.values = ValuePolicy(lab, self._failing, has_rule=self._has_rule, enabled=enabled)
        self.steps = StepPolicy(lab, self._failing, self.values)
        self._visited = False
        self._stage = 0
        lab.code.anchors.clear()

    def shrink(self) -> None:
        """After a rollback it runs again, with what it has learnt about the test."""
        gate = self._lab.gate
        is_undone = gate.best.edits < self._assessed_at or gate.best.key == gate.original.key
        if self._stage == 0 or is_undone:
            self._begin()
            self._leave_out_what_was_not_reached()
            self.values.assess()
            self._stage, self._assessed_at = 1, gate.best.edits
        if self._stage == 1:
            if self._hint:
                self.values.try_inputs(self._hint.candidate.inputs)
            self.values.shrink(literals=False)
            if "steps" in self._only:
                self.steps.assess(self._editor())
            self._stage = 2
        with gate.admitting(self.steps.holds):
            if self._hint and "steps" in self._only:
                self._try_steps(self._hint)
            self._until_still(values=True)
            if not self._lab.reruns.has_reference:
                self._until_still(values=False)
        self.values.restore_expected()
        if "steps" in self._only:
            with gate.admitting(self.steps.holds):
                restore_turns(self._editor())
            self.steps.find_trigger_of_result(self._editor())

    def _until_still(self, *, values: bool) -> None:
        """Without a reference, a test's conditions on its inputs go only once those rest."""
        gate, before = self._lab.gate, None
        while before != gate.best.key:
            before = gate.best.key
            if "steps" in self._only and not (self.steps.needs_nothing and gate.best.names):
                self._shrink_steps(guards=not values or self._lab.reruns.has_reference)
            if values:
                self.values.shrink(literals=True)

    def droppable(self, plan: Plan) -> list[Step]:
        return self._editor().movable.droppable(plan)

    def without(self, plan: Plan, step: Step) -> Plan | None:
        return self._lab.dependencies.without(plan, [step])

    def _try_steps(self, hint: Hint) -> None:
        """After the code has changed, only where no step is held back out of care."""
        lab, best = self._lab, self._lab.gate.best
        is_free = self._failing.manner is Manner.RAISED and not self.values.literals_frozen

        def as_searched(step: Step) -> Block:
            if step.expected is None:
                return (step,)
            return (replace(step, form=Form.PROBING, part=1 - step.expected.side, expected=None),)

        plan = replace(hint.candidate.plan.mapped(as_searched), lasting=best.plan.lasting)
        present = {step.site for step in lab.code.steps(best.plan)}
        lost = present - {step.site for step in lab.code.steps(plan)}
        if (hint.is_current or is_free) and lost.isdisjoint(lab.code.required()):
            attempt(lab.gate, best.with_plan(plan))

    def _editor(self) -> Editor:
        gate = self._lab.gate
        view: View[Plan] = View(gate, gate.best.plan, lambda plan: gate.best.with_plan(plan))
        return Editor(view, self._lab.code, self._lab.dependencies)

    def _leave_out_what_was_not_reached(self) -> None:
        lab, code = self._lab, self._lab.code
        later = [code.statement(step.site) for step in unreached(code, lab.gate.best.plan)]
        if "steps" in self._only or any(map(is_assertion, later)):
            plan = without_unreached(code, lab.dependencies, lab.gate.best.plan)
            attempt(lab.gate, lab.gate.best.with_plan(plan) if plan else None)
        manner = self._failing.manner
        raised = manner is Manner.RAISED or (manner is Manner.STUMBLED and lab.reruns.has_reference)
        for site in list(code.failing)[: None if raised else -1]:
            best = lab.gate.best
            for step in (step for step in best.plan.steps if step.site == site):
                if is_assertion(code.statement(site)):
                    forms = [*raising_parts(code, step)]
                    forms += unchecked(code, step) if site == self._failing.site else ()
                    plans = (best.plan.edited({step: (form,)}) for form in forms)
                    lab.gate.first(map(best.with_plan, plans))

    def _shrink_steps(self, *, guards: bool) -> None:
        lab, code, editor = self._lab, self._lab.code, self._editor()
        careful, dense = self.steps.is_careful, self._visited
        failing = code.around(code.failing)
        asserted = self._failing.manner is not Manner.RAISED
        self._visited = True

        def may_go(step: Step) -> bool:
            return guards or not is_guard(code, step, assertions=asserted)

        def may_trim(step: Step) -> bool:
            is_firm = step.site in code.anchors or step.site in failing
            return may_go(step) and not is_firm and not careful

        def may_lose_turns(step: Step) -> bool:
            return not careful or step.site in failing or step.site not in code.anchors

        def may_flatten(step: Step) -> bool:
            # Once the bug is fixed, the code may go on to need what is around it.
            is_context = isinstance(code.statement(step.site), syntax.Try | syntax.With)
            is_firm = step.site in failing or step.site in code.anchors
            is_check = asserted and step.site in failing  # as in `if wrong: raise`
            # It has run only in other turns of a loop, so no rerun shows what an edit does to it.
            is_later = any(
                r == step.site.function and n < step.site.number for r, n in code.failing
            )
            is_chosen = step.site not in failing and may_be_picked_by_the_bug(code, step)
            is_unseen = is_check or is_later or is_chosen or (is_context and is_firm)
            return guards and (lab.reruns.has_reference or not is_unseen)

        with lab.gate.admitting(self.values.has_same_operands() if careful else lambda _: True):
            drop_results(
                editor, set(lab.gate.best.named(Source.FIXTURE)) - code.protective_fixtures
            )
            drop_fixtures(editor)
            cut_turns(editor, may_lose_turns)
            drop_statements(editor, may_go, dense=dense)
            unroll(editor)
            inline_helpers(editor)
            flatten(editor, may_flatten)
            keep_parts(editor, lambda step: may_trim(step) or self._is_unused_result(step))
            omit_arguments(editor, lambda s: may_trim(s) or lab.reruns.has_reference, dense=dense)

    def _is_unused_result(self, step: Step) -> bool:
        """An assignment whose call raised."""
        statement = self._lab.code.statement(step.site)
        is_failing = step.site in self._lab.code.failing and step.form is Form.WRITTEN
        return (
            is_failing
            and isinstance(statement, ast.Assign)
            and bool(syntax.callee(statement.value))
        )
