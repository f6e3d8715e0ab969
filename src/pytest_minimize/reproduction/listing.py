"""A candidate as the summary lists it: the inputs and steps that are worth a reader's time."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..inputs.candidate import Candidate, Source
from ..inputs.tools import is_plumbing
from ..remarks import Phrase, Remark
from ..steps import syntax
from ..steps.code import TestCode, in_run_order
from ..steps.layout import lines_of
from ..steps.plan import Block, Form, Plan, Site, Step, digest_of, walk
from ..steps.render import Renderer, step_of
from ..values.inputs import names, resolved, subset
from ..values.kinds import shape_of
from ..values.kinds.files import FILES
from ..values.passes.deletion import emptied
from ..values.source import source_of
from ..values.tree import Node, Tree, identity, nodes, size

_WIDTH = 76
_LONGEST_REPEATED = 200  # characters of a file that the user already has
_LONGEST_NUMBER = 1000  # digits


@dataclass(frozen=True)
class Listed:
    """A line of code."""

    code: str
    place: str = ""  # its file and line; none where a statement goes on
    remark: Remark | None = None
    optional_in: str = ""  # the name of its function, if that may just as well run as it is written


@dataclass(frozen=True)
class ListedInput:
    name: str
    change: Remark  # or why there was none
    code: str | None = None  # None if it is not shown
    files: Sequence[Node] = ()  # the data files in it


@dataclass(frozen=True)
class ListedTest:
    name: str = ""
    is_file: bool = False  # it is no test, and importing it is enough
    imports: Sequence[str] = ()
    inputs: Sequence[ListedInput] = ()
    steps: Sequence[Listed] = ()  # in the order that they run


class Listing:
    def __init__(self, code: TestCode, relative: Callable[[Path], str]) -> None:
        self._code = code
        self._relative = relative
        self._renderer = Renderer(code.functions, _spelled)

    def count(self, plan: Plan, *, only_run: bool = False) -> int:
        steps = walk(steps_to_list(self._code, plan))
        shown = (s for s in steps if s.form not in (Form.FLAT, Form.TURN, Form.INLINED))
        return sum(not only_run or self._code.hits(step.site) > 0 for step in shown)

    def measure(self, candidate: Candidate, *, with_steps: bool = True) -> int:
        """Returns the number of characters that it takes to write it out."""
        values = candidate.only(inputs_in_use(candidate, self._code)).size_of_inputs
        steps = steps_to_list(self._code, candidate.plan) if with_steps else ()
        lines = (line for s in self._renderer.block(steps) for line in ast.unparse(s).split("\n"))
        return values + sum(len(line.strip()) for line in lines)

    def trigger_lines(self, plan: Plan, trigger: Iterable[Site]) -> Iterator[Listed]:
        code, steps = self._code, self._code.steps(plan)
        for site in trigger:
            step = next((step for step in steps if step.site == site), None)
            if step and (line := self.line_of(step)):
                others = [other for other in steps if other not in set(walk((step,)))]
                rebound = {name for other in others for name in code.header(other).names.binds}
                is_used = code.header(step).names.binds - rebound & code.reads(others)
                yield replace(line, remark=Phrase.AND_ITS_USES() if is_used else None)

    def line_of(self, step: Step) -> Listed | None:
        for statement in self._renderer.header(step):
            _, text = next(lines_of(statement, width=1000))
            return Listed(text, self._place(step.site, statement))
        return None

    def lines(
        self,
        plan: Plan,
        expected: Remark | None = None,
        leaks: Collection[Site] = (),
        optional: Collection[str] = (),
    ) -> Iterator[Listed]:
        """`expected` is said of a step that has a new expected value."""
        fixtures = {fixture.function: fixture.name for fixture in self._code.facts.fixtures}
        listed = steps_to_list(self._code, plan)
        for key, steps in itertools.groupby(listed, lambda step: step.site.function):
            lines = self._lines_of(steps, expected, leaks)
            function = self._code.functions[key].definition
            if not self._code.is_called_by_pytest(key):
                plain = syntax.copied(function.args, _without_annotation)
                title = f"def {function.name}({ast.unparse(plain)}):"
                title = "async " * isinstance(function, ast.AsyncFunctionDef) + title
                body = (replace(line, code=f"    {line.code}") for line in lines)
                lines = itertools.chain([Listed(title, self._place(Site(key, 0), function))], body)
            name = fixtures.get(key, function.name) if key in optional else ""
            yield from (replace(line, optional_in=name) for line in lines)

    def _lines_of(
        self, steps: Iterable[Step], expected: Remark | None, leaks: Collection[Site]
    ) -> Iterator[Listed]:
        for top in steps:
            statements = self._renderer.block((top,))
            for statement in itertools.filterfalse(self._is_unread_loop_variable, statements):
                for starting, text in lines_of(self._as_assignment(top, statement), _WIDTH):
                    if starting is not None and (step := step_of(starting)):
                        remark = expected if step.expected and expected else self._remark(step.site)
                        remark = self._computed(step) or remark
                        remark = Phrase.LEAKS() if step.site in leaks else remark
                        yield Listed(text, self._place(step.site, starting), remark)
                    elif text:
                        yield Listed(text)

    def _is_unread_loop_variable(self, statement: ast.stmt) -> bool:
        """Returns whether it sets the variable of a loop that is gone, and nothing reads that."""
        match statement, step_of(statement):
            case ast.Assign([ast.Name(name)]), Step(site, form=Form.TURN):
                function = self._code.functions[site.function].definition
                return name not in syntax.names_in(function.body).reads
        return False

    def _as_assignment(self, step: Step, statement: ast.stmt) -> ast.stmt:
        """A fixture's `return x` reads better as `name = x`, among the steps that use it."""
        names = [f.name for f in self._code.facts.fixtures if f.function == step.site.function]
        if not names or not (handed := syntax.handed_on(statement)):
            return statement
        assignment = syntax.assignment(syntax.store(names[0]), handed, statement)
        vars(assignment).update(vars(statement) | vars(assignment))
        return assignment

    def _computed(self, step: Step) -> Remark | None:
        expressions = self._code.functions[step.site.function].expressions(step.site.number)
        written = [ast.unparse(expressions[number]) for number in step.computed]
        return Phrase.COMPUTED(code=", ".join(written)) if written and not step.expected else None

    def _remark(self, site: Site) -> Remark | None:
        code = self._code
        if site in code.asked:
            return Phrase.KEPT_AS_ASKED()
        is_kept = site in code.protective or site in code.teardown
        return Phrase.KEPT_FOR_SAFETY() if is_kept and site not in code.failing else None

    def _place(self, site: Site, statement: ast.stmt) -> str:
        file = Path(self._code.functions[site.function].file)
        return f"{self._relative(file)}:{statement.lineno}"


def _without_annotation(node: ast.AST) -> ast.AST:
    return ast.arg(node.arg) if isinstance(node, ast.arg) else node


def _spelled(value: Node) -> ast.expr:
    last = ast.parse(source_of(value).statements["value"]).body[-1]
    assert isinstance(last, ast.Assign)
    return last.value


def steps_to_list(code: TestCode, plan: Plan) -> Block:
    data = (f.function for f in code.facts.fixtures if f.name in code.facts.data)
    hidden = {*data, *safeguards(code, plan), *_untouched_helpers(code, plan)}
    steps = (step for step in in_run_order(code, plan) if step.site.function not in hidden)
    return tuple(step for step in steps if not _only_hands_on(code, step))


def safeguards(code: TestCode, plan: Plan) -> dict[str, str]:
    """Returns, by function, the unused fixtures that have only steps left that are for safety."""
    firm = code.around(code.protective) | code.teardown
    running, found = dict(code.running(plan)), {}

    def is_dull(site: Site) -> bool:
        statement = code.statement(site)
        is_setting = isinstance(statement, ast.Assign) and syntax.is_pure(statement.value)
        is_inner = code.functions[site.function].is_nested(site.number)
        is_firm = site in firm or (is_inner and not firm.isdisjoint(code.around([site])))
        return site not in code.failing and (is_firm or is_setting or code.is_structural(site))

    for fixture in code.facts.fixtures:
        if fixture.function in running and fixture.name in code.protective_fixtures:
            sites = (step.site for step in walk(running[fixture.function]))
            if all(is_dull(site) for site in sites if code.hits(site) or site in firm):
                found[fixture.function] = fixture.name
    others = (step for key in running.keys() - found for step in walk(running[key]))
    read = code.reads(others) if found else ()
    return {key: name for key, name in found.items() if name not in read}


def _untouched_helpers(code: TestCode, plan: Plan) -> Iterator[str]:
    """Yields the unedited helpers that consist of one plain statement."""
    failing = {site.function for site in code.failing}
    for key, block in plan.functions.items():
        function = code.functions[key]
        if code.is_helper(key) and key not in failing and len(function.statements) == 1:
            if digest_of(block) == digest_of(function.block) and is_plumbing(function):
                yield key


def _only_hands_on(code: TestCode, step: Step) -> bool:
    statement = code.statement(step.site)
    handed = syntax.handed_on(statement)
    is_own_name = getattr(handed, "id", None) == code.functions[step.site.function].name
    return syntax.is_exit(statement) and (step.form is Form.VALUELESS or not handed or is_own_name)


def inputs_in_use(candidate: Candidate, code: TestCode) -> list[str]:
    return names_in_use(candidate, code, candidate.names)


def names_in_use(candidate: Candidate, code: TestCode, names: Collection[str]) -> list[str]:
    """Returns the names that a step, or code that we cannot read, may still get."""
    facts = code.facts
    if facts.left_whole or facts.test is None:
        return list(names)
    read = code.reads(code.steps(candidate.plan))
    for fixture in facts.fixtures:
        if fixture.name not in candidate.plan.dropped and not fixture.is_parameter:
            if not fixture.is_own:
                read.update([fixture.name, *fixture.requests])
            elif "request" in fixture.requests:
                read.add(fixture.name)
    constants = {*candidate.in_the_code, *facts.file_uses}
    read.update(candidate.files, candidate.named(Source.PATCH))
    return [n for n in names if n in read or ("request" in read and n not in constants)]


def listed_inputs(
    original: Candidate, smallest: Candidate, shown: Node
) -> tuple[list[str], list[ListedInput]]:
    """Returns the imports that the inputs need, and the inputs."""
    constants = set(original.in_the_code).difference(smallest.changed_from(original))
    source = source_of(subset(shown, [name for name in names(shown) if name not in constants]))
    inputs = []
    for name, code in source.statements.items():
        before, least = resolved(original.inputs, name), resolved(smallest.inputs, name)
        files = [node for node in nodes(subset(shown, [name])) if node.kind in FILES]
        is_path = name in original.files  # the test finds it by itself
        if is_path and identity(before) == identity(least) and size(least) > _LONGEST_REPEATED:
            files = []
        inputs.append(ListedInput(name, _change(before, least), "" if is_path else code, files))
    named = [name for name in source.statements if name not in original.files]
    return source_of(subset(shown, named)).imports, inputs


def _change(before: Tree, after: Tree) -> Remark:
    if identity(before) == identity(after):
        return Phrase.UNCHANGED()
    is_record = isinstance(after, Node) and after.kind == "call" and "content" not in after.details
    if identity(after) == identity(emptied(before)) and not is_record:
        return Phrase.EMPTIED()
    if isinstance(before, int | float):
        return Phrase.WAS(number=repr(before) if size(before) < _LONGEST_NUMBER else None)
    (old, unit), (new, _) = _extent(before), _extent(after)
    if old == new:
        old, new, unit = size(before), size(after), "character"
    return Phrase.SHRANK(before=old, after=new, unit=unit)


def _extent(tree: Tree) -> tuple[int, str]:
    while isinstance(tree, Node) and (position := shape_of(tree).content(tree)) is not None:
        tree = tree.children[position]
    if isinstance(tree, str | bytes):
        return len(tree), "character" if isinstance(tree, str) else "byte"
    unit = shape_of(tree).unit(tree) if isinstance(tree, Node) else None
    return unit or (size(tree), "character")
