"""Which inputs and literals may shrink, and how, so that the test still means what it meant."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable
from dataclasses import replace

from ..inputs.candidate import Candidate, Source
from ..report.text import listed
from ..search.view import View, attempt
from ..steps import syntax
from ..steps.literals import is_literal
from ..steps.plan import Form
from ..steps.protection import feeds_a_mock
from ..steps.syntax import names_in
from ..values.inputs import bundle, entries, resolved
from ..values.inputs import names as names_of
from ..values.passes.deletion import delete_elements
from ..values.passes.schedule import shrink
from ..values.tree import Node, Tree, size
from .discrepancy import Discrepancy
from .expectation import Assessor, Expectation, Kind, is_opaque
from .failure import Failing, Manner
from .lab import Lab
from .values import Values, is_word, loop_tables, slots

_SHORT = 24  # characters; a shorter literal is more likely a setting or a name than data
SETTLE = "with --minimize-against=REF, a revision where it passes would settle that"


class Freedom(enum.Enum):
    ANY = enum.auto()
    STEADY = enum.auto()  # for as long as the operands stay the same
    INFERRED = enum.auto()  # whole elements go, and the expected value is rebuilt
    NONE = enum.auto()


def is_data(tree: Tree) -> bool:
    return bool(tree.children) if isinstance(tree, Node) else size(tree) > _SHORT


class ValuePolicy:
    def __init__(self, lab: Lab, failing: Failing, *, has_rule: bool, enabled: bool) -> None:
        self.freedom = Freedom.ANY
        self.expectation: Expectation | None = None
        self.literals_frozen = False
        self._lab, self._failing, self._has_rule, self._enabled = lab, failing, has_rule, enabled
        self._discrepancy: Discrepancy | None = None
        self._any_value = failing.manner is Manner.RAISED or lab.reruns.has_reference
        self._shared: set[str] = set()

    def assess(self) -> None:
        lab, failing = self._lab, self._failing
        # A smaller version of an example that was wrongly refused may be rightly refused.
        is_delicate = failing.is_expecting or failing.is_refusal
        self.literals_frozen = is_delicate and not lab.reruns.has_reference
        if failing.manner is Manner.NOT_REFUSED and not (self._has_rule or self._any_value):
            self.freedom = Freedom.NONE
        if failing.manner not in (Manner.ASSERTED, Manner.STUMBLED) or failing.site is None:
            return
        self._delete_other_rows()
        self.expectation = found = Assessor(lab, failing.site, self._values(careful=True)).assess()
        self._shared = found.shared
        if found.kind is Kind.PROPERTY:
            return
        if self._rebuild_expected(found):
            self.freedom = Freedom.ANY if lab.reruns.has_reference else Freedom.INFERRED
        elif found.kind is Kind.FIXED and not self._any_value and not self._has_rule:
            actual = found.seen.sides[1 - found.side]
            is_telling = actual is not None and bool(actual.children[0]) and not found.holders
            self.freedom = Freedom.STEADY if found.holds_for_a_part and is_telling else Freedom.NONE

    def try_inputs(self, saved: Node) -> None:
        """Those of an earlier run, under the rules that any other proposal has to meet."""
        values = self._values(careful=not self._any_value, literals=False)
        known = entries(saved)
        tree = bundle({name: known.get(name) for name in entries(values.tree)})
        if self._enabled and self.freedom is not Freedom.NONE and known.keys() >= {*names_of(tree)}:
            is_steady = self.freedom is Freedom.STEADY
            with self._lab.gate.admitting(
                self.has_same_operands() if is_steady else lambda _: True
            ):
                attempt(values.view(self._lab.gate), tree)

    def shrink(self, *, literals: bool) -> None:
        gate = self._lab.gate
        values = self._values(careful=not self._any_value, literals=literals)
        if not self._enabled or self.freedom is Freedom.NONE or not values.tree.children:
            return
        if self.freedom is Freedom.ANY:
            shrink(values.view(gate, keeping_words=not self._lab.reruns.has_reference))
        elif self.freedom is Freedom.STEADY:
            with gate.admitting(self.has_same_operands()):
                shrink(values.view(gate))
        elif self._discrepancy:
            is_sound = self._discrepancy.keeps_lost_words(values.tree)
            view = View(values.view(gate), values.tree, lambda t: t if is_sound(t) else None)
            delete_elements(view)
            if 2 * view.best.size > values.tree.size and not self._discrepancy.allows_new_parts:
                self._discrepancy.allows_new_parts = True  # a heading or a total may have changed
                gate.reconsider()
                delete_elements(view)

    def restore_expected(self) -> None:
        """A literal that still fits reads better than the reference's spelling of its value."""
        gate, found = self._lab.gate, self.expectation
        if self._lab.reruns.has_reference and found and found.comparison:
            for step in (step for step in gate.best.plan.steps if step.form is Form.PROBING):
                if is_literal(found.comparison[:2][found.side]):
                    written = replace(step, form=Form.WRITTEN, part=None)
                    attempt(gate, gate.best.with_plan(gate.best.plan.edited({step: (written,)})))

    def has_same_operands(self) -> Callable[[Candidate], bool]:
        site, observe = self._failing.site, self._lab.reruns.observe
        if site is None or self._failing.manner is not Manner.ASSERTED:
            return lambda candidate: True
        sides = observe(self._lab.gate.best, site).sides
        return lambda candidate: not any(sides) or observe(candidate, site).sides == sides

    @property
    def free_inputs(self) -> list[str]:
        return names_of(self._values(careful=False, literals=False).tree)

    def open_values(self, candidate: Candidate) -> Values:
        """Those that the test would still mean something without."""
        if not self._enabled or self.freedom in (Freedom.NONE, Freedom.STEADY):
            return Values(candidate, (), [])
        return self._values(careful=not self._any_value)

    def everything(self, candidate: Candidate, *, but_loops: bool = False) -> Values:
        code = self._lab.code
        spared = loop_tables(code, candidate) if but_loops else []
        written = [slot for slot in slots(code, candidate) if slot not in spared]
        return Values(candidate, candidate.names, written)

    @property
    def is_fixed(self) -> bool:
        is_fixed = self.expectation is not None and self.expectation.kind is Kind.FIXED
        return is_fixed or self._failing.manner is Manner.NOT_REFUSED

    @property
    def withheld(self) -> str | None:
        """Why the inputs stay as they are."""
        if self.freedom is not Freedom.NONE:
            return None
        if self._failing.manner is Manner.NOT_REFUSED:
            return "any harmless input is also let through, unless valid= says which to refuse"
        return (
            f"line {self._failing.line} checks for {self._expected}, which fits only this input, "
            f"so a smaller one would fail without the bug"
        )

    def caveats(self) -> list[str]:
        """For a result whose values have changed."""
        line, found = self._failing.line, self.expectation
        if self._lab.reruns.has_reference:
            return []
        if self.freedom is Freedom.INFERRED:
            doubt = f"the expected value on line {line} is inferred from the original difference"
        elif self._has_rule:
            return []
        elif self._failing.is_expecting:
            doubt = "a smaller input may not raise what the test expects, even once this is fixed"
        elif self._failing.manner is Manner.ASSERTED and found is None:
            doubt = f"what line {line} expects could not be read, and may need the whole input"
        elif self._failing.manner is Manner.STUMBLED and self._lab.reruns.failed_in_other_words():
            doubt = f"line {line} also rejects malformed inputs, and this may be one"
        elif self._failing.own_exception and self._is_how_inputs_are_refused():
            doubt = (
                f"{self._failing.own_exception} also rejects malformed inputs, and this may be one"
            )
        elif found and (self.freedom is Freedom.STEADY or not self._is_general(found)):
            doubt = f"line {line} checks for {self._expected}, which may not hold for this input"
        else:
            return []
        return [f"{doubt}; {SETTLE}"]

    @property
    def were_all_refused(self) -> bool:
        """No variant passed, and the failure is one that an invalid input can cause."""
        reruns = self._lab.reruns
        is_check = self._failing.manner is Manner.ASSERTED
        is_open = is_check or reruns.failed_in_other_places()
        return is_open and not (self._has_rule or reruns.last_passing)

    def _is_how_inputs_are_refused(self) -> bool:
        return self._failing.is_refusal or self._lab.reruns.failed_in_other_places()

    def _is_general(self, found: Expectation) -> bool:
        reruns = self._lab.reruns
        if found.kind is Kind.PROPERTY or found.holds_for_a_part or reruns.passed_with_data:
            return True
        return found.is_condition and reruns.last_passing is not None

    @property
    def _expected(self) -> str:
        found = self.expectation
        holders = found.holders if found and found.operands else set()
        return listed(sorted(n for n in holders if not n.startswith("@"))) or "a fixed result"

    def _values(self, *, careful: bool, literals: bool = True) -> Values:
        """With care, only what is data: the test's own inputs, or else its long literals."""
        code, best = self._lab.code, self._lab.gate.best
        patches = [step for step in code.steps(best.plan) if step.site in code.patches]
        protected = code.reads(patches)
        # What a mock hands out is data like any other.
        firm = code.reads(s for s in patches if not feeds_a_mock(code.statement(s.site)))
        names = [
            name
            for name in best.names
            if name not in protected
            or (
                name not in firm
                and best.sources[name] is not Source.CONSTANT
                and is_data(resolved(best.inputs, name))
            )
        ]
        given = [name for name in names if best.sources[name] is not Source.CONSTANT]
        written = [slot for slot in slots(code, best) if not is_word(slot.tree)]
        if not literals or self.literals_frozen:
            names, written = given, []
        elif careful:
            has_inputs = len(best.named(Source.CONSTANT)) < len(best.names)
            constants = [n for n in names if n not in given and is_data(resolved(best.inputs, n))]
            is_open = self.expectation is None or self.freedom is Freedom.INFERRED
            names = given + [n for n in constants if not has_inputs or is_open or n in self._shared]
            written = [slot for slot in written if is_data(slot.tree) and not has_inputs]
        if self.expectation and self.expectation.kind is Kind.FIXED and not self._discrepancy:
            names = [name for name in names if name not in self.expectation.holders] or names
        return Values(best, names, written)

    def _delete_other_rows(self) -> None:
        """A loop that checks one row after another needs only the row that fails."""
        lab, best = self._lab, self._lab.gate.best
        around = lab.code.around(lab.code.failing)
        loops = {s: lab.code.statement(s) for s in around}
        loops = {site: loop for site, loop in loops.items() if isinstance(loop, ast.For)}
        read = names_in(loop.iter for loop in loops.values() if isinstance(loop, ast.For)).reads
        sources = {s.site for s in best.plan.steps if lab.code.header(s).names.binds & read}
        literals = [s for s in slots(lab.code, best) if s.step.site in loops.keys() | sources]
        rows = Values(best, read.intersection(best.names), literals)
        is_zipped = any(
            syntax.callee(getattr(loop, "iter", loop)) == "zip" for loop in loops.values()
        )
        if rows.tree.children and self._enabled and not is_zipped:
            with lab.gate.admitting(self.has_same_operands()):
                delete_elements(rows.view(lab.gate), top_only=True)

    def _rebuild_expected(self, found: Expectation) -> bool:
        lab, best, operands = self._lab, self._lab.gate.best, found.operands
        if operands is None or found.seen.times != 1 or not self._enabled:
            return False
        discrepancy = Discrepancy(*operands)
        if lab.reruns.has_reference:
            is_neutral = not (getattr(operands[1], "children", operands[1])) or operands[1] is True
            if is_neutral and not found.holders and not is_opaque(found.seen.sides[found.side]):
                return False
        else:
            is_explained = discrepancy.rebuilt(operands[0]) == (operands[1],)
            if found.kind is Kind.GENERAL or not (found.is_side_known and is_explained):
                return False

        def expect(actual: Node, reference: Node | None) -> Node | None:
            nonlocal discrepancy
            if reference is None:
                rebuilt = discrepancy.rebuilt(actual.children[0])
                return rebuilt and bundle({"value": rebuilt[0]})
            if self._discrepancy is None:  # a snapshot shows its value only through the reference
                discrepancy = Discrepancy(actual.children[0], reference.children[0])
            is_same = discrepancy.is_part_of_it(actual.children[0], reference.children[0])
            return reference if is_same else None

        lab.reruns.expected_for = expect
        step = next(step for step in best.plan.steps if step.site == self._failing.site)
        probing = replace(step, form=Form.PROBING, part=1 - found.side)
        if attempt(lab.gate, best.with_plan(best.plan.edited({step: (probing,)}))):
            self._discrepancy = discrepancy
        return self._discrepancy is not None
