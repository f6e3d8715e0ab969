"""Finding the functions of the test code, and the source that they were compiled from."""

from __future__ import annotations
import __future__

import ast
import contextlib
import os
import re
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from .. import internals
from ..steps.script import Script
from ..steps.syntax import Function, copied
from .comparers import Comparers
from .functions import code_objects, file_of, is_own, unwrapped
from .parsing import Parsed, parsed, warnings_ignored

_TEST_FOLDER = re.compile(r"tests?|testing")


class Unusable(Exception):
    """The function is left whole. The message says why."""


@dataclass(frozen=True)
class Routine:
    script: Script
    function: types.FunctionType
    classes: tuple[str, ...]  # around it, outermost first
    imported: tuple[str, ...]  # by its module; Python compiles calls on these in another way


class Sources:
    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._root = item.config.rootpath
        self._parsed: dict[str, Parsed] = {}
        self._compiled: dict[str, set[types.CodeType]] = {}
        self._routines: dict[str, Routine] = {}
        self.comparers = Comparers(getattr(item, "cls", None), self._definition)
        inside = item.path.parents[: max(len(item.path.parts) - len(self._root.parts) - 1, 0)]
        folders = [folder for folder in inside if _TEST_FOLDER.fullmatch(folder.name)]
        self._test_folders = tuple(f"{folder}{os.sep}" for folder in folders)
        self._fixture_files = {
            str(file_of(fixture))
            for chain in internals.fixture_definitions(item).values()
            for fixture in chain
            if is_own(fixture, item)
        }

    def is_test_code(self, file: str) -> bool:
        if file in self._fixture_files or file.startswith(self._test_folders):
            is_python = file.endswith(".py")  # a template can have frames too
            return is_python and "site-packages" not in file.removeprefix(str(self._root))
        folder, name = os.path.split(file)
        if not isinstance(self._item, pytest.Function):  # a doctest lives in the code under test
            return name == "conftest.py"
        is_neighbour = folder == str(self._item.path.parent) and fnmatch(name, "test_*.py")
        return file == str(self._item.path) or is_neighbour or name == "conftest.py"

    def key(self, file: str, qualname: str) -> str:
        return f"{Path(os.path.relpath(file, self._root)).as_posix()}::{qualname}"

    def file_for(self, key: str) -> str:
        return os.path.normpath(self._root / key.partition("::")[0])

    def routine(self, key: str) -> Routine:
        """Raises Unusable."""
        if key not in self._routines:
            file, qualname = self.file_for(key), key.partition("::")[2]
            function = self._function(file, qualname)
            module = self._parse(file)
            code = function.__code__
            if (node := module.functions.get((code.co_name, code.co_firstlineno))) is None:
                raise Unusable("its source has changed since it was imported")
            self.comparers.mark_calls(function, node)
            self._routines[key] = Routine(
                Script(key, file, node, module.kept_lines),
                function,
                tuple(qualname.split(".")[:-1]),
                module.imported,
            )
        return self._routines[key]

    def check_unchanged(self, routine: Routine) -> None:
        """Compiling the file again gives the very code that is running, or raises Unusable."""
        file = routine.script.file
        with contextlib.suppress(SyntaxError):  # on its own is quicker, and nearly always the same
            alone = self.compile_function(routine, copied(routine.script.function))
            if alone == routine.function.__code__:
                return
        if file not in self._compiled:
            with warnings_ignored():
                tree = ast.parse(content := self._parse(file).content)
            code = self._compile(tree, routine.function, content)
            self._compiled[file] = set(code_objects(code))
        if routine.function.__code__ not in self._compiled[file]:
            raise Unusable("its source has changed since it was imported")

    def compile_function(self, routine: Routine, node: ast.stmt) -> types.CodeType:
        """The code for this version of the routine, as if it stood in its place."""
        for name in reversed(routine.classes):
            outer: Any = ast.parse(f"class {name}: pass").body[0]
            outer.body, node = [node], outer
        imports = ast.parse("".join(f"import {name}\n" for name in routine.imported)).body
        module = self._compile(ast.Module([*imports, node], []), routine.function)
        wanted = routine.function.__code__.co_qualname
        return next(code for code in code_objects(module) if code.co_qualname == wanted)

    def _compile(
        self, tree: ast.Module, like: types.FunctionType, content: bytes | None = None
    ) -> types.CodeType:
        file = like.__code__.co_filename
        if internals.has_rewritten_asserts(like.__globals__):
            content = content or self._parse(file).content
            internals.rewrite_asserts(tree, content, file, self._item.config)
        flags = like.__code__.co_flags & __future__.annotations.compiler_flag
        with warnings_ignored():
            code: types.CodeType = compile(tree, file, "exec", flags, dont_inherit=True)
        return code

    def namespaces(self, file: str) -> Iterator[dict[str, Any]]:
        """Several conftest.py files can have one name, so sys.modules is not enough."""
        plugins = self._item.config.pluginmanager.get_plugins()
        for module in (getattr(self._item, "module", None), *plugins, *list(sys.modules.values())):
            if isinstance(module, types.ModuleType) and vars(module).get("__file__") == file:
                yield vars(module)

    def module_tree(self, file: str) -> ast.Module:
        return self._parse(file).tree

    def _definition(self, function: types.FunctionType) -> Function | None:
        code = function.__code__
        with contextlib.suppress(Unusable):
            if self.is_test_code(code.co_filename):
                module = self._parse(code.co_filename)
                return module.functions.get((code.co_name, code.co_firstlineno))
        return None

    def _function(self, file: str, qualname: str) -> types.FunctionType:
        first, *rest = qualname.split(".")
        for namespace in self.namespaces(file):
            found = namespace.get(first)
            for name in rest:
                found = getattr(found, "__dict__", {}).get(name)
            for function in unwrapped(found):
                if (function.__code__.co_qualname, function.__code__.co_filename) == (
                    qualname,
                    file,
                ):
                    return function
        raise Unusable("a decorator hides it, or its name is bound to something else")

    def _parse(self, file: str) -> Parsed:
        if file not in self._parsed:
            try:
                self._parsed[file] = parsed(Path(file).read_bytes())
            except OSError:
                raise Unusable("its source is missing") from None
            except (SyntaxError, ValueError):
                raise Unusable("its source has changed since it was imported") from None
        return self._parsed[file]
