"""The policy where the test passes nowhere. A smaller test has to go on meaning what it meant."""

from __future__ import annotations

from dataclasses import replace

from ..inputs.candidate import Candidate
from ..remarks import Doubt, Note, Phrase, Remark
from ..steps import syntax
from ..steps.dropping import unseen
from ..steps.movable import Kept
from ..steps.plan import Step
from ..values.inputs import subset
from ..values.passes.deletion import delete_elements, emptied, most_elements
from ..values.tree import identity
from . import common
from .constraints import (
    Constraints,
    Expectation,
    ExpectationKind,
    Freedom,
    Round,
    SearchEnd,
    Target,
    never,
)
from .discrepancy import Discrepancy
from .failure import Manner
from .reliance import Reliance
from .slicing import is_guard, may_be_picked_by_the_bug
from .values import free_values, safer_to_show

_SHORT_EXAMPLE = 1000  # characters; to shrink less than that is not worth a risk
_FIXED = (Freedom.STEADY, Freedom.NONE)
_SHORT_CONSTANTS, _FEW_ELEMENTS = 200, 12


def for_values(target: Target) -> Constraints:
    failing = target.failing
    has_raised = failing.manner is Manner.RAISED
    kept = Kept(unseen=unseen(target.code, target.gate.original.plan))
    common.leave_out_unreached(target, kept, drops_check=has_raised)
    constraints = Constraints(
        freedom=Freedom.ANY if target.has_rule else Freedom.REAL,
        kept=kept,
        rounds=(Round(),),
        only_data=not has_raised,
        keeps_arguments=True,  # a default, or an object that a factory makes up, may be wrong too
    )
    if failing.manner is Manner.NOT_REFUSED and not target.has_rule:
        return replace(constraints, freedom=Freedom.NONE, withheld=Phrase.LETS_THROUGH())
    found = common.read_expectation(target, constraints)
    constraints = replace(constraints, expectation=found)
    if found and (inferred := _with_inferred_value(target, constraints, found)):
        return inferred
    if target.has_rule or (has_raised and not failing.is_expecting):
        return constraints
    if found and (found.kind is ExpectationKind.PROPERTY or _expects_nothing(found)):
        return constraints
    holders = _holders(found) if found else []
    is_general = found is not None and found.kind is ExpectationKind.GENERAL
    why = Phrase.FITS_ONLY_THIS(line=failing.line, holders=holders)
    why = Phrase.NO_TWIN() if is_general or has_raised else why
    is_fixed = not is_general and ((found and found.holders) or _is_an_example(target, constraints))
    freedom = Freedom.NONE if is_fixed else Freedom.REAL if is_general else Freedom.STEADY
    return replace(constraints, freedom=freedom, withheld=why)


def _expects_nothing(found: Expectation) -> bool:
    """Returns True for a check like `errors == []`, which holds for no input at all."""
    if found.kind is not ExpectationKind.GENERAL or not found.operands:
        return False
    expected = found.operands[1]
    return not isinstance(expected, bool) and identity(expected) == identity(emptied(expected))


def _is_an_example(target: Target, constraints: Constraints) -> bool:
    """A few values that are written beside a check were chosen for it."""
    best = target.gate.best
    is_short = subset(best.inputs, best.names).size <= _SHORT_CONSTANTS
    is_in_the_code = is_short and {*best.names} <= {*best.in_the_code}
    is_beside = is_in_the_code and target.failing.manner is Manner.ASSERTED
    return is_beside and free_values(target, constraints).tree.size <= _SHORT_EXAMPLE


def _with_inferred_value(
    target: Target, constraints: Constraints, found: Expectation
) -> Constraints | None:
    """The expected value can be rebuilt if a wrong part comes from a few elements alone.

    One that needs many has only been moved, as by a limit, and may be right in its new place.
    """
    if (operands := common.rebuildable_operands(target, found)) is None:
        return None
    discrepancy = Discrepancy(*operands)
    is_explained = discrepancy.rebuilt(operands[0]) == (operands[1],)
    if found.kind is ExpectationKind.GENERAL or not (found.is_side_known and is_explained):
        return None
    inferred = replace(
        constraints, freedom=Freedom.INFERRED, discrepancy=discrepancy, keeps_arguments=False
    )
    gate, start = target.gate, target.gate.best

    def work() -> None:
        if common.rebuild_expected(target, found, discrepancy.expected_for):
            delete_elements(free_values(target, inferred).view(gate))

    def is_local(_: object) -> bool:
        return most_elements(free_values(target, inferred).tree) <= _FEW_ELEMENTS

    gate.tentatively(work, is_local, is_safe_halfway=False)
    return None if gate.best is start else inferred


def _holders(found: Expectation) -> list[str]:
    """Returns the inputs that make the expected value. Literals have no name."""
    return sorted(name for name in found.holders if found.operands and not name.startswith("@"))


def for_steps(target: Target, constraints: Constraints) -> Constraints:
    """The test's conditions on its inputs go only in a second round, once those rest."""
    common.omit_other_rows(target, constraints.kept)
    is_guided = constraints.twin and constraints.twin.support and not constraints.twin.is_gone
    found = constraints if is_guided else Reliance(target, constraints).assess()

    def passes_without_its_trigger(candidate: Candidate) -> bool:
        trigger = found.trigger
        return not trigger or common.passes_without(target, found.kept, candidate, trigger)

    rounds = tuple(_round(target, found, with_values=each) for each in (True, False))
    return replace(found, rounds=rounds, admits=passes_without_its_trigger)


def _round(target: Target, constraints: Constraints, *, with_values: bool) -> Round:
    code, anchors, is_steady = target.code, constraints.kept.anchors, constraints.is_steady
    failing = code.around(code.failing)
    asserted = target.failing.manner is not Manner.RAISED

    def is_firm(step: Step) -> bool:
        return step.site in anchors or step.site in failing

    def shapes_the_result(step: Step) -> bool:
        """An inferred value is right only for the output as the test's helpers present it."""
        is_inferred = constraints.freedom is Freedom.INFERRED
        return is_inferred and code.is_helper(step.site.function) and step.site not in failing

    def may_go(step: Step) -> bool:
        is_a_condition = with_values and is_guard(code, step, assertions=asserted)
        return not (is_a_condition or shapes_the_result(step))

    def may_trim(step: Step) -> bool:
        return may_go(step) and not is_firm(step) and not is_steady

    def may_lose_turns(step: Step) -> bool:
        is_free = not is_steady or step.site in failing or step.site not in anchors
        return is_free and not shapes_the_result(step)

    def may_flatten(step: Step) -> bool:
        # Once the bug is fixed, the code may go on to need what is around it.
        is_context = isinstance(code.statement(step.site), syntax.Try | syntax.With)
        is_check = asserted and step.site in failing  # as in `if wrong: raise`
        # It has run only in other turns of a loop, so no rerun shows what an edit does to it.
        is_later = any(f == step.site.function and n < step.site.number for f, n in code.failing)
        is_chosen = step.site not in failing and may_be_picked_by_the_bug(code, step, anchors)
        is_unseen = is_check or is_later or is_chosen or (is_context and is_firm(step))
        return not (with_values or is_unseen or shapes_the_result(step))

    return Round(
        with_values=with_values,
        may_go=may_go,
        may_lose_turns=may_lose_turns,
        may_flatten=may_flatten,
        may_trim=lambda step: may_trim(step) or common.is_unused_result(code, step),
        may_lose_arguments=may_trim,
        may_lose_elements=never if constraints.freedom in _FIXED else may_trim,
    )


finish = common.finish_steps
to_show = safer_to_show


def doubts(target: Target, constraints: Constraints, end: SearchEnd) -> list[Remark]:
    line, steps = target.failing.line, target.code.steps(end.smallest.plan)
    found: list[Remark] = []
    if constraints.freedom is Freedom.INFERRED and (end.values_moved or end.has_new_expectation):
        found.append(Doubt.INFERRED(line=line))
    if count := sum(step.site in constraints.held for step in steps):
        found.append(Note.STEPS_KEPT(count=count, line=line))
    return found
