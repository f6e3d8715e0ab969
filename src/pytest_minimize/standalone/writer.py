"""Putting the parts of a standalone file together."""

from __future__ import annotations

import ast
import re
import sys
import unittest
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..shapes.tree import Node
from ..steps import syntax
from ..steps.layout import lines_of
from ..steps.names import free_names, names_in
from ..steps.plan import Plan
from ..steps.program import Program
from ..steps.render import Renderer, step_of
from . import decorators, doctests
from .definitions import Definitions, NoFile, cleaned
from .fixtures import Piece, set_parameters
from .sync import made_sync, waits
from .tidy import tidied
from .values import Values

# pytest's own fixtures that do nothing until they are used.
_INERT = re.compile(
    r"request|tmp_?(?:path|dir)\w*|cap(?:sys|fd|log)\w*|monkeypatch|mocker|cache|pytestconfig"
    r"|snapshot"
)
_SET_UP = re.compile(r"(?:async)?(?:set_?up|tear_?down)", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    item: Any
    program: Program
    plan: Plan
    parameters: Mapping[str, Node]  # each in a tree of inputs
    fixture_values: Mapping[str, Node]
    constants: Mapping[str, Node]
    is_test_code: Callable[[str], bool]
    conftests: list[str]
    raised: bool  # as opposed to failing a check


class Style(NamedTuple):
    tidy: bool = True
    inline_fixtures: bool = True
    sync: bool = True


class Written(NamedTuple):
    text: str
    failing_lines: set[int]
    modules: set[str]  # that it imports


class Writer:
    def __init__(self, subject: Subject, style: Style) -> None:
        self._subject, self._style, self._program = subject, style, subject.program
        self._definitions = Definitions(subject.is_test_code, self._edit)
        self._values = Values({**subject.parameters, **subject.fixture_values}, self._definitions)
        self._renderer = Renderer(self._program.scripts, self._values.expression)
        self._running = dict(self._program.running(subject.plan))
        self._members: dict[str, syntax.Function] = {}  # the test and its fixtures, in a class
        self._mentioned: set[str] = set()

    def write(self) -> Written:
        """Raises NoFile."""
        subject, definitions, key = self._subject, self._definitions, self._program.facts.test
        if key is None:
            raise NoFile("the test's source cannot be used")
        file = self._program.scripts[key].file
        test = self._function(key)
        if self._program.scripts[key].atomic:
            return self._laid_out_doctest(test)
        pieces = self._pieces(test)
        kept = self._kept(pieces)
        fixtures = [self._as_fixture(piece, test, pieces) for piece in kept]
        shared = [
            name for name in self._given(pieces) if any(name in piece.reads for piece in kept)
        ]
        top = self._values.statements(shared)
        definitions.provided.update(shared)
        test = self._test(test, file, pieces, kept, shared)
        for piece, fixture in zip(kept, fixtures, strict=True):
            definitions.need(piece.file, [fixture])
        hooks = [k for k in self._running if _SET_UP.match(self._program.scripts[k].name)]
        for hook in hooks:
            if "." not in hook.rpartition("::")[2]:
                definitions.need_name(
                    self._program.scripts[hook].file, self._program.scripts[hook].name
                )
        ending: list[ast.stmt] = [f for f in fixtures if "self" not in syntax.parameters(f)]
        if "self" in syntax.parameters(test):
            self._members = {
                k: f
                for k, f in zip((p.fixture.routine or "" for p in kept), fixtures, strict=True)
                if f not in ending
            }
            self._members[key] = test
            definitions.need_name(
                str(subject.item.path), subject.item.cls.__qualname__.partition(".")[0]
            )
        else:
            ending.append(test)
        for module in (*subject.conftests, str(subject.item.path)):
            definitions.add_fences(module)
        if "pytest" in names_in([*fixtures, test]).reads:
            definitions.add_import("pytest")
        return self._laid_out([*definitions.sections(), top, ending])

    def _laid_out_doctest(self, test: syntax.Function) -> Written:
        item, raised = self._subject.item, self._subject.raised
        test = doctests.as_test(item, test, self._program, self._definitions, raised=raised)
        return self._laid_out([*self._definitions.sections(), [test]])

    def _function(self, key: str) -> Any:
        function = self._renderer.function(key, self._subject.plan.routines[key])
        return cleaned(function, self._program.scripts[key].file)

    def _pieces(self, test: syntax.Function) -> list[Piece]:
        """The project's fixtures that still run, less those that only make an input's value."""
        subject, program = self._subject, self._program
        pieces = []
        for fixture in program.facts.fixtures:
            name = fixture.name
            if not fixture.is_own or name in subject.plan.dropped or name in program.facts.data:
                continue
            if fixture.routine is None:
                raise NoFile(f"the source of the fixture {name} cannot be used")
            function = self._with_parameter(self._function(fixture.routine), name)
            is_fence = name in program.fencing_fixtures
            piece = Piece(fixture, program.scripts[fixture.routine].file, function, is_fence)
            if name in subject.fixture_values:
                self._hand_on_value(piece)
            pieces.append(piece)
        return pieces

    def _with_parameter(self, function: syntax.Function, name: str) -> syntax.Function:
        def change(node: Any) -> Any:
            is_parameter = isinstance(node, ast.Attribute) and ast.unparse(node) == "request.param"
            if is_parameter and name in self._subject.parameters:
                return Values(self._subject.parameters, self._definitions).parameter(name)
            return node

        return syntax.copied(function, change)

    def _hand_on_value(self, piece: Piece) -> None:
        value = self._values.parameter(piece.fixture.name)
        exits = [
            n
            for s in piece.function.body
            for n in syntax.header(s)
            if isinstance(n, ast.Return | ast.Yield)
        ]
        for node in exits:
            node.value = value
        if not exits:
            raise NoFile(
                f"the value of the fixture {piece.fixture.name} is handed on too deep inside it"
            )

    def _kept(self, pieces: list[Piece]) -> list[Piece]:
        """Those that stay fixtures, with all that they ask for."""
        is_test_case = issubclass(
            getattr(self._subject.item, "cls", None) or object, unittest.TestCase
        )
        inline = self._style.inline_fixtures and not is_test_case
        wanted: set[str] = set()
        kept = []
        for piece in reversed(pieces):
            if not (inline and piece.can_be_inlined) or piece.fixture.name in wanted:
                kept.append(piece)
                wanted.update(piece.fixture.requests)
        return kept[::-1]

    def _given(self, pieces: list[Piece]) -> list[str]:
        """The names that stand for plain values."""
        subject = self._subject
        own = {f.name for f in self._program.facts.fixtures if not f.is_parameter}
        direct = [name for name in subject.parameters if name not in own]
        return [*direct, *(n for n in subject.fixture_values if n in self._program.facts.data)]

    def _arguments(self, requests: list[str], read: set[str], pieces: list[Piece]) -> list[str]:
        """The fixtures to go on asking for."""
        facts = self._program.facts
        installed = {f.name for f in facts.fixtures if not f.is_own and not f.is_parameter}
        remaining = {piece.fixture.name for piece in pieces}
        return [
            name
            for name in dict.fromkeys(requests)
            if name in remaining
            or (name in read and name in ("request", "tmp_path"))
            or (name in installed and (name in read or not _INERT.fullmatch(name)))
        ]

    def _as_fixture(
        self, piece: Piece, test: syntax.Function, pieces: list[Piece]
    ) -> syntax.Function:
        readers = [names_in(test.body).reads, *(p.reads for p in pieces if p is not piece)]
        asked = any(piece.fixture.name in p.fixture.requests for p in self._kept(pieces))
        is_read = any(piece.fixture.name in read for read in readers)
        arguments = self._arguments(list(piece.fixture.requests), piece.reads, pieces)
        owner = ["self"] * ("self" in piece.reads)
        if self._style.sync and not any(map(waits, piece.function.body)):
            piece.function = made_sync(piece.function, self._definitions)
        return piece.as_fixture([*owner, *arguments], autouse=not (is_read or asked))

    def _test(
        self, test: Any, file: str, pieces: list[Piece], kept: list[Piece], shared: list[str]
    ) -> syntax.Function:
        item, definitions = self._subject.item, self._definitions
        inlined = [piece for piece in pieces if piece not in kept]
        given = [name for name in self._given(pieces) if name not in shared]
        known = {"request", *given, *shared, *(f.name for f in self._program.facts.fixtures)}
        injected = [n for n in syntax.parameters(test) if n not in known and n not in syntax.OWNERS]
        requests = [*(n for p in inlined for n in p.fixture.requests), *syntax.parameters(test)]
        requests += [n for mark in item.iter_markers("usefixtures") for n in mark.args]
        needs = [(file, free_names(test.body) - set(syntax.parameters(test)))]
        body = test.body
        for position in reversed(range(len(inlined))):
            piece, later = inlined[position], names_in(body)
            earlier = {n for other in inlined[:position] for n in free_names(other.function.body)}
            needs.append((piece.file, free_names(piece.function.body) - {*piece.fixture.requests}))
            taken = later.reads | later.binds | earlier | known
            body = piece.inlined(taken, is_read=piece.fixture.name in later.reads) + body
        body = self._values.statements([n for n in given if n in names_in(body).reads]) + body
        body = [s for s in body if not isinstance(s, ast.Pass)]
        test.body = (tidied(body, known) if self._style.tidy else body) or [ast.Pass()]
        read = names_in(test.body).reads
        for home, names in needs:
            definitions.need(home, [syntax.load(name) for name in names & read])
        used = [piece for piece in kept if piece.fixture.name in read]
        is_method = self._needs_its_class(test)
        arguments = self._arguments([*requests, "tmp_path"], read, used)
        set_parameters(test, [*["self"] * is_method, *injected, *arguments])
        test.returns = None
        is_sync = self._style.sync and not (is_method and issubclass(item.cls, unittest.TestCase))
        test = made_sync(test, definitions) if is_sync else test
        test.decorator_list = decorators.of_test(item, test, file, definitions)
        self._mentioned = {name.partition(".")[2] for name in read}
        return test  # type: ignore[no-any-return]

    def _needs_its_class(self, test: syntax.Function) -> bool:
        if getattr(self._subject.item, "cls", None) is None:
            return False
        methods = (
            key for key, block in self._running.items() if block and "." in key.rpartition("::")[2]
        )
        has_set_up = any(_SET_UP.match(self._program.scripts[key].name) for key in methods)
        bases = self._subject.item.cls.__mro__[1:-1]
        is_framework = any(
            not self._subject.is_test_code(_file_of(b)) and b is not unittest.TestCase
            for b in bases
        )
        return has_set_up or is_framework or "self" in names_in(test.body).reads

    def _edit(self, file: str, statement: ast.stmt, owner: str = "") -> ast.stmt | None:
        """A definition as the reproduction needs it."""
        scripts, constants = self._program.scripts, self._subject.constants
        if not owner and (names := [n for n in names_in([statement]).binds if n in constants]):
            (assignment,) = Values(constants, self._definitions).statements(names[:1])[-1:]
            return assignment
        if isinstance(statement, syntax.Function):
            name = f"::{owner}{statement.name}"
            keys = (
                k
                for k in self._subject.plan.routines
                if k.endswith(name) and scripts[k].file == file
            )
            if (key := next(keys, None)) is not None:
                return self._members.get(key) or (
                    self._function(key) if key in self._running else statement
                )
        classes = getattr(getattr(self._subject.item, "cls", None), "__mro__", ())
        if isinstance(statement, ast.ClassDef) and any(
            c.__qualname__ == owner + statement.name for c in classes
        ):
            return self._test_class(file, statement, owner)
        return statement

    def _test_class(self, file: str, written: ast.ClassDef, owner: str) -> ast.ClassDef:
        members = [self._edit(file, member, f"{owner}{written.name}.") for member in written.body]
        kept = [m for m in members if m in self._members.values() or _is_needed_by_pytest(m)]
        while True:
            read = (n.attr for m in kept if m for n in ast.walk(m) if isinstance(n, ast.Attribute))
            self._mentioned.update(read)
            more = [
                m for m in members if m and m not in kept and names_in([m]).binds & self._mentioned
            ]
            more = [m for m in more if not _SET_UP.match(getattr(m, "name", ""))]
            if not more:
                break
            kept += more
        edited = syntax.copied(written)
        edited.body = [member for member in members if member and member in kept] or [ast.Pass()]
        edited.decorator_list = decorators.not_marks(written.decorator_list, file)
        return edited

    def _laid_out(self, sections: list[list[ast.stmt]]) -> Written:
        lines: list[str] = []
        failing = set()
        site = next(reversed(self._program.failing), None)
        was_definition = False
        for section in filter(None, sections):
            for position, statement in enumerate(section):
                is_definition = isinstance(statement, syntax.Function | ast.ClassDef)
                gap = 2 if is_definition or was_definition else position == 0
                lines += [""] * gap * bool(lines)
                was_definition, is_failing = is_definition, False
                inner: int | None = None
                for starting, text in lines_of(ast.fix_missing_locations(statement)):
                    if not text and lines[-1].endswith(":"):
                        continue
                    indent = len(text) - len(text.lstrip())
                    if inner is not None and text and indent <= inner and lines[-1]:
                        lines.append("")  # after a nested definition
                    is_inner = bool(indent) and isinstance(starting, syntax.Function | ast.ClassDef)
                    inner = (
                        indent if is_inner else inner if indent > (inner or 0) or not text else None
                    )
                    lines.append(text)
                    if starting is not None:
                        is_failing = (step := step_of(starting)) is not None and step.site == site
                    failing.update([len(lines)] * is_failing)
        return Written("\n".join(lines) + "\n", failing, self._definitions.imported_modules())


def _file_of(kind: type) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def _is_needed_by_pytest(member: ast.stmt | None) -> bool:
    if isinstance(member, syntax.Function) and _SET_UP.match(member.name):
        return not all(isinstance(step, ast.Pass) for step in member.body)
    return isinstance(member, ast.Assign) and names_in([member]).binds != {"pytestmark"}
