"""Running a function's steps in its place. Only its code object is swapped: no file is written."""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Iterator
from typing import Any

from ..shapes.tree import Node
from ..steps import syntax
from ..steps.plan import Block, Plan, Site, digest_of, walk
from ..steps.render import Renderer
from .operands import Operands
from .sources import Routine, Sources

_HELPER = "@minimize"  # no name of the user's can clash with it
_MOST_REMEMBERED = 64


class Code:
    def __init__(self, sources: Sources) -> None:
        self.operands = Operands()
        self._sources = sources
        self._compiled: dict[object, tuple[types.CodeType, list[Node]]] = {}

    @contextlib.contextmanager
    def applied(self, plan: Plan, watched: Site | None) -> Iterator[None]:
        self.operands = Operands()
        with contextlib.ExitStack() as stack:
            for key, block in plan.routines.items():
                routine = self._sources.routine(key)
                own = watched if watched and watched.routine == key else None
                if own or digest_of(block) != digest_of(routine.script.block):
                    stack.enter_context(self._swapped(routine, block, own))
            yield

    @contextlib.contextmanager
    def _swapped(self, routine: Routine, block: Block, watched: Site | None) -> Iterator[None]:
        function, key = routine.function, (digest_of(block), routine.script.key, watched)
        if key not in self._compiled:
            if len(self._compiled) > _MOST_REMEMBERED:
                self._compiled.clear()
            self._compiled[key] = self._compile(routine, block, watched)
        code, expected = self._compiled[key]
        self.operands.expected += expected
        written, function.__code__ = function.__code__, code
        function.__globals__[_HELPER] = self.operands
        try:
            yield
        finally:
            function.__code__ = written
            function.__globals__.pop(_HELPER, None)

    def _compile(
        self, routine: Routine, block: Block, watched: Site | None
    ) -> tuple[types.CodeType, list[Node]]:
        expected: list[Node] = []

        def helper(method: str, *arguments: ast.expr) -> ast.expr:
            return ast.Call(
                ast.Attribute(syntax.load(_HELPER), method, ast.Load()), [*arguments], []
            )

        def spell(value: Node) -> ast.expr:
            expected.append(value)
            return helper("expect")

        keys = {routine.script.key, *(step.helper for step in walk(block) if step.helper)}
        scripts = {key: self._sources.routine(key).script for key in keys}
        renderer = Renderer(
            scripts, spell, watched, lambda side, e: helper("see", ast.Constant(side), e)
        )
        written = routine.function.__code__
        node: Any = renderer.function(routine.script.key, block)
        if written.co_freevars:  # a method that calls super() has to go on holding its class
            unused = ast.Expr(ast.Tuple(list(map(syntax.load, written.co_freevars)), ast.Load()))
            node.body.append(syntax.placed(ast.If(ast.Constant(False), [unused], []), node))
        return self._sources.compile_function(routine, node), expected
