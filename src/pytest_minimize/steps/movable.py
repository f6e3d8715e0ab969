"""Which steps of a plan may go, and what goes with them, so that no rerun meets a NameError."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from . import syntax
from .code import Fixture, TestCode
from .plan import Block, Form, Plan, Site, Step, walk
from .syntax import FunctionDef, names_in

Use = tuple[Site, str]  # a statement, and a name that it reads


@dataclass(frozen=True)
class Kept:
    """What a policy says about the steps, beyond those that never go."""

    anchors: frozenset[Site] = frozenset()  # without these, the failure could be another one
    unseen: Mapping[Site, Site] = field(default_factory=dict)  # go only with the step around
    released: frozenset[Site] = frozenset()  # protective steps that may go after all


class Movable:
    def __init__(self, code: TestCode, original: Plan) -> None:
        self.code = code
        self.kept = Kept()
        self._attributes = self._bound_attributes(original)
        blocks = original.functions.values()
        self._reassignments = dict(e for b in blocks for e in _reassignments(code, b, {}, set()))
        self._unfathomable: set[str] = set()  # names that seem undefined in the unchanged test
        self._unfathomable = {name for _, names in self._orphans(original) for name in names}

    def keeping(self, kept: Kept) -> Movable:
        other = copy.copy(self)
        other.kept = kept
        return other

    @property
    def pinned(self) -> set[Site]:
        return self.code.protective - self.kept.released | self.code.asked

    @property
    def firm(self) -> set[Site]:
        """Returns the statements that stay, and so keep their fixture."""
        return {*self.pinned, *self.code.failing, *self.kept.anchors, *self.code.seeding}

    @property
    def required(self) -> set[Site]:
        return self.code.around(self.firm | self.code.yielding)

    def droppable(self, plan: Plan) -> list[Step]:
        code, needed = self.code, self.needed(plan)
        return [
            step
            for step in self.editable(plan)
            if step not in needed
            and not self._cleans_up(step)
            and not code.is_structural(step.site)
            and not self._ends_a_loop(step)
        ]

    def editable(self, plan: Plan) -> list[Step]:
        code = self.code
        firm, whole = self.pinned.union(self.kept.unseen), code.whole_functions
        return [s for s in code.steps(plan) if s.site not in firm and s.site.function not in whole]

    def needed(self, plan: Plan) -> set[Step]:
        code = self.code
        required, steps = self.required, code.steps(plan)
        fixed = {step for step in steps if step.site in required}
        outermost = (step for _, block in code.running(plan) for step in block)
        results = {step for step in outermost if code.is_structural(step.site)}
        return fixed | self.definitions_for(plan, fixed | results)

    def _cleans_up(self, step: Step) -> bool:
        """Returns whether it tears down. A finalizer's `def` may go only after its body has."""
        is_function = isinstance(self.code.statement(step.site), FunctionDef)
        body = (inner for block in step.blocks for inner in block if is_function)
        return any(each.site in self.code.teardown for each in (step, *body))

    def _ends_a_loop(self, step: Step) -> bool:
        """Returns whether it is like `n += 1`, without which a rerun would only hang."""
        around = map(self.code.statement, self.code.around([step.site]) - {step.site})
        tested = names_in(loop.test for loop in around if isinstance(loop, ast.While)).reads
        return bool(tested & self.code.header(step).names.binds)

    def without(
        self, plan: Plan, steps: Iterable[Step] = (), fixtures: Iterable[str] = ()
    ) -> Plan | None:
        """Returns the plan without these and what needs them, or None if that may not go."""
        dropped = plan.dropped.union(fixtures)
        return self.settled(replace(plan.edited(dict.fromkeys(steps, ())), dropped=dropped))

    def settled(self, plan: Plan) -> Plan | None:
        code = self.code
        while orphans := dict(self._orphans(plan)):
            required, unseen = self.required, self.kept.unseen
            owners = {unseen[step.site] for step in orphans if step.site in unseen}
            orphans |= {step: set() for step in plan.steps if step.site in owners}
            for step, missing in orphans.items():
                function = code.functions[step.site.function]
                is_top = function.parents[step.site.number] is None
                is_fixed = step.site in required or step.site.function in code.whole_functions
                if is_fixed or (is_top and code.is_structural(step.site)):
                    return None
                if step.site in code.teardown:  # it may also tear down what is still there
                    own = code.header(step).names.reads & (function.locals | self._attributes)
                    if not own <= missing:
                        return None
            plan = plan.edited(dict.fromkeys(orphans, ()))
        return plan

    def definitions_for(self, plan: Plan, users: Collection[Step]) -> set[Step]:
        """Returns the steps that these need, since nothing else binds what they read."""
        steps = self.code.steps(plan)
        binds = {step: self._scoped(step, self.code.header(step).names.binds) for step in steps}
        counts = Counter(name for names in binds.values() for name in names)
        binder = {n: step for step, names in binds.items() for n in names if counts[n] == 1}
        sites = Counter(step.site for step in steps)
        at = {step.site: step for step in steps if sites[step.site] == 1}
        found, pending = set[Step](), list(users)
        while pending:
            step = pending.pop()
            reads = self.code.header(step).names.reads
            own = [binder.get(name) for name in self._scoped(step, reads)]
            own += (at.get(self._reassignments.get((step.site, n), step.site)) for n in reads)
            pending += (new := {each for each in own if each and each is not step} - found)
            found |= new
        return found

    def fixtures_read(self, steps: Iterable[Step]) -> set[str]:
        """Returns the fixtures whose values these steps use."""
        code = self.code
        own = (step for step in steps if not code.is_helper(step.site.function))
        read = {name for s in own for name in code.header(s).names.reads & code.parameters(s.site)}
        return read & {fixture.name for fixture in code.facts.fixtures}

    def fixtures(self, plan: Plan) -> list[Fixture]:
        return [f for f in self.code.facts.fixtures if f.name not in plan.dropped]

    @staticmethod
    def _scoped(step: Step, names: set[str]) -> list[tuple[str, str]]:
        return [("" if "." in name else step.site.function, name) for name in names]

    def _bound_attributes(self, plan: Plan) -> set[str]:
        binds = (self.code.header(step).names.binds for step in self.code.steps(plan))
        return {name for names in binds for name in names if "." in name}

    def _orphans(self, plan: Plan) -> Iterator[tuple[Step, set[str]]]:
        gone = self._attributes - self._bound_attributes(plan)
        for key, block in self.code.running(plan):
            dropped = set() if self.code.is_helper(key) else plan.dropped
            yield from self._orphans_in_function(key, block, gone, dropped)

    def _orphans_in_function(
        self, key: str, block: Block, gone: set[str], dropped: Collection[str]
    ) -> Iterator[tuple[Step, set[str]]]:
        code = self.code
        function = code.functions[key]
        given = set(syntax.parameters(function.definition))
        undefined = function.locals - given | given.intersection(dropped) | gone

        def bound_in(steps: Block) -> set[str]:
            return {name for step in walk(steps) for name in code.header(step).names.binds}

        bound = {(s.site, name) for s in walk(block) for name in code.header(s).names.binds}

        def is_stale(site: Site, name: str) -> bool:
            source = self._reassignments.get((site, name))
            return source is not None and (source, name) not in bound

        def visit(steps: Block, undefined: set[str]) -> Iterator[tuple[Step, set[str]]]:
            for step in steps:
                names, statement = code.header(step).names, code.statement(step.site)
                if missing := {n for n in names.reads if n in undefined or is_stale(step.site, n)}:
                    yield step, missing
                    continue
                undefined -= names.binds
                for inner in step.blocks:
                    if step.form is Form.INLINED and step.helper:
                        yield from self._orphans_in_function(step.helper, inner, gone, ())
                    elif isinstance(statement, syntax.FunctionDef):  # it may run at any later time
                        yield from visit(inner, undefined - (bound_in(block) - bound_in(inner)))
                    else:
                        yield from visit(inner, undefined)

        yield from visit(block, undefined - self._unfathomable)


def _reassignments(
    code: TestCode, block: Block, sources: dict[str, Site], bound: set[str]
) -> Iterator[tuple[Use, Site]]:
    """Yields each use of a name that is assigned anew, with the assignment that it has to see.

    Without that one, a step would still run, but on the object of an earlier part of the test.
    """
    for step in block:
        names, statement = code.header(step).names, code.statement(step.site)
        yield from (((step.site, name), sources[name]) for name in names.reads & sources.keys())
        if isinstance(statement, ast.Assign | ast.AnnAssign | syntax.With):
            sources.update(dict.fromkeys(names.binds & bound - names.reads, step.site))
        bound |= names.binds
        for inner in step.blocks:
            if isinstance(statement, syntax.FunctionDef):
                yield from _reassignments(code, inner, {}, set())
            else:  # only a `with` is sure to run its block
                own = sources if isinstance(statement, syntax.With) else dict(sources)
                yield from _reassignments(code, inner, own, bound)
