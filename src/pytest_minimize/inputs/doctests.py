"""The examples of a doctest as steps. Each stays or goes as a whole."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from typing import Any

import pytest

from ..observe.failure import line_of
from ..steps.code import Facts
from ..steps.function import KEEP_COMMENT, Function
from ..steps.plan import Plan
from .index import SourceIndex, warnings_ignored


def function_of(item: Any, sources: SourceIndex) -> Function:
    function: Any = ast.parse("def test_doctest(): pass").body[0]
    function.body, kept = [], set()
    for example in item.dtest.examples:
        try:
            with warnings_ignored():
                statements = ast.parse(example.source).body or ast.parse("pass").body
        except SyntaxError:  # it may be what the example shows
            statements = ast.parse(f"exec({example.source!r})").body
        whole: Any = ast.parse("if True: pass").body[0]
        whole.body, whole.end_lineno = statements, statements[-1].end_lineno
        statement = statements[0] if len(statements) == 1 else whole
        function.body.append(ast.increment_lineno(statement, line_of(item.dtest, example) - 1))
        if re.search(KEEP_COMMENT, example.source):
            kept.add(statement.lineno)
    key = sources.key(str(item.path), item.name)
    return Function(key, str(item.path), function, frozenset(kept), atomic=True)


def read(item: pytest.Item, sources: SourceIndex, facts: Facts) -> str | None:
    if not isinstance(item, pytest.DoctestItem):
        return None
    function = function_of(item, sources)
    facts.functions[function.key] = function
    return function.key


def apply(plan: Plan, item: Any, sources: SourceIndex) -> Plan:
    """Choose the item's examples. What is left of the plan is about functions."""
    if (
        not isinstance(item, pytest.DoctestItem)
        or (key := sources.key(str(item.path), item.name)) not in plan.functions
    ):
        return plan
    item.dtest.examples = [item.dtest.examples[step.site.number] for step in plan.functions[key]]
    return replace(plan, functions={k: block for k, block in plan.functions.items() if k != key})
