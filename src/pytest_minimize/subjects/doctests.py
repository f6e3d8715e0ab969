"""The examples of a doctest as steps. Each stays or goes as a whole."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from typing import Any

import pytest

from ..steps.facts import Facts
from ..steps.plan import Plan
from ..steps.script import KEEP_COMMENT, Script
from .parsing import warnings_ignored
from .sources import Sources


def is_doctest(item: pytest.Item) -> bool:
    return isinstance(item, pytest.DoctestItem)


def line_of(test: Any, example: Any) -> int:
    return int((test.lineno or 0) + example.lineno + 1)


def script_of(item: Any, sources: Sources) -> Script:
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
    return Script(key, str(item.path), function, frozenset(kept), atomic=True)


def read(item: pytest.Item, sources: Sources, facts: Facts) -> str | None:
    if not is_doctest(item):
        return None
    script = script_of(item, sources)
    facts.scripts[script.key] = script
    return script.key


def apply(plan: Plan, item: Any, sources: Sources) -> Plan:
    """Choose the item's examples. What is left of the plan is about functions."""
    if not is_doctest(item) or (key := sources.key(str(item.path), item.name)) not in plan.routines:
        return plan
    item.dtest.examples = [item.dtest.examples[step.site.number] for step in plan.routines[key]]
    return replace(plan, routines={k: block for k, block in plan.routines.items() if k != key})
