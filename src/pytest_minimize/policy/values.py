"""Which of a candidate's inputs and literals may move, and which are put back at the end."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..inputs.candidate import Candidate
from ..search.view import Search, View
from ..steps.code import TestCode
from ..steps.literals import literal_tree
from ..steps.movable import Movable
from ..steps.plan import Block, Form, Step
from ..steps.protection import feeds_a_mock, is_payload
from ..values.inputs import bundle, edited, entries, resolved, subset
from ..values.passes.deletion import emptied
from ..values.tree import Node, Place, Tree, identity, size
from .constraints import Constraints, ExpectationKind, Freedom, Target
from .failure import Manner

_NAME = re.compile(r"[\w./-]{1,60}", re.ASCII)
_SHORT = 24  # characters; a shorter literal is more likely a setting or a name than data
_TINY = 9  # characters, of a collection such as [1, 2, 3]
_FEW = 6  # characters, which are not worth a name that no one knows
_LONGEST_NAME = 80
_LONGEST_PATH = 1000
_LONGEST_LINE = 255  # that may be a name, a path or a command
_LONGEST_PHRASE = 24
_LARGEST_SMALL_NUMBER = 1000


def _is_a_name(tree: Tree) -> bool:
    """Matches "html.parser" or "/orders/", which would not be improved as "html" or "/"."""
    return isinstance(tree, str) and _NAME.fullmatch(tree) is not None


def is_data(tree: Tree) -> bool:
    return bool(tree.children) if isinstance(tree, Node) else size(tree) > _SHORT


class Slot(NamedTuple):
    step: Step
    number: int

    @property
    def tree(self) -> Tree:
        return self.step.literals[self.number]

    @property
    def is_computed(self) -> bool:
        return self.number in self.step.computed_slots

    def written(self, code: TestCode) -> ast.AST | None:
        """Returns its node in the source. The variable of an unrolled loop has none."""
        function, number = code.functions[self.step.site.function], self.step.site.number
        if self.is_computed:
            expression = self.step.computed[self.number - len(self.step.literals)]
            return function.expressions(number)[expression]
        return None if self.step.form is Form.TURN else function.literals(number)[self.number]

    def was_short(self, code: TestCode) -> bool:
        return (node := self.written(code)) is not None and len(ast.unparse(node)) <= _TINY

    def is_handed_out(self, code: TestCode) -> bool:
        """Returns whether a mock hands it out."""
        node = self.written(code)
        if node is None or node not in code.handed_out[0]:
            return False
        return self.is_computed or (isinstance(node, ast.expr) and is_payload(literal_tree(node)))


def slots(movable: Movable, candidate: Candidate) -> Iterator[Slot]:
    """Yields the literals that are still shown, and that nothing protects."""
    code, pinned, unseen = movable.code, movable.pinned, movable.kept.unseen
    for step in code.steps(candidate.plan):
        is_protected = any(step.site in s for s in (pinned, code.teardown, unseen))
        is_whole = step.site.function in code.whole_functions or step.turns is not None
        if step.literals and not is_whole and step.form is not Form.VALUELESS:
            own = (Slot(step, number) for number in sorted(code.header(step).slots))
            yield from (slot for slot in own if not is_protected or slot.is_handed_out(code))


def loop_tables(movable: Movable, candidate: Candidate) -> list[Slot]:
    """Returns the literals that the loops around the failing statement run over."""
    code = movable.code

    def is_table(slot: Slot) -> bool:
        items = getattr(code.statement(slot.step.site), "iter", None)
        return slot.step.form is Form.WRITTEN and slot.written(code) is items

    around = code.around(code.failing)
    return [s for s in slots(movable, candidate) if s.step.site in around and is_table(s)]


class Values:
    def __init__(self, candidate: Candidate, names: Collection[str], literals: list[Slot]) -> None:
        self._candidate = candidate
        self.slots = {f"@{number}": slot for number, slot in enumerate(literals)}
        inputs = candidate.inputs
        if frozen := [name for name in candidate.names if name not in names]:
            # What a frozen input shares with another is frozen too, and so is that other one.
            held = entries(subset(inputs, frozen)).keys()
            free = [name for name in names if held.isdisjoint(entries(subset(inputs, [name])))]
            inputs = subset(inputs, free)
        literal_trees = {name: slot.tree for name, slot in self.slots.items()}
        self.tree = bundle(entries(inputs) | literal_trees) if literals else inputs

    def put(self, tree: Node) -> Candidate:
        candidate, trees = self._candidate, entries(tree)
        if tree.details == candidate.inputs.details:
            return candidate.with_inputs(tree)
        changed: dict[Step, list[Tree]] = {}
        for name, (step, number) in self.slots.items():
            if identity(new := trees.pop(name)) != identity(step.literals[number]):
                changed.setdefault(step, list(step.literals))[number] = new
        steps: dict[Step, Block] = {s: (replace(s, literals=tuple(n)),) for s, n in changed.items()}
        inputs = bundle(entries(candidate.inputs) | trees)
        return replace(candidate, inputs=inputs, plan=candidate.plan.edited(steps))

    def view(self, search: Search[Candidate]) -> Search[Node]:
        return View(search, self.tree, self.put)


def free_values(
    target: Target, constraints: Constraints, *, literals: bool = True, of: Candidate | None = None
) -> Values:
    """Returns the values that may move, of the best candidate or `of` another."""
    code, best, found = target.code, of or target.gate.best, constraints.expectation
    patches = [step for step in code.steps(best.plan) if step.site in code.patches]
    protected = code.reads(patches) | guarding_files(code)
    if target.failing.manner is Manner.ASSERTED:  # such a file is what the test expects
        protected.update(name for name, use in code.facts.file_uses.items() if use.is_read_last)
    data = [name for name in best.names if is_data(resolved(best.inputs, name))]
    every = list(slots(target.movable.keeping(constraints.kept), best))
    made = [slot for slot in every if slot.is_computed or slot.is_handed_out(code)]
    written = [slot for slot in every if slot not in made] if literals else []
    if constraints.freedom is Freedom.DATA:
        long = [slot for slot in written if is_data(slot.tree)]
        return Values(best, [name for name in data if name not in protected], long)

    # What a mock hands out is data like any other.
    firm = code.reads(s for s in patches if not feeds_a_mock(code.statement(s.site)))
    constants = best.in_the_code
    handed_out = set(data).difference(firm, constants, best.files) | code.handed_out[1] & {*data}
    names = [name for name in best.names if name not in protected or name in handed_out]
    given = [name for name in names if name not in constants or name in handed_out]
    written = [slot for slot in written if not _is_a_name(slot.tree)]
    if constraints.freedom in (Freedom.REAL, Freedom.STEADY):  # nothing to gain, and a risk
        written = [s for s in written if not (isinstance(s.tree, Node) and s.was_short(code))]
    if not literals or constraints.literals_frozen:
        names, written = given, []
    elif constraints.only_data:
        has_inputs = len(constants) < len(best.names) or bool(made)
        is_open = not has_inputs or found is None or constraints.freedom is Freedom.INFERRED
        tables = [name for name in names if name in constants and name in data]
        tables = [name for name in tables if is_open or (found and name in found.shared)]
        names = list(dict.fromkeys(given + tables))
        written = [slot for slot in written if is_data(slot.tree) and not has_inputs]
    if found and found.kind is ExpectationKind.FIXED and not constraints.discrepancy:
        names = [name for name in names if name not in found.holders] or names
    return Values(best, names, made + written)


def guarding_files(code: TestCode) -> set[str]:
    """Returns the files that a protective step reads, other than to feed a mock."""
    firm = {site for site in code.patches if not feeds_a_mock(code.statement(site))}
    return {name for name, use in code.facts.file_uses.items() if code.sites_on(use.lines) & firm}


def safer_to_show(target: Target, smallest: Candidate) -> list[Candidate]:
    restored = with_names_restored(smallest, target.gate.original, target.code)
    return [_with_idle_files_restored(each, target, smallest) for each in (restored, smallest)]


def with_names_restored(candidate: Candidate, original: Candidate, code: TestCode) -> Candidate:
    """Once the bug is fixed, an emptied name can reach code like `rmtree(base / name)`."""
    given = entries(original.inputs)
    edits: dict[Place, Tree] = {
        (position,): before
        for position, (name, after) in enumerate(entries(candidate.inputs).items())
        if after == "" and isinstance(before := given[name], str) and _may_be_a_name(before)
    }
    plan = candidate.plan.mapped(lambda step: (_with_short_literals(code, step),))
    return replace(candidate, inputs=edited(candidate.inputs, edits) or candidate.inputs, plan=plan)


def _with_idle_files_restored(
    candidate: Candidate, target: Target, smallest: Candidate
) -> Candidate:
    """Once the bug is fixed, the code may go on to need a file that did not matter so far."""
    original, read = target.gate.original, target.reruns.files_read(smallest)
    gone, trees = {name for name in candidate.files if name not in read}, entries(candidate.inputs)
    for name in set(candidate.files) - gone:
        before = entries(original.inputs)[name]
        if identity(trees[name]) == identity(emptied(before)):
            if not target.code.facts.file_uses[name].is_placed_by_the_test:
                gone.add(name)
            elif size(before) <= _LONGEST_LINE:
                trees[name] = before
    restored = candidate.with_inputs(bundle(trees))
    return restored.only([n for n in candidate.names if n not in gone]) if gone else restored


def _with_short_literals(code: TestCode, step: Step) -> Step:
    function = code.functions[step.site.function]
    written = [literal_tree(literal) for literal in function.literals(step.site.number)]
    if step.form is Form.TURN or len(written) + len(step.computed) != len(step.literals):
        return step
    literals = (*map(_if_short, written, step.literals), *step.literals[len(written) :])
    is_same = list(map(identity, literals)) == list(map(identity, step.literals))
    return step if is_same else replace(step, literals=literals)


def _if_short(written: Tree, now: Tree) -> Tree:
    """A short literal that does not matter reads better, and is safer, as it was."""
    is_clipped = _is_a_name(written) and len(str(written)) - size(now) < _FEW
    is_idle = _is_short(written) and identity(now) == identity(emptied(written))
    return written if is_idle or is_clipped else now


def _is_short(tree: Tree) -> bool:
    if isinstance(tree, str):
        return _may_be_a_name(tree) and (" " not in tree or len(tree) <= _LONGEST_PHRASE)
    return isinstance(tree, int | float) and abs(tree) <= _LARGEST_SMALL_NUMBER


def _may_be_a_name(text: str) -> bool:
    is_path = "/" in text or os.sep in text
    return "\n" not in text and len(text) <= (_LONGEST_PATH if is_path else _LONGEST_NAME)
