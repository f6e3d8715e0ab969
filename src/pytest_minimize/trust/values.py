"""A candidate's inputs and literals as one tree, so that equal values change together."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..inputs.candidate import Candidate
from ..search.view import Search, View
from ..steps.code import TestCode
from ..steps.plan import Block, Form, Step
from ..values.inputs import bundle, entries, subset
from ..values.tree import Node, Tree, identity, nodes

_WORD = re.compile(r"[\w.-]{1,10}", re.ASCII)


def is_word(tree: Tree) -> bool:
    """A key, a name or a setting. Shrinking it would cost reruns, and make it harder to read."""
    return isinstance(tree, str) and _WORD.fullmatch(tree) is not None


def _texts(tree: Tree) -> set[str]:
    return {part for node in nodes(tree) for part in node.children if isinstance(part, str)}


class Slot(NamedTuple):
    step: Step
    number: int

    @property
    def tree(self) -> Tree:
        return self.step.literals[self.number]


def slots(code: TestCode, candidate: Candidate) -> Iterator[Slot]:
    """The literals that are still shown, and that nothing protects."""
    pinned = code.pinned
    for step in code.steps(candidate.plan):
        is_protected = any(step.site in s for s in (pinned, code.teardown, code.unseen))
        is_whole = step.site.function in code.whole_functions or step.turns is not None
        if step.literals and not is_protected and not is_whole and step.form is not Form.VALUELESS:
            yield from (Slot(step, number) for number in sorted(code.header(step).slots))


def loop_tables(code: TestCode, candidate: Candidate) -> list[Slot]:
    """The literals that the loops around the failing statement run over."""

    def is_table(slot: Slot) -> bool:
        function, number = code.functions[slot.step.site.function], slot.step.site.number
        items = getattr(function.statements[number], "iter", None)
        return slot.step.form is Form.WRITTEN and function.literals(number)[slot.number] is items

    around = code.around(code.failing)
    return [s for s in slots(code, candidate) if s.step.site in around and is_table(s)]


class Values:
    def __init__(self, candidate: Candidate, names: Collection[str], literals: list[Slot]) -> None:
        self._candidate = candidate
        self.slots = {f"@{number}": slot for number, slot in enumerate(literals)}
        frozen = [name for name in candidate.names if name not in names]
        held = entries(subset(candidate.inputs, frozen)).keys() if frozen else set()
        # What a frozen input shares with another is frozen too, and so is that other one.
        free = (
            [n for n in names if held.isdisjoint(entries(subset(candidate.inputs, [n])))]
            if frozen
            else None
        )
        inputs = candidate.inputs if free is None else subset(candidate.inputs, free)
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

    def view(self, search: Search[Candidate], *, keeping_words: bool = False) -> Search[Node]:
        """In a literal that holds only words, they name things. They can go, but not change."""
        known = {name: _texts(slot.tree) for name, slot in self.slots.items() if keeping_words}
        words = {name: texts for name, texts in known.items() if all(map(is_word, texts))}

        def put(tree: Node) -> Candidate | None:
            trees = entries(tree)
            is_intact = all(_texts(trees[name]) <= texts for name, texts in words.items())
            return self.put(tree) if is_intact else None

        return View(search, self.tree, put)
