"""Putting the steps of a helper or a block in its place."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from .. import syntax
from ..comparisons import expects_an_error
from ..helpers import can_inline
from ..plan import Block, Form, Step, fresh_copy, walk
from .editor import Editor

_MOST_STEPS_TO_COPY = 6  # a longer helper is inlined only if it is called once


def inline_helpers(editor: Editor) -> None:
    plan, program = editor.plan, editor.program
    helpers = {key: block for key, block in program.running(plan) if program.is_helper(key)}
    calls = {
        step: key
        for step in editor.movable.editable(plan)
        if step.form is Form.WRITTEN and step.site not in program.failing
        for key in helpers
        if can_inline(
            program.statement(step.site),
            program.scripts[step.site.routine],
            program.scripts[key],
        )
    }
    uses = Counter(calls.values())

    def inlined(step: Step) -> Block:
        key = calls[step]
        return (replace(step, form=Form.INLINED, helper=key, blocks=(fresh_copy(helpers[key]),)),)

    is_small = {key: len(list(walk(b))) <= _MOST_STEPS_TO_COPY for key, b in helpers.items()}
    editor.change([s for s, key in calls.items() if uses[key] == 1 or is_small[key]], inlined)


def flatten(editor: Editor, allowed: Callable[[Step], bool]) -> None:
    """Replace a branch, a `with`, a `try` or a `while` by the part of it that ran."""
    done = 0
    while True:
        plan = editor.plan
        compound = [s for s in editor.movable.editable(plan) if s.blocks and allowed(s)]
        compound = [step for step in compound if any(_flattened(editor, step))]
        if done >= len(compound):
            return
        flat = _flattened(editor, step := compound[done])
        done += not editor.first(plan.edited({step: (new,)}) for new in flat)


def _flattened(editor: Editor, step: Step) -> Iterator[Step]:
    program, blocks = editor.program, step.blocks
    statement = program.statement(step.site)
    inner = [s for block in blocks for s in walk(block)]
    if step.form is not Form.WRITTEN or step.site in program.teardown:
        return
    if not isinstance(statement, syntax.With) and any(s.site in program.fences for s in inner):
        return
    if isinstance(statement, ast.If | ast.Match):
        options = list(blocks)
    elif isinstance(statement, syntax.Try) and not blocks[-1]:
        options = [blocks[0] + blocks[-2], *blocks[1:-2]]
    elif isinstance(statement, ast.While) and not editor.jumps(blocks[0]):
        options = [blocks[0]]
    elif isinstance(statement, syntax.With) and not expects_an_error(statement):
        holds_the_test = any(syntax.yields(program.statement(s.site)) for s in inner)
        options = [] if holds_the_test else [blocks[0]]
    else:
        return
    required = program.required()
    for block in options:
        lost = set(inner).difference(walk(block))
        if block and program.hits(block[0].site) and not any(s.site in required for s in lost):
            yield Step(step.site, (block,), form=Form.FLAT)
