"""A test's code as a whole: which steps depend on which, and which may never go."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from . import fences, repeatability, syntax
from .facts import Facts, Fixture, Line
from .names import Names, names_in
from .plan import Block, Form, Plan, Site, Step, walk
from .render import Renderer
from .script import Script

_JUMPS = ast.Return | ast.Raise | ast.Break | ast.Continue | ast.Global | ast.Nonlocal


class Position(NamedTuple):
    """A frame of the failure's traceback."""

    file: str
    line: int
    columns: tuple[int | None, ...]


class Header(NamedTuple):
    names: Names
    slots: frozenset[int]  # the literals that it still shows


class Program:
    def __init__(
        self, facts: Facts, traceback: Iterable[Position], keep: Collection[str], *, guarded: bool
    ) -> None:
        """`keep` names the fixtures that the user wants left alone."""
        self.facts = facts
        self.scripts = facts.scripts
        self._mentioned = functools.cache(self._find_mentioned)
        self._renderer = Renderer(self.scripts)
        self._headers: dict[object, Header] = {}
        self.failing = dict(self._failing(traceback))  # from the outermost call inwards
        self.asked = self._sites(lambda s: self._on_lines(s, {(s.file, n) for n in s.kept_lines}))
        self.closing = self._sites(fences.teardown)
        self.teardown = self.closing if guarded else set()  # goes only with what it tears down
        self.patches = self._fences(facts.fences) if guarded else set()
        self.fences = self._fences(facts.fences | facts.effects) if guarded else set()
        self.steadying = set(filter(self.hits, self._sites(repeatability.steadying)))
        self.anchors: set[Site] = set()  # without these, the failure could be another one
        self.unseen: dict[Site, Site] = {}  # steps that go only with this inner function
        self.anchored_fixtures: set[str] = set()
        self.whole_fixtures = set(keep)
        self.whole_routines = {f.routine for f in facts.fixtures if f.name in {*keep, *facts.data}}
        self.fencing_fixtures = {f.name for f in facts.fixtures if guarded and self._is_fencing(f)}

    def statement(self, site: Site) -> ast.stmt:
        return self.scripts[site.routine].statements[site.number]

    def hits(self, site: Site) -> int:
        """At least as many as the times that it ran, and 0 only if it never did."""
        script = self.scripts[site.routine]
        statement = script.statements[site.number]
        if script.atomic or isinstance(statement, ast.Global | ast.Nonlocal):
            return 1
        return max(self.facts.hits.get((script.file, n), 0) for n in script.lines(site.number))

    def around(self, sites: Iterable[Site]) -> set[Site]:
        """These statements, and those that hold them."""
        return {Site(r, n) for r, number in sites for n in self.scripts[r].lineage(number)}

    def header(self, step: Step) -> Header:
        key = (step.site, step.form, step.part, step.omitted, step.expected and step.expected.side)
        if key not in self._headers:
            statements = self._renderer.header(replace(step, turns=None))
            names = names_in(statements)
            for function in (s for s in statements if isinstance(s, syntax.Function)):
                names.binds.update(syntax.parameters(function))
            self._headers[key] = Header(names, frozenset(self._renderer.slots))
        return self._headers[key]

    def reads(self, block: Iterable[Step]) -> set[str]:
        return {name for step in block for name in self.header(step).names.reads}

    def running(self, plan: Plan) -> Iterator[tuple[str, Block]]:
        """The routines that something still calls."""
        idle = {f.routine for f in self.facts.fixtures if f.name in plan.dropped}
        helpers = {key for key in plan.routines if self.is_helper(key)}
        live = [key for key in plan.routines if key not in idle and key not in helpers]
        for key in live:  # the list grows meanwhile
            steps = (s for s in walk(plan.routines[key]) if s.form is not Form.INLINED)
            called = {name for step in steps for name in self._mentioned(step.site)}
            live += (found := [h for h in helpers if self.scripts[h].name in called])
            helpers.difference_update(found)
        return ((key, block) for key, block in plan.routines.items() if key in live)

    def steps(self, plan: Plan) -> list[Step]:
        return [step for _, block in self.running(plan) for step in walk(block)]

    def is_helper(self, key: str) -> bool:
        return key in self._helpers

    def is_called_by_pytest(self, key: str) -> bool:
        entries = (self.facts.test, *(fixture.routine for fixture in self.facts.fixtures))
        return key in entries or self.scripts[key].is_hook

    @functools.cached_property
    def _helpers(self) -> set[str]:
        """Called by name from other test code."""
        mentioned = {
            name
            for key, script in self.scripts.items()
            for number in range(len(script.statements))
            for name in self._mentioned(Site(key, number)) - {script.name}
        }
        return {
            key
            for key, script in self.scripts.items()
            if script.name in mentioned and not self.is_called_by_pytest(key)
        }

    def _find_mentioned(self, site: Site) -> set[str]:
        nodes = syntax.header(self.statement(site))
        return {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}

    @property
    def pinned(self) -> set[Site]:
        """The statements that are never dropped or shrunk."""
        return self.fences | self.asked

    def is_structural(self, site: Site) -> bool:
        """It only goes together with the statement around it."""
        statement = self.statement(site)
        return isinstance(statement, _JUMPS) or syntax.yields(statement)

    def firm(self) -> set[Site]:
        """The statements that stay, and so keep their fixture."""
        return {*self.pinned, *self.failing, *self.anchors, *self.steadying}

    def required(self) -> set[Site]:
        return self.around(self.firm() | self.yielding)

    @functools.cached_property
    def yielding(self) -> set[Site]:
        """The statements that make a routine a generator."""
        found = self._sites(lambda s: (n for n, x in enumerate(s.statements) if syntax.yields(x)))
        return {site for site in found if not self.scripts[site.routine].is_nested(site.number)}

    def _failing(self, traceback: Iterable[Position]) -> Iterator[tuple[Site, Position]]:
        seen = set()
        for position in traceback:
            column = position.columns[0] if position.columns else None
            for key, script in self.scripts.items():
                if script.file == position.file and key not in self.facts.tools:
                    number = script.at(position.line, column)
                    if number is not None and Site(key, number) not in seen:
                        seen.add(Site(key, number))
                        yield Site(key, number), position

    def _sites(self, numbers: Callable[[Script], Iterable[int]]) -> set[Site]:
        return {Site(key, n) for key, script in self.scripts.items() for n in numbers(script)}

    def _on_lines(self, script: Script, lines: Collection[Line]) -> Iterator[int]:
        for number in range(len(script.statements)):
            if any((script.file, line) in lines for line in script.lines(number)):
                yield number

    def _fences(self, lines: set[Line]) -> set[Site]:
        """With the calls of helpers that hold one, and with what gives one its arguments."""
        found = self._sites(fences.fences)
        found |= self._sites(lambda script: self._on_lines(script, lines))
        steps = (step for script in self.scripts.values() for step in walk(script.block))
        names = {step.site: self.header(step).names for step in steps}
        while True:
            holders = {self.scripts[r].name for r, _ in found if self._is_called(r)}
            read = defaultdict(set)
            for site in found:
                for name in names[site].reads:
                    read["" if "." in name else site.routine].add(name)
            more = {
                site
                for site in names.keys() - found
                if holders & self._called(site)
                or (self._defines(site, names[site]) & (read[site.routine] | read[""]))
            }
            more |= self._results_read_by(found, names) - found
            if not more:
                return {site for site in found if self.hits(site) or site in self.closing}
            found |= more

    def _results_read_by(self, sites: set[Site], names: dict[Site, Names]) -> set[Site]:
        """The `return` or `yield` of each fixture that these read. A mock's data is left out."""
        firm = (site for site in sites if not fences.feeds_a_mock(self.statement(site)))
        read = {
            name
            for site in firm
            for name in names[site].reads
            if name in syntax.parameters(self.scripts[site.routine].function)
        }
        routines = {fixture.routine for fixture in self.facts.fixtures if fixture.name in read}
        return {site for site in names if site.routine in routines and self.is_structural(site)}

    def _is_fencing(self, fixture: Fixture) -> bool:
        """It holds a fence, or its teardown cleans up more than it made itself."""
        if fixture.routine is None or not fixture.ran:
            return False
        script = self.scripts[fixture.routine]
        cleaning = [step for step in walk(script.block) if step.site in self.teardown]
        return any(routine == script.key for routine, _ in self.fences) or any(
            not self.header(step).names.reads & script.locals
            and not syntax.is_pure(self.statement(step.site))
            and self._called(step.site) != {"", "print"}
            for step in cleaning
        )

    def _is_called(self, key: str) -> bool:
        nested = any(isinstance(s, syntax.Function) for s in self.scripts[key].statements)
        return self.is_helper(key) or nested or self.scripts[key].name.lower().endswith("setup")

    def _called(self, site: Site) -> set[str]:
        return set(map(syntax.callee, syntax.header(self.statement(site))))

    def _defines(self, site: Site, names: Names) -> set[str]:
        targets = getattr(self.statement(site), "targets", ())
        filled = {syntax.dotted(t) for t in targets if isinstance(t, ast.Subscript)}
        return names.binds | filled
