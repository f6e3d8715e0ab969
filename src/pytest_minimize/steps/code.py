"""A test's code as a whole: what one run showed of it, and which steps may never go."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from . import protection, syntax
from .effects import Effects
from .function import Function
from .literals import free_literals, takes_a_limit
from .plan import Block, Form, Plan, Site, Step, walk
from .render import Renderer
from .syntax import Names, names_in

Line: TypeAlias = tuple[str, int]  # a file, and a line in it
_JUMPS = ast.Return | ast.Raise | ast.Break | ast.Continue | ast.Global | ast.Nonlocal


class Fixture(NamedTuple):
    name: str
    function: str | None  # None if it belongs to a plugin, or its source cannot be used
    requests: tuple[str, ...]
    scope: str = "function"
    is_own: bool = True  # the project defines it
    is_parameter: bool = False  # pytest's stand-in for a direct one
    ran: bool = True


class FileUse(NamedTuple):
    """How a test came to read a data file, or the files of a folder."""

    lines: set[Line]
    is_opened: bool  # else its path was only handed to a library
    is_read_last: bool  # by the test, once the code under test had done all its work
    is_placed_by_the_test: bool  # else the project's code finds it beside itself


@dataclass
class Facts:
    functions: dict[str, Function] = field(default_factory=dict)  # in the order that they first ran
    test: str | None = None  # the key of the test's own function
    fixtures: list[Fixture] = field(default_factory=list)  # in the order of their set-up
    hits: dict[Line, int] = field(default_factory=dict)  # in the order that they first ran
    effects: dict[Line, Effects] = field(default_factory=dict)
    outside: set[Line] = field(default_factory=set)  # running when files or variables changed
    file_uses: dict[str, FileUse] = field(default_factory=dict)  # by the name of the input
    orders_a_set: bool = False  # so the hash seed may matter
    still_changed: set[str] = field(default_factory=set)  # the globals, once the test was over
    reads_the_date: bool = False
    holding_today: list[str] = field(default_factory=list)  # globals that it names
    chances: set[str] | None = None  # who read a clock or drew at random; None if unknown
    files: set[str] = field(default_factory=set)  # of test code
    left_whole: dict[str, str] = field(default_factory=dict)  # the reason, by function
    tools: set[str] = field(default_factory=set)  # functions that are neither edited nor listed
    data: set[str] = field(default_factory=set)  # the fixtures that only make an input's value


class Position(NamedTuple):
    """A frame of the failure's traceback."""

    file: str
    line: int
    columns: tuple[int | None, ...]


class Header(NamedTuple):
    names: Names
    slots: frozenset[int]  # the literals that it still shows


class TestCode:
    def __init__(
        self,
        facts: Facts,
        traceback: Iterable[Position],
        keep: Collection[str],
        *,
        guarded: bool,
        whole: Collection[str] = (),
    ) -> None:
        """`keep` names the fixtures to leave alone, and `whole` further functions."""
        self.facts = facts
        self.functions = facts.functions
        self._mentioned = functools.cache(self._find_mentioned)
        self.effects = functools.cache(self._effects)
        self._renderer = Renderer(self.functions)
        self._headers: dict[object, Header] = {}
        self.failing = dict(self._failing(traceback))  # from the outermost call inwards
        self.asked = self._sites_where(self._has_a_keep_comment)
        idle = filter(self._cleans_up_nothing, self._sites(protection.in_a_finally))
        self.closing = self._sites(protection.teardown).difference(idle)
        self.teardown = self.closing if guarded else set()  # goes only with what it tears down
        patching = self._sites(protection.protective) | self._sites_where(self._protects)
        outside = self.sites_on(facts.outside)
        self.patches = self._protective(patching) if guarded else set()
        self.protective = self._protective(patching | outside) if guarded else set()
        self._acting = patching | outside
        # Without one, a variant runs on chance, and shrinks to values that fail only now.
        self.seeding = self._sites_where(lambda site: self.effects(site).seeds)
        self.whole_fixtures = set(keep)
        as_they_are = {*keep, *facts.data}
        self.whole_functions = {f.function for f in facts.fixtures if f.name in as_they_are}
        self.whole_functions.update(whole)
        protective = filter(self._is_protective, facts.fixtures if guarded else ())
        self.protective_fixtures = {fixture.name for fixture in protective}

    def set_steps_open(self, fixture: Fixture, *, is_open: bool) -> None:
        """Chooses what shrinks of a fixture that only makes data: its steps, or its value."""
        if is_open:
            self.facts.data.discard(fixture.name)
            self.whole_functions.discard(fixture.function)
        else:
            self.facts.data.add(fixture.name)
            self.whole_functions.add(fixture.function)

    def statement(self, site: Site) -> ast.stmt:
        return self.functions[site.function].statements[site.number]

    def expressions(self, site: Site) -> list[ast.expr | ast.keyword]:
        return self.functions[site.function].expressions(site.number)

    def parameters(self, site: Site) -> set[str]:
        """Returns the parameters of the function that holds the statement."""
        return set(syntax.parameters(self.functions[site.function].definition))

    def lines(self, site: Site) -> list[Line]:
        function = self.functions[site.function]
        return [(function.file, line) for line in function.lines(site.number)]

    def hits(self, site: Site) -> int:
        """Returns at least the times that it ran, and 0 only if it never did."""
        is_declaration = isinstance(self.statement(site), ast.Global | ast.Nonlocal)
        if is_declaration or self.functions[site.function].atomic:
            return 1
        return max(self.facts.hits.get(line, 0) for line in self.lines(site))

    def around(self, sites: Iterable[Site]) -> set[Site]:
        """Returns these statements, and those that hold them."""
        return {Site(r, n) for r, number in sites for n in self.functions[r].lineage(number)}

    def sites_on(self, lines: Collection[Line]) -> set[Site]:
        return self._sites_where(lambda site: any(line in lines for line in self.lines(site)))

    def header(self, step: Step) -> Header:
        side = step.expected and step.expected.side
        key = (step.site, step.form, step.part, step.omitted, step.computed, side)
        if key not in self._headers:
            statements = self._renderer.header(replace(step, turns=None))
            names = names_in(statements)
            for function in (s for s in statements if isinstance(s, syntax.FunctionDef)):
                names.binds.update(syntax.parameters(function))
            slots = self._renderer.slots
            slots = slots if step.form is Form.TURN else slots & self._free_slots(step)
            self._headers[key] = Header(names, frozenset(slots))
        return self._headers[key]

    def reads(self, block: Iterable[Step]) -> set[str]:
        return {name for step in block for name in self.header(step).names.reads}

    def running(self, plan: Plan) -> Iterator[tuple[str, Block]]:
        """Yields the functions that something still calls."""
        idle = {f.function for f in self.facts.fixtures if f.name in plan.dropped}
        helpers = {key for key in plan.functions if self.is_helper(key)}
        live = [key for key in plan.functions if key not in idle and key not in helpers]
        for key in live:  # the list grows meanwhile
            steps = (s for s in walk(plan.functions[key]) if s.form is not Form.INLINED)
            called = {name for step in steps for name in self._mentioned(step.site, step.computed)}
            live += (found := [h for h in helpers if self.functions[h].name in called])
            helpers.difference_update(found)
        return ((key, block) for key, block in plan.functions.items() if key in live)

    def steps(self, plan: Plan) -> list[Step]:
        return [step for _, block in self.running(plan) for step in walk(block)]

    def is_helper(self, key: str) -> bool:
        return key in self._helpers

    def is_called_by_pytest(self, key: str) -> bool:
        entries = (self.facts.test, *(fixture.function for fixture in self.facts.fixtures))
        return key in entries or self.functions[key].is_hook

    @functools.cached_property
    def _helpers(self) -> set[str]:
        """Returns the functions that other test code calls by name."""
        mentioned = {
            name
            for key, function in self.functions.items()
            for number in range(len(function.statements))
            for name in self._mentioned(Site(key, number)) - {function.name}
        }
        named = (key for key, function in self.functions.items() if function.name in mentioned)
        return {key for key in named if not self.is_called_by_pytest(key)}

    def _effects(self, site: Site) -> Effects:
        found, effects = Effects(), self.facts.effects
        seen = [effects[line] for line in self.lines(site) if line in effects]
        for each in seen:
            found.add(each)
        found.is_unwatched |= not seen
        return found

    def _cleans_up_nothing(self, site: Site) -> bool:
        """Returns whether it was seen to change no more than what ends with its function."""
        function, effects = self.functions[site.function], self.effects(site)
        used = names_in([self.statement(site)]).reads
        changed = effects.objects | (effects.hidden & used)
        reaches_out = effects.globals or effects.leaves_python or effects.protects or effects.mocks
        is_seen = not effects.is_unwatched and self.facts.outside.isdisjoint(self.lines(site))
        is_test = site.function == self.facts.test
        return is_test and is_seen and not reaches_out and changed <= protection.made_by(function)

    def _protects(self, site: Site) -> bool:
        effects, statement = self.effects(site), self.statement(site)
        if isinstance(statement, ast.Assert | ast.Import | ast.ImportFrom | ast.Return):
            return effects.protects
        is_switch = effects.only_switches and site not in self.failing
        return effects.protects or effects.mocks or is_switch

    def _free_slots(self, step: Step) -> set[int]:
        """Returns the literals that may change. A number in a step that sleeps may be a time."""
        site, sleeps = step.site, self.effects(step.site).sleeps
        is_checked = step.form is not Form.UNCHECKED
        free = free_literals(self.statement(site), takes_a_limit, is_checked=is_checked)
        return {
            slot
            for slot, literal in enumerate(self.functions[site.function].literals(site.number))
            if literal in free
            and not (sleeps and isinstance(getattr(literal, "value", None), int | float))
        }.union(step.computed_slots)

    def _find_mentioned(self, site: Site, computed: tuple[int, ...] = ()) -> set[str]:
        gone = {node for number in computed for node in ast.walk(self.expressions(site)[number])}
        nodes = (node for node in syntax.header(self.statement(site)) if node not in gone)
        return {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}

    @property
    def pinned(self) -> set[Site]:
        """Returns the statements that are never dropped or shrunk."""
        return self.protective | self.asked

    @functools.cached_property
    def handed_out(self) -> tuple[set[ast.AST], set[str]]:
        """Returns the expressions and names, in protective steps, that only give a mock data."""
        statements = {site: self.statement(site) for site in self.protective - self.asked}
        given = (each for s in statements.values() for each in protection.payloads_in(s))
        nodes = {node for each in given for node in ast.walk(each)}
        while True:
            read = [n for s in statements.values() for n in syntax.header(s) if _is_read(n)]
            names = {ast.unparse(n) for n in read if n in nodes}
            names -= {ast.unparse(n) for n in read if n not in nodes}
            more = {
                node
                for site, statement in statements.items()
                if isinstance(statement, ast.Assign) and site not in self._acting
                if ast.unparse(statement.targets[0]) in names
                for node in ast.walk(statement.value)
            }
            if more <= nodes:
                return nodes, names
            nodes |= more

    def is_structural(self, site: Site) -> bool:
        """Returns whether it only goes together with the statement around it."""
        statement = self.statement(site)
        return isinstance(statement, _JUMPS) or syntax.yields(statement)

    @functools.cached_property
    def yielding(self) -> set[Site]:
        """Returns the statements that make a function a generator."""
        found = self._sites_where(lambda site: syntax.yields(self.statement(site)))
        return {site for site in found if not self.functions[site.function].is_nested(site.number)}

    def _failing(self, traceback: Iterable[Position]) -> Iterator[tuple[Site, Position]]:
        seen = set()
        for position in traceback:
            column = position.columns[0] if position.columns else None
            for key, function in self.functions.items():
                if function.file == position.file and key not in self.facts.tools:
                    number = function.at(position.line, column)
                    if number is not None and Site(key, number) not in seen:
                        seen.add(Site(key, number))
                        yield Site(key, number), position

    def _sites(self, numbers: Callable[[Function], Iterable[int]]) -> set[Site]:
        return {Site(key, n) for key, function in self.functions.items() for n in numbers(function)}

    def _sites_where(self, holds: Callable[[Site], bool]) -> set[Site]:
        return set(filter(holds, self._sites(lambda function: range(len(function.statements)))))

    def _has_a_keep_comment(self, site: Site) -> bool:
        function = self.functions[site.function]
        return not function.kept_lines.isdisjoint(function.lines(site.number))

    def _protective(self, found: set[Site]) -> set[Site]:
        """Adds the calls of helpers that hold such a step, and what gives one its arguments."""
        steps = (step for function in self.functions.values() for step in walk(function.block))
        names = {step.site: self.header(step).names for step in steps}
        while True:
            holders = {self.functions[r].name for r, _ in found if self._is_called(r)}
            read = defaultdict(set)
            for site in found:
                for name in names[site].reads:
                    read["" if "." in name else site.function].add(name)
            more = {
                site
                for site in names.keys() - found
                if holders & self._called(site)
                or (self._defines(site, names[site]) & (read[site.function] | read[""]))
            }
            more |= self._results_read_by(found, names) - found
            if not more:
                return {site for site in found if self.hits(site) or site in self.closing}
            found = found | more

    def _results_read_by(self, sites: set[Site], names: dict[Site, Names]) -> set[Site]:
        """Returns the `return` or `yield` of each fixture that these read, but not for a mock."""
        firm = (site for site in sites if not protection.feeds_a_mock(self.statement(site)))
        read = {name for site in firm for name in names[site].reads & self.parameters(site)}
        functions = {fixture.function for fixture in self.facts.fixtures if fixture.name in read}
        return {site for site in names if site.function in functions and self.is_structural(site)}

    def _is_protective(self, fixture: Fixture) -> bool:
        """Returns whether it holds a protective step, or cleans up more than it made itself."""
        if fixture.function is None or not fixture.ran:
            return False
        function = self.functions[fixture.function]
        cleaning = [step for step in walk(function.block) if step.site in self.teardown]
        return any(site.function == function.key for site in self.protective) or any(
            not self.header(step).names.reads & function.locals
            and not syntax.is_pure(self.statement(step.site))
            and self._called(step.site) != {"", "print"}
            for step in cleaning
        )

    def _is_called(self, key: str) -> bool:
        nested = any(isinstance(s, syntax.FunctionDef) for s in self.functions[key].statements)
        return self.is_helper(key) or nested or self.functions[key].name.lower().endswith("setup")

    def _called(self, site: Site) -> set[str]:
        return set(map(syntax.callee, syntax.header(self.statement(site))))

    def _defines(self, site: Site, names: Names) -> set[str]:
        targets = getattr(self.statement(site), "targets", ())
        filled = {syntax.dotted(t) for t in targets if isinstance(t, ast.Subscript)}
        return names.binds | filled


def _is_read(node: ast.AST) -> bool:
    is_own = isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in syntax.OWNERS
    return (is_own or isinstance(node, ast.Name)) and isinstance(vars(node)["ctx"], ast.Load)


def in_run_order(code: TestCode, plan: Plan) -> list[Step]:
    order = {line: position for position, line in enumerate(code.facts.hits)}
    ranked = []
    for key, block in code.running(plan):
        rank = len(order) if code.functions[key].atomic else 0
        for step in block:
            first = (order[line] for line in code.lines(step.site) if line in order)
            # A higher-scoped fixture was not torn down while its lines were watched.
            is_late = step.site in code.closing and rank < len(order)
            rank = max(rank, min(first, default=2 * len(order) - rank if is_late else rank))
            ranked.append((rank, step))
    return [step for _, step in sorted(ranked, key=lambda pair: pair[0])]
