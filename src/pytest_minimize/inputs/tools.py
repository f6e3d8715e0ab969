"""Telling a suite's own tools from the helpers that hold a part of the test.

To a test, a tool is what a library is. It is called, but neither edited nor listed.
"""

from __future__ import annotations

import ast
import builtins
import re
import types
from collections.abc import Callable

from ..steps import syntax
from ..steps.function import Function
from ..steps.literals import static_items
from ..steps.syntax import comparison_in, is_assertion, mark_as_comparison, names_in

_MOST_STEPS = 7  # a longer run of plain statements is a scenario
_LONGEST_SETTING = 40  # characters; a longer literal is data
_ON_PLAIN_DATA = re.compile(
    r"items|keys|values|get|copy|count|index|sort|append|add|join|format|[lr]?strip|split\w*"
    r"|lower|upper|replace|(?:en|de)code|(?:starts|ends)with|approx|fail|isclose|isnan|assert\w*"
)
Definition = Callable[[types.FunctionType], syntax.FunctionDef | None]  # None if it is no test code
_FOR_LOOKING = {"collections", "difflib", "itertools", "math", "pprint", "re", "textwrap"}


def takes_two_operands(function: syntax.FunctionDef) -> bool:
    """And does not just assert one thing about them, which is better read where it stands."""
    given = function.args
    names = [a.arg for a in (*given.posonlyargs, *given.args) if a.arg not in syntax.OWNERS]
    compared = (side for s in function.body for side in (comparison_in(s) or ())[:2])
    return len(names) - len(given.defaults) == 2 and all(
        isinstance(side, ast.Name) and side.id in names for side in compared
    )


def runs_nothing_under_test(
    function: syntax.FunctionDef, is_tool: Callable[[ast.Call], bool]
) -> bool:
    given = function.args
    options = [argument.arg for argument in given.args[len(given.args) - len(given.defaults) :]]
    own = names_in(function.body).binds

    def is_harmless(call: ast.Call) -> bool:
        name = syntax.callee(call)
        if isinstance(call.func, ast.Name):
            return name in options or (
                name not in own and (name in vars(builtins) or is_tool(call))
            )
        return is_tool(call) or bool(_ON_PLAIN_DATA.fullmatch(name))

    return all(is_harmless(node) for node in ast.walk(function) if isinstance(node, ast.Call))


def assertions_in(function: syntax.FunctionDef) -> list[ast.stmt]:
    return [
        node for node in ast.walk(function) if isinstance(node, ast.stmt) and is_assertion(node)
    ]


def is_plumbing(function: Function) -> bool:
    """It has no data, no assertion and no run of steps of its own: it works on what it is given."""
    numbers = range(len(function.statements))
    literals = (literal for number in numbers for literal in function.literals(number))
    loops = (s.iter for s in function.statements if isinstance(s, ast.For))
    return not (
        sum(not function.inner[number] for number in function.body) > _MOST_STEPS
        or assertions_in(function.definition)
        or any(len(ast.unparse(literal)) > _LONGEST_SETTING for literal in literals)
        or any(syntax.callee(items) == "range" or static_items(items, 1) for items in loops)
    )


class Comparers:
    def __init__(self, test_class: type | None, definition: Definition) -> None:
        self.codes: set[types.CodeType] = set()  # with all that they call
        self._class, self._definition = test_class, definition

    def mark_calls(self, caller: types.FunctionType, source: syntax.FunctionDef) -> None:
        for statement in ast.walk(source):
            if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
                if len(call.args) >= 2 and not any(isinstance(a, ast.Starred) for a in call.args):
                    self._consider(call, self._called(call, caller))

    def _consider(self, call: ast.Call, function: object) -> None:
        found: dict[types.FunctionType, syntax.FunctionDef] = {}
        if not self._only_looks(function, found) or not found:
            return
        assertions = [s for source in found.values() for s in assertions_in(source)]
        if assertions and takes_two_operands(next(iter(found.values()))):
            compared = filter(None, map(comparison_in, assertions))
            mark_as_comparison(call, is_equality=any(each.is_equality for each in compared))
            self.codes.update(each.__code__ for each in found)

    def _only_looks(
        self, thing: object, found: dict[types.FunctionType, syntax.FunctionDef]
    ) -> bool:
        if not isinstance(thing, types.FunctionType) or not (source := self._definition(thing)):
            module = getattr(thing, "__module__", None) or ""
            return module.partition(".")[0] in _FOR_LOOKING
        if thing in found:
            return True
        found[thing] = source
        return runs_nothing_under_test(
            source, lambda call: self._only_looks(self._called(call, thing), found)
        )

    def _called(self, call: ast.Call, caller: types.FunctionType) -> object:
        """Found without running any of the project's code."""
        owner, _, name = syntax.dotted(call.func).rpartition(".")
        if not owner:
            return caller.__globals__.get(name)
        if owner in syntax.OWNERS:
            classes = getattr(self._class, "__mro__", ())
            return next((vars(kind)[name] for kind in classes if name in vars(kind)), None)
        module = caller.__globals__.get(owner)
        return vars(module).get(name) if type(module) is types.ModuleType else None
