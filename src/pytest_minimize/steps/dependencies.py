"""Following definitions and uses, so that no rerun is spent on a NameError."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from . import syntax
from .facts import Fixture
from .plan import Block, Form, Plan, Site, Step, walk
from .program import Program
from .reassignments import reassignments


class Dependencies:
    def __init__(self, program: Program, original: Plan) -> None:
        self._program = program
        self._attributes = self._bound_attributes(original)
        self._reassignments = dict(reassignments(program, original))
        self._unfathomable: set[str] = set()  # names that seem undefined in the unchanged test
        self._unfathomable = {name for _, names in self._orphans(original) for name in names}

    def without(
        self, plan: Plan, steps: Iterable[Step] = (), fixtures: Iterable[str] = ()
    ) -> Plan | None:
        """The plan without these, and without what needs them. None if that may not go."""
        dropped = plan.dropped.union(fixtures)
        return self.settled(replace(plan.edited(dict.fromkeys(steps, ())), dropped=dropped))

    def settled(self, plan: Plan) -> Plan | None:
        program = self._program
        while orphans := dict(self._orphans(plan)):
            required = program.required()
            owners = {program.unseen[step.site] for step in orphans if step.site in program.unseen}
            orphans |= {step: set() for step in plan.steps if step.site in owners}
            for step, missing in orphans.items():
                script = program.scripts[step.site.routine]
                is_top = script.parents[step.site.number] is None
                is_fixed = step.site in required or step.site.routine in program.whole_routines
                if is_fixed or (is_top and program.is_structural(step.site)):
                    return None
                if step.site in program.teardown:  # it may also tear down what is still there
                    own = program.header(step).names.reads & (script.locals | self._attributes)
                    if not own <= missing:
                        return None
            plan = plan.edited(dict.fromkeys(orphans, ()))
        return plan

    def definitions_for(self, plan: Plan, users: Collection[Step]) -> set[Step]:
        """The steps that these cannot do without, since nothing else binds what they read."""
        steps = self._program.steps(plan)
        binds = {step: self._scoped(step, self._program.header(step).names.binds) for step in steps}
        counts = Counter(name for names in binds.values() for name in names)
        binder = {
            name: step for step, names in binds.items() for name in names if counts[name] == 1
        }
        sites = Counter(step.site for step in steps)
        at = {step.site: step for step in steps if sites[step.site] == 1}
        found, pending = set[Step](), list(users)
        while pending:
            step = pending.pop()
            reads = self._program.header(step).names.reads
            own = [binder.get(name) for name in self._scoped(step, reads)]
            own += (at.get(self._reassignments.get((step.site, n), step.site)) for n in reads)
            pending += (new := {each for each in own if each and each is not step} - found)
            found |= new
        return found

    def fixtures_read(self, plan: Plan, steps: Iterable[Step]) -> set[str]:
        """The fixtures whose values these steps use."""
        names = {fixture.name for fixture in self._program.facts.fixtures}
        return {
            name
            for step in steps
            if not self._program.is_helper(step.site.routine)
            for name in self._program.header(step).names.reads & names
            if name in syntax.parameters(self._program.scripts[step.site.routine].function)
        }

    def fixtures(self, plan: Plan) -> list[Fixture]:
        return [f for f in self._program.facts.fixtures if f.name not in plan.dropped]

    @staticmethod
    def _scoped(step: Step, names: set[str]) -> list[tuple[str, str]]:
        return [("" if "." in name else step.site.routine, name) for name in names]

    def _bound_attributes(self, plan: Plan) -> set[str]:
        binds = (self._program.header(step).names.binds for step in self._program.steps(plan))
        return {name for names in binds for name in names if "." in name}

    def _orphans(self, plan: Plan) -> Iterator[tuple[Step, set[str]]]:
        gone = self._attributes - self._bound_attributes(plan)
        for key, block in self._program.running(plan):
            dropped = set() if self._program.is_helper(key) else plan.dropped
            yield from self._orphans_in_routine(key, block, gone, dropped)

    def _orphans_in_routine(
        self, key: str, block: Block, gone: set[str], dropped: Collection[str]
    ) -> Iterator[tuple[Step, set[str]]]:
        program = self._program
        script = program.scripts[key]
        given = set(syntax.parameters(script.function))
        undefined = (
            script.locals - given | given.intersection(dropped) | gone
        ) - self._unfathomable

        def bound_in(steps: Block) -> set[str]:
            return {name for step in walk(steps) for name in program.header(step).names.binds}

        bound = {(s.site, name) for s in walk(block) for name in program.header(s).names.binds}

        def is_stale(site: Site, name: str) -> bool:
            source = self._reassignments.get((site, name))
            return source is not None and (source, name) not in bound

        def visit(steps: Block, undefined: set[str]) -> Iterator[tuple[Step, set[str]]]:
            for step in steps:
                names, statement = program.header(step).names, program.statement(step.site)
                if missing := {n for n in names.reads if n in undefined or is_stale(step.site, n)}:
                    yield step, missing
                    continue
                undefined -= names.binds
                for inner in step.blocks:
                    if step.form is Form.INLINED and step.helper:
                        yield from self._orphans_in_routine(step.helper, inner, gone, ())
                    elif isinstance(statement, syntax.Function):  # it may run at any later time
                        yield from visit(inner, undefined - (bound_in(block) - bound_in(inner)))
                    else:
                        yield from visit(inner, undefined)

        yield from visit(block, undefined)
