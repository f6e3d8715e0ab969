"""Telling a suite's own tools from the helpers that hold a part of the test.

To a test, a tool is what a library is. It is called, but neither edited nor listed.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable

from . import syntax
from .comparisons import comparison_in, is_assertion
from .literals import static_items
from .names import names_in
from .script import Script

_MOST_STEPS = 7  # a longer run of plain statements is a scenario
_LONGEST_SETTING = 40  # characters; a longer literal is data
_ON_PLAIN_DATA = re.compile(
    r"items|keys|values|get|copy|count|index|sort|append|add|join|format|[lr]?strip|split\w*"
    r"|lower|upper|replace|(?:en|de)code|(?:starts|ends)with|approx|fail|isclose|isnan|assert\w*"
)


def takes_two_operands(function: syntax.Function) -> bool:
    """And does not just assert one thing about them, which is better read where it stands."""
    given = function.args
    names = [a.arg for a in (*given.posonlyargs, *given.args) if a.arg not in syntax.OWNERS]
    compared = (side for s in function.body for side in (comparison_in(s) or ())[:2])
    return len(names) - len(given.defaults) == 2 and all(
        isinstance(side, ast.Name) and side.id in names for side in compared
    )


def runs_nothing_under_test(function: syntax.Function, is_tool: Callable[[ast.Call], bool]) -> bool:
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


def assertions_in(function: syntax.Function) -> list[ast.stmt]:
    return [
        node for node in ast.walk(function) if isinstance(node, ast.stmt) and is_assertion(node)
    ]


def is_plumbing(script: Script) -> bool:
    """It has no data, no assertion and no run of steps of its own: it works on what it is given."""
    numbers = range(len(script.statements))
    literals = (literal for number in numbers for literal in script.literals(number))
    loops = (s.iter for s in script.statements if isinstance(s, ast.For))
    return not (
        sum(not script.inner[number] for number in script.body) > _MOST_STEPS
        or assertions_in(script.function)
        or any(len(ast.unparse(literal)) > _LONGEST_SETTING for literal in literals)
        or any(syntax.callee(items) == "range" or static_items(items, 1) for items in loops)
    )
