"""The passes that cut loops short, and write out loops, blocks and helpers in their place."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..search.ddmin import bisect, ddmin
from ..values.tree import Tree
from . import syntax
from .dropping import Editor
from .inlining import can_inline
from .literals import is_plain, static_items
from .plan import Block, Form, Plan, Site, Step, fresh_copy, walk
from .render import Renderer
from .syntax import expects_an_error

_MOST_STEPS_TO_COPY = 6  # a longer helper is inlined only if it is called once
_MOST_TURNS_TO_UNROLL = 4
_MANY_TURNS = 256


def inline_helpers(editor: Editor) -> None:
    plan, code, functions = editor.plan, editor.code, editor.code.functions
    helpers = {key: block for key, block in code.running(plan) if code.is_helper(key)}
    calls = {
        step: key
        for step in editor.editable()
        if step.form is Form.WRITTEN and step.site not in code.failing and not step.computed
        for key in helpers
        if can_inline(code.statement(step.site), functions[step.site.function], functions[key])
    }
    uses = Counter(calls.values())

    def inlined(step: Step) -> Block:
        key = calls[step]
        return (replace(step, form=Form.INLINED, helper=key, blocks=(fresh_copy(helpers[key]),)),)

    is_small = {key: len(list(walk(b))) <= _MOST_STEPS_TO_COPY for key, b in helpers.items()}
    editor.change([s for s, key in calls.items() if uses[key] == 1 or is_small[key]], inlined)


def flatten(editor: Editor, allowed: Callable[[Step], bool]) -> None:
    """Replaces a branch, a `with`, a `try` or a `while` by the part of it that ran."""

    def variants() -> dict[Step, list[Step]]:
        compound = editor.editable(lambda step: bool(step.blocks) and allowed(step))
        return {step: list(_flattened(editor, step)) for step in compound}

    editor.replace_each(variants)


def _flattened(editor: Editor, step: Step) -> Iterator[Step]:
    code, blocks = editor.code, step.blocks
    statement = code.statement(step.site)
    inner = [s for block in blocks for s in walk(block)]
    if step.form is not Form.WRITTEN or step.site in code.teardown:
        return
    if not isinstance(statement, syntax.With) and any(s.site in code.protective for s in inner):
        return
    if isinstance(statement, ast.If | ast.Match):
        options = list(blocks)
    elif isinstance(statement, syntax.Try) and not blocks[-1]:
        options = [blocks[0] + blocks[-2], *blocks[1:-2]]
    elif isinstance(statement, ast.While) and not editor.jumps(blocks[0]):
        options = [blocks[0]]
    elif isinstance(statement, syntax.With) and not expects_an_error(statement):
        holds_the_test = any(syntax.yields(code.statement(s.site)) for s in inner)
        options = [] if holds_the_test else [blocks[0]]
    else:
        return
    required = editor.movable.required
    for block in options:
        lost = set(inner).difference(walk(block))
        if block and code.hits(block[0].site) and not any(s.site in required for s in lost):
            yield Step(step.site, (block,), form=Form.FLAT)


def cut_turns(editor: Editor, allowed: Callable[[Step], bool]) -> None:
    for position in range(len(_loops(editor))):
        loops = _loops(editor)
        if position < len(loops) and allowed(loops[position]):
            _cut_turns(editor, loops[position])


def restore_turns(editor: Editor, times: Callable[[Plan, Site], int]) -> None:
    """Restores a computed loop that skips one or two turns, which takes more words than it saves.

    `times` says how often a statement runs in a plan.
    """

    def whole(loop: Step) -> Block:
        return (replace(loop, turns=None),)

    def skips_few(loop: Step) -> bool:
        if max(turns := loop.turns or ()) < _MOST_TURNS_TO_UNROLL:
            return True
        # What it runs over may have become shorter than its turns say.
        restored = editor.plan.edited({loop: whole(loop)})
        return turns[0] == 0 and times(restored, loop.site) <= len(turns) + 2

    cut = [loop for loop in _loops(editor) if loop.turns and _items(editor, loop) is None]
    editor.change(list(filter(skips_few, cut)), whole)


def unroll(editor: Editor) -> None:
    loops = {loop: _turns_of(editor, loop) for loop in _loops(editor)}
    editor.change([loop for loop, turns in loops.items() if turns], loops.__getitem__)


def _loops(editor: Editor) -> list[Step]:
    code = editor.code
    fixed = code.around(code.pinned) | code.teardown
    loops = editor.editable(lambda step: isinstance(code.statement(step.site), ast.For))
    return [s for s in loops if s.form is Form.WRITTEN and not s.computed and s.site not in fixed]


def _items(editor: Editor, loop: Step) -> list[Tree] | None:
    (header,) = Renderer(editor.code.functions).header(loop)
    assert isinstance(header, ast.For)
    return static_items(header.iter, editor.code.hits(loop.site))


def _cut_turns(editor: Editor, loop: Step) -> None:
    plan = editor.plan
    items = _items(editor, replace(loop, turns=None))
    count = editor.code.hits(loop.site) if items is None else len(items)
    if items is None and count <= _MOST_TURNS_TO_UNROLL:
        return

    def keeping(kept: list[int]) -> Plan | None:
        # How often a computed loop now turns is unknown, so its last turns may not exist.
        if not kept or (items is None and kept[-1] == len(kept) - 1 and len(kept) > 1):
            return None
        return plan.edited({loop: (replace(loop, turns=tuple(kept)),)})

    if loop.turns is None and items is not None and count > _MANY_TURNS:
        # Where the number of turns matters, the first ones will do, and are short to write.
        bisect(editor.search, count, lambda end: keeping(list(range(end))))
        loop = next(s for s in _loops(editor) if s.site == loop.site)
        plan = editor.plan
    turns = range(count) if loop.turns is None else loop.turns
    ddmin(editor.search, turns, keeping)


def _turns_of(editor: Editor, loop: Step) -> Block:
    statement: Any = editor.code.statement(loop.site)
    items = _items(editor, loop) or []
    if statement.orelse or editor.jumps(loop.blocks[0]) or len(items) > _MOST_TURNS_TO_UNROLL:
        return ()
    if not all(map(is_plain, items)):
        return ()
    return tuple(Step(loop.site, (fresh_copy(loop.blocks[0]),), (i,), Form.TURN) for i in items)
