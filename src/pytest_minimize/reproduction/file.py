"""The replay file: versioned plain data. Reading one never runs or imports anything."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..inputs.candidate import Candidate, Source
from ..runner.protocol import Address
from ..steps.plan import Plan, walk
from ..values.inputs import bundle, entries, subset
from .encoding import ValueReader, ValueWriter, read_block, write_block

FORMAT = 3  # each format only added to the one before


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

    @property
    def is_order(self) -> bool:
        return len(self.turns) > 1 or len(self.files) > 1

    def by_name(self) -> Reproduction:
        """A position could point at another case, once the user has added or removed one."""
        turns = (Turn(replace(address, position=None), each) for address, each in self.turns)
        return replace(self, turns=tuple(turns))


def dumps(reproduction: Reproduction, root: Path) -> bytes:
    """Paths are relative to pytest's root, so that the file works in another checkout."""
    *earlier, last = (_write_turn(turn, reproduction, root) for turn in reproduction.turns)
    document = {"format": FORMAT, **last}
    if reproduction.is_order:
        files = [_relative(path, root) for path in reproduction.files]
        document["before"] = {"files": files, "tests": earlier}
    document["may_destroy"] = [_portable(Path(p), root.resolve()) for p in reproduction.may_destroy]
    return json.dumps(document, indent=1).encode() + b"\n"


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


def load(file: Path, root: Path) -> Reproduction:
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
        return _read(document, [root, *file.resolve().parents])
    except KeyError as error:
        raise Unreadable(f"damaged: {error} is missing") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Unreadable(f"damaged: {error}") from None


def _read(document: dict[str, Any], roots: list[Path]) -> Reproduction:
    path = document["test"]["path"]
    root = next((root for root in roots if (root / path).is_file()), None)
    if root is None:
        raise Unreadable(f"the test's file {path} is gone")
    before = document.get("before")
    written = [*(before["tests"] if before else ()), document]
    turns = tuple(_read_turn(each, root) for each in written)
    files = tuple(_file(name, root) for name in (before["files"] if before else ()))
    return Reproduction(
        turns,
        files or (turns[-1].address.path,),
        [os.path.normpath(root.resolve() / path) for path in document["may_destroy"]],
        {
            key: list(map(str, function["statements"]))
            for each in written
            for key, function in each.get("functions", {}).items()
        },
    )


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
