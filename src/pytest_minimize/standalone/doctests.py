"""The remaining examples of a doctest as a test function."""

from __future__ import annotations

import ast
from typing import Any

from ..steps import syntax
from ..steps.names import free_names
from ..steps.program import Program
from ..steps.render import step_of
from .definitions import Definitions, NoFile


def as_test(
    item: Any, test: syntax.Function, program: Program, definitions: Definitions, *, raised: bool
) -> syntax.Function:
    """Unless the failing example `raised`, its output is compared."""
    for position, statement in enumerate(test.body):
        step = step_of(statement)
        if step and step.site in program.failing and isinstance(statement, ast.Expr):
            wanted = item.dtest.examples[step.site.number].want.strip()
            if not raised:
                test.body[position] = _assertion(statement, wanted)
    for name in sorted(free_names(test.body) & item.dtest.globs.keys()):
        module = item.dtest.globs.get("__name__")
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
