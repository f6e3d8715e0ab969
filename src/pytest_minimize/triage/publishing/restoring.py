"""Putting back what did not matter to the bug, but may once it is fixed."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from ...inputs.candidate import Candidate
from ...steps.code import TestCode
from ...steps.literals import literal_tree
from ...steps.plan import Block, Form, Plan, Step
from ...values.inputs import edited
from ...values.passes.deletion import emptied
from ...values.tree import Node, Place, Tree, identity

_LONGEST_NAME = 80
_LONGEST_PATH = 1000
_LONGEST_PHRASE = 24
_LARGEST_SMALL_NUMBER = 1000


def with_names_restored(candidate: Candidate, original: Candidate, code: TestCode) -> Candidate:
    """Once the bug is fixed, an emptied name can reach code like `rmtree(base / name)`."""
    edits: dict[Place, Tree] = {
        (position,): before
        for position, (before, after) in enumerate(
            zip(original.inputs.children, candidate.inputs.children, strict=True)
        )
        if after == "" and isinstance(before, str) and _may_be_a_name(before)
    }
    plan = _with_literals(candidate.plan, code, _if_short)
    return replace(candidate, inputs=edited(candidate.inputs, edits) or candidate.inputs, plan=plan)


def with_headers_restored(candidate: Candidate, code: TestCode) -> Candidate:
    """The bug may strike before a table is read. After the fix, its header may be needed."""
    return replace(candidate, plan=_with_literals(candidate.plan, code, _first_row))


def _with_literals(plan: Plan, code: TestCode, restore: Callable[[Tree, Tree], Tree]) -> Plan:
    """`restore` is given each literal as it was written, and as it is now."""

    def change(step: Step) -> Block:
        function = code.functions[step.site.function]
        written = [literal_tree(literal) for literal in function.literals(step.site.number)]
        if step.form is Form.TURN or len(written) != len(step.literals):
            return (step,)
        literals = tuple(map(restore, written, step.literals))
        is_same = list(map(identity, literals)) == list(map(identity, step.literals))
        return (step if is_same else replace(step, literals=literals),)

    return plan.mapped(change)


def _if_short(written: Tree, now: Tree) -> Tree:
    """A short literal that does not matter reads better, and is safer, as it was."""
    return written if _is_short(written) and identity(now) == identity(emptied(written)) else now


def _first_row(written: Tree, now: Tree) -> Tree:
    if isinstance(written, Node) and written.kind in ("list", "tuple") and now == emptied(written):
        rows = [row for row in written.children[:1] if isinstance(row, Node)]
        return written.with_children(row for row in rows if row.size <= _LONGEST_NAME)
    return now


def _is_short(tree: Tree) -> bool:
    if isinstance(tree, str):
        return _may_be_a_name(tree) and (" " not in tree or len(tree) <= _LONGEST_PHRASE)
    return isinstance(tree, int | float) and abs(tree) <= _LARGEST_SMALL_NUMBER


def _may_be_a_name(text: str) -> bool:
    is_path = "/" in text or os.sep in text
    return "\n" not in text and len(text) <= (_LONGEST_PATH if is_path else _LONGEST_NAME)
