"""The policy where the test passes nowhere. A smaller test has to go on meaning what it meant."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..remarks import Doubt, Note, Phrase, Remark
from ..steps import syntax
from ..steps.dropping import uncalled
from ..steps.movable import Kept
from ..steps.plan import Step
from ..values.inputs import subset
from ..values.kinds.instances import has_loose_state
from ..values.tree import Node, nodes
from .common import (
    finish_steps,
    is_unused_result,
    leave_out_unreached,
    omit_other_rows,
    passes_without,
    read_expectation,
    rebuild_expected,
    rebuildable_operands,
)
from .constraints import (
    Constraints,
    Expectation,
    ExpectationKind,
    Freedom,
    Reruns,
    Round,
    SearchEnd,
    Target,
)
from .dead_code import drop_dead_code
from .discrepancy import Discrepancy, sides_that_differ
from .failure import Manner
from .refusal import quotes_what_was_refused
from .reliance import with_needed_steps
from .slicing import is_guard, may_be_picked_by_the_bug
from .values import (
    Values,
    free_values,
    has_cut_an_element,
    with_blanks_filled,
    with_headers_restored,
    with_idle_files_restored,
    with_names_restored,
)

_SHORT_EXAMPLE = 1000  # characters; to shrink less than that is not worth a caveat
_SHORT_CONSTANTS = 200


def for_values(target: Target) -> Constraints:
    failing = target.failing
    has_raised = failing.manner is Manner.RAISED
    kept = Kept(unseen=uncalled(target.code, target.gate.original.plan))
    leave_out_unreached(target, kept, drops_check=has_raised)
    constraints = Constraints(
        kept=kept,
        rounds=(Round(),),
        only_data=not has_raised,
        # A smaller version of an example that was wrongly refused may be rightly refused.
        literals_frozen=failing.is_expecting or failing.is_refusal,
        keeps_words=True,
        is_valid=None if target.has_rule else functools.partial(_is_still_valid, target),
        keeps_arguments=True,  # a default, or an object that a factory makes up, may be wrong too
    )
    if failing.manner in (Manner.RAISED, Manner.STUMBLED) and not target.has_rule:
        admits = functools.partial(quotes_what_was_refused, target)
        constraints = replace(constraints, admits_values=admits)
    if failing.manner is Manner.NOT_REFUSED and not target.has_rule:
        return replace(constraints, freedom=Freedom.NONE, withheld=Phrase.LETS_THROUGH())
    if (found := read_expectation(target, constraints)) is None:
        return constraints
    constraints = replace(constraints, expectation=found)
    if discrepancy := _infer_expected(target, found):
        return replace(
            constraints, freedom=Freedom.INFERRED, discrepancy=discrepancy, keeps_arguments=False
        )
    if _are_like_literals(target, target.gate.best.names):
        constraints = _for_literals(target, constraints, found)
    if found.kind is not ExpectationKind.FIXED or target.has_rule:
        return constraints
    actual = found.seen.sides[1 - found.side]
    if found.holds_for_a_part and actual and actual.children[0] and not found.holders:
        return replace(constraints, freedom=Freedom.STEADY)
    why = Phrase.FITS_ONLY_THIS(line=failing.line, holders=_holders(found))
    return replace(constraints, freedom=Freedom.NONE, withheld=why)


def _for_literals(target: Target, constraints: Constraints, found: Expectation) -> Constraints:
    if _checks_an_example(target, found) and not found.is_condition:
        is_short = free_values(target, constraints).tree.size <= _SHORT_EXAMPLE
        return replace(constraints, literals_frozen=is_short or constraints.literals_frozen)
    if found.kind is ExpectationKind.PROPERTY and found.operands and constraints.is_valid:
        return replace(constraints, is_valid=functools.partial(_differs_alike, target, found))
    return constraints


def _is_still_valid(target: Target, original: Node, values: Values) -> bool:
    """Else we may have made an element that fails for a reason of its own, and always will."""
    if _refuses(target) and has_cut_an_element(values.tree, original):
        return False
    filled = dict.fromkeys(with_blanks_filled(values.tree, original))
    return not any(target.gate.passes(values.put(tree)) for tree in filled)


def _differs_alike(target: Target, found: Expectation, original: Node, values: Values) -> bool:
    """An example can look like a property. A part that has gone may rightly get a default."""
    assert target.failing.site
    assert found.operands
    seen = target.reruns.operands(values.put(values.tree), target.failing.site)
    now = replace(found, seen=seen).operands
    is_alike = not now or sides_that_differ(*now) <= sides_that_differ(*found.operands)
    return is_alike and _is_still_valid(target, original, values)


def _refuses(target: Target) -> bool:
    """The code has shown that it turns malformed inputs away like this."""
    failing = target.failing
    is_common = failing.is_refusal or target.reruns.failed_in_other_places
    return failing.has_a_status or bool(failing.own_exception and is_common)


def _infer_expected(target: Target, found: Expectation) -> Discrepancy | None:
    if (operands := rebuildable_operands(target, found)) is None:
        return None
    discrepancy = Discrepancy(*operands)
    is_explained = discrepancy.rebuilt(operands[0]) == (operands[1],)
    if found.kind is ExpectationKind.GENERAL or not (found.is_side_known and is_explained):
        return None
    is_rebuilt = rebuild_expected(target, found, discrepancy.expected_for)
    return discrepancy if is_rebuilt else None


def _holders(found: Expectation) -> list[str]:
    """The inputs that make the expected value. Literals have no name."""
    return sorted(name for name in found.holders if found.operands and not name.startswith("@"))


def for_steps(target: Target, constraints: Constraints) -> Constraints:
    """The test's conditions on its inputs go only in a second round, once those rest."""
    omit_other_rows(target, constraints.kept)
    found = with_needed_steps(target, constraints)

    def has_a_passing_twin(candidate: Candidate) -> bool:
        return not found.trigger or passes_without(target, found.kept, candidate, found.trigger)

    rounds = tuple(_round(target, found, with_values=each) for each in (True, False))
    return replace(found, rounds=rounds, admits=has_a_passing_twin)


def _round(target: Target, constraints: Constraints, *, with_values: bool) -> Round:
    code, anchors, is_steady = target.code, constraints.kept.anchors, constraints.is_steady
    failing = code.around(code.failing)
    asserted = target.failing.manner is not Manner.RAISED

    def is_firm(step: Step) -> bool:
        return step.site in anchors or step.site in failing

    def may_go(step: Step) -> bool:
        return not (with_values and is_guard(code, step, assertions=asserted))

    def may_trim(step: Step) -> bool:
        return may_go(step) and not is_firm(step) and not is_steady

    def may_flatten(step: Step) -> bool:
        # Once the bug is fixed, the code may go on to need what is around it.
        is_context = isinstance(code.statement(step.site), syntax.Try | syntax.With)
        is_check = asserted and step.site in failing  # as in `if wrong: raise`
        # It has run only in other turns of a loop, so no rerun shows what an edit does to it.
        is_later = any(f == step.site.function and n < step.site.number for f, n in code.failing)
        is_chosen = step.site not in failing and may_be_picked_by_the_bug(code, step, anchors)
        is_unseen = is_check or is_later or is_chosen or (is_context and is_firm(step))
        return not with_values and not is_unseen

    return Round(
        with_values=with_values,
        may_go=may_go,
        may_lose_turns=lambda s: not is_steady or s.site in failing or s.site not in anchors,
        may_flatten=may_flatten,
        may_trim=lambda step: may_trim(step) or is_unused_result(code, step),
        may_lose_arguments=may_trim,
    )


def finish(target: Target, constraints: Constraints) -> Constraints:
    return finish_steps(target, drop_dead_code(target, constraints))


def to_show(target: Target, smallest: Candidate) -> list[Candidate]:
    restored = with_names_restored(smallest, target.gate.original, target.code)
    forms = (with_headers_restored(restored, target.code), restored, smallest)
    return [with_idle_files_restored(each, target, smallest) for each in forms]


def doubts(target: Target, constraints: Constraints, end: SearchEnd) -> list[Remark]:
    line, steps = target.failing.line, target.code.steps(end.smallest.plan)
    found: list[Remark] = []
    if end.values_moved or end.has_new_expectation:
        found += filter(None, [_doubt_about_values(target, constraints, end)])
    is_trimmed = any(s.turns is not None or s.omitted for s in end.smallest.plan.steps)
    if constraints.doubtful - {step.site for step in steps} or (
        constraints.doubtful and is_trimmed
    ):
        found.append(Doubt.NEEDS_DROPPED_STEPS(line=line))
    if end.values_moved and not found and (not end.is_controlled or _is_unbacked(target, end)):
        found.append(Doubt.NONE_PASSED())
    if not found and not target.has_rule and (names := _with_loose_state(target, end.smallest)):
        found.append(Doubt.LOOSE_STATE(names=names))
    if count := sum(step.site in constraints.held for step in steps):
        found.append(Note.STEPS_KEPT(count=count, line=line))
    return found


def _with_loose_state(target: Target, smallest: Candidate) -> list[str]:
    """The inputs with an object whose attributes have changed, which might have had to agree."""
    known = functools.cache(lambda: set(nodes(target.gate.original.inputs)))
    return [
        name
        for name in smallest.changed_from(target.gate.original)
        if any(
            has_loose_state(n) and n not in known() for n in nodes(subset(smallest.inputs, [name]))
        )
    ]


def _doubt_about_values(target: Target, constraints: Constraints, end: SearchEnd) -> Remark | None:
    failing, reruns, found = target.failing, target.reruns, constraints.expectation
    if constraints.freedom is Freedom.INFERRED:
        return Doubt.INFERRED(line=failing.line)
    if target.has_rule:
        return None
    if failing.is_expecting:
        return Doubt.MAY_NOT_RAISE()
    if failing.manner is Manner.ASSERTED and found is None:
        return Doubt.UNREAD_CHECK(line=failing.line)
    if failing.manner is Manner.STUMBLED and reruns.failed_in_other_words:
        return Doubt.ALSO_REJECTS(what=Phrase.LINE_NUMBER(line=failing.line))
    if failing.own_exception and (failing.is_refusal or reruns.failed_in_other_places):
        return Doubt.ALSO_REJECTS(what=failing.own_exception)
    only_literals = _are_like_literals(target, end.smallest.changed_from(target.gate.original))
    if found and (
        constraints.freedom is Freedom.STEADY
        or not _is_general(found, reruns)
        or (only_literals and _checks_an_example(target, found))
    ):
        return Doubt.MAY_NOT_HOLD(line=failing.line, holders=_holders(found))
    return None


def _checks_an_example(target: Target, found: Expectation) -> bool:
    """Values that are written beside such a check were chosen for it, even if others pass too."""
    is_checked = target.failing.manner is Manner.ASSERTED and not target.has_rule
    return is_checked and found.kind is not ExpectationKind.PROPERTY


def _are_like_literals(target: Target, names: Collection[str]) -> bool:
    """Any such inputs are short constants of the test's module."""
    original = target.gate.original
    is_short = subset(original.inputs, names).size <= _SHORT_CONSTANTS
    return not names or (is_short and {*names} <= {*original.in_the_code})


def _is_general(found: Expectation, reruns: Reruns) -> bool:
    if found.kind is ExpectationKind.PROPERTY or found.holds_for_a_part or reruns.passed_with_data:
        return True
    return found.is_condition and reruns.last_passing is not None


def _is_unbacked(target: Target, end: SearchEnd) -> bool:
    """No variant passed, and an invalid value can cause this failure, or can hide behind it."""
    if target.has_rule or target.reruns.last_passing:
        return False
    only_literals = not end.smallest.changed_from(target.gate.original)  # often names and settings
    is_asserted = target.failing.manner is Manner.ASSERTED
    return is_asserted or target.reruns.failed_otherwise or only_literals
