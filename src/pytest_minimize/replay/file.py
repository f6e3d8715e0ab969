"""The replay file: versioned plain data. Reading one never runs or imports anything."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..rerun.address import Address
from ..shapes.inputs import bundle, entries, subset
from ..steps.plan import Plan
from ..subjects.candidate import Candidate, Source
from .steps import read_block, write_block
from .values import ValueReader, ValueWriter

FORMAT = 1


class Unreadable(Exception):
    """The message names the cause, in one line."""


@dataclass(frozen=True)
class Reproduction:
    address: Address
    candidate: Candidate
    may_destroy: list[str]  # what the unchanged test deletes or overwrites
    statements: Mapping[str, Sequence[str]]  # a fingerprint for each, by function


def dumps(reproduction: Reproduction, root: Path) -> bytes:
    """Paths are relative to pytest's root, so that the file works in another checkout."""
    address, candidate = reproduction.address, reproduction.candidate
    writer = ValueWriter()
    values = entries(subset(candidate.inputs, candidate.names))
    document = {
        "format": FORMAT,
        "test": {
            "path": Path(os.path.relpath(address.path, root)).as_posix(),
            "names": address.names,
            "position": address.position,
            "example": candidate.example,
        },
        "inputs": {
            name: {"source": candidate.sources[name], "value": writer.write(values.pop(name))}
            for name in candidate.names
        },
        "shared": {label: writer.write(tree) for label, tree in values.items()},
        "functions": {
            key: {"statements": reproduction.statements[key], "steps": write_block(block, writer)}
            for key, block in candidate.plan.routines.items()
        },
        "dropped_fixtures": sorted(candidate.plan.dropped),
        "parts": writer.parts(),
        "may_destroy": [_portable(Path(path), root.resolve()) for path in reproduction.may_destroy],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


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
    if version != FORMAT or "test" not in document:
        raise Unreadable("damaged, or not a replay file")
    try:
        return _read(document, [root, *file.resolve().parents])
    except KeyError as error:
        raise Unreadable(f"damaged: {error} is missing") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Unreadable(f"damaged: {error}") from None


def _read(document: dict[str, Any], roots: list[Path]) -> Reproduction:
    test, inputs = document["test"], document["inputs"]
    if not test["names"] or not all(isinstance(name, str) for name in test["names"]):
        raise ValueError("the test has no name")
    if not all(isinstance(test[key], int | None) for key in ("position", "example")):
        raise ValueError("the test's position and example must be numbers")
    root = next((root for root in roots if (root / test["path"]).is_file()), None)
    if root is None:
        raise Unreadable(f"the test's file {test['path']} is gone")
    reader = ValueReader(document["parts"])
    trees = {name: reader.read(entry["value"]) for name, entry in inputs.items()}
    trees |= {label: reader.read(value) for label, value in document["shared"].items()}
    sources = {name: Source(entry["source"]) for name, entry in inputs.items()}
    path = Path(os.path.normpath(root / test["path"]))
    functions = document["functions"]
    routines = {key: read_block(f["steps"], key, reader) for key, f in functions.items()}
    plan = Plan(routines, frozenset(document["dropped_fixtures"]))
    return Reproduction(
        Address(path, tuple(test["names"]), test["position"]),
        Candidate(bundle(trees), sources, test["example"], plan),
        [os.path.normpath(root.resolve() / path) for path in document["may_destroy"]],
        {key: list(map(str, function["statements"])) for key, function in functions.items()},
    )
