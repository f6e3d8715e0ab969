"""Finding the functions of the test code, and the source that they were compiled from."""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import inspect
import io
import os
import re
import sys
import tokenize
import types
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..paths import TestFiles, is_installed
from ..steps.effects import Call
from ..steps.function import KEEP_COMMENT, Function
from ..steps.syntax import FunctionDef, bound_by, copied

_MOST_PARSED = 16
_WRAPPED = ("__func__", "__wrapped__", "hypothesis", "inner_test", "func")
_DEEPEST_WRAPPING = 12


class Unusable(Exception):
    """The function is left whole. The message says why."""


@dataclass(frozen=True)
class LiveFunction:
    written: Function
    function: types.FunctionType


class SourceIndex:
    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._root = item.config.rootpath
        self._parsed: dict[str, Parsed] = {}
        self._compiled: dict[str, set[types.CodeType]] = {}
        self._live: dict[str, LiveFunction] = {}
        self._files = TestFiles([item.path], self._root, item.config.getini("python_files"))
        self._fixture_files = {
            str(file_of(fixture))
            for chain in internals.fixture_definitions(item).values()
            for fixture in chain
            if is_own(fixture, item)
        }
        self.is_under_test = functools.cache(self._is_under_test)  # it is asked for each call

    def is_test_code(self, file: str) -> bool:
        if file == str(self._item.path) and not isinstance(self._item, pytest.Function):
            # A doctest lives in the code under test.
            return file in self._fixture_files or self._files.is_in_a_test_folder(file)
        is_python = file.endswith(".py")  # a template can have frames too
        return is_python and (file in self._fixture_files or file in self._files)

    def is_among_the_tests(self, file: str) -> bool:
        return self._files.is_in_a_test_folder(file)

    def _is_under_test(self, file: str) -> bool:
        is_own = Path(file).is_relative_to(self._root) and not is_installed(file)
        return is_own and not self.is_test_code(file)

    def key(self, file: str, qualname: str) -> str:
        return f"{Path(os.path.relpath(file, self._root)).as_posix()}::{qualname}"

    def file_for(self, key: str) -> str:
        return os.path.normpath(self._root / key.partition("::")[0])

    def live(self, key: str) -> LiveFunction:
        """Returns the running function with its source. Raises Unusable."""
        if key not in self._live:
            file, qualname = self.file_for(key), key.partition("::")[2]
            function = self._function(file, qualname)
            module = self.parse(file)
            code = function.__code__
            if (node := module.functions.get((code.co_name, code.co_firstlineno))) is None:
                raise Unusable("its source has changed since it was imported")
            self._live[key] = LiveFunction(Function(key, file, node, module.kept_lines), function)
        return self._live[key]

    def check_unchanged(self, live: LiveFunction) -> None:
        """Raises Unusable unless compiling the file again gives the very code that is running."""
        file = live.written.file
        with contextlib.suppress(SyntaxError):  # on its own is quicker, and nearly always the same
            alone = self.compile_function(live, copied(live.written.definition))
            if alone == live.function.__code__:
                return
        if file not in self._compiled:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(content := self.parse(file).content)
            code = self._compile(tree, live.function, content)
            self._compiled[file] = set(code_objects(code))
        if live.function.__code__ not in self._compiled[file]:
            raise Unusable("its source has changed since it was imported")

    def compile_function(self, live: LiveFunction, node: ast.stmt) -> types.CodeType:
        """Returns the code for this version of the function, as if it stood in its place."""
        wanted = live.function.__code__.co_qualname
        for name in reversed(wanted.split(".")[:-1]):
            outer: Any = ast.parse(f"class {name}: pass").body[0]
            outer.body, node = [node], outer
        imported = self.parse(live.written.file).imported
        imports = ast.parse("".join(f"import {name}\n" for name in imported)).body
        module = self._compile(ast.Module([*imports, node], []), live.function)
        return next(code for code in code_objects(module) if code.co_qualname == wanted)

    def _compile(
        self, tree: ast.Module, like: types.FunctionType, content: bytes | None = None
    ) -> types.CodeType:
        file = like.__code__.co_filename
        if internals.has_rewritten_asserts(like.__globals__):
            content = content or self.parse(file).content
            internals.rewrite_asserts(tree, content, file, self._item.config)
        flags = like.__code__.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings(action="ignore"):
            code: types.CodeType = compile(tree, file, "exec", flags, dont_inherit=True)
        return code

    def namespaces(self, file: str) -> Iterator[dict[str, Any]]:
        """Several conftest.py files can have one name, so sys.modules is not enough."""
        plugins = self._item.config.pluginmanager.get_plugins()
        for module in (getattr(self._item, "module", None), *plugins, *list(sys.modules.values())):
            if isinstance(module, types.ModuleType) and vars(module).get("__file__") == file:
                yield vars(module)

    def functions_in(self, file: str) -> Iterable[FunctionDef]:
        with contextlib.suppress(Unusable):
            return self.parse(file).functions.values()
        return ()

    def definition(self, call: Call) -> FunctionDef | None:
        """Returns the function of test code that was called."""
        with contextlib.suppress(Unusable):
            return self.parse(call.file).functions.get((call.name, call.line))
        return None

    def _function(self, file: str, qualname: str) -> types.FunctionType:
        first, *rest = qualname.split(".")
        for namespace in self.namespaces(file):
            found = namespace.get(first)
            for name in rest:
                found = getattr(found, "__dict__", {}).get(name)
            for function in unwrapped(found):
                code = function.__code__
                if code.co_qualname == qualname and code.co_filename == file:
                    return function
        raise Unusable("a decorator hides it, or its name is bound to something else")

    def parse(self, file: str) -> Parsed:
        if file not in self._parsed:
            try:
                self._parsed[file] = parsed(Path(file).read_bytes())
            except OSError:
                raise Unusable("its source is missing") from None
            except (SyntaxError, ValueError):
                raise Unusable("its source has changed since it was imported") from None
        return self._parsed[file]


@dataclass(frozen=True)
class Parsed:
    tree: ast.Module
    content: bytes
    kept_lines: frozenset[int]
    functions: dict[tuple[str, int], FunctionDef]  # by name and first line
    imported: tuple[str, ...]  # Python compiles calls on these names in another way
    calls: list[ast.Call]


@functools.lru_cache(_MOST_PARSED)
def parsed(content: bytes) -> Parsed:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(content)
    functions: dict[tuple[str, int], FunctionDef] = {}
    calls = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            calls.append(node)
        elif isinstance(node, FunctionDef):
            first = min(part.lineno for part in (node, *node.decorator_list))
            functions.setdefault((node.name, first), node)
    imports = (n for n in _outside_functions(tree) if isinstance(n, ast.Import | ast.ImportFrom))
    imported = {bound_by(alias) for node in imports for alias in node.names} - {"*"}
    kept_lines = frozenset(_kept_lines(content))
    return Parsed(tree, content, kept_lines, functions, tuple(sorted(imported)), calls)


def modules_imported_by(file: Path) -> Iterator[str]:
    for node in _outside_functions(parsed(file.read_bytes()).tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def parse_ahead(file: Path) -> None:
    """Parses the file in the fork server, so that its runners need not each do that."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        parsed(file.read_bytes())


def _outside_functions(tree: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(tree):
        is_scope = isinstance(child, FunctionDef | ast.ClassDef)
        if isinstance(child, ast.stmt | ast.ExceptHandler) and not is_scope:
            yield child
            yield from _outside_functions(child)


def _kept_lines(content: bytes) -> Iterator[int]:
    """A comment on a line of its own pins the statement below it."""
    if b"minimize:" not in content:
        return
    for token in tokenize.tokenize(io.BytesIO(content).readline):
        if token.type == tokenize.COMMENT and re.search(KEEP_COMMENT, token.string):
            yield token.start[0] + token.line.lstrip().startswith("#")


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def unwrapped(thing: object, depth: int = 0) -> Iterator[types.FunctionType]:
    """Yields the functions inside decorators, also in those that do not use functools.wraps."""
    if isinstance(thing, types.FunctionType):
        yield thing
    if thing is None or depth > _DEEPEST_WRAPPING or type(thing).__module__ == "unittest.mock":
        return
    inner = [getattr(thing, name, None) for name in _WRAPPED]
    if not any(part is not None for part in inner):
        for cell in getattr(thing, "__closure__", None) or ():
            with contextlib.suppress(ValueError):
                if isinstance(cell.cell_contents, types.FunctionType):
                    inner.append(cell.cell_contents)
    for part in inner:
        yield from unwrapped(part, depth + 1)


def file_of(fixture: pytest.FixtureDef[Any]) -> Path:
    return Path(getattr(inspect.unwrap(fixture.func), "__globals__", {}).get("__file__") or "")


def is_own(fixture: pytest.FixtureDef[Any], item: pytest.Item) -> bool:
    """Returns whether the project defines it, and no installed plugin."""
    file = file_of(fixture)
    if file.name == "conftest.py" or file == item.path:
        return True
    is_foreign = is_installed(file) or internals.PACKAGE in file.parts
    return not is_foreign and file.is_relative_to(item.config.rootpath)
