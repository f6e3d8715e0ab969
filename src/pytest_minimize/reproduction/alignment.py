"""Fitting saved steps to today's test code, and to today's numbering of its literals."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..steps.function import Function
from ..steps.literals import free_literals, literal_tree
from ..steps.plan import Block, Form, Plan, Site, Step
from ..steps.syntax import callee

_WITHOUT_OWN_LITERALS = (Form.TURN, Form.FLAT, Form.VALUELESS)
_NUMBERS_EVERY_LITERAL = 4  # from this format on
# Before that, a literal in a call with such a name had no number.
_UNNUMBERED_CALL = re.compile(
    r"sleep|wait|time_?out|approx|round|raises|warns|skip|fail|print|assert_|subTest|fixture",
    re.IGNORECASE,
)


def fingerprints_of(functions: Mapping[str, Function]) -> dict[str, list[str]]:
    return {key: _fingerprints(function) for key, function in functions.items()}


def _fingerprints(function: Function) -> list[str]:
    return [function.fingerprint(number) for number in range(len(function.statements))]


class Alignment:
    """Fits saved steps to test code that has been edited since. A new statement runs as written."""

    def __init__(
        self,
        saved: Mapping[str, Sequence[str]],
        function_of: Callable[[str], Function | None],
        format: int,
    ) -> None:
        self._format = format
        self._functions = {key: function for key in saved if (function := function_of(key))}
        self._numbers: dict[str, dict[int, int]] = {}
        self.changed = [key for key in saved if key not in self._functions]
        for key, function in self._functions.items():
            now = _fingerprints(function)
            matcher = difflib.SequenceMatcher(None, saved[key], now, autojunk=False)
            same = matcher.get_matching_blocks()
            self._numbers[key] = {a + n: b + n for a, b, count in same for n in range(count)}
            if now != list(saved[key]):
                self.changed.append(key)

    def lacks(self, plan: Plan) -> str | None:
        """Returns a function that has lost a statement which is to run, with none in its place."""
        for key, number in (step.site for step in plan.steps):
            if key in self._functions and number not in (known := self._numbers[key]):
                if len(known) == len(self._functions[key].statements):
                    return key
        return None

    def plan(self, plan: Plan) -> Plan:
        functions = {k: self._body(k, b) for k, b in plan.functions.items() if k in self._functions}
        return replace(plan, functions=functions)

    def _body(self, key: str, block: Block) -> Block:
        return self._block(key, block, self._functions[key].body, complete=True)

    def _block(self, key: str, block: Block, numbers: list[int], *, complete: bool) -> Block:
        function, known, here = self._functions[key], self._numbers[key], set(numbers)
        staying = (step for step in block if known.get(step.site.number) in here)
        steps = [self._step(step, known[step.site.number]) for step in staying]
        if complete:
            steps += function.steps(sorted(here.difference(known.values())))
        return tuple(sorted(steps, key=lambda step: step.site.number))

    def _step(self, step: Step, number: int) -> Step:
        key = step.site.function
        step = self._renumbered(replace(step, site=Site(key, number)))
        inner = self._functions[key].inner[number]
        if step.helper and step.helper in self._functions:
            return replace(step, blocks=(self._body(step.helper, step.blocks[0]),))
        if step.helper:
            return replace(step, form=Form.WRITTEN, helper=None, blocks=())
        if step.form is Form.FLAT:
            everything = [n for block in inner for n in block]
            block = self._block(key, step.blocks[0], everything, complete=False)
            return replace(step, blocks=(block,))
        blocks = [*step.blocks, *[()] * (len(inner) - len(step.blocks))]
        pairs = zip(blocks, inner[:1] if step.form is Form.TURN else inner, strict=False)
        return replace(step, blocks=tuple(self._block(key, b, n, complete=True) for b, n in pairs))

    def _renumbered(self, step: Step) -> Step:
        function = self._functions[step.site.function]
        if self._format >= _NUMBERS_EVERY_LITERAL or step.form in _WITHOUT_OWN_LITERALS:
            return step
        every = function.literals(step.site.number)
        free = free_literals(
            function.statements[step.site.number],
            lambda node: bool(_UNNUMBERED_CALL.search(callee(node))),
        )
        saved = dict(zip((each for each in every if each in free), step.literals, strict=False))
        literals = (saved[each] if each in saved else literal_tree(each) for each in every)
        return replace(step, literals=tuple(literals))
