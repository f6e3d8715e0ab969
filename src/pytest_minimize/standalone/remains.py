"""The test code's definitions as the reduction has left them."""

from __future__ import annotations

import ast
import re
import sys
import unittest
from typing import Any

from ..steps import syntax
from ..steps.names import names_in
from ..steps.render import Renderer
from . import decorators
from .definitions import Definitions, cleaned
from .material import Material
from .parameters import as_written
from .values import Values

_SET_UP = re.compile(r"(?:async)?(?:set_?up|tear_?down)", re.IGNORECASE)


class Remains:
    def __init__(self, material: Material) -> None:
        self.definitions = Definitions(material.is_test_code, self._edit)
        inputs = {**material.parameters, **material.fixture_values}
        self.values = Values(inputs, self.definitions, self._parameter)
        self.members: dict[str, syntax.Function] = {}  # the test and its fixtures, in a class
        # Attributes that may be members of that class. A base class may call what it overrides.
        self.mentioned = _methods_called(material)
        self._material, self._program = material, material.program
        self._renderer = Renderer(self._program.scripts, self.values.expression)
        self._running = dict(self._program.running(material.plan))

    def function(self, key: str) -> Any:
        function = self._renderer.function(key, self._material.plan.routines[key])
        return cleaned(function, self._program.scripts[key].file)

    def add_module_hooks(self) -> None:
        for script in map(self._program.scripts.__getitem__, self._running):
            if script.is_hook and not script.is_method:
                self.definitions.need_name(script.file, script.name)

    def _parameter(self, name: str) -> ast.expr | None:
        test = self._program.scripts[self._program.facts.test or ""]
        if name not in self._material.unchanged:
            return None
        if written := as_written(self._material.item, test.function, name):
            self.definitions.need(test.file, [written])
        return written

    def needs_its_class(self, test: syntax.Function) -> bool:
        if getattr(self._material.item, "cls", None) is None:
            return False
        scripts = (self._program.scripts[key] for key, block in self._running.items() if block)
        has_set_up = any(script.is_hook and script.is_method for script in scripts)
        bases = self._material.item.cls.__mro__[1:-1]
        is_framework = any(
            not self._material.is_test_code(_file_of(b)) and b is not unittest.TestCase
            for b in bases
        )
        return has_set_up or is_framework or "self" in names_in(test.body).reads

    def _edit(self, file: str, statement: ast.stmt, owner: str = "") -> ast.stmt | None:
        """A definition as the reproduction needs it."""
        scripts, constants = self._program.scripts, self._material.constants
        if not owner and (names := [n for n in names_in([statement]).binds if n in constants]):
            (assignment,) = Values(constants, self.definitions).statements(names[:1])[-1:]
            return assignment
        if isinstance(statement, syntax.Function):
            name = f"::{owner}{statement.name}"
            keys = (
                k
                for k in self._material.plan.routines
                if k.endswith(name) and scripts[k].file == file
            )
            if (key := next(keys, None)) is not None:
                return self.members.get(key) or (
                    self.function(key) if key in self._running else statement
                )
        classes = getattr(getattr(self._material.item, "cls", None), "__mro__", ())
        if isinstance(statement, ast.ClassDef) and any(
            c.__qualname__ == owner + statement.name for c in classes
        ):
            return self._test_class(file, statement, owner)
        return statement

    def _test_class(self, file: str, written: ast.ClassDef, owner: str) -> ast.ClassDef:
        members = [self._edit(file, member, f"{owner}{written.name}.") for member in written.body]
        kept = [m for m in members if m in self.members.values() or _is_needed_by_pytest(m)]
        while True:
            read = (n.attr for m in kept if m for n in ast.walk(m) if isinstance(n, ast.Attribute))
            self.mentioned.update(read)
            more = [
                m for m in members if m and m not in kept and names_in([m]).binds & self.mentioned
            ]
            more = [m for m in more if not _SET_UP.match(getattr(m, "name", ""))]
            if not more:
                break
            kept += more
        edited = syntax.copied(written)
        edited.body = [member for member in members if member and member in kept] or [ast.Pass()]
        edited.decorator_list = decorators.not_marks(written.decorator_list, file)
        return edited


def _methods_called(material: Material) -> set[str]:
    program = material.program
    running = [*dict(program.running(material.plan)), *program.facts.tools]
    return {program.scripts[key].name for key in running if program.scripts[key].is_method}


def _file_of(kind: type) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def _is_needed_by_pytest(member: ast.stmt | None) -> bool:
    if isinstance(member, syntax.Function) and _SET_UP.match(member.name):
        return not all(isinstance(step, ast.Pass) for step in member.body)
    return isinstance(member, ast.Assign) and names_in([member]).binds != {"pytestmark"}
