"""Putting the parts of a standalone file together."""

from __future__ import annotations

import ast
import re
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...steps import syntax
from ...steps.layout import lines_of, suits_triple_quotes
from ...steps.plan import Site
from ...steps.render import step_of
from ...steps.syntax import free_names, names_in
from ...values.inputs import subset
from ...values.kinds.opaque import is_unspelled
from ...values.tree import nodes
from .definitions import NoFile, decorators_of_test
from .remains import Material, Piece, Remains, doctest_as_test, set_parameters
from .tidy import made_sync, tidied, waits
from .values import ValueStatements

# pytest's own fixtures that do nothing until they are used.
_INERT = re.compile(
    r"request|tmp_?(?:path|dir)\w*|cap(?:sys|fd|log)\w*|monkeypatch|mocker|cache|pytestconfig"
    r"|snapshot"
)
_DATA_FIXTURE = """
@pytest.fixture(scope="module", autouse=True)
def data_files(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield
"""
_CLOCK_FIXTURE = """
@pytest.fixture(scope="module", autouse=True)
def moment_of_the_failure():
    with time_machine.travel({!r}):
        yield
"""
_DEFINITION = syntax.FunctionDef | ast.ClassDef
_Line = tuple[Site | None, str]


class Style(NamedTuple):
    tidy: bool = True
    inline_fixtures: bool = True
    sync: bool = True
    seed: int = 0  # of the shared random generators that it draws from


class Writer:
    def __init__(self, material: Material, style: Style) -> None:
        self._material, self._style, self._code = material, style, material.code
        self._remains = Remains(material)
        owner = getattr(material.item, "cls", None) or object
        self._is_test_case = issubclass(owner, unittest.TestCase)
        self._first_steps: list[ast.stmt] = []
        self._given_fixtures = material.project.fixtures if material.project else ()
        self._definitions, self._values = self._remains.definitions, self._remains.values

    def write(self) -> Page:
        """Returns the file, or raises NoFile."""
        material, definitions, key = self._material, self._definitions, self._code.facts.test
        if key is None:
            raise NoFile("the test's source cannot be used")
        file, home = self._code.functions[key].file, str(material.item.path)
        test = self._remains.function(key)
        if self._code.functions[key].atomic:
            item, raised = material.item, material.raised
            test = doctest_as_test(item, test, self._code, definitions, raised=raised)
            return self._laid_out([*definitions.sections(), [test]])
        pieces = self._pieces(test)
        kept = self._kept(pieces)
        fixtures = [self._as_fixture(piece, test, pieces) for piece in kept]
        shared = [name for name in self._given() if any(name in piece.reads for piece in kept)]
        top = self._values.statements(shared)
        definitions.provided.update(shared)
        fixtures_first = self._data_files(test, kept)
        if material.moment:
            definitions.add_import("time_machine")
            fixtures_first += ast.parse(_CLOCK_FIXTURE.format(material.moment)).body
        top += self._values.files.open_instead() if material.found_files else ()
        test = self._test(test, file, pieces, kept, shared)
        for piece, fixture in zip(kept, fixtures, strict=True):
            definitions.need(piece.file, [fixture])
        self._remains.add_module_hooks()
        ending = [*fixtures_first, *(f for f in fixtures if "self" not in syntax.parameters(f))]
        if "self" in syntax.parameters(test):
            pairs = zip(kept, fixtures, strict=True)
            methods = {piece.fixture.function or "": f for piece, f in pairs if f not in ending}
            self._remains.members = methods | {key: test}
            definitions.need_name(home, material.item.cls.__qualname__.partition(".")[0])
        else:
            ending.append(test)
        for module in (*(() if material.project else material.conftests), home):
            definitions.add_protection(module, next(material.sources.namespaces(module), {}))
        if "pytest" in names_in([*fixtures_first, *fixtures, test]).reads:
            definitions.add_import("pytest")
        for generator in material.generators:
            definitions.add_import(generator.partition(".")[0])
            top += ast.parse(f"{generator}.seed({self._style.seed})").body
        return self._laid_out([*definitions.sections(), top, ending])

    def _data_files(self, test: syntax.FunctionDef, kept: list[Piece]) -> list[ast.stmt]:
        """Returns a fixture that writes them if something runs before the test, which else does."""
        material = self._material
        if not (material.files or material.found_files):
            return []
        root, writing = material.item.config.rootpath, self._values.files
        steps = writing.in_a_new_project(material.files, root, Path.cwd()) if material.files else []
        steps += writing.in_the_place_of(material.found_files)
        uses = self._code.facts.file_uses.values()
        lines = (line for use in uses for line in use.lines or [None])
        is_early = kept or None in lines or test.decorator_list[len(material.item.own_markers) :]
        if not is_early and not self._remains.needs_its_class(test):
            self._first_steps = steps
            return []
        fixture: Any = ast.parse(_DATA_FIXTURE).body[0]
        fixture.body[1].body[:0] = steps
        return [fixture]

    def _laid_out(self, sections: list[list[ast.stmt]]) -> Page:
        failing = next(reversed(self._code.failing), None)
        if failing and _mentions(self._code.statement(failing), self._material.item.path.stem):
            raise NoFile("its check names the test's own module")
        lines = _lines_of_file(sections, self._definitions.texts)
        numbers = {n for n, (site, _) in enumerate(lines, start=1) if site and site == failing}
        modules = self._definitions.imported_modules()
        return Page("".join(f"{text}\n" for _, text in lines), numbers, modules)

    def _pieces(self, test: syntax.FunctionDef) -> list[Piece]:
        """Returns the project's fixtures that still run, less those that only make an input."""
        material, code = self._material, self._code
        pieces = []
        for name, inputs in material.fixture_values.items():
            parts = nodes(subset(inputs, [name]))
            self._values.made.update([name] if any(map(is_unspelled, parts)) else ())
        for fixture in code.facts.fixtures:
            name = fixture.name
            is_written_out = name in code.facts.data and name not in self._values.made
            is_given = not fixture.is_own or name in self._given_fixtures
            if is_given or name in material.plan.dropped or is_written_out:
                continue
            if fixture.function is None:
                raise NoFile(f"the source of the fixture {name} cannot be used")
            function = self._with_parameter(self._remains.function(fixture.function), name)
            is_protective = name in code.protective_fixtures
            piece = Piece(fixture, code.functions[fixture.function].file, function, is_protective)
            if name in self._values.made:
                self._pick_from_value(piece)
            elif name in material.fixture_values:
                self._hand_on_value(piece)
            pieces.append(piece)
        return pieces

    def _with_parameter(self, function: syntax.FunctionDef, name: str) -> syntax.FunctionDef:
        def change(node: Any) -> Any:
            is_parameter = isinstance(node, ast.Attribute) and ast.unparse(node) == "request.param"
            if is_parameter and name in self._material.parameters:
                return ValueStatements(self._material.parameters, self._definitions).parameter(name)
            return node

        return syntax.copied(function, change)

    def _pick_from_value(self, piece: Piece) -> None:
        """Lets the fixture make its value as it always did, and keep the parts that are needed."""
        name, (steps, value) = piece.fixture.name, piece.result
        if value is None:
            raise NoFile(f"{name} holds an object that cannot be written as source")
        if getattr(value, "id", None) != name:
            steps.append(syntax.assignment(syntax.store(name), value, value))
        last: Any = piece.function.body[-1]
        (last if isinstance(last, ast.Return) else last.value).value = syntax.load(name)
        piece.function.body = [*steps, *self._values.statements([name]), last]

    def _hand_on_value(self, piece: Piece) -> None:
        value = self._values.parameter(name := piece.fixture.name)
        heads = (node for statement in piece.function.body for node in syntax.header(statement))
        if not (exits := [node for node in heads if isinstance(node, ast.Return | ast.Yield)]):
            raise NoFile(f"the value of the fixture {name} is handed on too deep inside it")
        for node in exits:
            node.value = value

    def _kept(self, pieces: list[Piece]) -> list[Piece]:
        """Returns the pieces that stay fixtures, with all that they ask for."""
        inline = self._style.inline_fixtures and not self._is_test_case
        wanted: set[str] = set()
        kept = []
        for piece in reversed(pieces):
            if not (inline and piece.can_be_inlined) or piece.fixture.name in wanted:
                kept.append(piece)
                wanted.update(piece.fixture.requests)
        return kept[::-1]

    def _given(self) -> list[str]:
        """Returns the names that stand for plain values."""
        material = self._material
        own = {f.name for f in self._code.facts.fixtures if not f.is_parameter}
        direct = [name for name in material.parameters if name not in own]
        data = self._code.facts.data.difference(self._values.made, self._given_fixtures)
        return [*direct, *(name for name in material.fixture_values if name in data)]

    def _arguments(self, requests: list[str], read: set[str], pieces: list[Piece]) -> list[str]:
        """Returns the fixtures to go on asking for."""
        facts = self._code.facts
        installed = {f.name for f in facts.fixtures if not f.is_own and not f.is_parameter}
        installed -= facts.data
        remaining = {*(piece.fixture.name for piece in pieces), *self._given_fixtures}
        return [
            name
            for name in dict.fromkeys(requests)
            if name in remaining
            or (name in read and name in ("request", "tmp_path", "monkeypatch"))
            or (name in installed and (name in read or not _INERT.fullmatch(name)))
        ]

    def _as_fixture(
        self, piece: Piece, test: syntax.FunctionDef, pieces: list[Piece]
    ) -> syntax.FunctionDef:
        readers = [names_in(test.body).reads, *(p.reads for p in pieces if p is not piece)]
        asked = any(piece.fixture.name in p.fixture.requests for p in self._kept(pieces))
        is_read = any(piece.fixture.name in read for read in readers)
        arguments = self._arguments(list(piece.fixture.requests), piece.reads, pieces)
        owner = ["self"] if "self" in piece.reads else []
        if self._style.sync and not any(map(waits, piece.function.body)):
            piece.function = made_sync(piece.function, self._definitions)
        return piece.as_fixture([*owner, *arguments], autouse=not (is_read or asked))

    def _test(
        self, test: Any, file: str, pieces: list[Piece], kept: list[Piece], shared: list[str]
    ) -> syntax.FunctionDef:
        item, definitions = self._material.item, self._definitions
        inlined = [piece for piece in pieces if piece not in kept]
        given = [name for name in self._given() if name not in shared]
        known = {"request", *given, *shared, *(f.name for f in self._code.facts.fixtures)}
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
        body = [s for s in self._first_steps + body if not isinstance(s, ast.Pass)]
        test.body = (tidied(body, known) if self._style.tidy else body) or [ast.Pass()]
        read = names_in(test.body).reads
        for home, names in needs:
            definitions.need(home, [syntax.load(name) for name in names & read])
        used = [piece for piece in kept if piece.fixture.name in read]
        is_method = self._remains.needs_its_class(test)
        arguments = self._arguments([*requests, "tmp_path", "monkeypatch"], read, used)
        owner = ["self"] if is_method else []
        set_parameters(test, [*owner, *injected, *arguments])
        test.returns = None
        is_sync = self._style.sync and not (is_method and self._is_test_case)
        test = made_sync(test, definitions) if is_sync else test
        test.decorator_list = decorators_of_test(
            item, test, file, definitions, is_a_warning=self._material.is_a_warning
        )
        self._remains.mentioned |= {name.partition(".")[2] for name in read}
        return test  # type: ignore[no-any-return]


def _mentions(statement: ast.stmt, module: str) -> bool:
    texts = (getattr(node, "value", None) for node in syntax.header(statement))
    return any(isinstance(text, str) and module in re.findall(r"\w+", text) for text in texts)


class Page(NamedTuple):
    text: str
    failing_lines: set[int]
    modules: set[str]  # that it imports

    def shifted(self, text: str, added_lines: int) -> Page:
        return Page(text, {line + added_lines for line in self.failing_lines}, self.modules)


def _lines_of_file(sections: list[list[ast.stmt]], texts: dict[str, str]) -> list[_Line]:
    lines: list[_Line] = []
    after_definition = False
    for section in filter(None, sections):
        for position, statement in enumerate(section):
            is_definition = isinstance(statement, _DEFINITION)
            gap = 2 if is_definition or after_definition else int(position == 0)
            while texts and not isinstance(statement, ast.Import | ast.ImportFrom):
                lines += [(None, ""), *_triple_quoted(name := next(iter(texts)), texts.pop(name))]
            lines += [(None, "")] * (gap if lines else 0)
            match statement:
                case ast.Assign([ast.Name(name)], ast.Constant(str(text))) if suits_triple_quotes(
                    text
                ):
                    lines += _triple_quoted(name, text)
                case _:
                    lines += _spaced_lines(ast.fix_missing_locations(statement))
            after_definition = is_definition
    return lines


def _triple_quoted(name: str, text: str) -> list[_Line]:
    return [(None, line) for line in f'{name} = """\\\n{text}"""'.split("\n")]


def _spaced_lines(statement: ast.stmt) -> Iterator[_Line]:
    """Yields its lines, with a blank one after a nested definition and none at a block's start."""
    site, previous = None, ""
    nested_at: int | None = None  # the indent of the nested definition that we are in
    for starting, text in lines_of(statement):
        if not text and previous.endswith(":"):
            continue
        indent = len(text) - len(text.lstrip())
        if text and nested_at is not None and indent <= nested_at:
            nested_at = None
            if previous:
                yield None, ""
        if indent and isinstance(starting, _DEFINITION):
            nested_at = indent
        if starting is not None:
            site = step.site if (step := step_of(starting)) else None
        yield site, (previous := text)
