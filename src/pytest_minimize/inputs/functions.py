"""The code of one test: finding its steps, and putting a candidate's in their place."""

from __future__ import annotations

import ast
import contextlib
import re
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..observe.effects import Watcher
from ..observe.failure import line_of
from ..observe.operands import Operands
from ..observe.sets import orders_a_set
from ..observe.trace import Trace, untraced
from ..steps import syntax
from ..steps.code import Facts, Fixture, Line
from ..steps.effects import note_call
from ..steps.function import KEEP_COMMENT, Function
from ..steps.literals import expression_of
from ..steps.plan import Block, Plan, Site, digest_of, walk
from ..steps.render import Renderer
from ..values.originals import Missing
from ..values.tree import Node, Tree
from .index import LiveFunction, SourceIndex, Unusable, file_of, is_own, unwrapped
from .source import LiveFixtures
from .tools import is_plumbing, mark_comparisons

_HELPER = "@minimize"  # no name of the user's can clash with it
_MOST_REMEMBERED = 64
_EXAMPLE_FILE = re.compile(r"<doctest .*\[(\d+)\]>")


def _in_effect(chain: Sequence[pytest.FixtureDef[Any]]) -> Sequence[pytest.FixtureDef[Any]]:
    """An overridden fixture runs only if the one that overrides it asks for it."""
    replacing = (n for n, fixture in enumerate(chain) if fixture.argname not in fixture.argnames)
    return chain[max(replacing, default=0) :]


class Functions:
    def __init__(self, item: pytest.Item, sources: SourceIndex, live: LiveFixtures) -> None:
        self.sources = sources
        self.swap = CodeSwap(self.sources)
        self._item = item
        self._live = live
        self._trace: Trace | None = None
        self._watcher: Watcher | None = None
        self._set_up: list[pytest.FixtureDef[Any]] = []
        self._versions: dict[str, object] = {}

    @contextlib.contextmanager
    def surveying(
        self,
        entered: Callable[[types.FrameType], None],
        on_call: Callable[[types.FrameType, str, object], bool],
        on_line: Callable[[], None] | None,
    ) -> Iterator[None]:
        self._live.drop_all()  # a fixture that is still set up would not be seen to run
        self._set_up.clear()
        self._watcher = watcher = Watcher(self.sources.is_test_code, self._line_of)
        self._trace = Trace(self.sources.is_test_code, entered, watcher=watcher)
        self._trace.on_line, watcher.on_call = on_line, on_call
        with self._trace.recording():
            yield

    @contextlib.contextmanager
    def setting_up(self, fixture: pytest.FixtureDef[Any]) -> Iterator[None]:
        trace = self._trace
        if trace is None:
            yield
            return
        outer = trace.setting_up
        trace.setting_up = outer if fixture.scope == "function" else [*outer, fixture.argname]
        # A library's own set-up, such as making a database, is long and has no steps.
        # pytest's fixtures do have some: they call setUpClass and setup_module.
        has_steps = is_own(fixture, self._item) or internals.PACKAGE in file_of(fixture).parts
        is_idle = fixture.scope != "function" and not has_steps
        try:
            with untraced() if is_idle else contextlib.nullcontext():
                yield
        finally:
            self._set_up.append(fixture)
            trace.setting_up = outer

    def give_up_survey(self) -> None:
        self._trace = self._watcher = None

    def end_survey(self) -> tuple[Facts, Plan]:
        trace, watcher = self._trace, self._watcher
        self.give_up_survey()
        assert trace
        assert watcher
        facts = Facts(hits=trace.hits, effects=dict(watcher.effects))
        facts.orders_a_set = orders_a_set(
            watcher.own_code, watcher.names_of_sets, self.sources.functions_in
        )
        facts.still_changed = watcher.still_changed()
        facts.reads_the_date = watcher.reads_the_date
        facts.holding_today = watcher.holding_today()
        facts.chances = watcher.chances if watcher.is_complete else None
        facts.files = {code.co_filename for code in trace.codes}
        chains = internals.fixture_definitions(self._item).values()
        defined = [fixture for chain in chains for fixture in _in_effect(chain)]
        fixtures = list(dict.fromkeys([*self._set_up, *defined]))
        own = {f: self._code_of(f.func) for f in fixtures if is_own(f, self._item)}
        test = self._code_of(getattr(self._item, "function", None))
        codes = [code for code in trace.codes if self._is_editable(code)]
        keys = {c: self._read(c, facts) for c in (*codes, *own.values(), test) if c is not None}
        facts.test = keys[test] if test else self._doctest_key(self._item)
        if facts.test and not test:
            facts.functions[facts.test] = _doctest_function(self._item, facts.test)
        facts.fixtures = [
            Fixture(
                f.argname,
                keys[code] if (code := own.get(f)) else None,
                tuple(f.argnames),
                f.scope,
                f in own,
                internals.is_direct_parameter(f),
                f in self._set_up,
            )
            for f in fixtures
        ]
        helpers = [key for c, key in keys.items() if key and c not in (test, *own.values())]
        self._note_calls(watcher, facts.files)
        comparers = mark_comparisons(facts, self.sources.definition)
        facts.tools = {key for key in helpers if self._is_tool(facts.functions[key], comparers)}
        functions = {key: f.block for key, f in facts.functions.items() if key not in facts.tools}
        lasting = {k: tuple(sorted(trace.lasting[c])) for c, k in keys.items() if k in functions}
        return facts, Plan(functions, lasting={key: own for key, own in lasting.items() if own})

    @contextlib.contextmanager
    def applied(self, plan: Plan, item: pytest.Item, watched: Site | None) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                blocks = dict(plan.functions)
                if (key := self._doctest_key(item)) and key in blocks:
                    _choose_examples(item, blocks.pop(key))
                self.swap.apply(blocks, watched, stack)
            except Unusable as error:
                raise Missing(f"a function of the test cannot be edited: {error}") from None
            except IndexError:
                raise Missing("the test no longer has one of its statements") from None
            yield

    def function(self, key: str) -> Function | None:
        if key == self._doctest_key(self._item):
            return _doctest_function(self._item, key)
        with contextlib.suppress(Unusable):
            return self.sources.live(key).written
        return None

    def renew_lasting(self, plan: Plan) -> None:
        """Tear down the higher-scoped fixtures that were set up by other steps than these."""
        versions: dict[str, object] = dict.fromkeys(plan.dropped, "dropped")
        for key, names in plan.lasting.items():
            digest = digest_of(plan.functions[key])
            if digest != digest_of(self.sources.live(key).written.block):
                versions |= {n: (versions.get(n), digest) for n in names if n not in plan.dropped}
        self._live.drop_named({name for name, _ in versions.items() ^ self._versions.items()})
        self._versions = versions

    def _doctest_key(self, item: pytest.Item) -> str | None:
        is_doctest = isinstance(item, pytest.DoctestItem)
        return self.sources.key(str(item.path), item.name) if is_doctest else None

    def _code_of(self, function: object) -> types.CodeType | None:
        codes = [inner.__code__ for inner in unwrapped(function)]
        ours = [code for code in codes if self.sources.is_test_code(code.co_filename)]
        named = (code for code in reversed(ours) if "<" not in code.co_qualname)
        return next(named, ours[-1] if ours else None)

    def _is_editable(self, code: types.CodeType) -> bool:
        """The methods of other classes than the test's belong to types, which stay as they are."""
        owner = code.co_qualname.rpartition(".")[0]
        classes = getattr(getattr(self._item, "cls", None), "__mro__", ())
        is_ours = not owner or any(kind.__qualname__ == owner for kind in classes)
        return is_ours and "<" not in code.co_qualname and not code.co_name.startswith("pytest_")

    def _line_of(self, frame: types.FrameType) -> Line:
        file, item = frame.f_code.co_filename, self._item
        if isinstance(item, pytest.DoctestItem) and (number := _EXAMPLE_FILE.fullmatch(file)):
            return str(item.path), line_of(item.dtest, item.dtest.examples[int(number[1])])
        return file, frame.f_lineno

    def _note_calls(self, watcher: Watcher, files: set[str]) -> None:
        for file in files:
            with contextlib.suppress(Unusable):
                for node in self.sources.parse(file).calls:
                    end = file, node.end_lineno or 0, node.end_col_offset or 0
                    if call := watcher.calls.get(end):
                        note_call(node, call)

    def _is_tool(self, function: Function, comparers: set[syntax.FunctionDef]) -> bool:
        file = Path(function.file)
        is_shared = file != self._item.path and file.name != "conftest.py" and not function.is_hook
        return function.definition in comparers or (is_shared and is_plumbing(function))

    def _read(self, code: types.CodeType, facts: Facts) -> str | None:
        key = self.sources.key(code.co_filename, code.co_qualname)
        try:
            if "<" in code.co_qualname:
                raise Unusable("another function makes it")
            live = self.sources.live(key)
            self.sources.check_unchanged(live)
            live.written.block  # noqa: B018
        except (Unusable, RecursionError, TypeError) as error:
            facts.left_whole[code.co_name] = str(error)
            return None
        facts.functions[key] = live.written
        return key


class CodeSwap:
    def __init__(self, sources: SourceIndex) -> None:
        self.operands = Operands()
        self._sources = sources
        self._compiled: dict[object, tuple[types.CodeType, dict[bytes, Node]]] = {}

    def apply(
        self, blocks: Mapping[str, Block], watched: Site | None, undo: contextlib.ExitStack
    ) -> None:
        self.operands = Operands()
        for key, block in blocks.items():
            live = self._sources.live(key)
            own = watched if watched and watched.function == key else None
            if own or digest_of(block) != digest_of(live.written.block):
                function, code = live.function, self._code(live, block, own)
                undo.callback(function.__globals__.pop, _HELPER, None)
                undo.callback(setattr, function, "__code__", function.__code__)
                function.__code__, function.__globals__[_HELPER] = code, self.operands

    def _code(self, live: LiveFunction, block: Block, watched: Site | None) -> types.CodeType:
        if (key := (digest_of(block), live.written.key, watched)) not in self._compiled:
            if len(self._compiled) > _MOST_REMEMBERED:
                self._compiled.clear()
            self._compiled[key] = self._compile(live, block, watched)
        code, expected = self._compiled[key]
        self.operands.values |= expected
        return code

    def _compile(
        self, live: LiveFunction, block: Block, watched: Site | None
    ) -> tuple[types.CodeType, dict[bytes, Node]]:
        expected: dict[bytes, Node] = {}

        def helper(method: str, *arguments: ast.expr) -> ast.expr:
            function = ast.Attribute(syntax.load(_HELPER), method, ast.Load())
            return ast.Call(function, [*arguments], [])

        def spell(value: Node) -> ast.expr:
            expected[value.digest] = value
            return helper("value", ast.Constant(value.digest))

        def record(site: Site, number: int, expression: ast.expr) -> ast.expr:
            place: list[Tree] = [site.function, site.number, number]
            return helper("record", *map(expression_of, place), expression)

        keys = {live.written.key, *(step.helper for step in walk(block) if step.helper)}
        functions = {key: self._sources.live(key).written for key in keys}
        renderer = Renderer(
            functions, spell, watched, lambda side, e: helper("see", ast.Constant(side), e), record
        )
        written = live.function.__code__
        node: Any = renderer.function(live.written.key, block)
        if written.co_freevars:  # a method that calls super() has to go on holding its class
            unused = ast.Expr(ast.Tuple(list(map(syntax.load, written.co_freevars)), ast.Load()))
            node.body.append(syntax.placed(ast.If(ast.Constant(False), [unused], []), node))
        return self._sources.compile_function(live, node), expected


def _doctest_function(item: Any, key: str) -> Function:
    function: Any = ast.parse("def test_doctest(): pass").body[0]
    function.body, kept = [], set()
    for example in item.dtest.examples:
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = ast.parse(example.source).body or ast.parse("pass").body
        except SyntaxError:  # it may be what the example shows
            statements = ast.parse(f"exec({example.source!r})").body
        whole: Any = ast.parse("if True: pass").body[0]
        whole.body, whole.end_lineno = statements, statements[-1].end_lineno
        statement = statements[0] if len(statements) == 1 else whole
        function.body.append(ast.increment_lineno(statement, line_of(item.dtest, example) - 1))
        if re.search(KEEP_COMMENT, example.source):
            kept.add(statement.lineno)
    return Function(key, str(item.path), function, frozenset(kept), atomic=True)


def _choose_examples(item: Any, block: Block) -> None:
    item.dtest.examples = [item.dtest.examples[step.site.number] for step in block]
