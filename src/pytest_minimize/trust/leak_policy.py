"""Shrinking a test that breaks a later one, so that what is left is the leak that it really has.

Dropping a clean-up would make a new leak. So we first find the step after which the later test is
broken for good. That step stays, with all that may be meant to undo it, and the steps before it
have to go on leaving the later test in peace.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator

from ..inputs.candidate import Candidate
from ..search.view import Search, View
from ..steps.code import TestCode
from ..steps.dropping import Editor, drop_fixtures, drop_results, drop_statements, keep_parts
from ..steps.flattening import cut_turns, flatten, inline_helpers, unroll
from ..steps.leaks import is_local_patch, may_undo
from ..steps.movable import Dependencies, Movable
from ..steps.plan import Plan, Site, Step, walk
from ..values.inputs import resolved
from ..values.passes.schedule import shrink
from .effects import in_run_order, relied_on
from .value_policy import is_data
from .values import Values, slots

_MOST_SINGLE_PROBES = 24


class LeakPolicy:
    def __init__(
        self,
        code: TestCode,
        original: Candidate,
        only: Collection[str],
        is_harmless: Callable[[Candidate], bool],
    ) -> None:
        """`is_harmless` says whether the later test passes after a variant."""
        self.leak: Site | None = None
        self._code, self._only, self._is_harmless = code, only, is_harmless
        self._original = original
        self._dependencies = Dependencies(code, original.plan)
        self._local = {
            step.site
            for step in self._body(original.plan)
            if step.site in code.protective - code.teardown
            and is_local_patch(code.statement(step.site))
        }

    def assess(self) -> None:
        code, plan = self._code, self._original.plan
        self.leak = self._find_leak()
        leak = self.leak and code.statement(self.leak)
        body = [step.site for step in self._body(plan)]
        before = set(body[: body.index(self.leak)]) if self.leak else set()
        code.anchors.update(filter(None, [self.leak]))
        code.anchors.update(
            step.site
            for step in code.steps(plan)
            if step.site not in before and may_undo(code.statement(step.site), leak)
        )
        if code.failing:  # so that it passes once its own failure is fixed
            code.anchors |= relied_on(code, plan)

    def holds(self, candidate: Candidate) -> bool:
        twin = self.leak and self._cut_at(candidate, self.leak)
        return twin is None or self._is_harmless(twin)

    def shrink(self, search: Search[Candidate]) -> None:
        before = None
        while before != search.best.key:
            before = search.best.key
            if "inputs" in self._only and not self._code.failing:
                self._shrink_values(search)
            if "steps" in self._only:
                self._shrink_steps(search)

    def _shrink_steps(self, search: Search[Candidate]) -> None:
        def put(plan: Plan) -> Candidate | None:
            return search.best.with_plan(plan) if self._is_safe(plan) else None

        def is_free(step: Step) -> bool:
            return step.site not in self._code.anchors

        editor = Editor(View(search, search.best.plan, put), self._code, self._dependencies)
        drop_statements(editor, lambda step: True, dense=False)
        if self._code.failing:  # what its assertion relies on stays as it is written
            return
        with self._local_patches_unpinned():
            drop_statements(editor, lambda step: True, dense=False)
        drop_results(editor, ())
        drop_fixtures(editor)
        cut_turns(editor, lambda step: True)
        unroll(editor)
        inline_helpers(editor)
        flatten(editor, lambda step: True)
        keep_parts(editor, is_free)

    def _shrink_values(self, search: Search[Candidate]) -> None:
        code, best = self._code, search.best
        steps = code.steps(best.plan)
        protected = code.reads(step for step in steps if step.site in code.patches)
        # A name or a number says which case leaks, and reads best as it is.
        names = [n for n in best.names if n not in protected and is_data(resolved(best.inputs, n))]
        values = Values(best, names, [s for s in slots(code, best) if is_data(s.tree)])
        if values.tree.children:
            shrink(values.view(search))

    def _find_leak(self) -> Site | None:
        """None if the test's own statements are not needed, as when a fixture leaks."""
        body = self._body(self._original.plan)
        sites = [step.site for step in body if self._code.hits(step.site)]

        def is_clean_before(position: int) -> bool:
            cut = self._cut_at(self._original, sites[position])
            return cut is not None and self._is_harmless(cut)

        if not sites or not is_clean_before(low := 0):
            return None
        high = len(sites)
        while high - low > 1:  # from the end, since earlier steps may leak and then clean up
            probe = high - 1 if len(sites) - high < _MOST_SINGLE_PROBES else (low + high) // 2
            low, high = (probe, high) if is_clean_before(probe) else (low, probe)
        return sites[low]

    def _cut_at(self, candidate: Candidate, site: Site) -> Candidate | None:
        """The test as far as that step. Clean-ups and fences beyond it stay."""
        body = self._body(plan := candidate.plan)
        start = next((n for n, step in enumerate(body) if step.site == site), len(body))
        droppable = Movable(self._code, self._dependencies).droppable
        anchors, self._code.anchors = self._code.anchors, set()
        try:
            for unpinning in (self._local_patches_unpinned(), contextlib.nullcontext()):
                with unpinning:
                    later = set(droppable(plan)).intersection(body[start:])
                    cut = self._dependencies.without(plan, later)
                if cut and self._is_safe(cut):
                    return candidate.with_plan(cut) if later else None
        finally:
            self._code.anchors = anchors
        return None

    @contextlib.contextmanager
    def _local_patches_unpinned(self) -> Iterator[None]:
        self._code.protective -= self._local
        try:
            yield
        finally:
            self._code.protective |= self._local

    def _is_safe(self, plan: Plan) -> bool:
        """A patch can go only if nothing is left to run after it but other such patches."""
        code = self._code
        kept = {step.site for step in code.steps(plan)}
        order = [step.site for step in walk(tuple(in_run_order(code, self._original.plan)))]
        gone = [n for n, site in enumerate(order) if site in self._local - kept]
        return not gone or kept.intersection(order[gone[0] :]) <= self._local

    def _body(self, plan: Plan) -> list[Step]:
        return list(walk(plan.functions.get(self._code.facts.test or "", ())))
