"""The policy for a test that breaks a later one: what is left is the leak that it really has.

Dropping a clean-up would make a new leak. So we first find the step after which the later test is
broken for good. That step stays, with all that may be meant to undo it, and the steps before it
have to go on leaving the later test in peace. Here, a variant passes if the later test does.
"""

from __future__ import annotations

import ast
from dataclasses import replace

from ..inputs.candidate import Candidate
from ..remarks import Remark
from ..steps import syntax
from ..steps.code import TestCode, in_run_order
from ..steps.effects import THIRD_PARTY, Owner, seen_call
from ..steps.inlining import call_in
from ..steps.movable import Kept
from ..steps.plan import Plan, Site, Step, walk
from ..steps.syntax import is_assertion, names_in
from .constraints import Constraints, Freedom, Round, SearchEnd, Target, never
from .slicing import functions_called, relied_on
from .values import with_names_restored

_MOST_SINGLE_PROBES = 24


def for_values(target: Target) -> Constraints:
    code, plan, cuts = target.code, target.gate.original.plan, _Cuts(target)
    leak = cuts.find_leak()
    body = [step.site for step in cuts.body(plan)]
    before = set(body[: body.index(leak)]) if leak else set()
    later = (step.site for step in code.steps(plan) if step.site not in before)
    undoing = {site for site in later if _may_undo(code, site, leak)}
    anchors = frozenset(filter(None, [leak, *undoing]))

    def is_clean_before_the_leak(candidate: Candidate) -> bool:
        twin = leak and cuts.cut_at(candidate, leak)
        return twin is None or target.gate.passes(twin)

    edits = Round(
        may_trim=lambda s: s.site not in anchors, may_lose_arguments=never, may_lose_elements=never
    )
    constraints = Constraints(
        admits=is_clean_before_the_leak,
        freedom=Freedom.DATA,  # a name or a number says which case leaks, and reads best as it is
        kept=Kept(anchors),
        rounds=(edits,),
        is_safe=cuts.is_safe,
        releasable=cuts.local_patches,
        trigger=(leak,) if leak else (),
    )
    if not code.failing:
        return constraints
    # It has to pass once its own failure is fixed, so what that relies on stays as it is written.
    constraints = constraints.anchoring(relied_on(code, plan))
    return replace(constraints, freedom=Freedom.NONE, rounds=(Round(only_drops=True),))


def for_steps(target: Target, constraints: Constraints) -> Constraints:
    return constraints


def finish(target: Target, constraints: Constraints) -> Constraints:
    return constraints


def to_show(target: Target, smallest: Candidate) -> list[Candidate]:
    return [with_names_restored(smallest, target.gate.original, target.code)]


def doubts(target: Target, constraints: Constraints, end: SearchEnd) -> list[Remark]:
    return []


class _Cuts:
    """The test as far as one of its steps."""

    def __init__(self, target: Target) -> None:
        self._target, self._code, self._original = target, target.code, target.gate.original
        patches = self._code.protective - self._code.teardown
        sites = (step.site for step in self.body(self._original.plan) if step.site in patches)
        self.local_patches = frozenset(site for site in sites if _is_local_patch(self._code, site))

    def body(self, plan: Plan) -> list[Step]:
        return list(walk(plan.functions.get(self._code.facts.test or "", ())))

    def find_leak(self) -> Site | None:
        """Returns the step that leaks, or None if none is needed, as when a fixture leaks."""
        sites = [step.site for step in self.body(self._original.plan) if self._code.hits(step.site)]

        def is_clean_before(position: int) -> bool:
            cut = self.cut_at(self._original, sites[position])
            return cut is not None and self._target.gate.passes(cut)

        if not sites or not is_clean_before(low := 0):
            return None
        high = len(sites)
        while high - low > 1:  # from the end, since earlier steps may leak and then clean up
            probe = high - 1 if len(sites) - high < _MOST_SINGLE_PROBES else (low + high) // 2
            low, high = (probe, high) if is_clean_before(probe) else (low, probe)
        return sites[low]

    def cut_at(self, candidate: Candidate, site: Site) -> Candidate | None:
        """Returns the test up to that step. Clean-ups and protective steps beyond it stay."""
        body = self.body(plan := candidate.plan)
        start = next((n for n, step in enumerate(body) if step.site == site), len(body))
        for kept in (Kept(released=self.local_patches), Kept()):
            movable = self._target.movable.keeping(kept)
            later = set(movable.droppable(plan)).intersection(body[start:])
            if (cut := movable.without(plan, later)) and self.is_safe(cut):
                return candidate.with_plan(cut) if later else None
        return None

    def is_safe(self, plan: Plan) -> bool:
        """A patch can go only if nothing is left to run after it but other such patches."""
        kept = {step.site for step in self._code.steps(plan)}
        order = [step.site for step in walk(tuple(in_run_order(self._code, self._original.plan)))]
        gone = [n for n, site in enumerate(order) if site in self.local_patches - kept]
        return not gone or kept.intersection(order[gone[0] :]) <= self.local_patches


def _is_local_patch(code: TestCode, site: Site) -> bool:
    """Returns whether all that it does is to set something in this process."""
    effects = code.effects(site)
    is_simple = isinstance(code.statement(site), ast.Assign | ast.AugAssign | ast.Delete | ast.Expr)
    leaves = effects.talks_to_others or not effects.native.isdisjoint(("io", "_io", THIRD_PARTY))
    return is_simple and not leaves and not effects.is_unwatched


def _may_undo(code: TestCode, site: Site, leak: Site | None) -> bool:
    """Returns whether it could be meant to clean up after the step that leaks."""
    statement, effects = code.statement(site), code.effects(site)
    leaking = leak and code.statement(leak)
    texts, leaked = _texts(statement), _texts(leaking) if leaking else set()
    if is_assertion(statement) or (texts and leaked and texts.isdisjoint(leaked)):
        return False
    changes = (change for each in code.facts.effects.values() for change in each.globals.items())
    earlier = {(name, was) for name, (was, _) in changes}
    if any((name, now) in earlier for name, (_, now) in effects.globals.items()):
        return True
    if leak and effects.globals.keys() & code.effects(leak).globals.keys():
        return True
    if isinstance(statement, ast.Delete) or (leaking and _stored(statement) & _stored(leaking)):
        return True
    return _may_be_a_failed_clean_up(code, site, leak)


def _may_be_a_failed_clean_up(code: TestCode, site: Site, leak: Site | None) -> bool:
    """A step about state, with no data of its own, may be one. Doing too little may be the bug."""
    statement, effects = code.statement(site), code.effects(site)
    if not isinstance(statement, ast.Expr) or (call := call_in(statement)) is None:
        return False
    leaking = code.statement(leak) if leak else ast.Pass()
    if functions_called(statement) & functions_called(leaking):
        return True
    given = {ast.dump(node) for node in syntax.header(leaking)}
    if not all(ast.dump(each) in given or isinstance(each, ast.Name) for each in call.args):
        return False
    if (seen := seen_call(call)) is None or seen.owner is not Owner.PROJECT:  # we see less there
        return effects.enters_project or effects.leaves_python or effects.is_unwatched
    own = code.functions[site.function].locals & names_in([statement]).reads
    changes = effects.globals or effects.objects or effects.talks_to_others
    return bool(changes or own or effects.names_a_collection)


def _texts(statement: ast.stmt) -> set[str]:
    values = (getattr(node, "value", None) for node in syntax.header(statement))
    return {value for value in values if isinstance(value, str)}


def _stored(statement: ast.stmt) -> set[str]:
    nodes = (n for n in syntax.header(statement) if isinstance(n, ast.Attribute | ast.Subscript))
    return {syntax.dotted(node) for node in nodes if not isinstance(node.ctx, ast.Load)}
