"""The policy where the test is known to pass somewhere. Whatever passes there is a fair test."""

from __future__ import annotations

from dataclasses import replace

from ..remarks import Remark
from ..search.view import attempt
from ..steps.literals import is_literal
from ..steps.movable import Kept
from ..steps.plan import Form
from ..values.tree import Node
from . import common
from .constraints import Constraints, Expectation, Round, SearchEnd, Target
from .discrepancy import Discrepancy
from .expectation import is_opaque
from .failure import Manner
from .values import safer_to_show


def for_values(target: Target) -> Constraints:
    has_raised = target.failing.manner in (Manner.RAISED, Manner.STUMBLED)
    common.leave_out_unreached(target, Kept(), drops_check=has_raised)
    code = target.code
    failing = code.around(code.failing)
    edits = Round(may_trim=lambda s: s.site not in failing or common.is_unused_result(code, s))
    constraints = Constraints(rounds=(edits,))
    found = common.read_expectation(target, constraints)
    discrepancy = _take_expected_from_there(target, found) if found else None
    return replace(constraints, expectation=found, discrepancy=discrepancy)


def _take_expected_from_there(target: Target, found: Expectation) -> Discrepancy | None:
    if (operands := common.rebuildable_operands(target, found)) is None:
        return None
    is_neutral = not getattr(operands[1], "children", operands[1]) or operands[1] is True
    if is_neutral and not found.holders and not is_opaque(found.seen.sides[found.side]):
        return None
    discrepancy, is_known = Discrepancy(*operands), False

    def expected(actual: Node, there: Node | None) -> Node | None:
        nonlocal discrepancy
        assert there
        pair = actual.children[0], there.children[0]
        if not is_known:  # a snapshot shows its value only through the reference
            discrepancy = Discrepancy(*pair)
        return there if discrepancy.is_part_of_it(*pair) else None

    is_known = common.rebuild_expected(target, found, expected)
    return discrepancy if is_known else None


def for_steps(target: Target, constraints: Constraints) -> Constraints:
    common.omit_other_rows(target, constraints.kept)
    return constraints


def finish(target: Target, constraints: Constraints) -> Constraints:
    """A literal that still fits reads better than the reference's spelling of its value."""
    gate, found = target.gate, constraints.expectation
    if found and found.comparison and is_literal(found.comparison[:2][found.side]):
        for step in (step for step in gate.best.plan.steps if step.form is Form.PROBING):
            written = replace(step, form=Form.WRITTEN, part=None)
            attempt(gate, gate.best.with_plan(gate.best.plan.edited({step: (written,)})))
    return common.finish_steps(target, constraints)


to_show = safer_to_show


def doubts(target: Target, constraints: Constraints, end: SearchEnd) -> list[Remark]:
    return []
