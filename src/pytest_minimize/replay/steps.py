"""Steps as they are written in a replay file: choices among the test's own statements, no code."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..shapes.inputs import bundle, entries
from ..steps.literals import is_plain
from ..steps.plan import Block, Expected, Form, Plan, Site, Step
from ..steps.script import Script
from .values import ValueReader, ValueWriter


def write_block(block: Block, writer: ValueWriter) -> list[Any]:
    return [_write_step(step, writer) for step in block]


def _write_step(step: Step, writer: ValueWriter) -> dict[str, Any]:
    expected = step.expected and {
        "side": step.expected.side,
        "values": {name: writer.write(tree) for name, tree in entries(step.expected.value).items()},
    }
    written = {
        "statement": step.site.number,
        "form": None if step.form is Form.WRITTEN else step.form,
        "literals": [writer.write(literal) for literal in step.literals] or None,
        "part": step.part,
        "omitted": step.omitted or None,
        "turns": step.turns,
        "helper": step.helper,
        "expected": expected,
        "blocks": [write_block(block, writer) for block in step.blocks] or None,
    }
    return {field: value for field, value in written.items() if value is not None}


def read_block(written: list[Any], routine: str, reader: ValueReader) -> Block:
    """Raises LookupError, TypeError or ValueError on anything that is not a list of steps."""
    return tuple(_read_step(step, routine, reader) for step in written)


def _read_step(written: dict[str, Any], routine: str, reader: ValueReader) -> Step:
    literals = tuple(map(reader.read, written.get("literals", ())))
    if not all(map(is_plain, literals)):
        raise ValueError("a literal is not plain data")
    expected, helper = written.get("expected"), written.get("helper")
    if expected is not None:
        values = {name: reader.read(value) for name, value in expected["values"].items()}
        expected = Expected(int(expected["side"]), bundle(values))
    return Step(
        Site(routine, int(written["statement"])),
        tuple(read_block(b, helper or routine, reader) for b in written.get("blocks", ())),
        literals,
        Form(written.get("form", Form.WRITTEN)),
        None if "part" not in written else int(written["part"]),
        tuple(map(int, written.get("omitted", ()))),
        None if "turns" not in written else tuple(map(int, written["turns"])),
        helper,
        expected,
    )


def fingerprints_of(scripts: Mapping[str, Script]) -> dict[str, list[str]]:
    return {key: _fingerprints(script) for key, script in scripts.items()}


def _fingerprints(script: Script) -> list[str]:
    return [script.fingerprint(number) for number in range(len(script.statements))]


class Alignment:
    """Fits saved steps to test code that has been edited since. A new statement runs as written."""

    def __init__(
        self, saved: Mapping[str, Sequence[str]], script_of: Callable[[str], Script | None]
    ) -> None:
        self._scripts = {key: script for key in saved if (script := script_of(key))}
        self._numbers: dict[str, dict[int, int]] = {}
        self.changed = [key for key in saved if key not in self._scripts]
        for key, script in self._scripts.items():
            now = _fingerprints(script)
            same = difflib.SequenceMatcher(
                None, saved[key], now, autojunk=False
            ).get_matching_blocks()
            self._numbers[key] = {a + n: b + n for a, b, count in same for n in range(count)}
            self.changed += [key] * (now != list(saved[key]))

    def lacks(self, plan: Plan) -> str | None:
        """A function that has lost a statement which is to run, and has none in its place."""
        for key, number in (step.site for step in plan.steps):
            if key in self._scripts and number not in (known := self._numbers[key]):
                if len(known) == len(self._scripts[key].statements):
                    return key
        return None

    def plan(self, plan: Plan) -> Plan:
        routines = {k: self._body(k, b) for k, b in plan.routines.items() if k in self._scripts}
        return replace(plan, routines=routines)

    def _body(self, key: str, block: Block) -> Block:
        return self._block(key, block, self._scripts[key].body, complete=True)

    def _block(self, key: str, block: Block, numbers: list[int], *, complete: bool) -> Block:
        script, known, here = self._scripts[key], self._numbers[key], set(numbers)
        steps = [
            self._step(s, known[s.site.number]) for s in block if known.get(s.site.number) in here
        ]
        if complete:
            steps += script.steps(sorted(here.difference(known.values())))
        return tuple(sorted(steps, key=lambda step: step.site.number))

    def _step(self, step: Step, number: int) -> Step:
        key = step.site.routine
        step, inner = replace(step, site=Site(key, number)), self._scripts[key].inner[number]
        if step.helper in self._scripts:
            assert step.helper
            return replace(step, blocks=(self._body(step.helper, step.blocks[0]),))
        if step.helper:
            return replace(step, form=Form.WRITTEN, helper=None, blocks=())
        if step.form is Form.FLAT:
            everything = [n for block in inner for n in block]
            return replace(
                step, blocks=(self._block(key, step.blocks[0], everything, complete=False),)
            )
        blocks = [*step.blocks, *[()] * (len(inner) - len(step.blocks))]
        pairs = zip(blocks, inner[:1] if step.form is Form.TURN else inner, strict=False)
        return replace(step, blocks=tuple(self._block(key, b, n, complete=True) for b, n in pairs))
