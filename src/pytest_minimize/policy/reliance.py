"""With no reference: which steps stay, so that what is left does not fail for want of its set-up.

A test that never did its set-up can fail just as the bug makes it fail. So we look for the trigger:
the few steps without which the test passes. A smaller test is taken only while it passes without
them too. With no trigger, all that the failing statement may rely on stays.
"""

from __future__ import annotations

import ast
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..steps import syntax
from ..steps.code import in_run_order
from ..steps.dropping import drop_statements, keep_parts
from ..steps.literals import is_literal
from ..steps.plan import Form, Site, Step, walk
from ..steps.syntax import is_assertion, operands_in
from ..values.passes.deletion import all_emptied
from .common import passes_without, set_it_off, without_steps
from .constraints import Constraints, ExpectationKind, Freedom, Target
from .expectation import variants
from .failure import Manner
from .slicing import functions_called, is_guard, literals_in, picks_a_result, relied_on
from .values import Values, loop_tables, slots

_MOST_CONFIGURING = 2  # more calls of one kind are the test's data
_MOST_VARIANTS = 8
_MOST_PROBES = 64
_BLOCKS = 8
_FEWEST_STAGES, _MOST_STAGES = 2, 4  # at which a check is tried, to learn that it always holds


class Reliance:
    def __init__(self, target: Target, constraints: Constraints) -> None:
        self._target, self._given = target, constraints
        self._gate, self._code, self._failing = target.gate, target.code, target.failing
        self._movable = target.movable.keeping(constraints.kept)

    def assess(self) -> Constraints:
        code, gate, failing = self._code, self._gate, self._failing
        fixed = {fixture.name for fixture in code.facts.fixtures if fixture.is_parameter}
        if self._given.freedom is not Freedom.NONE:
            fixed.difference_update(gate.best.names)
        relied = relied_on(code, gate.best.plan, fixed)
        self._drop_checks(relied)
        plan = gate.best.plan
        # Without such a branch, the test would pass only because nothing looks at the bug.
        droppable = {s for s in self._movable.droppable(plan) if not picks_a_result(code, s)}
        ordered = walk(tuple(in_run_order(code, plan)))
        sites = [s.site for s in ordered if s in droppable and code.hits(s.site)]
        if failing.manner is Manner.RAISED and not failing.is_expecting:
            found = self._for_exception(sites, relied)
        else:
            found = self._for_assertion([site for site in sites if site in relied], relied)
        held = found.kept.anchors.intersection(sites if found.is_steady else ())
        return replace(found, held=held)

    def _drop_checks(self, relied: set[Site]) -> None:
        """Earlier assertions would fail in every variant that lacks a step."""
        code, best = self._code, self._gate.best

        def is_check(step: Step) -> bool:
            is_free = step.site not in relied and not is_guard(code, step, assertions=False)
            return is_free and is_assertion(code.statement(step.site))

        checks = list(filter(is_check, self._movable.droppable(best.plan)))
        reads_inputs = code.reads(checks) & {*best.names}
        if checks and (self._failing.manner is Manner.RAISED or not reads_inputs):
            with self._gate.admitting(self._target.same_operands()):
                drop_statements(self._target.editor(self._given.kept), is_check, dense=False)

        def only_acts(step: Step) -> bool:
            """Its call has to stay, while what it asserts need not."""
            statement = code.statement(step.site)
            calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
            is_single = isinstance(statement, ast.Assert) and len(calls) == 1
            is_earlier = step.site in relied and step.site not in code.around(code.failing)
            is_free = step.form is Form.WRITTEN and not is_guard(code, step, assertions=True)
            return is_single and is_earlier and is_free and _is_compared(statement, calls[0])

        keep_parts(self._target.editor(self._given.kept), only_acts)

    def _for_exception(self, sites: list[Site], relied: set[Site]) -> Constraints:
        best = self._gate.best
        binding = {step.site for step in best.plan.steps if self._code.header(step).names.binds}
        bare = self._without(set(sites)) or self._without(set(sites) - binding) or best
        looks_alike = not sites or self._gate.reproduces_afresh(bare)
        trigger = self._find_trigger(sites) if sites else ()
        effects = relied.intersection(sites)
        found = replace(self._given.anchoring(self._configuration(effects)), trigger=trigger)
        if not looks_alike:
            # With no trigger, nothing shows that what the code needs is still put there.
            return found if trigger else found.anchoring(effects | self._about_it(sites))
        if trigger:
            needed = self._supports(found, sites) | self._not_about_others(effects, trigger)
            return replace(found.anchoring(needed), literals_frozen=True)
        if self._passes_with_other_values(bare):
            return found.anchoring(self._about_it(effects))
        found = found.anchoring(relied)
        return replace(found, needs_nothing=not effects, literals_frozen=True, is_steady=True)

    def _for_assertion(self, effects: list[Site], relied: set[Site]) -> Constraints:
        found = self._given
        if found.freedom is Freedom.INFERRED:
            # A step that changes nothing may be the very one whose effect is missing.
            same = self._target.same_operands()
            for site in effects[-_MOST_PROBES:]:
                smaller = without_steps(self._target, found.kept, self._gate.best, [site])
                if smaller and same(smaller):
                    found = found.anchoring([site])
            return found
        if effects and self._failing.manner is not Manner.NOT_REFUSED:
            found = replace(found, trigger=self._find_trigger(effects))
        if not found.trigger:
            return replace(found.anchoring(relied), is_steady=True)
        found = found.anchoring(self._supports(found, effects))
        if self._is_invariant(found, effects):
            return found.anchoring(self._last_act(effects))
        return found.anchoring(self._not_about_others(set(effects), found.trigger))

    def _without(self, gone: Collection[Site]) -> Candidate | None:
        return without_steps(self._target, self._given.kept, self._gate.best, gone)

    def _find_trigger(self, sites: list[Site]) -> tuple[Site, ...]:
        """Returns a few of these steps, without which the best passes. The later, the better."""
        step = 1 if len(sites) <= _MOST_PROBES else len(sites) // _BLOCKS + 1
        tries = [sites, *([site] for site in reversed(sites[-_MOST_PROBES:]))]
        if step > 1:
            tries += [sites[n : n + step] for n in range(0, len(sites), step)][::-1]
        found = map(self._fewest_of, filter(self._passes_without, tries))
        real = (each for each in found if set_it_off(self._target, self._given.kept, each))
        return next(real, ())

    def _passes_without(self, gone: list[Site]) -> bool:
        return passes_without(self._target, self._given.kept, self._gate.best, set(gone))

    def _fewest_of(self, gone: list[Site]) -> tuple[Site, ...]:
        passes = self._passes_without
        low, high = 0, len(gone)  # the shortest end of them that will do
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if passes(gone[middle:]) else (low, middle)
        gone = gone[low:]
        return tuple(gone[:1] if len(gone) > 1 and passes(gone[:1]) else gone)

    def _supports(self, found: Constraints, sites: list[Site]) -> set[Site]:
        """Returns the steps whose loss makes it fail in this way even without the trigger."""

        def is_support(site: Site) -> bool:
            twin = without_steps(self._target, found.kept, self._gate.best, {*found.trigger, site})
            return twin is not None and self._gate.reproduces(twin)

        return {s for s in sites[-2 * _MOST_PROBES :] if s not in found.trigger and is_support(s)}

    def _configuration(self, effects: set[Site]) -> set[Site]:
        """Returns the steps that configure. The bug may strike before a rerun would miss them."""
        code = self._code
        called = {site: frozenset(functions_called(code.statement(site))) for site in effects}
        times = Counter(called.values())

        def configures(site: Site) -> bool:
            seen = code.effects(site)
            if seen.hands_over_code:
                return times[called[site]] <= _MOST_CONFIGURING
            return bool(seen.globals or seen.talks_to_others) and times[called[site]] == 1

        decorated = {s for s in effects if getattr(code.statement(s), "decorator_list", None)}
        return decorated.union(filter(configures, effects))

    def _passes_with_other_values(self, bare: Candidate) -> bool:
        """Returns whether its values matter. Then the steps that went did not hide the failure."""
        gate, passing = self._gate, self._target.reruns.last_passing
        if passing and gate.passes(bare.with_inputs(passing.inputs)):
            return True
        written, tables = list(slots(self._movable, bare)), loop_tables(self._movable, bare)
        values = Values(bare, bare.names, written)
        each = (v for n in range(len(values.tree.children)) for v in variants(values.tree, (n,)))
        tries = map(values.put, itertools.islice(each, _MOST_VARIANTS))
        data = Values(bare, bare.names, [slot for slot in written if slot not in tables])
        empty = data.put(all_emptied(data.tree))
        if any(gate.passes(variant) for variant in (empty, *filter(self._has_turns, tries))):
            return True
        return not gate.reproduces(empty)

    def _has_turns(self, candidate: Candidate) -> bool:
        """A loop that never comes to the failing statement passes, and that shows nothing."""
        tables = loop_tables(self._movable, candidate)
        return all(getattr(slot.tree, "children", slot.tree) for slot in tables)

    def _is_invariant(self, found: Constraints, effects: list[Site]) -> bool:
        """Returns whether the check holds after any steps, and is not about what some did."""
        expectation, site = found.expectation, self._failing.site
        if expectation is None or site is None:
            return False
        if expectation.kind is ExpectationKind.PROPERTY:
            return True
        stages = range(min(effects.index(found.trigger[0]), _MOST_STAGES) + 1)
        if literals_in(self._code, [site]) or len(stages) <= _FEWEST_STAGES:
            return False
        return all(self._passes_without(effects[n:]) for n in stages[1:])

    def _last_act(self, effects: list[Site]) -> set[Site]:
        """Returns a step like queue.sort() before a check: if it does nothing, no rerun tells."""
        called = [syntax.callee(getattr(s, "value", s)) for s in map(self._code.statement, effects)]
        is_unique = called[-1] and called.count(called[-1]) == 1
        return {effects[-1]} if is_unique and not literals_in(self._code, effects[-1:]) else set()

    def _about_it(self, sites: Iterable[Site]) -> set[Site]:
        """Returns the steps that share a literal with the failing statement, or its message."""
        subjects = literals_in(self._code, self._code.failing)
        if self._failing.manner is Manner.RAISED:
            subjects.update(re.findall(r"'([^']+)'", self._failing.message[:200]))
        return {site for site in sites if literals_in(self._code, [site]) & subjects}

    def _not_about_others(self, sites: set[Site], trigger: Collection[Site]) -> set[Site]:
        """Leaves out add("a"), where the test goes on to add("b") and to look for "b"."""
        about_it = self._about_it(sites).union(trigger)

        def callee(site: Site) -> str:
            statement = self._code.statement(site)
            return syntax.dotted(statement.value) if isinstance(statement, ast.Expr) else ""

        def names_something(site: Site) -> bool:
            return any(isinstance(value, str) for value in literals_in(self._code, [site]))

        kinds = {callee(site) for site in about_it if names_something(site)} - {""}
        others = (s for s in sites - about_it if callee(s) in kinds and names_something(s))
        return sites.difference(others, trigger)


def _is_compared(statement: ast.stmt, call: ast.Call) -> bool:
    """Returns whether the call is compared with a literal, so that it is all there is to run."""
    pairs = itertools.permutations(operands_in(statement) or (), 2)
    return any(call is one and is_literal(other) for one, other in pairs)
