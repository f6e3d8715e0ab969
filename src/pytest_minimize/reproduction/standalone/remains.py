"""The test code's definitions and fixtures as the reduction has left them."""

from __future__ import annotations

import ast
import re
import unittest
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...inputs.index import SourceIndex
from ...inputs.patches import name_of_payload
from ...steps import syntax
from ...steps.code import Fixture, TestCode
from ...steps.inlining import inlined
from ...steps.plan import Plan
from ...steps.render import Renderer, step_of
from ...steps.syntax import free_names, names_in
from ...values.tree import Node
from .definitions import Definitions, NoFile, cleaned, file_of_module, without_marks
from .values import ValueStatements, as_written

_SET_UP = re.compile(r"(?:async)?(?:set_?up|tear_?down)", re.IGNORECASE)


@dataclass(frozen=True)
class Material:
    item: Any
    code: TestCode
    plan: Plan
    parameters: Mapping[str, Node]  # each in a tree of inputs
    unchanged: Collection[str]  # the parameters that are as they were given
    fixture_values: Mapping[str, Node]
    constants: Mapping[str, Node]
    sources: SourceIndex
    conftests: list[str]
    raised: bool  # as opposed to failing a check
    generators: Sequence[str] = ()  # the shared random ones that it draws from, unseeded
    files: Sequence[Node] = ()  # that it has to write, for the test to find
    patches: Mapping[str, Node] = field(default_factory=dict)
    originals: Node | None = None  # the inputs before they shrank
    found_files: Sequence[Node] = ()  # that the code under test opens wherever the test runs
    is_a_warning: bool = False  # what it fails with
    moment: str | None = None  # at which it has to run
    project: Project | None = None  # for a file that is to lie beside the test


class Project(NamedTuple):
    """What a file beside the test can use as it is."""

    fixtures: Collection[str]
    edited_files: Collection[str]  # all other test code can be imported


class Remains:
    def __init__(self, material: Material) -> None:
        project = material.project
        is_copied = project.edited_files.__contains__ if project else material.sources.is_test_code
        self.definitions = Definitions(is_copied, self._edit, project and material.item.path.parent)
        self.definitions.is_moved = bool(material.files)
        inputs = {**material.parameters, **material.fixture_values}
        self.values = ValueStatements(inputs, self.definitions, self._parameter, material.originals)
        self.members: dict[str, syntax.FunctionDef] = {}  # the test and its fixtures, in a class
        # Attributes that may be members of that class. A base class may call what it overrides.
        self.mentioned = _methods_called(material)
        self._material, self._code = material, material.code
        self._renderer = Renderer(self._code.functions, self.values.expression)
        self._running = dict(self._code.running(material.plan))

    def function(self, key: str) -> Any:
        function = self._renderer.function(key, self._material.plan.functions[key])
        if key == self._code.facts.test:
            self._hand_out(function.decorator_list)
        file, definitions = self._code.functions[key].file, self.definitions
        return cleaned(function, file, definitions.home, is_moved=definitions.is_moved)

    def _hand_out(self, decorators: list[ast.expr]) -> None:
        values = ValueStatements(self._material.patches, self.definitions)
        for call in (each for each in decorators if isinstance(each, ast.Call) and each.args):
            texts = [each.value for each in call.args[:2] if isinstance(each, ast.Constant)]
            for keyword in call.keywords if texts else ():
                name = name_of_payload(str(texts[-1]).rpartition(".")[2], keyword.arg or "")
                if name in self._material.patches:
                    keyword.value = values.parameter(name)

    def add_module_hooks(self) -> None:
        for function in map(self._code.functions.__getitem__, self._running):
            if function.is_hook and not function.is_method:
                self.definitions.need_name(function.file, function.name)

    def _parameter(self, name: str) -> ast.expr | None:
        material, test = self._material, self._code.functions[self._code.facts.test or ""]
        inputs = material.parameters.get(name)
        is_picked = inputs is not None and name in self.values.picking_from(inputs)
        if name not in material.unchanged and not is_picked:
            return None
        if written := as_written(material.item, test.definition, name):
            self.definitions.need(test.file, [written])
        return written

    def needs_its_class(self, test: syntax.FunctionDef) -> bool:
        if getattr(self._material.item, "cls", None) is None:
            return False
        functions = (self._code.functions[key] for key, block in self._running.items() if block)
        has_set_up = any(function.is_hook and function.is_method for function in functions)
        bases = (b for b in self._material.item.cls.__mro__[1:-1] if b is not unittest.TestCase)
        files = (file_of_module(base.__module__) for base in bases)
        is_framework = not all(map(self._material.sources.is_test_code, files))
        return has_set_up or is_framework or "self" in names_in(test.body).reads

    def _edit(self, file: str, statement: ast.stmt, owner: str = "") -> ast.stmt:
        """Returns a definition as the reproduction needs it."""
        functions, constants = self._code.functions, self._material.constants
        if not owner and (names := [n for n in names_in([statement]).binds if n in constants]):
            return ValueStatements(constants, self.definitions).statements(names[:1])[-1]
        if isinstance(statement, syntax.FunctionDef):
            for key in self._material.plan.functions:
                if key.endswith(f"::{owner}{statement.name}") and functions[key].file == file:
                    if key in self.members:
                        return self.members[key]
                    return self.function(key) if key in self._running else statement
        elif isinstance(statement, ast.ClassDef):
            classes = getattr(getattr(self._material.item, "cls", None), "__mro__", ())
            if any(each.__qualname__ == owner + statement.name for each in classes):
                return self._test_class(file, statement, owner)
        return statement

    def _test_class(self, file: str, written: ast.ClassDef, owner: str) -> ast.ClassDef:
        members = [self._edit(file, member, f"{owner}{written.name}.") for member in written.body]
        kept = [m for m in members if m in self.members.values() or _is_needed_by_pytest(m)]
        optional = [m for m in members if not _SET_UP.match(getattr(m, "name", ""))]
        while True:
            read = (n.attr for m in kept for n in ast.walk(m) if isinstance(n, ast.Attribute))
            self.mentioned.update(read)
            more = [m for m in optional if m not in kept and names_in([m]).binds & self.mentioned]
            if not more:
                break
            kept += more
        edited = syntax.copied(written)
        edited.body = [member for member in members if member in kept] or [ast.Pass()]
        edited.decorator_list = without_marks(written.decorator_list, file)
        return edited


def _methods_called(material: Material) -> set[str]:
    code = material.code
    running = [*dict(code.running(material.plan)), *code.facts.tools]
    return {code.functions[key].name for key in running if code.functions[key].is_method}


def _is_needed_by_pytest(member: ast.stmt) -> bool:
    if isinstance(member, syntax.FunctionDef) and _SET_UP.match(member.name):
        return not all(isinstance(step, ast.Pass) for step in member.body)
    return isinstance(member, ast.Assign) and names_in([member]).binds != {"pytestmark"}


def doctest_as_test(
    item: Any, test: syntax.FunctionDef, code: TestCode, definitions: Definitions, *, raised: bool
) -> syntax.FunctionDef:
    """Returns it with a check of the failing example's output, unless that has `raised`."""
    for position, statement in enumerate(test.body):
        step = step_of(statement)
        if step and step.site in code.failing and isinstance(statement, ast.Expr) and not raised:
            wanted = item.dtest.examples[step.site.number].want.strip()
            test.body[position] = _assertion(statement, wanted)
    module = item.dtest.globs.get("__name__")
    for name in sorted(free_names(test.body) & item.dtest.globs.keys()):
        if name != "__name__" and module not in (None, "__main__"):
            definitions.add_import(module, name)
    return test


def _assertion(statement: ast.Expr, wanted: str) -> ast.stmt:
    shown, form = statement.value, "repr"
    if isinstance(shown, ast.Call) and syntax.dotted(shown) == "print":
        if len(shown.args) != 1 or shown.keywords:
            raise NoFile("its example is about what is printed")
        shown, form = shown.args[0], "str"
    if "..." in wanted or not wanted:
        raise NoFile("its example does not spell out what it expects")
    test = ast.Compare(ast.Call(syntax.load(form), [shown], []), [ast.Eq()], [ast.Constant(wanted)])
    assertion = ast.Assert(test, None)
    vars(assertion).update(vars(statement) | vars(assertion))
    return assertion


@dataclass
class Piece:
    """A fixture with its remaining steps."""

    fixture: Fixture
    file: str
    function: syntax.FunctionDef
    is_protective: bool

    @property
    def reads(self) -> set[str]:
        return names_in(self.function.body).reads

    @property
    def result(self) -> tuple[list[ast.stmt], ast.expr | None]:
        """Its steps, and the value that it hands on at their end."""
        *steps, last = self.function.body
        if syntax.is_exit(last) or isinstance(last, ast.Pass):
            return steps, syntax.handed_on(last)
        return [*steps, last], None

    @property
    def can_be_inlined(self) -> bool:
        is_decorated, leaves = len(self.function.decorator_list) > 1, map(_leaves, self.result[0])
        return not (self.is_protective or is_decorated or "self" in self.reads or any(leaves))

    def inlined(self, taken: Collection[str], *, is_read: bool) -> list[ast.stmt]:
        """`taken` are the names that other code in the test uses."""
        name, (steps, value) = self.fixture.name, self.result
        body = [*steps, syntax.placed(ast.Return(value), self.function)]
        requests = {request: syntax.load(request) for request in self.fixture.requests}
        targets: list[ast.expr] = [syntax.store(name)] if is_read else []
        return inlined(body, requests, targets, set(taken), name, self.function)

    def as_fixture(self, parameters: list[str], *, autouse: bool) -> syntax.FunctionDef:
        function = syntax.copied(self.function)
        function.name, function.returns = self.fixture.name, None
        own = [d for d in function.decorator_list if "fixture" not in syntax.dotted(d)]
        is_async = isinstance(function, ast.AsyncFunctionDef)
        written = [syntax.dotted(d) for d in function.decorator_list if d not in own]
        maker = written[0] if is_async and written else "pytest.fixture"
        decorator = f"{maker}(autouse=True)" if autouse else maker
        function.decorator_list = [ast.parse(decorator, mode="eval").body, *own]
        set_parameters(function, parameters)
        return function


def _leaves(node: ast.AST) -> bool:
    if isinstance(node, syntax.FunctionDef | ast.Lambda):
        return False
    is_exit = isinstance(node, ast.Return | ast.Yield | ast.YieldFrom)
    return is_exit or any(map(_leaves, ast.iter_child_nodes(node)))


def set_parameters(function: syntax.FunctionDef, names: list[str]) -> None:
    model: Any = ast.parse(f"def f({', '.join(names)}): pass").body[0]
    function.args = model.args
