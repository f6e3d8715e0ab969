"""The search for one failure, and what its end amounts to."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from ..inputs.candidate import Candidate, Source
from ..policy import with_reference, without_reference
from ..policy.constraints import ExpectationKind, Policy, SearchEnd, Target
from ..policy.failure import Manner, read_failure
from ..policy.values import free_values, slots
from ..reduction.passes import Hint, Passes
from ..remarks import Doubt, Note, Reason
from ..report.result import Result, Status
from ..report.text import counted, listed, shortened
from ..report.wording import worded
from ..runner.protocol import Ending
from ..search.gate import Conclusion, Focus, Standing
from ..search.intermittent import IntermittentGate
from ..search.oracle import Stopped
from ..steps.code import TestCode
from ..steps.movable import Movable
from ..steps.plan import Form
from ..values.inputs import names, resolved, subset
from ..values.tree import size
from .baseline import Baseline, Unreduced, disagreement, nothing_to_reduce
from .bench import Bench
from .failed import FailedTest
from .publishing.listing import Listing
from .publishing.presentation import describe_mishaps, inputs_in_use, measure

_WORTH_SHOWING = 0.8  # with its inputs left whole, a result has to be below this share in size
_WORTH_REDUCING = 120  # characters of literals


@dataclass
class Finding:
    baseline: Baseline
    conclusion: Conclusion[Candidate]
    shown: Candidate  # the result, with its expected value
    code: TestCode
    strategy: Passes
    listing: Listing
    measure: Callable[[Candidate], int]
    unconditional: str | None = None  # the reason, if the inputs are not the cause

    @property
    def has_new_expectation(self) -> bool:
        found = self.strategy.constraints.expectation
        written = found and found.seen.sides[found.side]
        return any(s.expected and s.expected.value != written for s in self.shown.plan.steps)

    @property
    def essence(self) -> object:
        """Equal for two failures that have reduced alike."""
        if self.unconditional:
            return self.unconditional
        smallest = self.baseline.referee.completed(self.conclusion.smallest)
        used = inputs_in_use(smallest, self.code)
        changed = smallest.changed_from(self.baseline.gate.original)
        # It makes no difference whether a value that does not matter was a number or a text.
        idle = [name for name in changed if resolved(smallest.inputs, name) in ("", b"", 0)]
        inputs = subset(smallest.inputs, [name for name in used if name not in idle])
        return inputs.digest, [line.code for line in self.listing.lines(smallest.plan)]


def search(
    test: FailedTest, bench: Bench, baseline: Baseline, result: Result, hint: Hint | None
) -> Finding:
    """Raises Unreduced or Stopped if there is nothing to show."""
    gate, referee, settings = baseline.gate, baseline.referee, test.settings
    original = gate.original
    code = TestCode(
        baseline.facts, test.failure.traceback, settings.keep, guarded=not settings.unguarded
    )
    focus = Focus(gate, original, lambda whole: whole, lambda part: part)
    failing = read_failure(test.failure, code)
    target = Target(
        focus, referee, Movable(code, original.plan), settings.only, failing, baseline.has_rule
    )
    policy: Policy = with_reference if referee.reference else without_reference
    strategy = Passes(target, policy, hint)
    listing = Listing(code, bench.invocation.relative)
    counting = listing if "steps" in settings.only else None
    size_of = functools.partial(measure, code=code, listing=counting)
    result.size_before = size_of(original)
    conclusion = gate.reduce(lambda _: strategy.run(), lambda best: policy.to_show(target, best))
    _note_noise(baseline, result)
    if conclusion.standing is Standing.INCONCLUSIVE:
        raise Unreduced(Status.INCONCLUSIVE, disagreement(test, gate))
    shown = referee.completed(conclusion.result)
    result.size_after = min(size_of(shown), result.size_before)
    finding = Finding(baseline, conclusion, shown, code, strategy, listing, size_of)
    _judge(finding, result)
    return finding


def _judge(finding: Finding, result: Result) -> None:
    baseline, conclusion, strategy = finding.baseline, finding.conclusion, finding.strategy
    original, best, listing = baseline.gate.original, conclusion.smallest, finding.listing
    given = names(free_values(strategy.target, strategy.constraints, literals=False).tree)
    values_moved = bool(best.changed_from(original)) or _literals_moved(finding)
    steps_moved = listing.count(best.plan, only_run=True) != listing.count(
        original.plan, only_run=True
    ) or any(step.turns is not None or step.omitted for step in best.plan.steps)
    steps_moved |= any(f.ran and f.name in best.plan.dropped for f in baseline.facts.fixtures)
    is_uncontrolled = conclusion.standing is Standing.UNCONTROLLED
    is_whole = not values_moved and not steps_moved
    was_cut = not conclusion.complete or conclusion.standing is Standing.UNCONFIRMED
    if was_cut and (is_whole or is_uncontrolled or conclusion.result.key == original.key):
        raise Stopped
    written = subset(original.inputs, original.named(Source.CONSTANT)).size
    written += sum(size(slot.tree) for slot in slots(strategy.movable, original))
    has_data = (
        written > _WORTH_REDUCING or subset(original.inputs, given).size > _WORTH_REDUCING / 4
    )
    if withheld := strategy.constraints.withheld:
        if has_data and result.size_after > _WORTH_SHOWING * result.size_before:
            raise Unreduced(Status.DECLINED, worded(Reason.WITHHELD(why=withheld)))
        result.notes += [worded(Note.VALUES_WHOLE(why=withheld))] * has_data
    elif not was_cut and not result.explanation.environment:
        finding.unconditional = _why_unconditional(finding, given)
    has_a_cause = finding.unconditional or result.explanation.environment
    if is_whole and not given and not has_a_cause and listing.count(original.plan) <= 1:
        raise Unreduced(
            Status.SKIPPED, nothing_to_reduce(baseline.left_whole | baseline.facts.left_whole)
        )
    if finding.unconditional:
        return
    stopped = baseline.referee.here.mishaps.get(Ending.BLOCKED)
    if stopped and given and is_whole:
        example = shortened(next(iter(stopped.values())), 200)
        raise Unreduced(
            Status.DECLINED,
            f"nothing could shrink: the guard stopped {counted(len(stopped), 'candidate')} "
            f"(one was about to {example}); --minimize-unguarded lifts it",
        )
    end = SearchEnd(best, values_moved, finding.has_new_expectation, not is_uncontrolled)
    remarks = strategy.policy.doubts(strategy.target, strategy.constraints, end)
    result.caveats += [worded(each) for each in remarks if isinstance(each.kind, Doubt)]
    result.notes += (notes := [worded(each) for each in remarks if isinstance(each.kind, Note)])
    if (notes or (withheld and has_data)) and not result.caveats:
        result.notes.append(worded(Note.TRY_A_REFERENCE()))


def _literals_moved(finding: Finding) -> bool:
    written = {step.site: step for step in finding.baseline.gate.original.plan.steps}
    steps = finding.code.steps(finding.conclusion.result.plan)
    return any(
        s.literals != written[s.site].literals
        for s in steps
        if s.form in (Form.WRITTEN, Form.UNCHECKED) or s.part is not None
    )


def _why_unconditional(finding: Finding, given: list[str]) -> str | None:
    baseline, conclusion, strategy = finding.baseline, finding.conclusion, finding.strategy
    best, code = conclusion.smallest, finding.code
    others = [
        step
        for step in strategy.movable.droppable(best.plan)
        if code.hits(step.site) and not code.is_helper(step.site.function)
    ]
    is_alone = finding.listing.count(best.plan) <= len(code.around(code.failing))
    found = strategy.constraints.expectation
    is_fixed = found and found.kind is ExpectationKind.FIXED
    if (
        baseline.referee.last_passing
        or is_fixed
        or strategy.target.failing.manner is Manner.NOT_REFUSED
    ):
        return None
    if conclusion.standing is not Standing.UNCONTROLLED and not strategy.constraints.needs_nothing:
        return None
    if strategy.constraints.needs_nothing:
        if not given and not is_alone and not others:
            return None
    elif not (is_alone or (given and (not others or "steps" not in strategy.target.only))):
        return None
    if not given:
        return f"line {strategy.target.failing.line} fails on its own, so look at what it runs"
    named, whole = listed(given), list(baseline.left_whole)
    if not best.changed_from(baseline.gate.original):
        if best.plan.key != baseline.gate.original.plan.key:
            return None
        raise Unreduced(Status.SKIPPED, f"nothing to reduce: no smaller {named} is possible")
    how = "as small as valid= allows" if baseline.has_rule else "emptied"
    rest = f"{listed(whole)}, which was left whole, or " * bool(whole)
    return f"it also fails with {named} {how}, so look at {rest}the code that it always runs"


def confirm_on_reference(finding: Finding, bench: Bench, result: Result) -> None:
    referee = finding.baseline.referee
    if not (bench.reference and referee.reference):
        return
    try:
        holds = referee.holds_on_reference(finding.shown)
    except Stopped:
        holds = False
    referee.reference.close()
    if holds:
        result.reference = bench.reference.given
    else:
        result.caveats.append(f"it passed on {bench.reference.given}, but not in the final check")


def _note_noise(baseline: Baseline, result: Result) -> None:
    gate, experiment = baseline.gate, baseline.referee.here
    if isinstance(gate, IntermittentGate):
        result.caveats.append(
            f"the unchanged test fails in about {gate.rate:.0%} of its runs, so this result "
            "is statistical, and the command may need several tries"
        )
    elif count := gate.ledger.disagreements:
        tried = counted(gate.ledger.candidates, "candidate")
        result.notes.append(
            f"reruns disagreed on {count} of {tried}; no such rerun shrank anything"
        )
    if experiment.runners.isolated and not experiment.runners.tear_down_all:
        result.notes.append("state may leak from one rerun to the next, so each was set up afresh")
    if why := experiment.runners.narrowed:
        result.warnings.append(f"--minimize-jobs: went on with one runner, since {why}")
    describe_mishaps(result, experiment)
