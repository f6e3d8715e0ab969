"""Which steps may go, so that what is left does not fail for want of its set-up."""

from __future__ import annotations

import ast
import itertools
import re
from collections import Counter

from ..inputs.candidate import Candidate
from ..report.text import counted
from ..steps import syntax
from ..steps.comparisons import is_assertion
from ..steps.dropping import Editor, drop_statements, omit_rows
from ..steps.plan import Site, Step, walk
from ..values.passes.deletion import all_emptied
from . import twin
from .effects import in_run_order, is_guard, literals_in, picks_a_result, relied_on
from .expectation import Kind, variants
from .failure import Failing, Manner
from .lab import Lab
from .value_policy import SETTLE, Freedom, ValuePolicy
from .values import loop_tables

_INVARIANT = re.compile(r"valid|consisten|check|invariant|verif|balanced|integrity|error", re.I)
_CONFIGURES = re.compile(r"register|add_\w|config|init|set_?up|install|connect|create_all|mount")
_MOST_CONFIGURING = 2  # more calls of one kind are the test's data
_MOST_VARIANTS = 8


class StepPolicy:
    def __init__(self, lab: Lab, failing: Failing, values: ValuePolicy) -> None:
        self.trigger: list[Site] = []  # the twin is the candidate without these
        self.is_careful = False  # only what the failing statement cannot rely on may go
        self.needs_nothing = False  # it fails with no other step and with empty values
        self._lab, self._failing, self._values = lab, failing, values
        self._held: set[Site] = set()  # these could go, but for the anchors
        self._doubtful: set[Site] = set()  # if one of these goes, the result gets a caveat

    def assess(self, editor: Editor) -> None:
        lab = self._lab
        if around := lab.code.around(lab.code.failing).difference(lab.code.failing):
            with lab.gate.admitting(self._values.has_same_operands()):
                omit_rows(editor, around)
        if lab.reruns.has_reference:
            return
        fixed = {fixture.name for fixture in lab.code.facts.fixtures if fixture.is_parameter}
        if self._values.freedom is not Freedom.NONE:
            fixed.difference_update(lab.gate.best.names)
        relied = relied_on(lab.code, lab.gate.best.plan, fixed)
        self._drop_checks(editor, relied)
        plan = lab.gate.best.plan
        # A twin without such a branch would pass only because nothing looks at the bug.
        droppable = {s for s in editor.movable.droppable(plan) if not picks_a_result(lab.code, s)}
        ordered = walk(tuple(in_run_order(lab.code, plan)))
        sites = [s.site for s in ordered if s in droppable and lab.code.hits(s.site)]
        if self._failing.manner is Manner.RAISED and not self._failing.is_expecting:
            self._assess_exception(sites, relied)
        else:
            self._assess_assertion([site for site in sites if site in relied], relied)
        if self.is_careful:
            self._held = lab.code.anchors.intersection(sites)

    def holds(self, candidate: Candidate) -> bool:
        return not self.trigger or twin.passes_without(self._lab, candidate, self.trigger)

    def find_trigger_of_result(self, editor: Editor) -> None:
        """Only to show it."""
        best = self._lab.gate.best
        sites = [step.site for step in editor.movable.droppable(best.plan)]
        known = [site for site in sites if site in self.trigger]
        tries = itertools.islice(dict.fromkeys([*known, *reversed(sites)]), 2 * _MOST_VARIANTS)
        found = (site for site in tries if twin.passes_without(self._lab, best, [site]))
        self.trigger = list(itertools.islice(found, 1)) or known

    def caveats(self, result: Candidate) -> list[str]:
        kept = {step.site for step in self._lab.code.steps(result.plan)}
        is_trimmed = any(s.turns is not None or s.omitted for s in result.plan.steps)
        if self._doubtful <= kept and not (self._doubtful and is_trimmed):
            return []
        return [
            f"line {self._failing.line} may fail only because steps that it relies on were "
            f"dropped; {SETTLE}"
        ]

    def note(self, result: Candidate) -> str | None:
        code = self._lab.code
        count = sum(step.site in self._held for step in code.steps(result.plan))
        note = f"kept {counted(count, 'step')} that line {self._failing.line} may rely on"
        return note if count else None

    def _drop_checks(self, editor: Editor, relied: set[Site]) -> None:
        """Earlier assertions would fail in every twin."""
        code, asserted = self._lab.code, self._failing.manner is not Manner.RAISED

        def is_check(step: Step) -> bool:
            is_free = step.site not in relied and not is_guard(code, step, assertions=False)
            return is_free and is_assertion(code.statement(step.site))

        checks = [
            step for step in editor.movable.droppable(self._lab.gate.best.plan) if is_check(step)
        ]
        reads_inputs = code.reads(checks) & {*self._lab.gate.best.names}
        if checks and not (asserted and reads_inputs):
            with self._lab.gate.admitting(self._values.has_same_operands()):
                drop_statements(editor, is_check, dense=False)

    def _assess_exception(self, sites: list[Site], relied: set[Site]) -> None:
        lab = self._lab
        best = lab.gate.best
        binding = {step.site for step in best.plan.steps if lab.code.header(step).names.binds}
        bare = twin.without(lab, best, set(sites)) or twin.without(lab, best, set(sites) - binding)
        bare = bare or best
        looks_alike = not sites or lab.gate.reproduces_afresh(bare)
        self.trigger = twin.find_trigger(lab, sites) if sites else []
        effects = relied.intersection(sites)
        lab.code.anchors |= self._configuration(effects)
        if not looks_alike:
            if self._failing.may_lack_setup and not self.trigger:
                # Nothing shows that what the code misses is still put there.
                lab.code.anchors |= self._about_it(set(sites))
                self._doubtful = set(sites)
            return
        if self.trigger:
            lab.code.anchors |= twin.supports(lab, self.trigger, sites) | self._about_it(effects)
            self._values.literals_frozen, self._doubtful = True, effects
        elif self._passes_with_other_values(bare):
            if self._failing.may_lack_setup:
                lab.code.anchors |= self._about_it(effects)
        else:
            self.needs_nothing = not (effects and self._failing.may_lack_setup)
            self._values.literals_frozen = self.is_careful = True
            lab.code.anchors |= relied

    def _configuration(self, effects: set[Site]) -> set[Site]:
        """The bug may come before the code gets to need these, so that no rerun misses them."""
        statements = {site: self._lab.code.statement(site) for site in effects}
        called = {site: syntax.called_by(s) for site, s in statements.items()}
        times = Counter(called.values())
        return {
            site
            for site, statement in statements.items()
            if getattr(statement, "decorator_list", None)
            or (times[called[site]] <= _MOST_CONFIGURING and _CONFIGURES.match(called[site]))
        }

    def _passes_with_other_values(self, bare: Candidate) -> bool:
        """Or at least its values matter. Then the steps that went did not hide the failure."""
        gate, passing = self._lab.gate, self._lab.reruns.last_passing
        if passing and gate.passes(bare.with_inputs(passing.inputs)):
            return True
        values = self._values.everything(bare)
        each = (v for n in range(len(values.tree.children)) for v in variants(values.tree, (n,)))
        tries = map(values.put, itertools.islice(each, _MOST_VARIANTS))
        data = self._values.everything(bare, but_loops=True)
        empty = data.put(all_emptied(data.tree))
        if any(gate.passes(variant) for variant in (empty, *filter(self._has_turns, tries))):
            return True
        return not gate.reproduces(empty)

    def _has_turns(self, candidate: Candidate) -> bool:
        """A loop that never comes to the failing statement passes, and that shows nothing."""
        tables = loop_tables(self._lab.code, candidate)
        return all(getattr(slot.tree, "children", slot.tree) for slot in tables)

    def _assess_assertion(self, effects: list[Site], relied: set[Site]) -> None:
        lab, code = self._lab, self._lab.code
        if self._values.freedom is Freedom.INFERRED:
            # A step that changes nothing may be the very one whose effect is missing.
            same = self._values.has_same_operands()
            for site in effects[-(_MOST_VARIANTS**2) :]:
                if (smaller := twin.without(lab, lab.gate.best, [site])) and same(smaller):
                    code.anchors.add(site)
            return
        if effects and self._failing.manner is not Manner.NOT_REFUSED:
            self.trigger = twin.find_trigger(lab, effects)
        about_it = self._about_it(set(effects))
        if self.trigger:
            code.anchors |= twin.supports(lab, self.trigger, effects)
            if self._is_invariant():
                code.anchors |= self._last_act(effects)
            else:
                code.anchors |= about_it | self._last_act(effects)
                self._doubtful = set(effects)
            return
        self.is_careful = True
        self._doubtful = self._about_other_things(set(effects), about_it)
        code.anchors |= relied - self._doubtful

    def _is_invariant(self) -> bool:
        """It holds after any steps, as opposed to being about what certain steps did."""
        found, site = self._values.expectation, self._failing.site
        if found is None or site is None:
            return False
        nodes = syntax.header(self._lab.code.statement(site))
        is_named_so = any(_INVARIANT.search(syntax.dotted(node)) for node in nodes)
        is_plain = is_named_so and not literals_in(self._lab.code, [site])
        return found.kind is Kind.PROPERTY or is_plain

    def _last_act(self, effects: list[Site]) -> set[Site]:
        """As in queue.sort() before a check of the order: if it does nothing, no twin tells."""
        called = [syntax.called_by(self._lab.code.statement(site)) for site in effects]
        takes_data = literals_in(self._lab.code, effects[-1:])
        return (
            {effects[-1]}
            if called[-1] and called.count(called[-1]) == 1 and not takes_data
            else set()
        )

    def _about_it(self, sites: set[Site]) -> set[Site]:
        """The steps that share a literal with the failing statement, or with its message."""
        code = self._lab.code
        subjects = literals_in(code, code.failing)
        if self._failing.manner is Manner.RAISED:
            subjects.update(re.findall(r"'([^']+)'", self._failing.message[:200]))
        return {site for site in sites if literals_in(code, [site]) & subjects}

    def _about_other_things(self, sites: set[Site], about_it: set[Site]) -> set[Site]:
        """Such as add("a"), where the test goes on to add("b") and to look for "b"."""
        code = self._lab.code

        def callee(site: Site) -> str:
            statement = code.statement(site)
            return syntax.dotted(statement.value) if isinstance(statement, ast.Expr) else ""

        def names_something(site: Site) -> bool:
            return any(isinstance(value, str) for value in literals_in(code, [site]))

        kinds = {callee(site) for site in about_it if names_something(site)} - {""}
        return {s for s in sites - about_it if callee(s) in kinds and names_something(s)}
