"""The three policies on small tests, with an oracle that runs their steps in this process."""

import ast
import copy
import textwrap
from dataclasses import replace

import pytest

from pytest_minimize.inputs.candidate import Candidate, Source
from pytest_minimize.observe.effects import Watcher
from pytest_minimize.observe.failure import Failure
from pytest_minimize.observe.operands import Operands
from pytest_minimize.observe.signature import message_of, signature_of
from pytest_minimize.observe.trace import Trace
from pytest_minimize.policy import polluter, with_reference, without_reference
from pytest_minimize.policy.constraints import Freedom, SearchEnd, Target
from pytest_minimize.policy.failure import Failing, read_failure
from pytest_minimize.reduction.passes import Passes
from pytest_minimize.remarks import Doubt, Phrase
from pytest_minimize.search.flakiness import StrictGate
from pytest_minimize.search.gate import Focus, Standing
from pytest_minimize.search.oracle import Answer, Verdict
from pytest_minimize.steps import code as step_code
from pytest_minimize.steps.effects import note_call
from pytest_minimize.steps.function import Function
from pytest_minimize.steps.movable import Movable
from pytest_minimize.steps.plan import Plan
from pytest_minimize.steps.render import Renderer
from pytest_minimize.values.builder import Builder
from pytest_minimize.values.capture import capture
from pytest_minimize.values.originals import KeptOriginals

FILE = "/shop/test_it.py"  # nothing reads it
KEY = "test_it.py::test"


class Shop:
    """The code under test. Its bugs are about the number 7 and the name "broken"."""

    def __init__(self, has_bug):
        self.has_bug = has_bug
        self.stock, self.count = {}, 0

    def add(self, name):
        self.stock[name] = 1
        self.count += 1 + (self.has_bug and name == "broken")

    def remove(self, name):
        del self.stock[name]

    def sell_out(self):
        if self.has_bug:
            self.stock.clear()

    def doubled(self, rows):
        return [2 * n + (self.has_bug and n == 7) for n in rows]

    def inverted(self, rows):
        return [1 // (n - 7) if self.has_bug else n for n in rows]


class Reduction:
    """The oracle, and all else that a policy is given."""

    width = 1
    last_passing = None

    def __init__(self, policy, source, **inputs):
        self.policy, self._inputs = policy, inputs
        self._function = Function(KEY, FILE, ast.parse(textwrap.dedent(source)).body[0])
        plan = Plan({KEY: self._function.block})
        sources = dict.fromkeys(inputs, Source.PARAMETER)
        self.original = Candidate(capture(inputs).inputs, sources, plan=plan)
        watcher = Watcher(FILE.__eq__, lambda frame: (FILE, frame.f_lineno))
        with (trace := Trace(FILE.__eq__, watcher=watcher)).recording():
            self._failure = self._run(self.original)
        for node in ast.walk(self._function.definition):
            if isinstance(node, ast.Call):
                if call := watcher.calls.get((FILE, node.end_lineno, node.end_col_offset)):
                    note_call(node, call)
        facts = step_code.Facts({KEY: self._function}, KEY, hits=trace.hits, files={FILE})
        facts.effects = dict(watcher.effects)
        traceback = () if policy is polluter else self._failure.traceback
        code = step_code.TestCode(facts, traceback, (), guarded=True)
        failing = Failing() if policy is polluter else read_failure(self._failure, code)
        self.gate = StrictGate(self.original, self, 2)
        assert self.gate.baseline() is Standing.CONFIRMED
        focus = Focus(self.gate, self.original, lambda each: each, lambda each: each)
        self.target = Target(focus, self, Movable(code, plan), {"inputs", "steps"}, failing)

    def finish(self):
        passes = Passes(self.target, self.policy)
        smallest = self.gate.reduce(lambda _: passes.run()).smallest
        self.constraints = passes.constraints
        self.values = self._values(smallest)
        block = Renderer({KEY: self._function}).block(smallest.plan.functions[KEY])
        self.steps = [ast.unparse(statement) for statement in block]
        end = SearchEnd(smallest, bool(smallest.changed_from(self.original)), False)
        remarks = self.policy.doubts(self.target, self.constraints, end)
        self.doubts = [remark.kind for remark in remarks if isinstance(remark.kind, Doubt)]
        self.passes_once_fixed = self._run(smallest, has_bug=False) is None
        return self

    def ask(self, candidate):
        failure = self._run(candidate)
        if failure is None:
            self.last_passing = candidate
            return Answer(Verdict.DOES_NOT, passed=True, fresh=True)
        is_same = failure.signature.place == self._failure.signature.place
        if is_same and self.policy is with_reference:
            is_same = self._run(candidate, has_bug=False) is None
        return Answer(Verdict.REPRODUCES if is_same else Verdict.DOES_NOT, fresh=True)

    def operands(self, candidate, comparison):
        self._run(candidate, watched=comparison, operands=(operands := Operands()))
        return operands.seen

    def message(self, candidate):
        return self._run(candidate).message

    def lines_under_test(self, candidate):
        return ()

    def chances(self, candidate):
        return set()

    def derive_expected(self, rule):
        """No expected value is rebuilt here, so a probing comparison just passes."""

    def has_time_to_search(self, best):
        return True

    def isolate(self):
        return False

    def refresh(self):
        pass

    def change_course(self):
        pass

    def _values(self, candidate):
        builder = Builder(candidate.inputs, KeptOriginals(self._inputs, (), reused=True))
        return {name: builder.make(name) for name in self._inputs}

    def _run(self, candidate, *, has_bug=True, watched=None, operands=None):
        def watch(side, operand):
            return ast.Call(ast.Name("see", ast.Load()), [ast.Constant(side), operand], [])

        renderer = Renderer({KEY: self._function}, watched=watched, watch=watch)
        module = ast.Module([renderer.function(KEY, candidate.plan.functions[KEY])], [])
        shop = Shop(has_bug)
        names = {"shop": shop, "see": operands and operands.see, "pytest": pytest}
        exec(compile(module, FILE, "exec"), names)
        try:
            names["test"](**copy.deepcopy(self._values(candidate)))
            if self.policy is polluter:
                assert not shop.stock  # the later test
        except (Exception, pytest.fail.Exception) as error:
            signature = signature_of(error, FILE)
            frames = tuple(
                frame for frame in signature.frames if frame.function != "Reduction._run"
            )
            return Failure("call", replace(signature, frames=frames), message_of(error))
        return None


ROWS = list(range(20))
TOTAL = """
def test(rows):
    assert sum(shop.doubled(rows)) == 380
"""
LOST = """
def test():
    shop.add("a")
    shop.add("b")
    shop.sell_out()
    assert "b" in shop.stock
"""


@pytest.mark.parametrize("policy", [with_reference, without_reference])
def test_property_shrinks_with_no_doubt(policy):
    source = """
    def test(rows):
        assert shop.doubled(rows) == [2 * n for n in rows]
    """
    found = Reduction(policy, source, rows=ROWS).finish()
    assert (found.values, found.doubts, found.passes_once_fixed) == ({"rows": [7]}, [], True)


@pytest.mark.parametrize("policy", [with_reference, without_reference])
def test_check_that_an_exception_cuts_off_goes(policy):
    source = """
    def test(rows):
        assert len(shop.inverted(rows)) == 20
        assert rows
    """
    found = Reduction(policy, source, rows=ROWS).finish()
    assert (found.values, found.steps) == ({"rows": [7]}, ["shop.inverted(rows)"])


def test_fixed_result_freezes_the_values_without_a_reference():
    reduction = Reduction(without_reference, TOTAL, rows=ROWS)
    assert reduction.finish().values == {"rows": ROWS}
    assert reduction.constraints.freedom is Freedom.NONE
    assert reduction.constraints.withheld.kind is Phrase.FITS_ONLY_THIS


def test_missing_error_freezes_the_values_unless_a_rule_says_which_are_meant():
    source = """
    def test(rows):
        with pytest.raises(ValueError):
            shop.doubled(rows)
    """
    target = Reduction(without_reference, source, rows=ROWS).target
    assert without_reference.for_values(target).withheld == Phrase.LETS_THROUGH()
    assert without_reference.for_values(replace(target, has_rule=True)).freedom is Freedom.ANY


@pytest.mark.parametrize("policy", [with_reference, without_reference])
def test_set_up_that_the_check_is_about_stays(policy):
    found = Reduction(policy, LOST).finish()
    assert found.steps == ["shop.add('b')", "shop.sell_out()", "assert 'b' in shop.stock"]
    assert (found.doubts, found.passes_once_fixed) == ([], True)


@pytest.mark.parametrize("policy", [with_reference, without_reference])
def test_step_that_sets_the_failure_off_is_the_trigger(policy):
    source = """
    def test():
        shop.add("a")
        shop.add("broken")
        shop.add("c")
        assert shop.count == len(shop.stock)
    """
    found = Reduction(policy, source).finish()
    assert found.steps[:-1] == ["shop.add('broken')"]
    assert [site.number for site in found.constraints.trigger] == [1]


def test_polluter_keeps_its_own_leak_and_gets_no_new_one():
    source = """
    def test():
        shop.add("tidy")
        shop.remove("tidy")
        shop.add("leak")
        shop.doubled([1])
    """
    found = Reduction(polluter, source).finish()
    assert found.steps == ["shop.add('leak')"]
    assert [site.number for site in found.constraints.trigger] == [2]
