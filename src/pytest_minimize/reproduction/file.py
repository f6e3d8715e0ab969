"""The replay file: versioned plain data. Reading one never runs or imports anything."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..guard.rules import Native
from ..inputs.candidate import Candidate, Source
from ..observe.generators import WORDS, Draws
from ..observe.secret_sources import SecretSource
from ..observe.secrets import Secrets
from ..runner.protocol import Address
from ..steps.literals import is_plain
from ..steps.plan import Block, Expected, Form, Plan, Site, Step, walk
from ..values.inputs import bundle, entries, subset
from ..values.kinds import SHAPES
from ..values.tree import Node, Origin, Tree
from .without_secrets import with_secrets, with_sources

FORMAT = 5  # each only added to the one before, except that 4 numbers more literals
_DEEPEST = 40  # JSON readers recurse, so deeper parts go to a table
_EXACT_IN_JSON = 2**53
_NO_DETAILS = ("type", "items", "origin")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Unreadable(Exception):
    """The message names the cause, in one line."""


class Turn(NamedTuple):
    address: Address
    candidate: Candidate | None = None  # None runs the test as it is written


@dataclass(frozen=True)
class Reproduction:
    """A scenario, in terms that hold in any later run."""

    turns: tuple[Turn, ...]  # the tests to run, in order; the last is the one that fails
    files: tuple[Path, ...]  # to collect, in this order; the tests' own are among them
    may_destroy: list[str]  # what the unchanged test deletes or overwrites
    statements: Mapping[str, Sequence[str]]  # a fingerprint for each, by function
    draws: Draws = field(default_factory=dict)
    hash_seed: int | None = None
    format: int = FORMAT
    native: Native = Native()  # noqa: RUF009
    moment: str | None = None  # at which to run it

    @property
    def is_order(self) -> bool:
        return len(self.turns) > 1 or len(self.files) > 1

    def by_name(self) -> Reproduction:
        """Drops the positions, which point at other cases once the user adds or removes one."""
        turns = (Turn(replace(address, position=None), each) for address, each in self.turns)
        return replace(self, turns=tuple(turns))


def dumps(reproduction: Reproduction, root: Path, secrets: Secrets) -> bytes:
    """Paths are relative to pytest's root, so that the file works in another checkout."""
    *earlier, last = (_write_turn(turn, reproduction, root) for turn in reproduction.turns)
    document = {"format": reproduction.format, **last}
    if reproduction.is_order:
        files = [_relative(path, root) for path in reproduction.files]
        document["before"] = {"files": files, "tests": earlier}
    document["may_destroy"] = [_portable(Path(p), root.resolve()) for p in reproduction.may_destroy]
    if reproduction.hash_seed is not None:
        document["hash_seed"] = reproduction.hash_seed
    if reproduction.moment:
        document["moment"] = reproduction.moment
    if (native := reproduction.native).functions:
        document["native"] = {
            "paths": sorted(_portable(Path(path), root.resolve()) for path in native.paths),
            "functions": sorted(native.functions),
        }
    if reproduction.draws:
        document["random"] = {
            part: {name: [words.hex(), *rest] for name, (words, *rest) in states.items()}
            for part, states in reproduction.draws.items()
        }
    return json.dumps(with_sources(document, secrets), indent=1).encode() + b"\n"


def _write_turn(turn: Turn, reproduction: Reproduction, root: Path) -> dict[str, Any]:
    address, candidate = turn.address, turn.candidate
    test = {
        "path": _relative(address.path, root),
        "names": address.names,
        "position": address.position,
        "example": candidate and candidate.example,
    }
    if candidate is None:
        return {"test": test, "unchanged": True}
    writer = ValueWriter()
    values = entries(subset(candidate.inputs, candidate.names))
    return {
        "test": test,
        "inputs": {
            name: {"source": candidate.sources[name], "value": writer.write(values.pop(name))}
            for name in candidate.names
        },
        "shared": {label: writer.write(tree) for label, tree in values.items()},
        "functions": {
            key: {"statements": reproduction.statements[key], "steps": write_block(block, writer)}
            for key, block in candidate.plan.functions.items()
        },
        "dropped_fixtures": sorted(candidate.plan.dropped),
        "parts": writer.parts(),
    }


def _relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _portable(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def load(file: Path, root: Path, *, needs_secrets: bool = True) -> Reproduction:
    """Raises Unreadable if it cannot be used. A conftest may still set its secrets' variables."""
    try:
        document = json.loads(file.read_bytes())
    except FileNotFoundError:
        raise Unreadable("no such file") from None
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"damaged: it is not valid JSON ({error})") from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT:
        raise Unreadable(f"its format {version} is newer than {FORMAT}; upgrade pytest-minimize")
    if version not in range(1, FORMAT + 1) or "test" not in document:
        raise Unreadable("damaged, or not a replay file")
    try:
        return _read(document, [root, *file.resolve().parents], needs_secrets)
    except KeyError as error:
        raise Unreadable(f"damaged: {error} is missing") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Unreadable(f"damaged: {error}") from None


def _read(document: dict[str, Any], roots: list[Path], needs_secrets: bool) -> Reproduction:
    path = document["test"]["path"]
    root = next((root for root in roots if (root / path).is_file()), None)
    if root is None:
        raise Unreadable(f"the test's file {path} is gone")

    def secret_from(source: SecretSource) -> str:
        if (value := source.read(root, os.environ)) is None and needs_secrets:
            raise Unreadable(f"it needs a secret from {source}, which is not there")
        return value or ""

    document = with_secrets(document, secret_from)
    before = document.get("before")
    written = [*(before["tests"] if before else ()), document]
    turns = tuple(_read_turn(each, root) for each in written)
    files = tuple(_file(name, root) for name in (before["files"] if before else ()))
    native = document.get("native", {"paths": (), "functions": ()})
    return Reproduction(
        turns,
        files or (turns[-1].address.path,),
        [os.path.normpath(root.resolve() / path) for path in document["may_destroy"]],
        {
            key: list(map(str, function["statements"]))
            for each in written
            for key, function in each.get("functions", {}).items()
        },
        {
            part: {name: _read_state(*state) for name, state in states.items()}
            for part, states in document.get("random", {}).items()
        },
        int(document["hash_seed"]) % 2**32 if "hash_seed" in document else None,
        document["format"],
        Native(
            frozenset(os.path.normpath(root.resolve() / path) for path in native["paths"]),
            frozenset((str(module), str(name)) for module, name in native["functions"]),
        ),
        str(datetime.fromisoformat(document["moment"])) if "moment" in document else None,
    )


def _read_state(words: str, position: int, spare: float | None) -> tuple[Any, ...]:
    if len(content := bytes.fromhex(words)) != 4 * WORDS or position not in range(WORDS + 1):
        raise ValueError("that is not the state of a random generator")
    return content, position, None if spare is None else float(spare)


def _file(name: str, root: Path) -> Path:
    if not (path := Path(os.path.normpath(root / name))).is_file():
        raise Unreadable(f"the file {name} is gone")
    return path


def _read_turn(written: dict[str, Any], root: Path) -> Turn:
    test = written["test"]
    if not test["names"] or not all(isinstance(name, str) for name in test["names"]):
        raise ValueError("the test has no name")
    if not all(isinstance(test[key], int | None) for key in ("position", "example")):
        raise ValueError("the test's position and example must be numbers")
    address = Address(_file(test["path"], root), tuple(test["names"]), test["position"])
    if written.get("unchanged"):
        return Turn(address)
    inputs, functions = written["inputs"], written["functions"]
    reader = ValueReader(written["parts"])
    trees = {name: reader.read(entry["value"]) for name, entry in inputs.items()}
    trees |= {label: reader.read(value) for label, value in written["shared"].items()}
    sources = {name: Source(entry["source"]) for name, entry in inputs.items()}
    blocks = {key: read_block(f["steps"], key, reader) for key, f in functions.items()}
    for step in (step for block in blocks.values() for step in walk(block)):
        key, number = step.site
        if number not in range(len(functions[key]["statements"])):
            raise ValueError(f"{key} has no statement {number}")
    plan = Plan(blocks, frozenset(written["dropped_fixtures"]))
    return Turn(address, Candidate(bundle(trees), sources, test["example"], plan))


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
        details = {key: _frozen(value) for key, value in written.items() if key not in _NO_DETAILS}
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
        "computed": step.computed or None,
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
    computed = tuple(map(int, written.get("computed", ())))
    plain = len(literals) - len(computed)
    if plain < 0 or not all(map(is_plain, literals[:plain])):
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
        computed,
    )
