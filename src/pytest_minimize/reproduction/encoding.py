"""Values and steps as they are written in a replay file. docs/reference.md has the schema."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..steps.function import Function
from ..steps.literals import is_plain
from ..steps.plan import Block, Expected, Form, Plan, Site, Step
from ..values.inputs import bundle, entries
from ..values.kinds import SHAPES
from ..values.tree import Node, Origin, Tree

_DEEPEST = 40  # JSON readers recurse, so deeper parts go to a table
_EXACT_IN_JSON = 2**53
_SURROGATE = re.compile("[\ud800-\udfff]")


class ValueWriter:
    def __init__(self) -> None:
        self._waiting: list[Node] = []

    def write(self, tree: Tree, depth: int = 0) -> Any:
        if not isinstance(tree, Node):
            return _write_atom(tree)
        if depth == _DEEPEST:
            self._waiting.append(tree)
            return {"type": "part", "number": len(self._waiting) - 1}
        written = {"type": tree.kind, **tree.details}
        if tree.origin:
            written["origin"] = tree.origin._asdict()
        return written | {"items": [self.write(child, depth + 1) for child in tree.children]}

    def parts(self) -> list[Any]:
        return [self.write(node) for node in self._waiting]  # the list grows meanwhile


def _write_atom(atom: Tree) -> Any:
    if isinstance(atom, bytes):
        return {"type": "bytes", "hex": atom.hex()}
    if isinstance(atom, str) and _SURROGATE.search(atom):  # JSON would pair them up
        return {"type": "str", "hex": atom.encode("utf-8", "surrogatepass").hex()}
    if isinstance(atom, float) and not math.isfinite(atom):
        return {"type": "float", "text": repr(atom)}
    if isinstance(atom, int) and abs(atom) > _EXACT_IN_JSON:
        return {"type": "int", "hex": hex(atom)}
    return atom


def _frozen(detail: Any) -> Any:
    return tuple(map(_frozen, detail)) if isinstance(detail, list) else detail


class ValueReader:
    """Raises LookupError, TypeError or ValueError on anything that is not a value."""

    def __init__(self, parts: list[Any]) -> None:
        self._parts: dict[int, Tree] = {}
        for number in reversed(range(len(parts))):
            self._parts[number] = self.read(parts[number])

    def read(self, written: Any) -> Tree:
        if written is None or isinstance(written, bool | int | float | str):
            return written
        match kind := written["type"]:
            case "bytes":
                return bytes.fromhex(written["hex"])
            case "str":
                return bytes.fromhex(written["hex"]).decode("utf-8", "surrogatepass")
            case "float":
                return float(written["text"])
            case "int":
                return int(written["hex"], 16)
            case "part":
                return self._parts[written["number"]]
        if kind not in SHAPES:
            raise ValueError(f"unknown type {kind!r}")
        details = {
            key: _frozen(value)
            for key, value in written.items()
            if key not in ("type", "items", "origin")
        }
        origin = None
        if (place := written.get("origin")) is not None:
            origin = Origin(place["input"], tuple(place["steps"]), place["type"])
        return Node(kind, map(self.read, written["items"]), details, origin)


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


def read_block(written: list[Any], function: str, reader: ValueReader) -> Block:
    """Raises LookupError, TypeError or ValueError on anything that is not a list of steps."""
    return tuple(_read_step(step, function, reader) for step in written)


def _read_step(written: dict[str, Any], function: str, reader: ValueReader) -> Step:
    literals = tuple(map(reader.read, written.get("literals", ())))
    if not all(map(is_plain, literals)):
        raise ValueError("a literal is not plain data")
    expected, helper = written.get("expected"), written.get("helper")
    if expected is not None:
        values = {name: reader.read(value) for name, value in expected["values"].items()}
        expected = Expected(int(expected["side"]), bundle(values))
    return Step(
        Site(function, int(written["statement"])),
        tuple(read_block(b, helper or function, reader) for b in written.get("blocks", ())),
        literals,
        Form(written.get("form", Form.WRITTEN)),
        None if "part" not in written else int(written["part"]),
        tuple(map(int, written.get("omitted", ()))),
        None if "turns" not in written else tuple(map(int, written["turns"])),
        helper,
        expected,
    )


def fingerprints_of(functions: Mapping[str, Function]) -> dict[str, list[str]]:
    return {key: _fingerprints(function) for key, function in functions.items()}


def _fingerprints(function: Function) -> list[str]:
    return [function.fingerprint(number) for number in range(len(function.statements))]


class Alignment:
    """Fits saved steps to test code that has been edited since. A new statement runs as written."""

    def __init__(
        self, saved: Mapping[str, Sequence[str]], function_of: Callable[[str], Function | None]
    ) -> None:
        self._functions = {key: function for key in saved if (function := function_of(key))}
        self._numbers: dict[str, dict[int, int]] = {}
        self.changed = [key for key in saved if key not in self._functions]
        for key, function in self._functions.items():
            now = _fingerprints(function)
            same = difflib.SequenceMatcher(
                None, saved[key], now, autojunk=False
            ).get_matching_blocks()
            self._numbers[key] = {a + n: b + n for a, b, count in same for n in range(count)}
            self.changed += [key] * (now != list(saved[key]))

    def lacks(self, plan: Plan) -> str | None:
        """A function that has lost a statement which is to run, and has none in its place."""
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
        steps = [
            self._step(s, known[s.site.number]) for s in block if known.get(s.site.number) in here
        ]
        if complete:
            steps += function.steps(sorted(here.difference(known.values())))
        return tuple(sorted(steps, key=lambda step: step.site.number))

    def _step(self, step: Step, number: int) -> Step:
        key = step.site.function
        step, inner = replace(step, site=Site(key, number)), self._functions[key].inner[number]
        if step.helper in self._functions:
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
