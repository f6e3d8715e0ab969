"""Fewer turns of a loop, and a short loop written out."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...search.ddmin import bisect, ddmin
from ...shapes.tree import Tree
from ..literals import is_plain, static_items
from ..plan import Block, Form, Plan, Step, fresh_copy
from ..render import Renderer
from .editor import Editor

_MOST_TURNS_TO_UNROLL = 4
_MANY_TURNS = 256


def cut_turns(editor: Editor, allowed: Callable[[Step], bool]) -> None:
    for position in range(len(_loops(editor))):
        loops = _loops(editor)
        if position < len(loops) and allowed(loops[position]):
            _cut_turns(editor, loops[position])


def restore_turns(editor: Editor) -> None:
    """Skipping one or two turns of a computed loop takes more words than it saves."""
    cut = [loop for loop in _loops(editor) if loop.turns and _items(editor, loop) is None]
    few = [loop for loop in cut if max(loop.turns or ()) < _MOST_TURNS_TO_UNROLL]
    editor.change(few, lambda loop: (replace(loop, turns=None),))


def unroll(editor: Editor) -> None:
    loops = {loop: _turns_of(editor, loop) for loop in _loops(editor)}
    editor.change([loop for loop, turns in loops.items() if turns], loops.__getitem__)


def _loops(editor: Editor) -> list[Step]:
    pinned = editor.program.around(editor.program.pinned)
    return [
        step
        for step in editor.movable.editable(editor.plan)
        if isinstance(editor.program.statement(step.site), ast.For)
        and step.form is Form.WRITTEN
        and step.site not in pinned
        and step.site not in editor.program.teardown
    ]


def _items(editor: Editor, loop: Step) -> list[Tree] | None:
    (header,) = Renderer(editor.program.scripts).header(loop)
    assert isinstance(header, ast.For)
    return static_items(header.iter, editor.program.hits(loop.site))


def _cut_turns(editor: Editor, loop: Step) -> None:
    plan = editor.plan
    items = _items(editor, replace(loop, turns=None))
    count = editor.program.hits(loop.site) if items is None else len(items)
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
    ddmin(editor.search, turns, keeping, dense=False)


def _turns_of(editor: Editor, loop: Step) -> Block:
    statement: Any = editor.program.statement(loop.site)
    items = _items(editor, loop) or []
    if statement.orelse or editor.jumps(loop.blocks[0]) or len(items) > _MOST_TURNS_TO_UNROLL:
        return ()
    return tuple(
        Step(loop.site, (fresh_copy(loop.blocks[0]),), (item,), Form.TURN)
        for item in items
        if all(map(is_plain, items))
    )
