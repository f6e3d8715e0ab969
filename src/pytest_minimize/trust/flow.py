"""Which inputs can reach an expression, as far as the source tells."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator

from ..steps import syntax
from ..steps.code import TestCode
from ..steps.comparisons import is_assertion
from ..steps.function import Function
from ..steps.inlining import bindings
from ..steps.syntax import names_in

_ROUNDS = 4  # a loop can carry a value back up


class Flow:
    """A name means the same in every function, which can only find too much."""

    def __init__(
        self,
        code: TestCode,
        inputs: Collection[str],
        literals: dict[int, str],
        cut: Collection[ast.AST] = (),
    ) -> None:
        """`literals` names the inputs that are written in place, by the id of their node.

        Nothing flows out of the expressions in `cut`.
        """
        self._code, self._inputs, self._literals = code, inputs, literals
        self._reaching: defaultdict[str, set[str]] = defaultdict(set, {n: {n} for n in inputs})
        self._reaching["request"] = set(inputs)
        edges = [edge for edge in _edges(code) if edge[1] not in cut]
        for _ in range(_ROUNDS):
            for fixture in (fixture for fixture in code.facts.fixtures if fixture.is_own):
                self._reaching[fixture.name].update(*(self._reaching[n] for n in fixture.requests))
            for targets, source in edges:
                reaching = self.reaching(source)
                for target in targets - {"self"}:
                    self._reaching[target] |= reaching

    def reaching(self, node: ast.AST) -> set[str]:
        written = {self._literals[id(n)] for n in ast.walk(node) if id(n) in self._literals}
        return written.union(*(self._reaching[name] for name in names_in([node]).reads))

    def are_columns(self, left: ast.expr, right: ast.expr) -> bool:
        """They share a table only in that each gets its own part of a row, as a case does."""
        statements = (s for function in _functions(self._code) for s in function.statements)
        loops = [
            s for s in statements if isinstance(s, ast.For) and isinstance(s.target, ast.Tuple)
        ]
        if not (columns := names_in(loop.target for loop in loops).binds):
            return False
        tables = [loop.iter for loop in loops]
        apart = Flow(self._code, {*self._inputs, *columns}, self._literals, tables)
        one, other = apart.reaching(left), apart.reaching(right)
        rows = set[str]().union(*map(self.reaching, tables))
        return bool(one & columns and other & columns) and not (one & other or (one | other) & rows)


def _functions(code: TestCode) -> list[Function]:
    """Inside a comparing function, the two sides meet, and that says nothing of the test."""
    return [function for key, function in code.functions.items() if key not in code.facts.tools]


def _edges(code: TestCode) -> Iterator[tuple[set[str], ast.AST]]:
    helpers = {s.name: s for s in _functions(code) if code.is_helper(s.key)}
    for function in _functions(code):
        own = {*function.locals, *syntax.parameters(function.definition)}
        for statement in function.statements:
            value = getattr(statement, "value", None)
            if isinstance(statement, ast.For | ast.AsyncFor):
                yield names_in([statement.target]).binds, statement.iter
            elif isinstance(statement, syntax.With):
                yield from ((names_in([item]).binds, item.context_expr) for item in statement.items)
            elif isinstance(statement, ast.Return) or syntax.yields(statement):
                yield {function.name}, statement
            elif value is not None and not is_assertion(statement):
                names = names_in([statement])
                # As in cart.add(item), or save(rows, path).
                touched = {name for name in names.reads if name in own or "." in name}
                yield names.binds or touched, statement
            if helper := helpers.get(syntax.callee(value or statement)):
                given = bindings(statement, helper) or {}
                yield from (({name}, argument) for name, argument in given.items())
