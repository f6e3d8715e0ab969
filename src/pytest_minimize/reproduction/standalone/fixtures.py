"""The project's fixtures in a standalone file: inlined into the test where that reads better."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ...steps import syntax
from ...steps.code import Fixture
from ...steps.syntax import names_in, rename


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
        steps, _ = self.result
        is_decorated = len(self.function.decorator_list) > 1
        return not (
            self.is_protective or is_decorated or "self" in self.reads or any(map(_leaves, steps))
        )

    def inlined(self, taken: Collection[str], *, is_read: bool) -> list[ast.stmt]:
        """`taken` are the names that other code in the test uses."""
        name, (steps, value) = self.fixture.name, self.result
        own = names_in(steps).binds - {*self.fixture.requests}
        everything = {*taken, *own, *self.reads}
        new_names = {
            n: syntax.unused_name(n, everything) for n in own if n in taken and "." not in n
        }
        if (
            isinstance(value, ast.Name)
            and value.id in own
            and (name == value.id or name not in own | self.reads)
        ):
            new_names[value.id] = name
        rename([*steps, *filter(None, [value])], new_names)
        if isinstance(value, ast.Name) and value.id == name:
            return steps
        if is_read:
            value = value or ast.Constant(None)
            return [*steps, syntax.assignment(syntax.store(name), value, self.function)]
        return steps if value is None or syntax.is_pure(value) else [*steps, ast.Expr(value)]

    def as_fixture(self, parameters: list[str], *, autouse: bool) -> syntax.FunctionDef:
        function = syntax.copied(self.function)
        function.name, function.returns = self.fixture.name, None
        own = [d for d in function.decorator_list if "fixture" not in syntax.dotted(d)]
        is_async = isinstance(function, ast.AsyncFunctionDef)
        written = [syntax.dotted(d) for d in function.decorator_list if d not in own]
        maker = written[0] if is_async and written else "pytest.fixture"
        function.decorator_list = [
            ast.parse(maker + "(autouse=True)" * autouse, mode="eval").body,
            *own,
        ]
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
