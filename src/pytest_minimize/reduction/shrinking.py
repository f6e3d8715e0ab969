"""Shrinking a test that fails on its own, and judging what the end of that search amounts to."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..inputs.candidate import Candidate
from ..policy import with_reference, without_reference
from ..policy.constraints import ExpectationKind, Policy, SearchEnd, Target
from ..policy.failure import Manner, read_failure
from ..policy.values import free_values, guarding_files, slots
from ..remarks import Caution, Doubt, Note, Phrase, Reason, Remark, Status
from ..reproduction.listing import Listing, inputs_in_use
from ..runner.runner import SETBACKS
from ..runner.scenario import Ending, Scenario
from ..runner.task import Task
from ..search.flakiness import IntermittentGate
from ..search.gate import Conclusion, Focus, Gate, Standing
from ..steps.code import TestCode
from ..steps.movable import Movable
from ..steps.plan import Form
from ..steps.syntax import is_checked_by_an_object
from ..values.inputs import names, resolved, subset
from ..values.tree import size
from .baseline import Baseline, disagreement, edited_test, nothing_to_reduce
from .computed import with_computed_values
from .finding import Finding, Unreduced, cut_short
from .left_whole import Unshrunk
from .oracle import RerunOracle
from .passes import Passes

_WORTH_SHOWING = 0.8  # with its inputs left whole, a result has to be below this share in size
_WORTH_REDUCING = 120  # characters of literals


@dataclass(frozen=True)
class Shrunk:
    baseline: Baseline
    passes: Passes
    listing: Listing
    conclusion: Conclusion[Scenario]
    shown: Candidate  # the result, with its expected value
    unconditional: Remark | None = None  # the reason, if the inputs are not the cause
    remarks: tuple[Remark, ...] = ()
    left_whole: Sequence[Unshrunk] = ()  # what still feeds the result
    fed: int = 0  # the size of all such things in the original
    generators: Sequence[str] = ()  # the shared random ones that the result draws from, unseeded
    moment: str | None = None  # of the real failure, if the clock may matter

    @property
    def smallest(self) -> Candidate:
        return edited_test(self.conclusion.smallest)

    @property
    def is_confirmed(self) -> bool:
        return self.conclusion.standing is not Standing.UNCONFIRMED

    def measure(self, candidate: Candidate) -> int:
        return self.listing.measure(candidate, with_steps="steps" in self.passes.target.only)

    @property
    def size_before(self) -> int:
        return self.measure(self.baseline.original) + self.fed

    @property
    def size_after(self) -> int:
        still = sum(each.size for each in self.left_whole)
        return min(self.measure(self.shown) + still, self.size_before)

    @property
    def values_moved(self) -> bool:
        return bool(self.smallest.changed_from(self.baseline.original)) or _literals_moved(self)

    @property
    def is_smaller(self) -> bool:
        """Whether anything has shrunk. To drop what comes after the failure is no gain."""
        return self.values_moved or _steps_moved(self)

    @property
    def has_new_expectation(self) -> bool:
        found = self.passes.constraints.expectation
        written = found and found.seen.sides[found.side]
        return any(s.expected and s.expected.value != written for s in self.shown.plan.steps)

    def given_up(self, ending: Finding) -> Finding:
        size = self.size_before
        ending = replace(ending, left_whole=self.left_whole, size_before=size, size_after=size)
        return ending.noting(first=self.remarks)


def shrink_alone(
    task: Task, baseline: Baseline, hint: Candidate | None, *, needs_variables: bool
) -> Shrunk | Finding:
    """Returns the shrunk test, or a Finding if there is nothing to show."""
    gate, oracle, original = baseline.gate, baseline.oracle, baseline.original
    if whole := baseline.whole_texts:
        oracle.run_only(lambda candidate: whole.allows(edited_test(gate.best), candidate))
    failure, settings, facts = task.test.failure, task.settings, baseline.facts
    code = TestCode(facts, failure.traceback, settings.keep, guarded=not settings.unguarded)
    focus, movable = Focus(gate, original, edited_test, Scenario), Movable(code, original.plan)
    failing = read_failure(failure, code)
    target = Target(focus, oracle, movable, settings.only, failing, baseline.has_rule)
    if (site := failing.site) and is_checked_by_an_object(check := code.statement(site)):
        line = code.functions[site.function].file, check.lineno
        oracle.matcher = replace(oracle.matcher, check_by_an_object=line)
    policy: Policy = with_reference if oracle.reference else without_reference
    passes = Passes(target, policy, hint)
    written_out = with_computed_values(target, has_reference=bool(oracle.reference))
    conclusion = gate.reduce(
        lambda _: passes.run_with(written_out if gate.best is gate.original else ()),
        lambda best: list(map(Scenario, policy.to_show(target, edited_test(best)))),
    )
    shown = oracle.completed(edited_test(conclusion.result))
    listing = Listing(code, task.invocation.relative)
    shrunk = Shrunk(
        baseline,
        passes,
        listing,
        conclusion,
        shown,
        remarks=tuple(_noise(gate, oracle)),
        left_whole=[*baseline.feeding(code, shown), *_held_back(passes, original, shown)],
        fed=sum(each.size for each in baseline.feeding(code, original)) + passes.computed_size,
        generators=_generators(task, baseline, shown),
    )
    if conclusion.standing is Standing.INCONCLUSIVE:
        return shrunk.given_up(disagreement(task, gate))
    return _judge(task, shrunk, needs_variables)


def _held_back(passes: Passes, original: Candidate, shown: Candidate) -> Iterator[Unshrunk]:
    """Yields the inputs with data that were not free to shrink."""
    target, constraints = passes.target, passes.constraints
    free = names(free_values(target, constraints, literals=False).tree)
    code = target.code
    guarding = code.reads(step for step in code.steps(shown.plan) if step.site in code.patches)

    def is_expected(name: str) -> bool:
        return name in shown.files and name in getattr(constraints.expectation, "holders", ())

    for name in inputs_in_use(shown, code):
        is_long = size(resolved(shown.inputs, name)) > _WORTH_REDUCING / 4
        if is_long and name not in shown.changed_from(original) and "inputs" in target.only:
            if (name in guarding or name in guarding_files(code)) and name not in free:
                yield Unshrunk(name, Phrase.IS_PROTECTIVE())
            elif constraints.withheld and name in free and not is_expected(name):
                yield Unshrunk(name, Phrase.COULD_MISLEAD())


def _generators(task: Task, baseline: Baseline, shown: Candidate) -> list[str]:
    found = {name for states in task.test.draws.values() for name in states}
    if (chances := baseline.facts.chances) is not None:
        found &= chances
        with contextlib.suppress(*SETBACKS):
            if found and not shown.plan.lasting:  # such a fixture would not draw again
                found &= baseline.oracle.chances(shown)
    return sorted(found)


def _noise(gate: Gate[Scenario], oracle: RerunOracle) -> Iterator[Remark]:
    if isinstance(gate, IntermittentGate):
        yield Doubt.STATISTICAL(rate=gate.rate)
    elif count := gate.ledger.disagreements:
        yield Note.DISAGREED(count=count, candidates=gate.ledger.candidates)
    if oracle.runner.is_isolated and not oracle.runner.tears_down_all:
        yield Note.ISOLATED()
    if why := oracle.runner.narrowed:
        yield Caution.ONE_RUNNER(why=why)
    yield from oracle.log.describe_mishaps()


def _judge(task: Task, shrunk: Shrunk, needs_variables: bool) -> Shrunk | Finding:
    baseline, conclusion, passes = shrunk.baseline, shrunk.conclusion, shrunk.passes
    original, best = baseline.original, shrunk.smallest
    free = names(free_values(passes.target, passes.constraints, literals=False).tree)
    given = [name for name in free if name in original.names]
    values_moved, is_whole = shrunk.values_moved, not shrunk.is_smaller
    is_controlled = conclusion.standing is not Standing.UNCONTROLLED
    was_cut = not conclusion.complete or not shrunk.is_confirmed
    is_the_original = conclusion.result.key == baseline.gate.original.key
    if was_cut and (is_whole or not is_controlled or is_the_original):
        return shrunk.given_up(cut_short(Unreduced(Status.SKIPPED), task))

    remarks = []
    if withheld := passes.constraints.withheld:
        if _has_data(shrunk, given):
            if shrunk.size_after > _WORTH_SHOWING * shrunk.size_before:
                return shrunk.given_up(Unreduced(Status.DECLINED, Reason.WITHHELD(why=withheld)))
            remarks += [] if values_moved else [Note.VALUES_WHOLE(why=withheld)]
    elif not was_cut and not needs_variables and _fails_regardless(shrunk, given):
        if shrunk.left_whole:  # which may be the cause
            if is_whole:
                return shrunk.given_up(nothing_to_reduce(list(shrunk.left_whole)))
        elif not given or best.changed_from(original) or passes.constraints.is_idle:
            return replace(shrunk, unconditional=_why_unconditional(shrunk, given))
        elif best.plan.key == original.plan.key:
            return shrunk.given_up(Unreduced(Status.SKIPPED, Reason.NO_SMALLER(names=given)))
    has_one_step = shrunk.listing.count(original.plan) <= 1
    if is_whole and not given and not needs_variables and (has_one_step or shrunk.left_whole):
        return shrunk.given_up(nothing_to_reduce(list(shrunk.left_whole)))
    if is_whole and given and (stopped := baseline.oracle.log.mishaps.get(Ending.BLOCKED)):
        reason = Reason.ALL_STOPPED(count=len(stopped), example=next(iter(stopped.values())))
        return shrunk.given_up(Unreduced(Status.DECLINED, reason))

    end = SearchEnd(best, values_moved, shrunk.has_new_expectation)
    remarks += passes.policy.doubts(passes.target, passes.constraints, end)
    if remarks and not any(isinstance(each.kind, Doubt) for each in (*shrunk.remarks, *remarks)):
        remarks.append(Note.TRY_A_REFERENCE())
    return replace(shrunk, remarks=(*shrunk.remarks, *remarks))


def _literals_moved(shrunk: Shrunk) -> bool:
    written = {step.site: step for step in shrunk.baseline.original.plan.steps}
    steps = shrunk.passes.target.code.steps(edited_test(shrunk.conclusion.result).plan)
    return any(
        s.literals != written[s.site].literals
        for s in steps
        if s.form in (Form.WRITTEN, Form.UNCHECKED) or s.part is not None
    )


def _steps_moved(shrunk: Shrunk) -> bool:
    plan, count = shrunk.smallest.plan, functools.partial(shrunk.listing.count, only_run=True)
    return (
        count(plan) != count(shrunk.baseline.original.plan)
        or any(step.turns is not None or step.omitted for step in plan.steps)
        or any(f.ran and f.name in plan.dropped for f in shrunk.baseline.facts.fixtures)
    )


def _has_data(shrunk: Shrunk, given: list[str]) -> bool:
    original = shrunk.baseline.original
    written = subset(original.inputs, original.in_the_code).size
    written += sum(size(slot.tree) for slot in slots(shrunk.passes.movable, original))
    return written > _WORTH_REDUCING or subset(original.inputs, given).size > _WORTH_REDUCING / 4


def _fails_regardless(shrunk: Shrunk, given: list[str]) -> bool:
    """Returns whether nothing that could be taken away from the test has made it pass."""
    target, constraints = shrunk.passes.target, shrunk.passes.constraints
    code, found, plan = target.code, constraints.expectation, shrunk.smallest.plan
    is_fixed = found is not None and found.kind is ExpectationKind.FIXED
    if target.reruns.last_passing or is_fixed or target.failing.manner is Manner.NOT_REFUSED:
        return False
    droppable = shrunk.passes.movable.droppable(plan)
    has_others = any(code.hits(s.site) and not code.is_helper(s.site.function) for s in droppable)
    is_alone = shrunk.listing.count(plan) <= len(code.around(code.failing))
    if constraints.needs_nothing:
        return bool(given or is_alone or has_others)
    if shrunk.conclusion.standing is not Standing.UNCONTROLLED:
        return False
    return is_alone or bool(given and not (has_others and "steps" in target.only))


def _why_unconditional(shrunk: Shrunk, given: list[str]) -> Remark:
    if not given:
        return Reason.LINE_FAILS(line=shrunk.passes.target.failing.line)
    return Reason.FAILS_WHEN_EMPTY(names=given, has_rule=shrunk.baseline.has_rule)
