"""The imports, helpers, classes and constants that some test code needs, and only those."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib.util
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from ... import internals
from ...inputs.fixtures import project_fixtures
from ...steps import syntax
from ...steps.protection import acts_on_import, is_protective
from ...steps.syntax import bound_by, free_names, names_in
from ...values.tree import ATOM_TYPES

# These change what a test does. Other marks only select it, or feed it what is now written out.
_ACTING = {"filterwarnings", "django_db", "urls", "timeout", "freeze_time", "time_machine", "vcr"}
_ACTING |= {"block_network", "disable_socket"}
_ASYNC = {"asyncio", "anyio", "trio"}
_OF_THE_ORIGINAL = {"parametrize", "usefixtures", "minimize", "xfail", "skipif", "hypothesis"}
# What may stand in an expression that only finds a place beside the test.
_ABOUT_PATHS = {
    *("parent", "parents", "resolve", "absolute", "with_name", "with_suffix", "joinpath"),
    *("Path", "path", "dirname", "join", "abspath", "realpath", "normpath"),
}
_PATH_MODULES = ("os", "os.path", "posixpath", "ntpath", "pathlib")
_SIMPLE = ast.Name | ast.Constant | ast.Call | ast.Subscript | ast.BinOp | ast.Div | ast.Add
_EARLY_HOOKS = ("pytest_configure", "pytest_sessionstart")
Edit = Callable[[str, ast.stmt], ast.stmt]


class NoFile(Exception):
    """The message says why the reproduction cannot be written as source."""


class Definitions:
    def __init__(self, is_copied: Callable[[str], bool], edit: Edit, home: Path | None) -> None:
        """`edit` is given each definition with its file, and returns what to write.

        `is_copied` says which files are not imported from. `home` is the folder that it is for.
        """
        self.home = home
        self.provided: set[str] = set()  # by the reproduction itself
        self.texts: dict[str, str] = {}  # of its data files, by the names that they get
        self.is_moved = False  # to a folder with its own data files
        self._is_copied, self._edit = is_copied, edit
        self._trees: dict[str, list[ast.stmt]] = {}
        self._imports: dict[str, tuple[str, str | None]] = {}  # module and member, by name
        self._owners: dict[str, str] = {}
        self._taken: dict[str, dict[int, ast.stmt]] = {}
        self._asked: set[tuple[str, str]] = set()
        self._set_up: list[ast.stmt] = []

    def need(self, file: str, nodes: Iterable[ast.AST]) -> None:
        nodes = list(nodes)
        classes = {s.name for s in self.top_level(file) if isinstance(s, ast.ClassDef)}
        strings = (n.value for node in nodes for n in ast.walk(node) if isinstance(n, ast.Constant))
        # An ORM or an annotation may name a class in a string.
        for name in sorted(names_in(nodes).reads | classes.intersection(strings)):
            if "." not in name and name not in self.provided:
                self.need_name(file, name)

    def need_name(self, file: str, name: str) -> None:
        if (file, name) in self._asked:
            return
        self._asked.add((file, name))
        body = self.top_level(file)
        makers = [s for s in body if name in names_in([s]).binds]
        if makers and isinstance(last := makers[-1], ast.Import | ast.ImportFrom):
            for statement in makers if isinstance(last, ast.Import) else [last]:
                self._import_from(file, statement, name)
        elif makers:
            if self._owners.setdefault(name, file) != file:
                raise NoFile(f"two files of test code define {name}")
            for position, statement in enumerate(body):
                if statement in makers or _changes(statement, name):
                    self._take(file, position, statement)
        elif name == "os":  # for what stands in for __file__
            self.add_import(name)
        elif not hasattr(builtins, name):
            self._import_by_star(file, name)

    def add_import(self, module: str, member: str | None = None, name: str | None = None) -> None:
        file, origin = file_of_module(module), (module, member)
        if member and self._is_copied(file) and _can_be_copied(module, member):
            if name not in (None, member):
                raise NoFile(f"{member} is imported from test code under another name")
            self.need_name(file, member)
        elif self._imports.setdefault(name or member or module, origin) != origin:
            raise NoFile(f"two things are imported as {name or member}")

    def add_imports(self, lines: Iterable[str]) -> None:
        for statement in ast.parse("\n".join(lines)).body:
            assert isinstance(statement, ast.ImportFrom)
            for alias in statement.names:
                self.add_import(statement.module or "", alias.name, alias.asname)

    def add_protection(self, file: str, namespace: Mapping[str, object]) -> None:
        """Adds what the file does on import to keep tests away from real data."""
        body = self.top_level(file)
        own = names_in(s for s in body if not isinstance(s, ast.Import | ast.ImportFrom))
        for statement in body:
            inner = [node for node in ast.walk(statement) if isinstance(node, ast.stmt)]
            if isinstance(statement, syntax.FunctionDef) and statement.name.startswith("pytest_"):
                is_early = statement.name in _EARLY_HOOKS
                local = {*own.binds, *names_in(statement.body).binds, *syntax.parameters(statement)}
                if any(
                    is_protective(s, local) or acts_on_import(s, namespace, is_early=is_early)
                    for s in inner[1:]
                ):
                    self._run_hook(file, statement)
            elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                continue
            elif not isinstance(statement, syntax.FunctionDef | ast.ClassDef):
                decided_by = names_in([getattr(statement, "test", ast.Pass())]).reads
                acts = (is_protective(s, own.binds) or acts_on_import(s, namespace) for s in inner)
                if "__name__" not in decided_by and any(acts):  # else it is for a script
                    self._set_up.append(cleaned(statement, file, self.home))
                    self.need(file, [statement])

    def _run_hook(self, file: str, hook: syntax.FunctionDef) -> None:
        """Raises NoFile unless it runs once, before the tests, and needs nothing from pytest."""
        needs_pytest = hook.decorator_list or free_names(hook.body) & {*syntax.parameters(hook)}
        if needs_pytest or hook.name not in _EARLY_HOOKS:
            raise NoFile(f"{hook.name} in {Path(file).name} sets up its surroundings")
        function: Any
        function, call = ast.parse("def prepare(): pass\nprepare()").body
        function.body = hook.body
        self._set_up += cleaned(function, file, self.home), call
        self.need(file, [function])

    def top_level(self, file: str) -> list[ast.stmt]:
        if file not in self._trees:
            try:
                self._trees[file] = ast.parse(Path(file).read_bytes()).body
            except (OSError, SyntaxError, ValueError):
                raise NoFile(f"{Path(file).name} cannot be read") from None
        return self._trees[file]

    def sections(self) -> list[list[ast.stmt]]:
        """Returns imports by origin, then definitions. Set-up precedes the imports it is for."""
        future = [s for file in self._trees for s in self._trees[file] if _is_future(s)][:1]
        statements = [s for taken in self._taken.values() for _, s in sorted(taken.items())]
        is_annotated = any(getattr(n, "annotation", None) for s in statements for n in ast.walk(s))
        standard, others = self._import_statements(True), self._import_statements(False)
        if free_names(self._set_up) - names_in(standard).binds - vars(builtins).keys():
            return [future * is_annotated, standard, others, statements, self._set_up]
        return [future * is_annotated, standard, self._set_up, others, statements]

    def imported_modules(self) -> set[str]:
        return {module.partition(".")[0] for module, _ in self._imports.values()}

    def _import_statements(self, standard: bool) -> list[ast.stmt]:
        members: defaultdict[str, list[str]] = defaultdict(list)
        lines = []
        for name, (module, member) in sorted(self._imports.items(), key=lambda entry: entry[1][0]):
            if _is_standard(module) == standard:
                alias = "" if name == (member or module) else f" as {name}"
                if member:
                    members[module].append(member + alias)
                else:
                    lines.append(f"import {module}{alias}")
        lines += [f"from {module} import {', '.join(sorted(m))}" for module, m in members.items()]
        return ast.parse("\n".join(lines)).body

    def _take(self, file: str, position: int, statement: ast.stmt) -> None:
        if position in self._taken.get(file, ()):
            return
        edited = cleaned(self._edit(file, statement), file, self.home, is_moved=self.is_moved)
        self._taken.setdefault(file, {})[position] = edited
        self.need(file, [edited])
        self._taken[file] = self._taken.pop(file)  # after the files that it draws on

    def _import_from(self, file: str, statement: ast.stmt, name: str) -> None:
        for alias in getattr(statement, "names", ()):
            if bound_by(alias) != name:
                continue
            if isinstance(statement, ast.ImportFrom):
                self.add_import(absolute(file, statement), alias.name, name)
            else:
                self.add_import(alias.name, None, alias.asname)

    def _import_by_star(self, file: str, name: str) -> None:
        for statement in self.top_level(file):
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                if hasattr(sys.modules.get(module := absolute(file, statement)), name):
                    self.add_import(module, name)


def file_of_module(name: str) -> str:
    return getattr(sys.modules.get(name), "__file__", None) or ""


def namespaces_of(file: str) -> Iterator[dict[str, Any]]:
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return (namespace for namespace in namespaces if namespace.get("__file__") == file)


def absolute(file: str, statement: ast.ImportFrom) -> str:
    if not statement.level:
        return statement.module or ""
    relative = "." * statement.level + (statement.module or "")
    package = next((namespace["__package__"] for namespace in namespaces_of(file)), None)
    try:
        return importlib.util.resolve_name(relative, package)
    except ImportError:
        raise NoFile(f"a relative import in {Path(file).name} cannot be followed") from None


def cleaned(
    statement: ast.stmt, file: str, home: Path | None, *, is_moved: bool = False
) -> ast.stmt:
    """Returns it without docstrings that no decorator reads, and with `__file__` spelled out.

    If the test `is_moved` to another working folder, the places that it names move along.
    """
    namespace = next(namespaces_of(file), {"__file__": file}) if is_moved else None
    functions = (node for node in ast.walk(statement) if isinstance(node, syntax.FunctionDef))
    may_be_read = [each.body[0] for each in functions if each.decorator_list and each.body]

    def change(node: ast.AST) -> ast.AST | None:
        if namespace and (place := _place_beside(node, namespace)):
            return syntax.placed(place, node)
        if isinstance(node, ast.Name) and node.id == "__file__":
            return ast.parse(_place_of(file, home), mode="eval").body
        if isinstance(node, ast.ImportFrom) and node.level:
            return ast.ImportFrom(absolute(file, node), node.names, 0)
        is_docstring = isinstance(node, ast.stmt) and syntax.is_docstring(node)
        return None if is_docstring and node not in may_be_read else node

    (clean,) = syntax.copied(ast.Module([statement], []), change).body or [ast.Pass()]
    for node in ast.walk(clean):
        if isinstance(node, ast.stmt) and getattr(node, "body", None) == []:
            vars(node)["body"] = [ast.Pass()]
    return clean


def _place_beside(node: ast.AST, namespace: dict[str, Any]) -> ast.expr | None:
    """Returns, for `Path(__file__).parent / "data"`, the same place from the working folder."""
    if not isinstance(node, ast.expr) or "__file__" not in (read := names_in([node]).reads):
        return None
    for part in ast.walk(node):
        is_attribute = isinstance(part, ast.Attribute) and part.attr in _ABOUT_PATHS
        if not is_attribute and not isinstance(part, _SIMPLE | ast.Load):
            return None
    if not all(_is_about_paths(namespace.get(name)) for name in read - {"__file__", "str"}):
        return None
    with contextlib.suppress(Exception):
        place = eval(ast.unparse(node), dict(namespace))
        if isinstance(place, str | Path) and os.path.isabs(place):
            text = repr(Path(os.path.relpath(place)).as_posix())
            maker = next((n for n in sorted(read) if namespace.get(n) is Path), "pathlib.Path")
            code = text if isinstance(place, str) else f"{maker}({text})"
            return ast.parse(code, mode="eval").body
    return None


def _is_about_paths(thing: object) -> bool:
    name = getattr(thing, "__name__", "")
    module = str(getattr(thing, "__module__", "")).partition(".")[0]
    return name in _PATH_MODULES or (module in _PATH_MODULES and name in _ABOUT_PATHS)


def _place_of(file: str, home: Path | None) -> str:
    if home is None:
        return f"os.path.abspath({os.path.relpath(file)!r})"
    way = Path(os.path.relpath(file, home))
    is_beside = len(way.parts) == 1
    return "__file__" if is_beside else f"os.path.abspath(__file__ + {f'/../{way.as_posix()}'!r})"


def _can_be_copied(module: str, member: str) -> bool:
    """A submodule cannot be copied, nor a Django model, which belongs to its own app."""
    thing = vars(sys.modules[module]).get(member)
    is_model = type(thing).__module__.startswith("django.db.")
    return f"{module}.{member}" not in sys.modules and not is_model


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _changes(statement: ast.stmt, name: str) -> bool:
    """Returns True for a statement like TABLE["key"] = 1, ROWS.append(2) or register(Model)."""
    if isinstance(statement, syntax.FunctionDef | ast.ClassDef):
        return any(syntax.dotted(d).startswith(f"{name}.") for d in statement.decorator_list)
    if isinstance(statement, ast.If) and "__name__" in names_in([statement.test]).reads:
        return False
    return name in set(_changed_names(statement))


def _changed_names(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield syntax.dotted(node).partition(".")[0]
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            yield from (syntax.dotted(part).partition(".")[0] for part in call.args[:1])
            if isinstance(call.func, ast.Attribute):
                yield syntax.dotted(call).partition(".")[0]


def decorators_of_test(
    item: Any, test: syntax.FunctionDef, file: str, definitions: Definitions, *, is_a_warning: bool
) -> list[ast.expr]:
    """`is_a_warning` says that the test fails only because its settings make a warning an error."""
    own = without_marks(test.decorator_list, file)
    definitions.need(file, own)
    wanted = _ACTING | (_ASYNC if isinstance(test, ast.AsyncFunctionDef) else set())
    if definitions.home:  # the project's fixtures and hooks may read any
        wanted |= {mark.name for mark in item.iter_markers() if _is_plain(mark)} - _OF_THE_ORIGINAL
    marks = [_spelled(mark) for mark in item.iter_markers() if mark.name in wanted]
    if _ASYNC & wanted and (backend := internals.parameters(item).get("anyio_backend")):
        if "anyio_backend" not in project_fixtures(item) or not definitions.home:
            marks.append(f"pytest.mark.parametrize('anyio_backend', [{backend!r}])")
    if is_a_warning and not definitions.home:  # a later filter wins, and so does a higher mark
        filters = [*item.config.getini("filterwarnings"), *(item.config.getoption("-W") or ())]
        marks += (f"pytest.mark.filterwarnings({each!r})" for each in reversed(filters))
    return [*(ast.parse(mark, mode="eval").body for mark in dict.fromkeys(marks)), *own]


def without_marks(decorators: list[ast.expr], file: str) -> list[ast.expr]:
    return [node for node in decorators if not _is_left_out(_looked_up(node, file))]


def _is_plain(mark: pytest.Mark) -> bool:
    return all(type(each) in ATOM_TYPES for each in (*mark.args, *mark.kwargs.values()))


def _spelled(mark: pytest.Mark) -> str:
    arguments = [*map(repr, mark.args), *(f"{key}={value!r}" for key, value in mark.kwargs.items())]
    return f"pytest.mark.{mark.name}" + (f"({', '.join(arguments)})" if arguments else "")


def _looked_up(decorator: ast.expr, file: str) -> object:
    """Returns the decorator's object, or what makes that. Nothing is called."""
    while isinstance(inner := getattr(decorator, "func", None), ast.Attribute):
        if not isinstance(inner.value, ast.Call):
            break
        decorator = inner.value  # as in example(...).via(...)
    first, *rest = syntax.dotted(decorator).split(".")
    for namespace in namespaces_of(file):
        with contextlib.suppress(Exception):
            if namespace[first] is pytest and rest[0] == "mark":
                return pytest.mark
            return functools.reduce(getattr, rest, namespace[first])
    return None


def _is_left_out(thing: object) -> bool:
    if isinstance(thing, pytest.MarkDecorator | pytest.MarkGenerator):
        return True
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("hypothesis") or getattr(thing, "__name__", "").startswith("skip")
